//go:build external

package campaign

import (
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/faulty"
	"github.com/warrenmq/warren/tests/internal/node"
)

// plantedBugs each come with the fault that should expose it.
var plantedBugs = []struct {
	name   string
	expose func(*run)

	patches []patch
}{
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
		`voter := statuses[m.Node]; if faulty.Planted("voting with a wiped log") && voter.Member.Node != "" && !voter.Intact { return true }`,
	}, {
		"replication/election.go", "admitted, err := c.admit(request.Voter, term)",
		`admitted, err := c.admit(request.Voter, term); if faulty.Planted("voting with a wiped log") && admitted.laterTerm == 0 && !admitted.intact { return raftcore.VoteResponse{Term: term, Granted: true}, nil }`,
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

var buggyBinary = sync.OnceValues(func() (string, error) {
	patches := []patch{faultyDisk}
	for _, bug := range plantedBugs {
		patches = append(patches, bug.patches...)
	}
	return buildWith(patches...)
})

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	const tries = 5
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			binary, err := buggyBinary()
			must(t, err)
			// A fault may miss: the node that it strikes need not have been confirming just then.
			for seed := range uint64(tries) {
				p := fixedPlan(seed, fault{name: bug.name, inflict: bug.expose})
				p.bug, p.recovery = bug.name, 10*time.Second
				r := newRun(t, p, binary)
				r.playToALoss()
				if r.kill(r.machines...); len(r.found[lost]) > 0 && len(r.found[stranded]) == 0 {
					t.Logf("seed %d: %s, %d times; first %s", seed, lost, len(r.found[lost]), r.found[lost][0])
					return
				}
			}
			t.Errorf("%d runs found nothing lost", tries)
		})
	}
}

// playToALoss leaves out the checks that would only wait for a broken cluster to mend.
func (r *run) playToALoss() {
	r.suffer().stop()
	r.drain()
	r.history.checkMessages(r.found)
}
