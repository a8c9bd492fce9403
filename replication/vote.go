package replication

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/warrenmq/warren/segment"
)

func newIncarnation() string { return rand.Text()[:12] }

// replicaVote is one replica's term and vote. Reading it never waits for the disk.
type replicaVote struct {
	log *voteLog
	id  segment.LogID
	// ctx ends with the replica, whose vote must then be left to the next one.
	ctx context.Context

	// editing orders the changes, which may wait for the disk.
	editing sync.Mutex

	mu      sync.Mutex
	current vote
	// edits counts the changes, and synced those that are known to be durable.
	edits, synced uint64
	// nextIncarnation is the one under which the replica would join its group anew.
	nextIncarnation string
}

// load reads the stored vote.
func (v *replicaVote) load() {
	v.editing.Lock()
	defer v.editing.Unlock()
	stored := v.log.get(v.id)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.current = stored
	v.nextIncarnation = newIncarnation()
}

func (v *replicaVote) get() vote {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.current
}

// edit makes a change, which sync makes durable.
func (v *replicaVote) edit(change func(*vote)) {
	v.editing.Lock()
	defer v.editing.Unlock()
	before := v.get()
	after := before
	change(&after)
	if after == before || v.ctx.Err() != nil {
		return
	}
	v.log.put(v.id, after)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.current = after
	v.edits++
}

func (v *replicaVote) raiseTerm(term uint64) {
	v.edit(func(stored *vote) { stored.Term = max(stored.Term, term) })
}

func (v *replicaVote) setSyncMode(mode syncMode) {
	v.edit(func(stored *vote) { stored.syncMode = mode })
}

// addDoubts does nothing before the vote is loaded, or if there is none.
func (v *replicaVote) addDoubts(doubts Doubts) {
	v.edit(func(stored *vote) {
		if stored.incarnation != "" {
			stored.doubts |= doubts
		}
	})
}

func (v *replicaVote) clearDoubts() {
	v.edit(func(stored *vote) { stored.doubts = 0 })
}

// markLost gives up the replica's place in its group, which it then joins anew.
func (v *replicaVote) markLost() {
	v.edit(func(stored *vote) { stored.incarnation = lostIncarnation })
}

// sync comes before anything that depends on the term or the vote leaves the node.
func (v *replicaVote) sync() error {
	v.mu.Lock()
	edits, synced := v.edits, v.synced
	v.mu.Unlock()
	if edits == synced || v.ctx.Err() != nil {
		return v.ctx.Err()
	}
	if err := v.log.sync(); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.synced = max(v.synced, edits)
	return nil
}

// identify returns the replica of a log on a node as its group should know it, and whether it is intact.
// The state is nil for a local or an empty log.
func (v *replicaVote) identify(node string, state *LogState) (self Member, intact bool) {
	v.mu.Lock()
	stored, next := v.current.incarnation, v.nextIncarnation
	v.mu.Unlock()
	if state == nil {
		return Member{Node: node, Incarnation: next}, false
	}
	at := state.position()
	if at.incarnation == "" || at.incarnation != stored {
		return Member{Node: node, Incarnation: next}, false
	}
	self = Member{Node: node, Incarnation: at.incarnation}
	listed, _ := at.membership.Find(node)
	self.Voter = listed.Voter && listed.is(self)
	return self, true
}

// renewNextIncarnation follows the use of the last one, as no incarnation may join twice.
func (v *replicaVote) renewNextIncarnation() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.nextIncarnation = newIncarnation()
}
