package queue

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// idleAfter is how long a queue is unused before it is shown as idle.
const idleAfter = 5 * time.Second

// Glance is a queue as an observer sees it.
type Glance struct {
	// Status has a replica's messages as ready.
	Status
	Serves bool
	// IdleSince is zero while it is in use.
	IdleSince time.Time
}

// glances lets observers do without a queue's lock while a slow disk holds it.
type glances struct {
	mu   sync.Mutex
	last Glance
	// taken is set while a goroutine waits for the queue's lock, and closes once it has had it.
	taken chan struct{}
}

// Glance returns the counts, and neither opens the queue nor counts as using it.
// If the queue is still busy when giveUp closes, they are those of the last glance.
func (q *Queue) Glance(giveUp <-chan struct{}) Glance {
	g := &q.glances
	if q.mu.TryLock() {
		q.takeGlance()
	} else {
		select {
		case <-q.glanceLater():
		case <-giveUp:
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.last.Serves = q.LeaderEpoch() != 0 && !q.ending.Load()
	return g.last
}

func (q *Queue) glanceLater() <-chan struct{} {
	g := &q.glances
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.taken == nil {
		g.taken = make(chan struct{})
		go func() {
			q.mu.Lock()
			q.takeGlance()
		}()
	}
	return g.taken
}

// takeGlance releases the queue's lock.
func (q *Queue) takeGlance() {
	defer q.mu.Unlock()
	g := &q.glances
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.last = q.glance(); g.taken != nil {
		close(g.taken)
		g.taken = nil
	}
}

func (q *Queue) glance() Glance {
	switch {
	case q.ended != nil:
		return Glance{}
	case q.surveyed != nil:
		return Glance{Status: *q.surveyed, IdleSince: q.created}
	case q.opened == nil:
		return Glance{IdleSince: q.created}
	case q.following:
		return Glance{Status: Status{Ready: int(q.machine.live.Len()), ReadyBytes: q.machine.bytes + q.machine.doomedBytes}}
	}
	seen := Glance{Status: q.status()}
	if last := cmp.Or(q.keeper.lastUsed, q.created); !q.keeper.used && time.Since(last) >= idleAfter {
		seen.IdleSince = last
	}
	return seen
}

// Upkeep is what a node's queues hold in memory, and have done to their files since it started.
type Upkeep struct {
	PagerWindows            int
	PagerBytes, PagerBudget int64
	// Compactions counts the segments rewritten without their dead messages, and Compressions those also compressed.
	Compactions, Compressions uint64
	RewriteTime               time.Duration
	DamagedRanges             uint64
	LostMessages              uint64
}

type upkeepCounts struct {
	compactions, compressions, damagedRanges, lostMessages atomic.Uint64
	rewriteTime                                            atomic.Int64
}

func (u *upkeepCounts) noteRewrite(compressed bool, took time.Duration) {
	if u.rewriteTime.Add(int64(took)); compressed {
		u.compressions.Add(1)
	} else {
		u.compactions.Add(1)
	}
}

// Upkeep takes no queue's lock.
func (n *Node) Upkeep() Upkeep {
	windows, bytes := n.pager.Usage()
	u := &n.upkeep
	return Upkeep{
		PagerWindows: windows, PagerBytes: bytes, PagerBudget: n.options.PagerBudget,
		Compactions: u.compactions.Load(), Compressions: u.compressions.Load(), RewriteTime: time.Duration(u.rewriteTime.Load()),
		DamagedRanges: u.damagedRanges.Load(), LostMessages: u.lostMessages.Load(),
	}
}
