package replication

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/replication/raftcore"
)

// An entry that nobody waits for, such as an ack, lingers to share the next one's sends and syncs. On a busy node, where
// that saves the most, it does so for twice the time that a commit takes.
const (
	minLinger = 5 * time.Millisecond
	maxLinger = 200 * time.Millisecond
)

// proposalTaker is the part of a raftcore.Node that a proposer uses.
type proposalTaker interface {
	Propose(command []byte) raftcore.Proposal
	SetServer(server raftcore.Server) raftcore.Proposal
	RemoveServer(id string) raftcore.Proposal
}

// proposer tells Raft of the entries that a leader's log has appended. Each is proposed
// with no data, and so takes in Raft the index that it already has in the log.
type proposer struct {
	self  string
	state *LogState
	// startSync is commitTracker.startSync, and wakeRaft has attach called soon. Neither blocks.
	startSync func(index uint64)
	wakeRaft  func()

	mu sync.Mutex
	// raft is nil while the group is asleep or waking, and once the term has ended.
	raft proposalTaker
	// Raft has entries up to stored, and has been offered them up to proposed.
	stored, proposed uint64
	// changing says that a change of members has been offered, and not yet stored.
	changing bool
	// asleep says that the next entry has to wake Raft.
	asleep    bool
	lingering bool
	usedAt    time.Time
	// commitTime is how long the last proposals took to commit, and lingerFrom the first entry that the timer is for.
	commitTime time.Duration
	lingerFrom uint64
}

// appended is called for new entries, under the Storage's lock. Urgent says that someone waits for them.
func (p *proposer) appended(urgent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if urgent {
		p.flush()
	} else if !p.lingering {
		p.linger()
	}
}

// linger is called with the lock held.
func (p *proposer) linger() {
	p.lingering, p.lingerFrom = true, p.state.LastIndex()
	time.AfterFunc(min(max(2*p.commitTime, minLinger), maxLinger), p.endLinger)
}

func (p *proposer) endLinger() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lingering = false
	if last := p.state.LastIndex(); p.proposed >= p.lingerFrom && p.proposed < last && p.raft != nil {
		p.linger() // Those that the timer was for have gone with others, and these have only just come.
	} else {
		p.flush()
	}
}

// onCommitted follows Raft's word that an index is committed.
func (p *proposer) onCommitted(index uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if index == p.proposed {
		p.commitTime = time.Since(p.usedAt)
	}
}

// flush offers Raft the entries that it lacks. It never waits, as no more
// are outstanding than Raft's buffer holds. The caller holds the lock.
func (p *proposer) flush() {
	last := p.state.LastIndex()
	if p.asleep && last > p.stored {
		p.asleep = false
		p.wakeRaft()
	}
	if p.raft == nil {
		return
	}
	before := p.proposed
	for p.proposed < last && p.proposed-p.stored < maxBatchEntries && !p.changing {
		next := p.state.membershipAt(p.proposed + 1)
		if next.index != p.proposed+1 {
			p.raft.Propose(nil)
		} else if p.stored == p.proposed {
			p.changing = true
			go proposeChange(p.raft, p.self, p.state.membershipAt(p.proposed).value, next.value)
		} else {
			break // A change of members goes by another channel, and must not overtake.
		}
		p.proposed++
	}
	if p.proposed > before {
		p.usedAt = time.Now()
		p.startSync(last)
	}
}

// proposeChange tells Raft of the one difference between two memberships.
func proposeChange(raft proposalTaker, self string, before, after Membership) {
	for _, m := range before.Members {
		if !after.has(m) {
			raft.RemoveServer(m.id())
			return
		}
	}
	// If only Formed differs, giving the leader its vote again takes the index.
	changed, _ := after.Find(self)
	for _, m := range after.Members {
		if !slices.Contains(before.Members, m) {
			changed = m
		}
	}
	raft.SetServer(changed.server())
}

// attach starts to use a run of Raft that has just become the leader, and given its first entry an index.
func (p *proposer) attach(raft proposalTaker, first uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.raft = raft
	p.stored, p.proposed = first, first
	p.usedAt = time.Now()
	p.startSync(first)
	p.flush()
}

// onStored is called when Raft has taken the proposals up to an entry.
func (p *proposer) onStored(last raftcore.Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored = last.Index
	if last.Type == raftcore.EntryConfiguration {
		p.changing = false
	}
	p.flush()
}

// storedIndex is the last entry that Raft has, or had when it went to sleep.
func (p *proposer) storedIndex() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stored
}

func (p *proposer) isUsedWithin(d time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.usedAt) < d
}

// sleepIfIdle lets go of Raft if every entry is committed and none has come for a while, and reports whether it did.
func (p *proposer) sleepIfIdle(idleTime time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := p.state.position()
	if p.raft == nil || time.Since(p.usedAt) < idleTime || p.stored != at.last || at.committed != at.last {
		return false
	}
	p.raft = nil
	p.asleep = true
	return true
}

// stop ends the proposing for good.
func (p *proposer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.raft = nil
	p.asleep = false
}
