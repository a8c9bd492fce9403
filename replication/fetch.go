package replication

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// syncStats counts what has come over the network for a replica.
type syncStats struct {
	// wanted says that the replica is to fetch what it lacks.
	wanted                 atomic.Bool
	fetched, receivedBytes atomic.Uint64
	// rate is the present transfer's messages per second, as a float's bits.
	rate atomic.Uint64
}

func (s *syncStats) read(missing uint64) CatchUp {
	return CatchUp{
		Active: s.wanted.Load() && missing > 0, Rate: math.Float64frombits(s.rate.Load()),
		Fetched: s.fetched.Load(), ReceivedBytes: s.receivedBytes.Load(),
	}
}

// fetcher gets the bodies that a replica lacks from the other members.
type fetcher struct {
	core   *core
	limits *limits
	stats  *syncStats
	// passing is held during a pass.
	passing sync.Mutex
}

// wantsBodies reports whether the replica is to fetch what it lacks. One that has once had them always is.
func (f *fetcher) wantsBodies(at *position, plan *Plan) bool {
	mode := f.core.vote.get().syncMode
	if mode == syncByPlan {
		return !at.unsynchronised || !plan.Manual
	}
	return !at.unsynchronised || mode != syncCancelled
}

// startIfDue starts a pass in the background if one is due, and reports whether none is.
func (f *fetcher) startIfDue(state *LogState, plan Plan) (done bool) {
	at, e := state.position(), f.core.env
	if !at.unsynchronised {
		f.core.vote.setSyncMode(syncWanted)
	}
	wanted := at.missing > 0 && f.wantsBodies(&at, &plan)
	f.stats.wanted.Store(wanted)
	if !wanted && state.audited.Load() {
		return true
	}
	e.tasks.start(func() {
		idle := f.passing.TryLock()
		if !idle {
			return
		}
		defer f.passing.Unlock()
		if err := f.pass(state, &plan); err != nil {
			e.logger.Debug("catching up is held up", "queue", e.placement.Label(), "reason", err)
		}
	})
	return false
}

// fetchNow fetches what the members in contact have, whatever the sync mode.
func (f *fetcher) fetchNow(state *LogState) {
	f.core.vote.setSyncMode(syncWanted)
	f.passing.Lock()
	defer f.passing.Unlock()
	plan := f.core.env.placement.Plan(nil)
	_ = f.pass(state, &plan) // Some members are expected to be gone.
}

// pass asks each other member in turn for what is still missing.
func (f *fetcher) pass(state *LogState, plan *Plan) error {
	e := f.core.env
	audit := !state.audited.Swap(true)
	missing, err := e.storage.Missing(audit)
	if err != nil {
		state.audited.Store(false)
		return err
	}
	at := state.position()
	if missing.Len() == 0 || !f.wantsBodies(&at, plan) {
		return nil
	}
	if !state.awaitCommitted(at.missingAsOf, callTimeout) {
		return errors.New("the entries that name the messages are not committed yet")
	}
	var failures error
	for _, node := range f.sources(at.membership) {
		if missing.Len() == 0 {
			return failures
		}
		t := transfer{
			env: e, limits: f.limits, stats: f.stats, state: state, source: node,
			batchSize: plan.BatchSize, asOf: at.missingAsOf, missing: &missing,
			wanted: func(at *position) bool { return f.wantsBodies(at, plan) },
		}
		failures = errors.Join(failures, t.run())
	}
	// Every member has answered, and none has these. An unsynchronised replica never had them, so that loss is for an operator to accept.
	l := f.core.leader.Load()
	if failures == nil && missing.Len() > 0 && l != nil && l.state == state && !at.unsynchronised {
		e.storage.DiscardLost(&missing)
	}
	return failures
}

// sources has the leader last, as that has the clients to serve.
func (f *fetcher) sources(membership Membership) (nodes []string) {
	leader := f.core.following.leader()
	for _, m := range membership.without(f.core.env.peers.self).Members {
		if m.Node == leader {
			nodes = append(nodes, m.Node)
		} else {
			nodes = slices.Insert(nodes, 0, m.Node)
		}
	}
	return nodes
}
