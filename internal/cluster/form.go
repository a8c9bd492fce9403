package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// leaveIfAlone lets a cluster of one with no data join the cluster that its list names.
func (n *Node) leaveIfAlone(hasData bool) error {
	own := n.greeting.Load().Cluster
	if own == "" || n.meta.Count(meta.KindNode) != 1 {
		return nil
	}
	contacts := n.probe(n.starting, n.options.Join)
	at := slices.IndexFunc(contacts, func(c contact) bool { return c.Cluster != "" && c.Cluster != own })
	if at < 0 {
		return nil
	} else if hasData {
		return fmt.Errorf("cannot join %s: %s", contacts[at].dialled, refusalForData(n.options.Name))
	}
	n.forgetMetadata()
	err := n.store.rewrite(func() {
		n.store.identity, n.store.raftState = identity{ID: n.store.identity.ID, RAM: n.options.RAM}, raftState{}
	})
	n.introduce(false)
	return err
}

// form joins the cluster of any listed node. If none has one, it waits until all
// have answered, and they then all pick the same founder.
func (n *Node) form(seed func() error) error {
	var complaints complaints
	for {
		contacts := n.probe(n.starting, n.options.Join)
		joined, waiting, err := n.joinAny(contacts)
		if joined || err != nil {
			return err
		}
		if len(waiting) == 0 {
			obstacle, err := n.electFounder(contacts)
			if err != nil {
				return err
			} else if obstacle == "" {
				return n.found(seed)
			}
			waiting = append(waiting, obstacle)
		}
		if reason := strings.Join(waiting, "; "); complaints.due(reason) {
			n.logger.Warn("waiting to form or join a cluster", "reason", reason)
		}
		if n.pause(n.pace()/2, n.starting.Done()); n.starting.Err() != nil {
			return fmt.Errorf("stopped while waiting for a cluster: %w", n.starting.Err())
		}
	}
}

// electFounder says why this node may not found a cluster yet, or nothing if it may.
//
// Nodes can see different lists, as a name gains addresses while they start. So
// each tells the others whom it would choose, and one founds only if all that it sees choose it.
func (n *Node) electFounder(contacts []contact) (obstacle string, err error) {
	if len(contacts) == 0 {
		contacts = []contact{{answer: answer{greeting: *n.greeting.Load()}}}
	}
	nodes := map[string]bool{}
	for _, c := range contacts {
		nodes[c.ID] = true
	}
	if len(nodes) < n.options.FoundingSize {
		return fmt.Sprintf("%d nodes have answered, and cluster_formation.target_cluster_size_hint is %d", len(nodes), n.options.FoundingSize), nil
	}
	self, founder := *n.greeting.Load(), chooseFounder(contacts)
	self.Founder = founder.ID
	n.greeting.Store(&self)
	switch dissent := slices.IndexFunc(contacts, func(c contact) bool { return c.ID != self.ID && c.Founder != self.ID }); {
	case founder.RAM && nodes[self.ID]:
		return "", errors.New("a cluster needs a disc node, and a node that has data must be one to found it")
	case founder.ID != self.ID:
		return "none of the listed nodes has a cluster yet", nil
	case dissent >= 0:
		return contacts[dissent].dialled + " has yet to see the same nodes", nil
	}
	return "", nil
}

// chooseFounder prefers a node with data, which no other cluster would take, and then a disc node.
func chooseFounder(contacts []contact) greeting {
	rank := func(g greeting) int {
		if g.HasData {
			return 0
		} else if !g.RAM {
			return 1
		}
		return 2
	}
	return slices.MinFunc(contacts, func(a, b contact) int { return cmp.Or(rank(a.greeting)-rank(b.greeting), strings.Compare(a.ID, b.ID)) }).greeting
}

// joinAny asks each listed node that has a cluster to let this one in. If none
// does, it returns why this node cannot found one either.
func (n *Node) joinAny(contacts []contact) (joined bool, waiting []string, err error) {
	for _, c := range contacts {
		address, reply, failure := c.dialled, c.answer, c.failure
		if failure == nil && reply.Cluster == "" {
			continue
		} else if failure == nil {
			var conn *mesh.Conn
			if conn, reply, failure = n.greet(n.starting, address, joining, ""); conn != nil {
				conn.Close()
			}
		}
		switch {
		case failure != nil:
			waiting = append(waiting, fmt.Sprintf("%s: %v", address, failure))
		case reply.Final:
			return false, nil, fmt.Errorf("cannot join %s: %s", address, reply.Refusal)
		case reply.Refusal != "":
			waiting = append(waiting, fmt.Sprintf("%s: %s", address, reply.Refusal))
		default:
			return true, nil, n.enter(reply)
		}
	}
	return false, waiting, nil
}

func (n *Node) enter(admitted answer) error {
	n.logger.Info("joined a cluster", "through", admitted.Name)
	n.forgetMetadata()
	n.meta.Lock()
	err := n.meta.Sync()
	if n.meta.Unlock(); err != nil {
		return err
	}
	return n.store.rewrite(func() { n.store.identity.Cluster, n.store.identity.Addresses = admitted.Cluster, admitted.Addresses })
}

// found makes the node's metadata the first snapshot of a group of one.
func (n *Node) found(seed func() error) error {
	if err := seed(); err != nil {
		return err
	}
	n.logger.Info("founding a cluster")
	// The index is past 1, whose entry Raft would look for instead of sending the snapshot.
	index, self := n.meta.Applied()+2, n.ownEntity()
	changes := append([]meta.Change{{Op: meta.Put, Entity: self}, {Op: meta.Put, Entity: &meta.Progress{Index: index}}}, rehome(&n.meta.State, self.ID, self.ID)...)
	// Starting Raft restores the snapshot into the metadata, so a crash here leaves it as it was.
	return n.store.rewrite(func() {
		s := n.store
		s.identity.Cluster, s.identity.Amnesiac = segment.NewLogID().String(), false
		s.raftState = raftState{term: 1, snapshotData: meta.EncodeChanges(changes), snapshot: raft.SnapshotMeta{
			Index: index, Term: 1, ConfigurationIndex: index, Configuration: raft.Configuration{Servers: []raft.Server{serverOf(self.ID, true)}},
		}}
	})
}

func (n *Node) ownEntity() *meta.Node {
	return &meta.Node{ID: n.id(), Name: n.options.Name, Address: n.options.Address, RAM: n.store.whoami().RAM, Zone: n.options.Zone}
}

// rehome returns the changes that build a state with no members, in which one
// node's durable queues and replicas, and those of no node, belong to another. Other queues are left out.
func rehome(state *meta.State, from, to string) []meta.Change {
	changes, _ := meta.DecodeChanges(state.Snapshot()) // Decoding makes copies that may be changed.
	return slices.DeleteFunc(changes, func(c meta.Change) bool {
		var home *string
		switch e := c.Entity.(type) {
		case *meta.Node, *meta.Departed, *meta.Progress, *meta.Placement, *meta.Proposal:
			return true
		case *meta.Exchange:
			if _, durable := meta.DurableLog(e); durable {
				e.Node = to
			}
			return false
		case *meta.Tombstone:
			home = &e.Node
		case *meta.Queue:
			if home = &e.Node; !e.Survives() {
				return true
			} else if holders := state.PlacementOf(e).Holders; slices.Contains(holders, from) {
				e.Node = from
			} else {
				e.Node = holders[0]
			}
		default:
			return false
		}
		foreign := *home != from && *home != ""
		*home = to
		return foreign
	})
}
