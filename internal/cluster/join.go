package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// Join implements broker.Cluster.
func (n *Node) Join(disk *segment.Store, store *meta.Store, recovery segment.Recovery, seed func() error) error {
	n.meta = store
	hasData, err := holdsData(disk, store)
	if err == nil {
		err = n.openStore(disk, hasData, len(recovery.Damage) > 0)
	}
	if err != nil {
		return err
	}
	n.introduce(hasData)
	if err = n.hostReplicas(disk); err != nil {
		return err
	}
	n.background.Go(n.acceptPeers)
	if err = n.leaveIfAlone(hasData); err == nil && n.greeting.Load().Cluster == "" {
		err = n.form(seed)
	}
	if err != nil {
		return err
	}
	n.meta.Lock()
	n.meta.SetVolatile(n.store.whoami().RAM)
	n.meta.AfterProposal = n.noteProposal

	n.noteApplied()
	n.meta.Unlock()
	n.introduce(hasData)
	n.group.mu.Lock()
	err = n.startRaft()
	if n.group.mu.Unlock(); err != nil {
		return err
	}
	n.background.Go(n.dialPeers)
	n.background.Go(n.searchPeers)
	n.background.Go(n.tendMembership)
	n.background.Go(n.watchPeers)
	return n.awaitMembership()
}

// introduce sets what the node says of itself.
func (n *Node) introduce(hasData bool) {
	who := n.store.whoami()
	n.greeting.Store(&greeting{who.ID, n.options.Name, n.boot, n.options.Address, n.options.Zone, who.Cluster, who.RAM, hasData})
}

// holdsData reports whether a node has more than a first boot gives it.
func holdsData(disk *segment.Store, store *meta.Store) (bool, error) {
	logs, err := disk.Logs(segment.Durable)
	durable := slices.ContainsFunc(store.List(meta.KindQueue), func(q meta.Entity) bool { return q.(*meta.Queue).Survives() })
	return len(logs) > 0 || durable || store.Count(meta.KindVHost) > 1 || store.Count(meta.KindUser) > 1 ||
		store.Count(meta.KindParameter) > 1 || store.Count(meta.KindExchange) > len(broker.StandardExchanges("")), err
}

func (n *Node) openStore(disk *segment.Store, hasData, metadataDamaged bool) error {
	store, recovery, err := openRaftStore(disk)
	if err != nil {
		return err
	}
	n.store = store
	damaged, who := len(recovery.Damage) > 0, store.identity
	switch {
	case who.ID == "" && n.meta.Count(meta.KindNode) > 0:
		return errors.New("the node's cluster identity is missing or damaged: run warren cluster recover on its data directory to serve it alone")
	case who.ID == "" && hasData:
		// It can only found a cluster, which stores this. If it is refused, it can go on serving alone.
		store.identity = identity{ID: segment.NewLogID().String(), RAM: n.options.RAM}
	case who.ID == "":
		return store.rewrite(func() { store.identity = identity{ID: segment.NewLogID().String(), RAM: n.options.RAM} })
	case who.Cluster == "":
		return store.rewrite(func() { store.identity.RAM = n.options.RAM })
	case damaged && n.meta.Count(meta.KindNode) == 1:
		n.logger.Error("the cluster's log is damaged: this node, the only one, starts it again from its metadata")
		return store.rewrite(func() { store.identity.Cluster = "" })
	case damaged:
		n.logger.Error("the cluster's log is damaged: this node fetches it from the others, and does not vote until then")
		return store.rewrite(func() { store.identity.Amnesiac, store.raftState = true, raftState{term: store.term} })
	case metadataDamaged:
		n.forgetMetadata() // Raft has all of it.
	}
	return nil
}

func (n *Node) forgetMetadata() {
	n.meta.Lock()
	defer n.meta.Unlock()
	n.meta.Replace(nil)
}

