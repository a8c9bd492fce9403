package broker

import (
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/wake"
)

// metadata makes changes to the declarations, and says when they are durable.
// Its methods take the store's lock themselves, unless they say otherwise.
type metadata struct {
	store   *meta.Store
	cluster Cluster
	logger  *slog.Logger
	// appliesBeforeSync says that a crash can undo a change that has been applied.
	appliesBeforeSync bool

	// commands counts those that have been applied, and changed is raised by each.
	commands atomic.Uint64
	changed  wake.Signal
	// These count the durable routes that have been taken away, and those of them that a crash cannot bring back.
	removals, syncedRemovals atomic.Uint64
}

func newMetadata(store *meta.Store, cluster Cluster, logger *slog.Logger) *metadata {
	return &metadata{store: store, cluster: cluster, logger: logger, appliesBeforeSync: !cluster.CommitsDurably()}
}

// locked runs a step under the lock.
func (m *metadata) locked(step func() error) error {
	m.store.Lock()
	defer m.store.Unlock()
	return step()
}

// submit carries out a request. Under the lock, plan checks it and returns its changes,
// and look, if set, then sees the state that they left. Whatever the outcome, it holds on
// every node in contact when submit returns, though it may not be durable yet.
func (m *metadata) submit(plan func() ([]meta.Change, error), look func()) error {
	var changes []meta.Change
	err := m.locked(func() (err error) {
		if changes, err = plan(); err != nil {
			return err
		}
		if len(changes) > 0 {
			return m.commit(changes, look)
		}
		if look != nil {
			look()
		}
		return nil
	})
	if len(changes) == 0 {
		// A client that asks another node next must not be told of an earlier state.
		m.cluster.AwaitApplied()
	}
	return err
}

// commit is Cluster.Commit. The caller holds the lock.
func (m *metadata) commit(changes []meta.Change, look func()) error {
	// The upgrade goes by the policies that it finds, so it comes before any change to them.
	isParameter := func(c meta.Change) bool { return meta.KindOf(c.Entity) == meta.KindParameter }
	if slices.ContainsFunc(changes, isParameter) {
		if err := m.upgrade(); err != nil {
			return err
		}
	}
	return m.cluster.Commit(changes, look)
}

// delete deletes entities, if there are any. The caller holds the lock.
func (m *metadata) delete(entities ...meta.Entity) error {
	if len(entities) == 0 {
		return nil
	}
	return m.commit(deletionsOf(entities...), nil)
}

func deletionsOf(entities ...meta.Entity) []meta.Change {
	changes := make([]meta.Change, len(entities))
	for i, entity := range entities {
		changes[i] = meta.Change{Op: meta.Delete, Entity: entity}
	}
	return changes
}

// checkWritable fails if this node could make no change now.
func (m *metadata) checkWritable() error {
	return m.locked(func() error { return m.cluster.Commit(nil, nil) })
}

// upgrade raises the feature level, if that is due. The caller holds the lock.
func (m *metadata) upgrade() error {
	if m.store.FeatureLevel() < policy.UpgradedLevel {
		return m.upgradeFormat1()
	}
	// A later level changes nothing that is stored, and only allows more.
	if raise, due := m.store.NextFeatureLevel(); due {
		return m.cluster.Commit([]meta.Change{raise}, nil)
	}
	return nil
}

func (m *metadata) upgradeFormat1() error {
	// This node may be behind, and another may have done it already.
	if err := m.cluster.Commit(nil, nil); err != nil {
		return err
	}
	if m.store.FeatureLevel() >= policy.UpgradedLevel {
		return nil
	}
	changes := policy.UpgradeChanges(&m.store.State)
	if err := m.cluster.Commit(changes, nil); err != nil {
		return err
	}
	for _, change := range changes {
		if p, copied := change.Entity.(*meta.Parameter); copied {
			m.logger.Warn("copied a policy, so that queues keep what it gave them although it has a key of the other queue type",
				"vhost", p.VHost, "kind", p.Component, "copy", p.Name, "value", p.JSON)
		}
	}
	return nil
}

// awaitDurable returns once all that has been applied is durable.
func (m *metadata) awaitDurable() error {
	if !m.appliesBeforeSync {
		return nil
	}
	return m.locked(m.store.Sync)
}

// syncChanges is awaitDurable that leaves out the checkpoint which a boot makes due, so a
// node with a full disk can boot with the same definitions again.
func (m *metadata) syncChanges() error {
	return m.locked(func() error {
		if !m.appliesBeforeSync || !m.store.Unsynced() {
			return nil
		}
		return m.store.Sync()
	})
}

// syncDeletion is awaitDurable that does not fail a deletion which is in effect already:
// deleting is how a full disk gets space, and the janitor syncs again shortly.
func (m *metadata) syncDeletion() {
	if err := m.awaitDurable(); err != nil {
		m.logger.Warn("a deletion is not durable yet", "error", err)
	}
}

// noteRemoval counts a durable route that is being taken away. It comes before routing can see that.
func (m *metadata) noteRemoval() { m.removals.Add(1) }

// hasUnsyncedRemovals reports whether a crash could bring a queue or a binding
// back. A message that has missed it meanwhile must not be confirmed yet. It takes no lock.
func (m *metadata) hasUnsyncedRemovals() bool {
	return m.appliesBeforeSync && m.removals.Load() > m.syncedRemovals.Load()
}

// awaitRemovals returns once every removal so far is durable.
func (m *metadata) awaitRemovals() error {
	if !m.hasUnsyncedRemovals() {
		return nil
	}
	return m.locked(func() error {
		removals := m.removals.Load()
		if err := m.store.Sync(); err != nil {
			return err
		}
		m.syncedRemovals.Store(max(removals, m.syncedRemovals.Load()))
		return nil
	})
}
