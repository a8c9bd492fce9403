package cluster

import (
	"slices"

	"github.com/warrenmq/warren/internal/broker"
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
	n.greeting.Store(&greeting{
		ID: who.ID, Name: n.options.Name, Boot: n.boot, Address: n.options.Address, Zone: n.options.Zone,
		Cluster: who.Cluster, RAM: who.RAM, HasData: hasData,
	})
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
	if who.ID == "" && n.meta.Count(meta.KindNode) > 0 {
		if who, err = n.recallIdentity(); err != nil {
			return err
		}
		store.identity, damaged = who, true
	}
	switch {

	case who.ID == "" && hasData:
		// It can only found a cluster, which stores this. If it is refused, it can go on serving alone.
		store.identity = identity{ID: segment.NewLogID().String(), RAM: n.options.RAM}
	case who.ID == "":
		return store.rewrite(func() { store.identity = identity{ID: segment.NewLogID().String(), RAM: n.options.RAM} })
	case who.Cluster == "":
		return store.rewrite(func() { store.identity.RAM = n.options.RAM })
	case damaged && n.meta.Count(meta.KindNode) == 1 && len(who.Addresses) <= 1:
		n.logger.Error("the cluster's log is damaged: this node, the only one, starts it again from its metadata")
		return store.rewrite(func() { store.identity.Cluster = "" })
	case damaged:
		n.logger.Error("the cluster's log is damaged: this node fetches it from the others, and does not vote until then")
		if metadataDamaged {
			n.forgetMetadata()
		}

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
