//go:build external

package campaign

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/faulty"
	"github.com/warrenmq/warren/tests/internal/node"
)

// plantedBug comes with the fault that should expose it.
type plantedBug struct {
	name   string
	expose func(*run)

	patches []patch
}

// plantedBugs each lose confirmed messages.
var plantedBugs = []plantedBug{
	{"confirming before the sync", cutPowerInSlowSyncs, []patch{{
		"segment/commit.go", "func (l *Log) AfterSync(w Waiter) {",
		`func (l *Log) AfterSync(w Waiter) { if faulty.Planted("confirming before the sync") && l.config.Class == Durable { go w.Synced(nil); w = WaiterFunc(func(error) {}) }`,
	}}},
	{"confirming without a majority", silenceALeader, []patch{{
		"replication/commit.go", "committed := min(t.counted, t.synced)",
		`committed := min(t.counted, t.synced); if faulty.Planted("confirming without a majority") { committed = t.synced }`,
	}}},
	{"voting with a wiped log", (*run).wipeBesideALaggard, []patch{{
		"replication/election.go", "voter := statuses[m.Node]",
		`voter := statuses[m.Node]; if faulty.Planted("voting with a wiped log") && voter.Member.Node != "" && !voter.Intact { return raftcore.For }`,
	}, {
		"replication/election.go", "admitted, err := c.admit(request.Voter, term)",
		`admitted, err := c.admit(request.Voter, term); if faulty.Planted("voting with a wiped log") && admitted.laterTerm == 0 && !admitted.intact { return raftcore.VoteResponse{Term: term, Granted: true}, nil }`,
	}}},
}

// plantedRepeats each give a healthy target just one more copy of a message, on account of another target.
var plantedRepeats = []plantedBug{
	{"repeating while another target is down", (*run).keepATargetDown, []patch{{
		"internal/broker/outlet.go", "letter.Targets = append(letter.Targets, queueTarget{queue: q})",
		`letter.Targets = append(letter.Targets, queueTarget{queue: q})
		if faulty.Planted("repeating while another target is down") && q.handle.Reachable() &&
			slices.ContainsFunc(r.queues, func(other *Queue) bool { return !other.handle.Reachable() }) {
			letter.Targets = append(letter.Targets, twin{queueTarget{queue: q}})
		}`,
	}, {
		"internal/broker/target.go", "func (t queueTarget) ID() segment.LogID {",
		`type twin struct{ queueTarget }
		func (t twin) ID() segment.LogID { id := t.queue.log; id[0]++; _ = faulty.Planted; return id }
		func (t queueTarget) ID() segment.LogID {`,
	}}},
	{"forgetting the targets that have a message", func(r *run) { r.kill(r.machines...) }, []patch{{
		"internal/queue/fsm/machine.go", "doomed := state.doomed.all()",
		`doomed := state.doomed.all(); if faulty.Planted("forgetting the targets that have a message") { clear(state.sparse.copied) }`,
	}}},
}

func cutPowerInSlowSyncs(r *run) {
	for _, m := range r.machines {
		m.order(func(o *faulty.Orders) { o.SyncTime = time.Second })
	}
	r.cutPower()
}

func silenceALeader(r *run) {
	leader := r.leaderOf(sparseQueue).Member
	r.network.Cut(func(from, to *node.Member) bool { return from == leader || to == leader }, node.BlackHole)
	r.wait(2 * r.tick)
}

// withoutRescue keeps a replica from saving the messages that a planted bug has its leader lose.
var withoutRescue = patch{
	"replication/fork.go", "c, peers := f.core, f.core.env.peers",
	`c, peers := f.core, f.core.env.peers; if !faulty.Planted("") { return nil }`,
}

var buggyBinary = sync.OnceValues(func() (string, error) {
	patches := []patch{faultyDisk, withoutRescue}
	for _, bug := range slices.Concat(plantedBugs, plantedRepeats) {
		patches = append(patches, bug.patches...)
	}
	return buildWith(patches...)
})

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) { bug.catch(t, lost) })
	}
	for _, bug := range plantedRepeats {
		t.Run(bug.name, func(t *testing.T) {
			if *runs == 1 {
				t.Skip("it takes minutes, so it waits for a campaign of several -runs")
			}
			bug.catch(t, duplicated)
		})
	}
}

// catch fails unless some run finds the breach.
func (bug plantedBug) catch(t *testing.T, want breach) {
	const tries = 5
	t.Parallel()
	binary, err := buggyBinary()
	must(t, err)
	// A fault may miss: the node that it strikes need not have been confirming just then.
	for seed := range uint64(tries) {
		p := fixedPlan(seed, fault{name: bug.name, inflict: bug.expose})
		p.bug, p.recovery, p.forwards = bug.name, 10*time.Second, want == duplicated
		r := newRun(t, p, binary)
		r.playBriefly()
		r.kill(r.machines...)
		if found := r.found[want]; len(found) > 0 && len(r.found[stranded]) == 0 {
			t.Logf("seed %d: %s, %d times; first %s\n%v", seed, want, len(found), found[0], r.tally.balance)
			return
		}
		t.Logf("seed %d: found %d times that %s, and stranded: %v", seed, len(r.found[want]), want, r.found[stranded])
	}
	t.Errorf("%d runs did not find that %s", tries, want)
}

// playBriefly leaves out the checks that would only wait for a broken cluster to mend.
func (r *run) playBriefly() {
	r.suffer().stop()
	r.drain()
	r.checkHistory()
}
