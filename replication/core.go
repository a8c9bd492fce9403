package replication

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// core is the state that a replica's roles share: its open log, its run of Raft,
// and whether it leads. It implements logWatcher.
type core struct {
	env         *env
	vote        *replicaVote
	following   *leaderTracker
	commitQuery commitQuery

	// lifecycle orders opening the log, starting and stopping Raft, and the calls
	// that are handed to Raft. It may be held across disk work.
	lifecycle sync.Mutex
	// usedAt is when Raft was last needed for a call or a campaign. It is guarded by lifecycle.
	usedAt time.Time

	mu     sync.Mutex
	opened bool
	// state is nil for a local or an empty log. Stale says that the log is due to be opened again.
	state *LogState
	stale bool
	// raft is nil while the replica is asleep.
	raft        *instance
	campaigning bool
	// leader is set while the replica leads, awake or asleep. It is written with mu held.
	leader atomic.Pointer[leader]
}

func newCore(e *env, votes *voteLog) *core {
	v := &replicaVote{log: votes, id: e.id, ctx: e.ctx}
	tracker := &leaderTracker{contactOf: e.peers.contact, currentTerm: func() uint64 { return v.get().Term }}
	return &core{env: e, vote: v, following: tracker}
}

// coreView is a core at one moment.
type coreView struct {
	state  *LogState
	leader *leader
	self   Member
	vote   vote

	opened, intact, awake, campaigning bool
}

func (c *core) view() coreView {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := coreView{state: c.state, leader: c.leader.Load(), vote: c.vote.get(), opened: c.opened, awake: c.raft != nil, campaigning: c.campaigning}
	v.self, v.intact = c.vote.identify(c.env.peers.self, c.state)
	return v
}

// open returns the state of the open log, which is nil for a local or an empty one.
// It takes lifecycle only if the log has to be opened.
func (c *core) open() (*LogState, error) {
	c.mu.Lock()
	state, usable := c.state, c.opened && !c.stale
	c.mu.Unlock()
	if usable {
		return state, nil
	}
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	return c.openLocked()
}

// openLocked is open for a caller that holds lifecycle.
func (c *core) openLocked() (*LogState, error) {
	c.mu.Lock()
	state, opened, stale := c.state, c.opened, c.stale
	c.mu.Unlock()
	switch {
	case c.env.ctx.Err() != nil:
		return nil, ErrMoved
	case stale:
		return c.reopen(func() (*LogState, error) { return c.env.storage.Reopen(noLimit) })
	case opened:
		return state, nil
	}
	c.vote.load()
	state, err := c.env.storage.Open()
	// A log that is too damaged to open is as good as empty, and its peers have the rest.
	if err != nil && !errors.Is(err, segment.ErrCorrupt) {
		return nil, err
	}
	c.adopt(state)
	return state, nil
}

// reopen stops Raft, whose run belongs to one state, and takes the state that open returns. The caller holds lifecycle.
func (c *core) reopen(open func() (*LogState, error)) (*LogState, error) {
	c.resign()
	c.stopRaft()
	state, err := open()
	if err != nil {
		return nil, err
	}
	c.adopt(state)
	return state, nil
}

func (c *core) adopt(state *LogState) {
	if state != nil && state.cut.Swap(false) {
		c.vote.addDoubts(MayHaveLost)
		c.env.warn("storing a replica's vote", c.vote.sync())
	}
	c.mu.Lock()
	c.state, c.opened, c.stale = state, true, false
	c.mu.Unlock()
	if state != nil {
		state.watch(c)
		if state.Err() != nil {
			c.closed(state) // It was closed before anything watched it.
		}
	}
	c.env.worker.wake()
}

// resign stops all use of the open log, at once and whatever the disk is doing.
func (c *core) resign() {
	c.mu.Lock()
	state := c.state
	c.stale = c.opened
	c.mu.Unlock()
	if state != nil {
		state.Close()
		c.closed(state) // If another goroutine closed it first, that may have yet to get here.
	}
}

