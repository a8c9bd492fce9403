package replication

import "sync"

// leaderTracker remembers the leader that a follower last heard from.
// That lapses when the contact with its node changes, and when a later term begins.
type leaderTracker struct {
	contactOf   func(node string) uint64
	currentTerm func() uint64

	mu   sync.Mutex
	last heardLeader
}

type heardLeader struct {
	node          string
	contact, term uint64
}

// heard notes that a node leads in a term, unless that term is over.
func (t *leaderTracker) heard(node string, term uint64) {
	heard := heardLeader{node: node, contact: t.contactOf(node), term: term}
	if term < t.currentTerm() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = heard
}

// resigned notes that a node has ceased to lead in a term.
func (t *leaderTracker) resigned(node string, term uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last.node == node && t.last.term <= term {
		t.last = heardLeader{}
	}
}

func (t *leaderTracker) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = heardLeader{}
}

// leader returns the node that the replica follows, or nothing.
func (t *leaderTracker) leader() string {
	t.mu.Lock()
	last := t.last
	t.mu.Unlock()
	if last.contact == 0 || last.contact != t.contactOf(last.node) || last.term < t.currentTerm() {
		return ""
	}
	return last.node
}
