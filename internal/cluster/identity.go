package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

var errNoIdentity = errors.New("the node's cluster identity is missing or damaged: start it under the --node-name that it had, " +
	"or run warren cluster recover on its data directory to serve it alone")

// holdsData reports whether a node has more than a first boot gives it.
func holdsData(disk *segment.Store, store *meta.Store) (bool, error) {
	logs, err := disk.Logs(segment.Durable)
	hasDurableQueue := slices.ContainsFunc(store.List(meta.KindQueue), func(q meta.Entity) bool { return q.(*meta.Queue).Survives() })
	hasDefinitions := store.Count(meta.KindVHost) > 1 || store.Count(meta.KindUser) > 1 || store.Count(meta.KindParameter) > 1 ||
		store.Count(meta.KindExchange) > len(broker.StandardExchanges(""))
	return len(logs) > 0 || hasDurableQueue || hasDefinitions, err
}

// settleIdentity gives a new node an identity, and has one whose logs are damaged fetch them again.
func (f *formation) settleIdentity(logDamaged, metadataDamaged bool) error {
	who, members := f.store.Identity(), f.meta.Count(meta.KindNode)
	if who.ID == "" && members > 0 {
		var err error
		if who, err = f.recoverIdentity(); err != nil {
			return err
		}
		f.store.AssumeIdentity(who)
		logDamaged = true
	}
	switch {
	case who.ID == "":
		return f.createIdentity()
	case who.Cluster == "":
		return f.store.Rewrite(func(s *consensus.State) { s.Identity.RAM = f.options.RAM })
	case logDamaged && members == 1 && len(who.Addresses) <= 1:
		f.env.logger.Error("the cluster's log is damaged: this node, the only one, starts it again from its metadata")
		return f.store.Rewrite(func(s *consensus.State) { s.Identity.Cluster = "" })
	}
	if metadataDamaged {
		f.forgetMetadata() // Raft has all of it.
	}
	if !logDamaged {
		return nil
	}
	f.env.logger.Error("the cluster's log is damaged: this node fetches it from the others, and does not vote until then")
	return f.store.Rewrite((*consensus.State).ForgetLog)
}

func (f *formation) createIdentity() error {
	who := consensus.Identity{ID: segment.NewLogID().String(), RAM: f.options.RAM}
	if f.hasData {
		// It can only found a cluster, which stores this. If it is refused, it can go on serving alone.
		f.store.AssumeIdentity(who)
		return nil
	}
	return f.store.Rewrite(func(s *consensus.State) { s.Identity = who })
}

// recoverIdentity is for a member whose cluster log is gone. Its metadata has its ID, and any other member has the cluster's.
func (f *formation) recoverIdentity() (consensus.Identity, error) {
	who := consensus.Identity{Addresses: map[string]string{}}
	addresses := slices.Clone(f.options.Join)
	for _, entity := range f.meta.List(meta.KindNode) {
		member := entity.(*meta.Node)
		who.Addresses[member.ID] = member.Address
		if member.Name == f.options.Name {
			who.ID = member.ID
		} else {
			addresses = append(addresses, member.Address)
		}
	}
	if who.ID == "" || len(who.Addresses) == 1 {
		return who, errNoIdentity
	}
	f.greeter.update(func(g *greeting) { g.ID = who.ID })
	// Its own port takes no calls yet.
	addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == f.options.Address })
	var warnings logLimiter
	for {
		for _, other := range f.greeter.probe(f.starting, addresses) {
			if other.Cluster != "" && who.Addresses[other.ID] != "" {
				who.Cluster = other.Cluster
				return who, nil
			}
		}
		if warnings.allow("") {
			f.env.logger.Warn("the node's cluster identity is missing or damaged: waiting for another member to tell it. " +
				"If they are all lost for good, stop it and run warren cluster recover")
		}
		if !wake.Pause(f.starting, f.env.pace()) {
			return who, fmt.Errorf("stopped while waiting for another member: %w", f.starting.Err())
		}
	}
}
