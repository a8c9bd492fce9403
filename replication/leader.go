package replication

import (
	"sync"
	"time"

	"github.com/warrenmq/warren/segment"
)

// leader is one term in which this replica leads. It outlasts the runs of Raft: a
// leader that stops Raft and takes the same term up again is, to the others, one that paused.
// Closing its state ends it.
type leader struct {
	env       *env
	term      uint64
	state     *LogState
	proposer  proposer
	commits   commitTracker
	followers progress

	mu sync.Mutex
	// serving says that clients have been let in, and announced that the other nodes have been told.
	serving, announced bool
	handingOver, ended bool
}

// newLeader returns a leader with no run of Raft. It calls resume, in a goroutine, when it is asleep and needs one.
func newLeader(e *env, term uint64, state *LogState, resume func(*leader)) *leader {
	l := &leader{env: e, term: term, state: state, commits: commitTracker{env: e, state: state}}
	l.proposer = proposer{
		self: e.peers.self, state: state, startSync: l.commits.startSync,
		wakeRaft: func() { e.tasks.start(func() { resume(l) }) },
	}
	return l
}

func (l *leader) end() {
	l.proposer.stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

// commitEntry appends an entry, and reports whether it is committed in time.
func (l *leader) commitEntry(kind segment.Kind, payload []byte, timeout time.Duration) (bool, error) {
	index, err := l.env.storage.AppendAsLeader(l.state, kind, payload)
	if err != nil {
		return false, err
	}
	l.proposer.appended(true)
	return l.state.awaitCommitted(index, timeout), nil
}

// barrier is commitEntry for an entry that does nothing.
func (l *leader) barrier(timeout time.Duration) (bool, error) {
	return l.commitEntry(segment.KindNoop, nil, timeout)
}

// serve lets clients in, unless the replica is unsynchronised, and tells the other nodes
// once the group has formed. It does each only once.
func (l *leader) serve() {
	if l.beginServing() {
		if err := l.env.storage.StartServing(l.state); err != nil {
			l.state.Close()
			return
		}
		l.env.placement.OnLeaderReady()
		l.env.logger.Debug("this node now leads a queue", "queue", l.env.placement.Label(), "term", l.term)
	}
	if l.epoch() != 0 && l.beginAnnouncing() {
		l.env.peers.announce(l.env.id, notice{Term: l.term, Leads: true})
	}
}

func (l *leader) beginServing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.serving || l.handingOver || l.state.position().unsynchronised {
		return false
	}
	l.serving = true
	return true
}

func (l *leader) beginAnnouncing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.announced {
		return false
	}
	l.announced = true
	return true
}

func (l *leader) phase() (serving, handingOver bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.serving, l.handingOver
}

// epoch is the Storage's leader epoch, or zero while clients may not be sent here.
func (l *leader) epoch() uint64 {
	serving, handingOver := l.phase()
	formed := l.state.membershipAt(l.state.position().committed).value.Formed
	if !serving || handingOver || !formed {
		return 0
	}
	return l.env.storage.LeaderEpoch()
}

func (l *leader) resignIfCutOff() {
	if !l.env.peers.reachesMajority(l.state.Membership()) {
		l.state.Close()
	}
}

// matchedByAll is the index up to which every follower in contact has the log.
func (l *leader) matchedByAll() uint64 {
	matched := uint64(noLimit)
	for _, m := range l.state.Membership().Members {
		if m.Node != l.env.peers.self && l.env.peers.inContact(m.Node) {
			matched = min(matched, l.followers.get(m).match)
		}
	}
	return matched
}
