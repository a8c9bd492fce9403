package replication

import (
	"slices"
	"time"
)

// maintainer decides a replica's background work: opening its log, finding a leader,
// changing the members, catching up and going to sleep. Only the replica's worker uses it.
type maintainer struct {
	core    *core
	fetcher *fetcher
	limits  *limits
	// failing keeps a fault that repeats to one line in the log.
	failing bool
	// onlyBusy says that the present step has left nothing but entries that are on their way.
	onlyBusy bool
}

// step is the worker's.
func (m *maintainer) step() (done bool, pause time.Duration) {
	m.onlyBusy = false
	done, err := m.maintain()
	if !m.failing {
		m.core.env.warn("maintaining a replica", err)
	}
	m.failing = err != nil
	done = done && !m.failing
	pause = stepInterval
	if done || m.onlyBusy {
		pause = max(pause, min(m.limits.sleepAfter, time.Second)) // It only waits for the clients to go quiet.
	}
	return done && m.core.sleepIfIdle(m.limits.sleepAfter), pause
}

// routine runs work that no client waits for, and reports whether it got its turn.
func (m *maintainer) routine(work func()) bool {
	return m.core.env.worker.inSlot(m.limits.routine, work)
}

func (m *maintainer) maintain() (done bool, err error) {
	c, e := m.core, m.core.env
	if c.view().opened {
		_, err = c.open()
	} else if !m.routine(func() { _, err = c.open() }) { // A boot opens only a few logs at a time.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	v := c.view()
	if v.leader != nil && !v.intact {
		c.resign()
		return false, nil
	}
	if v.leader != nil {
		return m.maintainGroup(v.leader)
	}
	plan := e.placement.Plan(nil)
	hasOtherMembers := v.state != nil && len(v.state.Membership().without(e.peers.self).Members) > 0
	switch {
	case v.intact:
		fetched := m.fetcher.startIfDue(v.state, plan)
		return m.ensureLeader(v.state, plan) && fetched, nil
	case len(plan.Holders) == 1 && !hasOtherMembers:
		return m.maintainLocal(v.state, plan)
	case v.state != nil:
		m.askToJoin(plan)
	}
	return true, nil // The leader probes a new holder, and any whose node has restarted.
}

// askToJoin tells the others that the replica is no longer intact, as their leader may take it for the one that it was.
func (m *maintainer) askToJoin(plan Plan) {
	e := m.core.env
	for _, node := range plan.Holders {
		if node != e.peers.self {
			e.peers.notify(node, e.id, notice{})
		}
	}
}

// ensureLeader finds or elects a leader even if no client wants one, as messages expire and members change.
func (m *maintainer) ensureLeader(state *LogState, plan Plan) (done bool) {
	c, e := m.core, m.core.env
	isLed := func() bool {
		v := c.view()
		return v.leader != nil || v.campaigning || c.following.leader() != ""
	}
	if isLed() || !e.peers.reachesMajority(state.Membership()) {
		return c.leader.Load() == nil
	}
	m.routine(func() {
		if isLed() {
			return
		}
		node, status := e.peers.findLeader(e.ctx, e.id, plan.Holders)
		if node != "" && node != e.peers.self {
			c.following.heard(node, status.Term)
		}
		if node == "" && m.isLastOfTwo(state, plan) {
			e.warn("going on without a replica that has lost its copy", operator{c, m.fetcher}.goOnAlone(state))
		}
	})
	return false
}

// isLastOfTwo reports whether the only other member has lost its copy. The two can elect no leader,
// but every commit needed both, so this copy has all that was confirmed.
func (m *maintainer) isLastOfTwo(state *LogState, plan Plan) bool {
	e, at := m.core.env, state.position()
	others := at.membership.without(e.peers.self).Members
	if len(others) != 1 || at.membership.Voters() != 2 || len(plan.Holders) != 2 || !plan.Current {
		return false
	}
	other := e.peers.probeAll(e.ctx, e.id, []string{others[0].Node})[others[0].Node]
	hasLostItsCopy := other.Member.Node != "" && !other.Intact && slices.Contains(plan.Holders, other.Member.Node)
	return hasLostItsCopy && at.missing == 0 && m.core.vote.get().doubts&MayHaveLost == 0
}

// maintainLocal serves a log that no other node has, and starts a group for it if the plan has one.
func (m *maintainer) maintainLocal(state *LogState, plan Plan) (done bool, err error) {
	c, e := m.core, m.core.env
	serving := state == nil && e.storage.LeaderEpoch() != 0
	switch {
	case serving && !plan.wantsGroup(e.peers.self, e.peers.inContact):
		return true, nil
	case !plan.Current:
		return false, nil
	case !serving:
		return false, c.makeLocal()
	}
	e.worker.inSlot(m.limits.changes, func() {
		var l *leader
		l, err = c.bootstrap()
		if err == nil {
			err = reconfigurer{l, c.makeLocal}.run()
		}
	})
	return false, err
}

// endDoubts reports whether a leader is free of them. A commit shows that a majority has its log, and that it still leads.
func (m *maintainer) endDoubts(l *leader) bool {
	if m.core.vote.get().doubts == 0 {
		return true
	}
	committed, _ := l.barrier(callTimeout) // If it fails, the state is closed.
	if committed {
		m.core.vote.clearDoubts()
	}
	return committed
}

// maintainGroup is a leader's step: it keeps the followers up to date, and moves the group towards the plan.
func (m *maintainer) maintainGroup(l *leader) (done bool, err error) {
	e := m.core.env
	plan := e.placement.Plan(l.survey().preferredNodes())
	fetched := m.fetcher.startIfDue(l.state, plan)
	l.resignIfCutOff()
	l.serve()
	serving, handingOver := l.phase()
	if handingOver {
		return false, nil
	}
	doubtless := m.endDoubts(l)

	var upToDate bool
	probe := func() { upToDate = l.probeFollowers(e.ctx) }
	awake := m.core.view().awake
	if awake {
		probe()
	} else if !m.routine(probe) {
		return false, nil
	}

	group := l.survey()
	if !awake && group.hasLaggard() {
		_, err = l.barrier(0) // It wakes Raft, which sends what is lacking.
		return false, err
	}
	if _, found := group.successor(""); found && !serving {
		return false, l.handOver(e.ctx, "")
	}
	if group.at.membershipIndex > group.at.committed {
		return false, nil
	}
	switch group.nextChange(&plan).kind {
	case noChange:
		m.onlyBusy = fetched && doubtless && group.allCouldServe() && l.proposer.isUsedWithin(stepInterval)
		return upToDate && fetched && doubtless, nil
	case awaitLearner:
		return false, nil
	}
	if plan.Current {
		e.worker.inSlot(m.limits.changes, func() { err = reconfigurer{l, m.core.makeLocal}.run() })
	}
	return false, err
}
