package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
)

// connector keeps a link to every member, and answers the cluster port.
type connector struct {
	env      *env
	greeter  *greeter
	store    *consensus.Store
	metadata *metadata
	group    *consensus.Group
	peers    *mesh.Peers
	reunion  *reunion
	// admit has the cluster take a node in.
	admit func(joiner *greeting) error
	// moved has where the join list last found the members, by ID.
	moved    atomic.Pointer[map[string]string]
	warnings logLimiter
}

// addresses returns where the members are: by the metadata, or else as last stored.
func (c *connector) addresses() map[string]string {
	if c.metadata.member(c.metadata.self) == nil {
		return c.store.Identity().Addresses
	}
	return c.metadata.addresses()
}

func (c *connector) dialMembers() {
	for {
		var moved map[string]string
		if found := c.moved.Load(); found != nil {
			moved = *found
		}
		for id, address := range c.addresses() {
			if id != c.metadata.self {
				c.dialInBackground(id, cmp.Or(moved[id], address))
			}
		}
		if !c.env.pause(c.env.pace(), nil) {
			return
		}
	}
}

func (c *connector) dialInBackground(id, address string) {
	release, claimed := c.peers.Claim(id)
	if !claimed {
		return
	}
	c.env.background.Go(func() {
		defer release()
		err := c.dial(id, address, release)
		if c.needsAnOperator(err) && c.warnings.allow("to "+id) {
			c.env.logger.Error("cannot link to a node", "address", address, "reason", err)
		}
	})
}

// needsAnOperator is false for a node that is only down.
func (c *connector) needsAnOperator(err error) bool {
	_, ofTheNetwork := errors.AsType[net.Error](err)
	return err != nil && !ofTheNetwork && !errors.Is(err, io.EOF) && c.env.running.Err() == nil
}

// dial runs a link until it ends.
func (c *connector) dial(id, address string, onListed func()) error {
	ours := c.reunion.memoryOf(id)
	conn, reply, err := c.greeter.greet(c.env.running, address, hello{Purpose: linking, Wanted: id, Memory: ours})
	if err != nil {
		return err
	}
	defer conn.Close()
	if reply.Departed {
		c.env.leave(ErrRemoved)
	}
	c.leaveIfOutdated(&reply.From)
	if reply.Refusal != "" {
		return errors.New(reply.Refusal)
	}
	if reply.Busy {
		return nil
	}
	if err = c.reunion.compare(reply.From.Name, ours, reply.Memory); err != nil {
		return err
	}
	c.peers.Run(c.env.running, conn, reply.From.identity(), true, onListed)
	return nil
}

// leaveIfOutdated stops this node if another member has a feature level that it does not support.
func (c *connector) leaveIfOutdated(other *greeting) {
	self := c.greeter.self()
	if err := self.checkSupports(other); err != nil && other.Cluster == self.Cluster {
		c.env.leave(err)
	}
}

// searchMembers finds the members through the join list while any is out of
// reach: two that have both moved cannot hear of it from the metadata.
func (c *connector) searchMembers(joinList []string) {
	for c.env.pause(5*c.env.pace(), nil) {
		moved := map[string]string{}
		if c.anyMemberIsDown() {
			cluster := c.greeter.self().Cluster
			for _, found := range c.greeter.probe(c.env.running, joinList) {
				if found.Cluster == cluster {
					moved[found.ID] = found.dialled
				}
			}
		}
		c.moved.Store(&moved)
	}
}

func (c *connector) anyMemberIsDown() bool {
	for id := range c.addresses() {
		if !c.peers.IsUp(id) {
			return true
		}
	}
	return false
}

// accept runs until the listener is closed.
func (c *connector) accept(listener net.Listener) {
	for {
		raw, err := listener.Accept()
		if err == nil {
			c.env.background.Go(func() { c.serve(raw) })
		} else if errors.Is(err, net.ErrClosed) || !c.env.pause(c.env.pace(), nil) {
			return
		}
	}
}