// probe asks every listed node who it is. One that does not answer has an error.
func (n *Node) probe(ctx context.Context) ([]answer, []error) {
	answers, failures := make([]answer, len(n.options.Join)), make([]error, len(n.options.Join))
	var group sync.WaitGroup
	for i, address := range n.options.Join {
		group.Go(func() {
			var conn *mesh.Conn
			if conn, answers[i], failures[i] = n.greet(ctx, address, probing, ""); conn != nil {
				conn.Close()
			}
		})
	}
	group.Wait()
	return answers, failures
}

// leaveIfAlone lets a cluster of one with no data join the cluster that its list names.
func (n *Node) leaveIfAlone(hasData bool) error {
	own := n.greeting.Load().Cluster
	if own == "" || n.meta.Count(meta.KindNode) != 1 {
		return nil
	}
	answers, _ := n.probe(n.starting)
	at := slices.IndexFunc(answers, func(a answer) bool { return a.Cluster != "" && a.Cluster != own })
	if at < 0 {
		return nil
	} else if hasData {
		return fmt.Errorf("cannot join %s: %s", n.options.Join[at], refusalForData(n.options.Name))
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
		answers, failures := n.probe(n.starting)
		joined, waiting, err := n.joinAny(answers, failures)
		if joined || err != nil {
			return err
		}
		if len(waiting) == 0 {
			founder, listed := chooseFounder(*n.greeting.Load(), answers)
			if founder.RAM && listed {
				return errors.New("a cluster needs a disc node, and a node that has data must be one to found it")
			} else if founder.ID == n.id() && listed {
				return n.found(seed)
			}
			waiting = append(waiting, "none of the listed nodes has a cluster yet")
		}
		if reason := strings.Join(waiting, "; "); complaints.due(reason) {
			n.logger.Warn("waiting to form or join a cluster", "reason", reason)
		}
		if n.pause(n.pace()/2, n.starting.Done()); n.starting.Err() != nil {
			return fmt.Errorf("stopped while waiting for a cluster: %w", n.starting.Err())
		}
	}
}

// chooseFounder prefers a node with data, which no other cluster would take, and then a disc node.
func chooseFounder(self greeting, answers []answer) (founder greeting, selfListed bool) {
	if len(answers) == 0 {
		return self, true
	}
	rank := func(g greeting) int {
		if g.HasData {
			return 0
		} else if !g.RAM {
			return 1
		}
		return 2
	}
	first := slices.MinFunc(answers, func(a, b answer) int { return cmp.Or(rank(a.greeting)-rank(b.greeting), strings.Compare(a.ID, b.ID)) })
	return first.greeting, slices.ContainsFunc(answers, func(a answer) bool { return a.ID == self.ID })
}

// joinAny asks each listed node that has a cluster to let this one in. If none
// does, it returns why this node cannot found one either.
func (n *Node) joinAny(answers []answer, failures []error) (joined bool, waiting []string, err error) {
	for i, address := range n.options.Join {
		reply, failure := answers[i], failures[i]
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

// awaitMembership holds the boot until the node has metadata to serve by, and
// a little longer for it to be current, which it cannot be without a majority.
func (n *Node) awaitMembership() error {
	var complaints complaints
	for {
		known := n.await(n.options.TickTime, func() bool { return n.member(n.id()) != nil || n.bootEnded() != nil })
		if err := n.bootEnded(); err != nil {
			return err
		} else if known {
			break
		} else if complaints.due("") {
			n.logger.Warn("waiting for the metadata, which needs a majority of disc nodes")
		}
	}
	n.await(2*n.pace(), func() bool { return !n.inMinority() })
	n.await(n.options.TickTime, func() bool {
		return n.Fresh() && n.voters()[n.id()] != n.store.whoami().RAM || n.inMinority() || n.bootEnded() != nil
	})
	return n.bootEnded()
}

func (n *Node) bootEnded() error {
	if n.isRemoved() {
		return ErrRemoved
	}
	return n.starting.Err()
}
