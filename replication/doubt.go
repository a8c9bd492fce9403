package replication

import "sync"

// doubtTracker ends a follower's doubts once it has committed all that its leader had when they met.
type doubtTracker struct {
	vote *replicaVote

	mu sync.Mutex
	// goal is the last index that the leader of a term had at its first probe.
	term, goal uint64
}

func (t *doubtTracker) onProbe(p probe, state *LogState) {
	own := t.vote.get()
	if p.Term == 0 || p.Term < own.Term || own.doubts == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.term != p.Term {
		t.term, t.goal = p.Term, p.Last
	}
	// An entry of the leader's own term shows that the two logs have not parted.
	at := state.position()
	if at.lastTerm == p.Term && at.committed >= t.goal {
		t.term = 0
		t.vote.clearDoubts()
	}
}
