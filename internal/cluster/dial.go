package cluster

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
)

// dialPeers keeps a link to every member.
func (n *Node) dialPeers() {
	var complaints complaints
	for running := true; running; running = n.pause(n.pace(), nil) {
		var moved map[string]string
		if found := n.moved.Load(); found != nil {
			moved = *found
		}
		for id, address := range n.addresses() {
			address = cmp.Or(moved[id], address)
			if id != n.id() && n.peers.claim(id) {
				n.background.Go(func() {
					if err := n.dialPeer(id, address); err != nil && complaints.due(id) {
						n.logger.Error("cannot link to a node", "address", address, "reason", err)
					}
				})
			}
		}
	}
}

// dialPeer returns an error only for what an operator has to mend.
func (n *Node) dialPeer(id, address string) error {
	linked := sync.OnceFunc(func() { n.peers.unclaim(id) })
	defer linked()
	conn, reply, err := n.greet(n.running, address, linking, id)
	if _, network := errors.AsType[net.Error](err); network || errors.Is(err, io.EOF) || n.running.Err() != nil && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	if reply.Departed {
		n.noteRemoved()
	}
	if reply.Refusal != "" {
		return errors.New(reply.Refusal)
	} else if !reply.Busy {
		n.runLink(conn, true, reply.greeting, linked)
	}
	return nil
}

// addresses returns where the members are: by the metadata, or else as last noted.
func (n *Node) addresses() map[string]string {
	members := *n.members.Load()
	if n.member(n.id()) == nil {
		return n.store.whoami().Addresses
	}
	addresses := make(map[string]string, len(members))
	for _, member := range members {
		addresses[member.ID] = member.Address
	}
	return addresses
}

// searchPeers finds the members through the join list while any is out of
// reach: two that have both moved cannot hear of it from the metadata.
func (n *Node) searchPeers() {
	for n.pause(5*n.pace(), nil) {
		moved := map[string]string{}
		if len(n.Peers()) < len(n.addresses())-1 {
			for _, found := range n.probe(n.running, n.options.Join) {
				if found.Cluster == n.greeting.Load().Cluster {
					moved[found.ID] = found.dialled
				}
			}
		}
		n.moved.Store(&moved)
	}
}
