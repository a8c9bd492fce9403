package replication

import (
	"crypto/rand"
	"slices"
	"time"
)

// kick has the replica look at what there is to do. It has a goroutine only while there is something.
func (r *Replica) kick() {
	select {
	case r.kicks <- struct{}{}:
	default:
	}
	r.mu.Lock()
	start := !r.tending
	r.tending = true
	if r.mu.Unlock(); start {
		r.host.spawn(r.tendUntilSettled)
	}
}

func (r *Replica) tendUntilSettled() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for failing := false; ; timer.Reset(tendInterval) {
		select {
		case <-r.ctx.Done():
			return
		case <-r.kicks:
		case <-timer.C:
		}
		settled, err := r.tend()
		if !failing {
			r.warn("tending a replica", err)
		}
		if failing = err != nil; settled && !failing && r.sleepIfIdle() && r.stopTending() {
			return
		}
	}
}

func (r *Replica) stopTending() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tending = len(r.kicks) > 0
	return !r.tending
}

// chore runs work that no client waits for.
func (r *Replica) chore(work func()) bool { return r.inSlot(r.host.chores, work) }

// inSlot runs work in one of the node's few slots. A kick ends the wait for one.
func (r *Replica) inSlot(slots chan struct{}, work func()) bool {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		work()
		return true
	case <-r.kicks:
		r.kick()
	case <-r.ctx.Done():
	}
	return false
}

// tend takes one step, and reports whether nothing is left to do until the next kick.
func (r *Replica) tend() (settled bool, err error) {
	r.mu.Lock()
	opened := r.opened
	if r.mu.Unlock(); !opened && !r.chore(func() { _, err = r.open() }) || err != nil {
		return false, err
	}
	ledger, err := r.open()
	if err != nil {
		return false, err
	}
	r.mu.Lock()
	_, whole := r.member()
	lead := r.lead
	r.mu.Unlock()
	plan := r.steward.Plan(r.preferred(lead))
	switch {
	case lead != nil && !whole:
		r.resign()
	case lead != nil:
		return r.tendGroup(lead, plan, r.tendFetching(ledger, plan))
	case whole:
		fetched := r.tendFetching(ledger, plan)
		return r.tendLeaderless(plan) && fetched, nil
	case len(plan.Holders) == 1 && (ledger == nil || len(ledger.Membership().without(r.host.self).Members) == 0):
		return r.tendLocal(ledger, plan)
	case ledger != nil:
		r.askToJoin(plan)
		return true, nil
	default:
		return true, nil // The leader asks a new holder, and any whose node has restarted.
	}
	return false, nil
}

// tendLeaderless finds or elects a leader even if no client wants one, as messages expire and members change.
func (r *Replica) tendLeaderless(plan Plan) bool {
	led := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.leader() != "" || r.lead != nil || r.standing
	}
	if led() || !r.currentLedger().Membership().hasMajority(r.host.reaches) {
		return r.leadership() == nil
	}
	r.chore(func() {
		if led() {
			return
		}
		if leader, s := r.host.Seek(r.ctx, r.id, plan.Holders); leader != "" && leader != r.host.self {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.believe(leader, s.Term)
		}
	})
	return false
}

func (r *Replica) currentLedger() *LogState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger
}

// askToJoin tells the others of a blank replica, which their leader may take for the one it was.
func (r *Replica) askToJoin(plan Plan) {
	for _, node := range plan.Holders {
		if node != r.host.self {
			r.host.notify(node, notice{Log: r.id})
		}
	}
}

func (h *Host) shouldFound(plan Plan) bool {
	alone := plan.Size <= 1 && slices.Equal(plan.Wanted, []string{h.self})
	return !alone && (plan.Insists || h.countReached(plan.Wanted) >= majority(plan.Size))
}

// tendLocal serves a log that no other node has, and founds a group for it if the plan has one.
func (r *Replica) tendLocal(ledger *LogState, plan Plan) (settled bool, err error) {
	found, serving := r.host.shouldFound(plan), ledger == nil && r.machine.LeaderEpoch() != 0
	switch {
	case serving && !found:
		return true, nil
	case !plan.Current:
		return false, nil
	case !serving:
		return false, r.dissolve()
	}
	r.inSlot(r.host.changes, func() {
		var lead *leadership
		if lead, err = r.found(); err == nil {
			err = r.changeMembers(lead)
		}
	})
	return false, err
}

func (r *Replica) found() (*leadership, error) {
	r.life.Lock()
	defer r.life.Unlock()
	founder := Member{r.host.self, rand.Text()[:12], true}
	ledger, err := r.machine.Bootstrap(founder, r.currentVote().term)
	if err != nil {
		return nil, err
	}
	at := ledger.position()
	r.editVote(func(v *vote) {
		*v = vote{founder.Incarnation, at.lastTerm, at.lastTerm, string(founder.id()), syncWanted}
	})
	lead := newLeadership(at.lastTerm, ledger)
	lead.restedAt, lead.serving = at.floor, true
	r.mu.Lock()
	r.lead = lead
	r.mu.Unlock()
	r.adopt(ledger)
	r.appended(ledger, true)
	r.host.Logger.Debug("replicating a queue", "queue", r.steward.Label())
	return lead, nil
}

// dissolve makes the log a local one. No other node holds a copy.
func (r *Replica) dissolve() error {
	r.life.Lock()
	defer r.life.Unlock()
	if _, err := r.ready(); err != nil {
		return err
	}
	r.mu.Lock()
	r.lead = nil
	r.mu.Unlock()
	r.halt()
	if err := r.machine.MakeLocal(); err != nil {
		r.resign()
		return err
	}
	r.adopt(nil)
	r.editVote(func(v *vote) { *v = vote{} })
	r.steward.Serving()
	r.host.announce(notice{Log: r.id})
	return nil
}
