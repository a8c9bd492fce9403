package replication

import (
	"cmp"
	"time"
)

// Status is a replica's answer to a probe.
type Status struct {
	// Member is the replica. Unless it is Intact, its incarnation is the one under which it would join.
	Member Member
	Intact bool
	// Membership is the latest in its log.
	Membership Membership
	// Term is its latest, and Last and LastTerm are its last entry's.
	Term, Last, LastTerm, Committed uint64
	// Floor is how far a follower must have got to need no checkpoint from it.
	Floor uint64

	Leads bool
	// LeaderEpoch is Storage.LeaderEpoch if clients may be sent to it, and otherwise zero. A local log has one too.
	LeaderEpoch uint64
	// Follows is the leader that it is in contact with.
	Follows     string
	Campaigning bool
	// Unfit says that it would not stand now, as its node is stopping or its disk hangs.
	Unfit  bool
	Doubts Doubts

	// Missing counts the bodies that it lacks. Unsynchronised says that it never had
	// them, and Rebuilding that it is to get them before it gets a vote.
	Missing                    uint64
	Unsynchronised, Rebuilding bool
	CatchUp                    CatchUp
	Upkeep                     Upkeep
}

// Upkeep is what only an observer asks of a replica.
type Upkeep struct {
	// Segments counts those that have entries after the floor.
	Segments int
	// CommitLatency is that of a recent entry, on a leader.
	CommitLatency time.Duration
}

// CatchUp is how a replica's fetching of bodies is going.
type CatchUp struct {
	Active bool
	// Rate is in messages per second.
	Rate float64
	// Fetched counts messages, and ReceivedBytes all that has come for the replica, since its node started.
	Fetched, ReceivedBytes uint64
}

// CompareLogs orders replicas by how late their logs are, as Raft's voters do.
func CompareLogs(a, b Status) int {
	return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.Last, b.Last))
}

// Leader returns the node that leads or serves in the latest term, if any does.
func Leader(statuses map[string]Status) (leader string) {
	for node, s := range statuses {
		leads := s.Leads || s.LeaderEpoch != 0
		if leads && (leader == "" || s.Term > statuses[leader].Term) {
			leader = node
		}
	}
	return leader
}

// probe asks for a Status. A leader's also has its term, its last index, and a committed entry.
type probe struct{ Term, Last, Committed, CommittedTerm uint64 }

// reporter tells others of a replica's status, and takes their word of theirs.
type reporter struct {
	core   *core
	health *health
	stats  *syncStats
	doubts *doubtTracker
}

func (r reporter) handleProbe(from string, p probe) (Status, error) {
	c := r.core
	if r.health.diskStalled.Load() && c.leader.Load() == nil {
		return Status{Unfit: true}, nil // Opening the log could hang.
	}
	state, err := c.open()
	if err != nil {
		return Status{}, err
	}
	if state == nil {
		return r.statusWithoutGroup(), nil
	}
	if state.holds(p.Committed, p.CommittedTerm) && state.log.SyncedIndex() >= p.Committed {
		state.commit(p.Committed)
	}
	if p.Term != 0 && c.leader.Load() == nil {
		c.following.heard(from, p.Term)
		r.doubts.onProbe(p, state)
	}
	status, replicated := r.status()
	if !replicated {
		return r.statusWithoutGroup(), nil // The group has just ended.
	}
	return status, nil
}

// status opens no log, and changes nothing. A log that is closed, local or empty has none.
func (r reporter) status() (s Status, replicated bool) {
	v := r.core.view()
	if v.state == nil {
		return s, false
	}
	at := v.state.position()
	s = Status{
		Member: v.self, Intact: v.intact, Membership: at.membership,
		Term: v.vote.Term, Last: at.last, LastTerm: at.lastTerm, Committed: at.committed, Floor: at.floor,
		Leads: v.leader != nil, Follows: r.core.following.leader(), Campaigning: v.campaigning, Unfit: r.health.stopping.Load(),
		Missing: at.missing, Unsynchronised: at.unsynchronised, Rebuilding: at.unsynchronised && v.vote.syncMode == syncRebuilding,
		Doubts: v.vote.doubts, CatchUp: r.stats.read(at.missing), Upkeep: Upkeep{Segments: at.segments},
	}
	if v.leader != nil {
		s.LeaderEpoch, s.Upkeep.CommitLatency = v.leader.epoch(), v.leader.commits.lastLatency()
	}
	return s, true
}

// statusWithoutGroup is that of a local log, or of a new member's empty one.
func (r reporter) statusWithoutGroup() (s Status) {
	e := r.core.env
	s.Member, _ = r.core.vote.identify(e.peers.self, nil)
	plan := e.placement.Plan(nil)
	if len(plan.Holders) == 1 && !plan.wantsGroup(e.peers.self, e.peers.inContact) {
		s.LeaderEpoch = e.storage.LeaderEpoch()
	}
	return s
}

func (r reporter) handleNotice(from string, n notice) {
	c := r.core
	switch l := c.leader.Load(); {
	case l != nil:
		if m, listed := l.state.Membership().Find(from); listed {
			l.followers.doubt(m)
		}
	case n.Leads:
		c.following.heard(from, n.Term)
	default:
		c.following.resigned(from, n.Term)
	}
	c.env.worker.wake()
}