// startRaft returns the run of Raft, and starts one if need be. The caller holds lifecycle, and the replica is intact.
func (c *core) startRaft(state *LogState) (*instance, error) {
	c.usedAt = time.Now()
	c.mu.Lock()
	if running := c.raft; running != nil {
		c.mu.Unlock()
		return running, nil
	}
	i := &instance{env: c.env, vote: c.vote, state: state, onElected: c.becomeLeader}
	i.ctx, i.cancel = context.WithCancel(c.env.ctx)
	i.self, _ = c.vote.identify(c.env.peers.self, state)
	i.leader.Store(c.leader.Load())
	// The instance is listed under the same lock, so that the floor cannot pass its start.
	at := state.position()
	from := snapshotAt(state, at.committed)
	i.applied.Store(from.Index)
	c.raft = i
	c.mu.Unlock()

	if err := i.start(from, at.last); err != nil {
		i.cancel()
		c.takeRaft()
		return nil, err
	}
	c.env.worker.wake()
	return i, nil
}

func (c *core) takeRaft() *instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.raft
	c.raft = nil
	return i
}

// stopRaft stops the run of Raft, if there is one. The caller holds lifecycle.
func (c *core) stopRaft() {
	if i := c.takeRaft(); i != nil {
		i.stop()
	}
	// An election may have been won since the caller last looked. That leader has no way to go on.
	if l := c.leader.Load(); l != nil {
		l.state.Close()
	}
}

// sleepIfIdle stops a run of Raft that has had nothing to do for a while, and reports whether the replica is asleep.
func (c *core) sleepIfIdle(idleTime time.Duration) bool {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	i, asleep := c.takeIdleRaft(idleTime)
	if i != nil {
		i.stop()
	}
	return asleep
}

func (c *core) takeIdleRaft(idleTime time.Duration) (i *instance, asleep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.raft == nil {
		return nil, true
	}
	if c.campaigning || time.Since(c.usedAt) < idleTime {
		return nil, false
	}
	if l := c.leader.Load(); l != nil && !l.proposer.sleepIfIdle(idleTime) {
		return nil, false
	}
	i, c.raft = c.raft, nil
	return i, true
}

// resume starts Raft again under a leader that has slept.
func (c *core) resume(l *leader) {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if c.leader.Load() != l || c.env.ctx.Err() != nil {
		return
	}
	i, err := c.startRaft(l.state)
	if err == nil {
		err = i.node.Campaign()
	}
	if err != nil {
		c.env.warn("waking a replica", err)
		l.state.Close()
	}
}

