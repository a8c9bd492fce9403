package cluster

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/cluster/consensus"
)

// A node is fresh while it is sure to have every change that has been answered. There are two ways to be so.
//
// The leader is fresh while it has authority. That lasts for leaseTime from when it sent
// heartbeats which a majority answered from no later term, as its successor needs a later vote from one of them.
//
// Any other node is fresh while it has a lease: the leader's word that it answers no change which
// the node has not applied. The node times a lease from when it asked, and the leader from when it
// answered, so the leader waits the longer. No lease outlasts the authority behind it by more than leaseOverlap.
//
// So a new leader that waits for leaseTime and leaseOverlap has outlasted all that an earlier one gave out.

func (e *env) leaseTime() time.Duration    { return e.tick / 2 }
func (e *env) leaseOverlap() time.Duration { return e.tick / 5 }

// termReport is a node's Raft term, as of some moment after this node's uptime was askedAt.
type termReport struct {
	term    uint64
	askedAt time.Duration
}

// grant is a lease. Its holder is fresh for so long after it asked, once it has applied that index. The zero value is none.
type grant struct {
	Applied uint64
	For     time.Duration
}

// heldLease is this node's own, until an uptime.
type heldLease struct {
	from  *peer
	until time.Duration
}

// leases says whether this node is fresh and, on the leader, which others may think that they are.
type leases struct {
	env      *env
	metadata *metadata
	group    *consensus.Group
	peers    *peerTable

	held atomic.Pointer[heldLease]
	// authorityUntil is an uptime. It counts only while this node leads.
	authorityUntil atomic.Int64
	// renewing keeps an older authorityUntil from replacing a newer.
	renewing sync.Mutex

	mu sync.Mutex
	// granted has when each other node's lease ends at the latest, by ID.
	granted map[string]time.Time
}

// authorityEnd returns the uptime until which a leader in a term has authority. Reports has those of the other voters.
func authorityEnd(self string, term uint64, voters []string, reports map[string]termReport, leaseTime time.Duration) time.Duration {
	var ends []time.Duration
	for _, voter := range voters {
		if report, answered := reports[voter]; answered && report.term <= term {
			ends = append(ends, report.askedAt+leaseTime)
		} else if voter == self {
			ends = append(ends, math.MaxInt64)
		}
	}
	majority := len(voters)/2 + 1
	if len(ends) < majority {
		return 0
	}
	slices.Sort(ends)
	return ends[len(ends)-majority]
}

// renewAuthority follows an election, an answer to a heartbeat, and a change of voters.
func (l *leases) renewAuthority() {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	reports := map[string]termReport{}
	for _, p := range l.peers.all() {
		if report := p.answered.Load(); report != nil {
			reports[p.ID] = *report
		}
	}
	end := authorityEnd(l.metadata.self, l.group.Status().Term, l.group.Configuration().Voters(), reports, l.env.leaseTime())
	l.authorityUntil.Store(int64(end))
}

// authorityLeft is zero or less unless this node leads. It does not take Raft's word
// alone, which is old after a stall of the disk or a freeze of the process.
func (l *leases) authorityLeft() time.Duration {
	if !l.group.Leading() || l.group.Stalled() {
		return 0
	}
	return time.Duration(l.authorityUntil.Load()) - l.env.uptime()
}

// fresh reports whether this node is sure to have every change that has been answered.
func (l *leases) fresh() bool {
	if l.authorityLeft() > 0 {
		return true
	}
	// A lease goes with its link, as the leader may have seen this node hang up.
	held := l.held.Load()
	return held != nil && l.env.uptime() < held.until && l.peers.get(held.from.ID) == held.from
}

func (l *leases) grant(to *peer) grant {
	left := l.authorityLeft()
	if left <= 0 || to.lagging.Load() {
		return grant{}
	}
	duration := min(l.env.leaseTime(), min(left, l.env.leaseTime())+l.env.leaseOverlap())
	l.extend(to.ID, duration) // This comes first, so that a change which the grant lacks finds the lease.
	return grant{Applied: l.metadata.applied(), For: duration}
}

// take waits a moment for the node to apply what a grant asks.
func (l *leases) take(from *peer, g grant, askedAt time.Duration) {
	if g.For > 0 && l.env.await(l.env.pace(), func() bool { return l.metadata.applied() >= g.Applied }) {
		l.held.Store(&heldLease{from, askedAt + g.For})
		l.env.progress.Raise()
	}
}

// inherit has a new leader assume a lease for every member that may be running.
func (l *leases) inherit(mayBeRunning func(id string) bool) {
	for _, member := range l.metadata.members() {
		if member.ID != l.metadata.self && mayBeRunning(member.ID) {
			l.extend(member.ID, l.env.leaseTime()+l.env.leaseOverlap())
		}
	}
	l.renewAuthority()
}

func (l *leases) extend(node string, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(d); until.After(l.granted[node]) {
		l.granted[node] = until
	}
}

// end is for a node that has hung up, and so knows that it has no lease.
func (l *leases) end(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.granted, node)
}

// outstanding returns when the leases that have yet to run out do so.
func (l *leases) outstanding() map[string]time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.granted, func(_ string, until time.Time) bool { return time.Until(until) <= 0 })
	return maps.Clone(l.granted)
}

// awaitHolders returns once every node has applied an index, or has no lease from before that.
func (l *leases) awaitHolders(index uint64) {
	for node, until := range l.outstanding() {
		l.env.await(time.Until(until), func() bool {
			p := l.peers.get(node)
			return p != nil && p.applied.get() >= index || l.outstanding()[node].IsZero()
		})
	}
}
