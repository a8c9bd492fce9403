package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/replication/raftcore"
)

var (
	timelineCall = mesh.Procedure[uint64, raftcore.Timeline]{Name: "metadata.timeline", Lane: mesh.Control}
	snapshotCall = mesh.Procedure[mesh.None, []byte]{Name: "metadata.snapshot", Lane: mesh.Bulk}
)

var errNotLeading = errors.New("the node does not lead the metadata")

// forkFinder checks this node's metadata against each new leader's. They can have parted only if some node was restored from an
// older copy, and helped to elect that leader before anyone noticed. This node then sets its own aside, as a branch.
type forkFinder struct {
	env      *env
	store    *consensus.Store
	metadata *metadata
	group    *consensus.Group
	peers    *peerTable

	checking sync.Mutex
	// checked is the last term whose leader has been compared with.
	checked atomic.Uint64
}

// trusts reports whether this node's metadata is known to be that of a term's leader, or behind it.
func (f *forkFinder) trusts(term uint64) bool {
	return f.checked.Load() == term && !f.metadata.parted.Load()
}

// admit comes before anything from a leader is stored or applied.
func (f *forkFinder) admit(leader string, term uint64) error {
	if f.checked.Load() == term {
		return nil
	}
	f.checking.Lock()
	defer f.checking.Unlock()
	if f.checked.Load() == term || f.metadata.parted.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(f.env.running, f.env.tick)
	defer cancel()
	theirs, err := timelineCall.Call(ctx, f.peers.To(leader), term)
	if err != nil {
		return err
	}
	own, applied := f.timeline(), f.metadata.applied()
	shared, known := own.SharedWith(theirs, applied)
	mayBeCommitted := shared < applied || shared < own.Last && f.store.Identity().MayBeAlone
	if known && mayBeCommitted {
		if err = f.setAside(shared); err != nil {
			return err
		}
	}
	f.checked.Store(term)
	return nil
}

// unapplied returns the commands in the log that follow on from the metadata.
func (f *forkFinder) unapplied(applied raftcore.Timeline) (commands []raftcore.Entry) {
	f.store.Read(func(s *consensus.State) {
		for _, entry := range s.Entries {
			if entry.Type == raftcore.EntryCommand && entry.Index > applied.Last && entry.Term >= applied.LastTerm() {
				commands = append(commands, entry)
			}
		}
	})
	return commands
}

// timeline is that of the commands, applied or not.
func (f *forkFinder) timeline() raftcore.Timeline {
	t := f.metadata.summary.Load().timeline()
	t.Epochs = slices.Clone(t.Epochs)
	for _, entry := range f.unapplied(t) {
		if raftcore.IsUnique(entry.Term) && entry.Term != t.LastTerm() {
			t.Epochs = append(t.Epochs, raftcore.Epoch{Term: entry.Term, After: t.Last})
		}
		t.Last = entry.Index
	}
	return t
}

func (f *forkFinder) answerTimeline(_ string, term uint64) (raftcore.Timeline, error) {
	t := f.timeline()
	if status := f.group.Status(); status.Role != raftcore.Leader || status.Term != term {
		return t, errNotLeading
	}
	return t, nil
}

// setAside stores all that this node has as a branch, and forgets its log.
func (f *forkFinder) setAside(fork uint64) error {
	branch, err := f.metadata.part()
	if err != nil {
		return err
	}
	for _, entry := range f.unapplied(f.metadata.summary.Load().timeline()) {
		changes, _ := meta.DecodeChanges(entry.Data) // The leader that took it could read it.
		branch.Apply(append(progressTo(&branch, entry.Index, entry.Term), changes...))
	}
	f.env.logger.Error("the cluster's metadata has gone on without changes that this node has: it takes the leader's, and merges its own into that")
	return f.group.Restart(func(s *consensus.State) {
		s.ForgetLog()
		s.Branches = append(s.Branches, consensus.Branch{Fork: fork, Snapshot: branch.Snapshot()})
	})
}

// merger gives a node whose metadata has parted the leader's, and then brings its branches into that.
type merger struct {
	env      *env
	store    *consensus.Store
	metadata *metadata
	group    *consensus.Group
	peers    *peerTable
	leases   *leases
	forks    *forkFinder
	proposer *proposer
	logs     *msglog.Store
	broker   *atomic.Pointer[broker.Broker]
}

func (m *merger) answerSnapshot(string, mesh.None) ([]byte, error) {
	if !m.group.Leading() {
		return nil, errNotLeading
	}
	return m.metadata.Snapshot()
}

// step does what is due, if it can.
func (m *merger) step() error {
	if m.metadata.parted.Load() {
		return m.rejoin()
	}
	b := m.broker.Load()
	if b == nil || !m.leases.fresh() || !m.store.HasBranches() {
		return nil
	}
	var oldest consensus.Branch
	m.store.Read(func(s *consensus.State) { oldest = s.Branches[0] })
	if err := m.merge(b, oldest); err != nil {
		return err
	}
	return m.store.Rewrite(func(s *consensus.State) { s.Branches = s.Branches[1:] })
}

func (m *merger) rejoin() error {
	ctx, cancel := context.WithTimeout(m.env.running, m.env.joinTime())
	defer cancel()
	snapshot, err := snapshotCall.Call(ctx, m.peers.To(m.group.Leader()), mesh.None{})
	if err != nil {
		return err
	}
	// The branch must be durable before the state that it came from is replaced.
	if err = m.store.Rewrite(func(*consensus.State) {}); err != nil {
		return err
	}
	m.forks.checked.Store(0)
	if err = m.metadata.rejoin(snapshot); err != nil {
		return err
	}
	return m.group.Restart(nil) // Commands may have been passed over meanwhile.
}

func (m *merger) merge(b *broker.Broker, stored consensus.Branch) error {
	branch, err := meta.Load(stored.Snapshot)
	if err != nil {
		return err
	}
	merged, lostLogs, err := m.commit(&branch, stored.Fork)
	if err != nil {
		return err
	}
	for _, owner := range lostLogs {
		if err = b.RescueLog(owner); err != nil {
			return err
		}
	}
	m.logs.Notify("the metadata", "the other nodes went on without changes that only this node had: %d are merged into theirs. "+
		"Access that either side took away stays away, and no queue or binding is deleted", merged)
	return nil
}

// commit returns how many changes it made, and the owners of the logs on this node that the cluster never heard of.
func (m *merger) commit(branch *meta.State, fork uint64) (merged int, lostLogs []meta.Entity, err error) {
	store, self := m.metadata.store, m.metadata.self
	store.Lock()
	changes := store.Merge(branch, fork, self)
	store.Unlock()
	if err = m.proposer.propose(changes, nil); err != nil {
		return 0, nil, err
	}
	store.Lock()
	defer store.Unlock()
	return len(changes), store.LostLogs(branch, fork, self), nil
}