// becomeLeader is called by Raft's main loop, with the no-op that starts a term.
// After a sleep that index is already taken, by the entry that ended the sleep.
func (c *core) becomeLeader(i *instance, first raftcore.Entry) error {
	l := i.leader.Load()
	if l == nil {
		l = newLeader(c.env, first.Term, i.state, c.resume)
		noop := segment.Record{Kind: segment.KindNoop, Index: first.Index, Term: first.Term, Time: time.Now().UnixMilli()}
		if err := c.env.storage.AppendEntries(i.state, []segment.Record{noop}); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.raft != i || c.stale || first.Term != l.term || !i.state.holds(first.Index, l.term) {
		return ErrMoved
	}
	i.leader.Store(l)
	c.leader.Store(l)
	c.following.forget()
	l.proposer.attach(i.node, first.Index)
	c.env.tasks.start(func() {
		// Raft does not report the commit of its own first entry, only of a later one.
		_, _ = l.barrier(0) // If it fails, the state is closed.
		l.serve()
		c.env.changed.Raise()
		c.env.worker.wake()
	})
	return nil
}

// bootstrap makes a local log a group of one, which this replica leads with no election.
func (c *core) bootstrap() (*leader, error) {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	founder := Member{Node: c.env.peers.self, Incarnation: newIncarnation(), Voter: true}
	state, err := c.env.storage.Bootstrap(founder, c.vote.get().Term)
	if err != nil {
		return nil, err
	}
	at := state.position()
	c.vote.edit(func(v *vote) {
		voted := raftcore.HardState{Term: at.lastTerm, VoteTerm: at.lastTerm, Candidate: founder.id()}
		*v = vote{HardState: voted, incarnation: founder.Incarnation, syncMode: syncWanted}
	})
	// It starts as a leader that fell asleep at the group's first checkpoint.
	l := newLeader(c.env, at.lastTerm, state, c.resume)
	l.serving = true
	l.proposer.stored, l.proposer.asleep = at.floor, true
	c.mu.Lock()
	c.leader.Store(l)
	c.mu.Unlock()
	c.adopt(state)
	c.appended(state, true)
	c.env.logger.Debug("replicating a queue", "queue", c.env.placement.Label())
	return l, nil
}

// makeLocal ends the group, and serves the log from this node alone. No other node holds a copy.
func (c *core) makeLocal() error {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if _, err := c.openLocked(); err != nil {
		return err
	}
	// The state stays open, so that the clients go on being served.
	c.mu.Lock()
	c.endLeadership()
	c.mu.Unlock()
	c.stopRaft()
	if err := c.env.storage.MakeLocal(); err != nil {
		c.resign()
		return err
	}
	c.adopt(nil)
	c.vote.edit(func(v *vote) { *v = vote{} })
	c.env.placement.OnLeaderReady()
	c.env.peers.announce(c.env.id, notice{})
	return nil
}

// endLeadership returns the leader that it has ended, if there was one. The caller holds mu.
func (c *core) endLeadership() *leader {
	l := c.leader.Swap(nil)
	if l != nil {
		l.end()
	}
	return l
}

// beginCampaign marks the replica as a candidate, unless it cannot stand or is no longer in the given term.
func (c *core) beginCampaign(term uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	self, _ := c.vote.identify(c.env.peers.self, c.state)
	if !self.Voter || c.leader.Load() != nil || c.campaigning || c.vote.get().Term != term {
		return false
	}
	c.campaigning = true
	c.following.forget()
	return true
}

// endCampaign reports whether the run of Raft that campaigned is still running, and has not won.
func (c *core) endCampaign(i *instance) (lost bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.campaigning = false
	return c.raft == i && c.leader.Load() == nil
}

func (c *core) close() {
	c.resign()
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	c.stopRaft()
}

func (c *core) appended(state *LogState, urgent bool) {
	if l := c.leader.Load(); l != nil && l.state == state {
		l.proposer.appended(urgent)
	} else if urgent {
		c.commitQuery.start(c, state)
	}
}

func (c *core) missingChanged() { c.statusChanged() }

// statusChanged has the leader probe the replica again.
func (c *core) statusChanged() {
	if node := c.following.leader(); node != "" {
		c.env.peers.notify(node, c.env.id, notice{})
	}
	c.env.worker.wake()
}

func (c *core) closed(state *LogState) {
	c.mu.Lock()
	if c.state != state {
		c.mu.Unlock()
		return
	}
	c.stale = true
	ended := c.endLeadership()
	if c.raft != nil {
		c.raft.cancel()
	}
	c.mu.Unlock()
	if ended != nil {
		c.env.peers.announce(c.env.id, notice{Term: ended.term})
	}
	c.env.changed.Raise()
	c.env.worker.wake()
}

func (c *core) retention() (applied, matched uint64) {
	applied, matched = noLimit, noLimit
	c.mu.Lock()
	if c.raft != nil {
		applied = c.raft.applied.Load()
	}
	c.mu.Unlock()
	if l := c.leader.Load(); l != nil {
		matched = l.matchedByAll()
	}
	return applied, matched
}

// admission is the outcome of admit.
type admission struct {
	state  *LogState
	intact bool
	// laterTerm, unless it is zero, is the replica's own, and refuses the caller.
	laterTerm uint64
}

// admit readies the replica for a call that is meant for an incarnation, from a leader
// or a candidate in a term. The caller holds lifecycle.
func (c *core) admit(incarnation string, term uint64) (admission, error) {
	for {
		state, err := c.openLocked()
		if err != nil {
			return admission{}, err
		}
		v := c.view()
		outdated := term < v.vote.Term || term == v.vote.Term && v.leader != nil
		switch {
		case v.self.Incarnation != incarnation:
			return admission{}, errWrongIncarnation
		case v.intact && outdated:
			return admission{laterTerm: v.vote.Term}, nil
		case v.leader == nil:
			return admission{state: state, intact: v.intact}, nil
		}
		// A deposed leader's log may have entries that Raft was never offered. Opening it again counts them.
		c.resign()
	}
}