func (c *connector) serve(raw net.Conn) {
	defer context.AfterFunc(c.env.running, func() { _ = raw.Close() })()
	host, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
	err := c.answer(raw)
	if (errors.Is(err, mesh.ErrWrongCookie) || errors.Is(err, mesh.ErrVersion)) && c.warnings.allow("from "+host) {
		c.env.logger.Error("refused a connection to the cluster port", "from", host, "reason", err)
	}
}

func (c *connector) answer(raw net.Conn) error {
	conn, err := mesh.Accept(c.env.running, raw, c.greeter.cookie, c.env.tick)
	if err != nil {
		return err
	}
	defer conn.Close()
	caller, err := mesh.Receive[hello](conn)
	if errors.Is(err, mesh.ErrVersion) {
		return errors.Join(err, conn.RefuseVersion())
	}
	if err != nil {
		return err
	}
	reply := answer{From: c.greeter.self()}
	switch caller.Purpose {
	case joining:
		return c.answerJoin(conn, &caller.From, reply)
	case linking:
		return c.answerLink(conn, &caller, reply)
	}
	return mesh.Send(conn, reply)
}

func (c *connector) isReady(self *greeting) bool { return self.Cluster != "" && c.group.Started() }

func (c *connector) answerJoin(conn *mesh.Conn, joiner *greeting, reply answer) error {
	if err := conn.Allow(c.env.joinTime()); err != nil {
		return err
	}
	err := errors.New("it is still starting")
	if c.isReady(&reply.From) {
		err = c.admit(joiner)
	}
	if err == nil {
		reply.Addresses = c.addresses()
		return mesh.Send(conn, reply)
	}
	reply.Refusal = err.Error()
	_, reply.Final = errors.AsType[*RefusedError](err)
	if reply.Final {
		c.env.logger.Warn("refused a node", "node", joiner.Name, "reason", err)
	}
	return mesh.Send(conn, reply)
}

func (c *connector) answerLink(conn *mesh.Conn, call *hello, reply answer) error {
	caller, self := &call.From, &reply.From
	if !c.isReady(self) {
		reply.Busy = true
		return mesh.Send(conn, reply)
	}
	if err := c.checkCaller(call, self); err != nil {
		reply.Refusal, reply.Departed = err.Error(), errors.Is(err, ErrRemoved)
		defer c.leaveIfOutdated(caller)
		return mesh.Send(conn, reply)
	}
	// If two nodes dial each other at once, the lower ID's call wins. A node that has restarted replaces its old link.
	existing := c.peers.Link(caller.ID)
	onListed := func() {}
	if wins := caller.ID < self.ID || existing != nil && existing.Boot != caller.Boot; !wins {
		release, claimed := c.peers.Claim(caller.ID)
		if !claimed {
			reply.Busy = true
			return mesh.Send(conn, reply)
		}
		defer release()
		onListed = release
	}
	reply.Memory = c.reunion.memoryOf(caller.ID)
	if err := c.reunion.compare(caller.Name, reply.Memory, call.Memory); err != nil {
		return err
	}
	if err := mesh.Send(conn, reply); err != nil {
		return err
	}
	c.peers.Run(c.env.running, conn, caller.identity(), false, onListed)
	return nil
}

// checkCaller says why a node may not link to this one.
func (c *connector) checkCaller(call *hello, self *greeting) error {
	caller := &call.From
	switch {
	case caller.Cluster != self.Cluster:
		return fmt.Errorf("node %q belongs to another cluster", self.Name)
	case call.Wanted != self.ID:
		return fmt.Errorf("the node there is %q, with another data directory than the member that was", self.Name)
	case c.metadata.hasDeparted(caller.ID):
		return ErrRemoved
	}
	return cmp.Or(caller.checkSupports(self), self.checkSupports(caller))
}
