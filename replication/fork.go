package replication

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/replication/raftcore"
)

// meetingTime is how long after its start a node expects to have met all the others that are running.
const meetingTime = 3 * time.Second

var errYetToMeet = errors.New("the node has yet to meet the group's other members")

// leaderTimeline is a leader's answer to a follower whose log may have parted from its own.
type leaderTimeline struct {
	Term     uint64
	Timeline raftcore.Timeline
}

// fork is where a follower's log parts from its leader's.
type fork struct {
	// last is the last index that they share, or noLimit if the follower has nothing else.
	last uint64
	// committed says that the follower has committed later entries. Raft never allows for that: some node has lost entries.
	committed bool
}

// forkFinder makes sure that no confirmed message goes with the entries that a leader replaces. It is guarded by core.lifecycle.
type forkFinder struct {
	core *core
	// found holds for one state and one leader's term.
	state *LogState
	term  uint64
	found fork
}

// noteNone records that the whole log is known to be the leader's.
func (f *forkFinder) noteNone(state *LogState, term uint64) {
	f.state, f.term, f.found = state, term, fork{last: noLimit}
}

// find returns once any messages after the fork that may have been confirmed are safe elsewhere.
func (f *forkFinder) find(leader string, term uint64, state *LogState) (fork, error) {
	if state == nil {
		return fork{last: noLimit}, nil
	}
	if f.state == state && f.term == term {
		return f.found, nil
	}
	e := f.core.env
	theirs, err := ask(e.ctx, callTimeout, e.peers.to(leader), timelineCall, e.id, mesh.None{})
	if err != nil {
		return fork{}, err
	}
	if theirs.Term != term {
		return fork{}, ErrMoved
	}
	at := state.position()
	shared, known := state.timeline().SharedWith(theirs.Timeline, at.committed)
	found := fork{last: noLimit}
	if known && shared < at.last {
		found = fork{last: shared, committed: shared < at.committed}
		if err = f.rescue(found, at.membership); err != nil {
			return fork{}, err
		}
	}
	f.state, f.term, f.found = state, term, found
	return found, nil
}

// rescue leaves out the tail of an ordinary failover, which nobody was promised.
func (f *forkFinder) rescue(at fork, members Membership) error {
	c, peers := f.core, f.core.env.peers
	// Only on meeting a node is it seen to have gone back in time, so the doubts are read afterwards.
	metAll := !slices.ContainsFunc(members.Members, func(m Member) bool { return m.Voter && !peers.hasMet(m.Node) })
	switch {
	case at.committed:
		c.vote.addDoubts(MayHaveLost) // It is about to go back to a checkpoint.
	case c.vote.get().doubts&MayBeAlone != 0:
	case metAll:
		return nil
	case time.Since(peers.started) < meetingTime:
		return errYetToMeet
	}
	err := errors.Join(c.vote.sync(), c.env.storage.Rescue(at.last))
	c.env.warn("rescuing messages", err)
	return err
}

// timeline answers a follower.
func (c *core) timeline() (leaderTimeline, error) {
	l := c.leader.Load()
	if l == nil {
		return leaderTimeline{}, ErrMoved
	}
	return leaderTimeline{Term: l.term, Timeline: l.state.timeline()}, nil
}
