package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

// purpose is why one node calls another.
type purpose string

const (
	probing purpose = "probe"
	joining purpose = "join"
	linking purpose = "link"
)

// greeting is what a node says of itself.
type greeting struct {
	ID, Name, Boot, Address, Zone string
	// Cluster is empty for a node that has yet to join one.
	Cluster      string
	RAM, HasData bool
	// Founder is the ID of the node that it would have found a cluster, once it has chosen one.
	Founder string
}

// hello opens a connection.
type hello struct {
	greeting
	Purpose purpose
	// Wanted is the node that a link is meant for.
	Wanted string
}

// answer replies to a hello.
type answer struct {
	greeting
	Refusal string
	// Final says that asking again will not help, and Departed that the caller has been removed.
	Final, Departed bool
	// Busy says that a link between the two exists, or is being set up.
	Busy      bool
	Addresses map[string]string
}

// greet returns an open connection unless it fails.
func (n *Node) greet(ctx context.Context, address string, why purpose, wanted string) (*mesh.Conn, answer, error) {
	conn, err := mesh.Dial(ctx, address, n.options.Cookie, n.options.TickTime)
	if err != nil {
		return nil, answer{}, err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	if why == joining {
		err = conn.Allow(2 * n.patience())
	}
	var reply answer
	if err = errors.Join(err, mesh.Send(conn, hello{*n.greeting.Load(), why, wanted})); err == nil {
		reply, err = mesh.Receive[answer](conn)
	}
	if err != nil {
		conn.Close()
		return nil, reply, err
	}
	return conn, reply, nil
}

func (n *Node) acceptPeers() {
	var complaints complaints
	for {
		raw, err := n.options.Listener.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && !n.pause(n.pace(), nil) {
			return
		} else if err != nil {
			continue
		}
		n.background.Go(func() {
			defer context.AfterFunc(n.running, func() { _ = raw.Close() })()
			host, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
			err := n.answerPeer(raw)
			if (errors.Is(err, mesh.ErrWrongCookie) || errors.Is(err, mesh.ErrVersion)) && complaints.due(host) {
				n.logger.Error("refused a connection to the cluster port", "from", host, "reason", err)
			}
		})
	}
}

// complaints keeps a fault that repeats at every redial to one line in a while.
type complaints struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (c *complaints) due(key string) bool {
	const interval = 30 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.last, func(_ string, at time.Time) bool { return time.Since(at) > interval })
	if _, recent := c.last[key]; recent {
		return false
	} else if c.last == nil {
		c.last = map[string]time.Time{}
	}
	c.last[key] = time.Now()
	return true
}

func (n *Node) answerPeer(raw net.Conn) error {
	conn, err := mesh.Accept(n.running, raw, n.options.Cookie, n.options.TickTime)
	if err != nil {
		return err
	}
	defer conn.Close()
	caller, err := mesh.Receive[hello](conn)
	reply := answer{greeting: *n.greeting.Load()}
	switch {
	case errors.Is(err, mesh.ErrVersion):
		return errors.Join(err, mesh.Send(conn, reply)) // The answer's own version tells the caller.
	case err != nil:
		return err
	case caller.Purpose == joining:
		if err = conn.Allow(2 * n.patience()); err != nil {
			return err
		}
		n.admit(caller.greeting, &reply)
	case caller.Purpose == linking:
		return n.acceptLink(conn, caller, reply)
	}
	return mesh.Send(conn, reply)
}

// acceptLink settles two nodes dialling each other at once: the lower ID's call wins.
func (n *Node) acceptLink(conn *mesh.Conn, caller hello, reply answer) error {
	linked := func() {}
	switch existing := n.peers.get(caller.ID); {
	case reply.Cluster == "" || n.group.get() == nil:
		reply.Busy = true
	case caller.Cluster != reply.Cluster:
		reply.Refusal = fmt.Sprintf("node %q belongs to another cluster", reply.Name)
	case caller.Wanted != reply.ID:
		reply.Refusal = fmt.Sprintf("the node there is %q, with another data directory than the member that was", reply.Name)
	case n.departed(caller.ID):
		reply.Refusal, reply.Departed = ErrRemoved.Error(), true
	case caller.ID < reply.ID || existing != nil && existing.Boot != caller.Boot:
	case n.peers.claim(caller.ID):
		linked = sync.OnceFunc(func() { n.peers.unclaim(caller.ID) })
		defer linked()
	default:
		reply.Busy = true
	}
	if err := mesh.Send(conn, reply); err != nil || reply.Busy || reply.Refusal != "" {
		return err
	}
	n.runLink(conn, false, caller.greeting, linked)
	return nil
}

func (n *Node) departed(id string) bool {
	n.meta.Lock()
	defer n.meta.Unlock()
	return n.meta.Get(meta.DepartedKey(id)) != nil
}
