//go:build external

package campaign

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/node"
)

var (
	firstSeed    = flag.Uint64("seed", 1, "the first run's seed")
	runs         = flag.Uint64("runs", 1, "how many seeds to run")
	onlyFaults   = flag.String("faults", "", "the faults to choose from, with commas between; all if empty, or none")
	recoveryTime = flag.Duration("recovery", time.Minute, "how soon after healing the cluster must serve; the default allows for a busy machine")
	withProxies  = flag.Bool("proxies", false, "cut links with proxies, even where network namespaces can be had")
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "3") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// plan is what a seed decides before a run begins.
type plan struct {
	seed           uint64
	size, copies   int
	tick, recovery time.Duration

	// rounds each have the faults that are in force together.
	rounds   [][]fault
	damaging bool
	// forwards adds forwardingRoutes to the workload.
	forwards bool
	proxies  bool
	bug      string
}

// newPlan starts with the seed's own fault, so that as many seeds in a row as there are faults meet each alone.
func newPlan(seed uint64, from []fault) plan {
	const rounds = 3
	rng := rand.New(rand.NewPCG(seed, 0))
	p := plan{
		seed: seed, forwards: true, recovery: *recoveryTime, size: pick(rng, 3, 3, 5), tick: pick(rng, 2*time.Second, cluster.DefaultTickTime),
		rounds: [][]fault{{from[seed%uint64(len(from))]}}, proxies: *withProxies || namespacesRefused() != nil,
	}
	p.copies, p.damaging = pick(rng, 3, p.size), p.rounds[0][0].damages || rng.IntN(4) == 0
	if !p.damaging {
		from = slices.DeleteFunc(slices.Clone(from), func(f fault) bool { return f.damages })
	}
	for range rounds {
		var round []fault
		for range pick(rng, 1, 2, 2, 3) {
			round = append(round, pick(rng, from...))
		}
		p.rounds = append(p.rounds, round)
	}
	return p
}

// faultlessPlan has rounds with no faults, and nodes too patient to take a starved one for dead.
func faultlessPlan(seed uint64, rounds int) plan {
	p := newPlan(seed, faults)
	p.rounds, p.damaging, p.tick = make([][]fault, rounds), false, 15*time.Second
	return p
}

func (p plan) hasFaults() bool { return len(slices.Concat(p.rounds...)) > 0 }

func (p plan) String() string {
	var rounds []string
	for _, round := range p.rounds {
		rounds = append(rounds, cmp.Or(strings.Join(namesOf(round), " + "), "none"))
	}
	return fmt.Sprintf("seed %d: %d nodes, %d copies, tick %v: %s", p.seed, p.size, p.copies, p.tick, strings.Join(rounds, "; "))
}

func namesOf(some []fault) (names []string) {
	for _, f := range some {
		names = append(names, f.name)
	}
	return names
}

func faultsNamed(t *testing.T, names ...string) (named []fault) {
	for _, name := range names {
		at := slices.Index(namesOf(faults), name)
		if at < 0 {
			t.Fatalf("there is no fault %q: choose from %s", name, strings.Join(namesOf(faults), ", "))
		}
		named = append(named, faults[at])
	}
	return named
}

// tally is what a run got to, besides what it found.
type tally struct {
	slowest             time.Duration
	caughtUp, compacted bool
	balance             balance
	// unplanned counts the failovers that no fault caused.
	unplanned int
}

// totals add up the runs.
type totals struct {
	mu                                      sync.Mutex
	runs, confirmed, deliveries, operations int
	caughtUp, compacted                     int
	slowest                                 time.Duration
	faults                                  map[string]int
	balance                                 balance
	unplanned                               int
}

func (all *totals) add(r *run) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.runs, all.slowest = all.runs+1, max(all.slowest, r.tally.slowest)
	all.deliveries, all.operations = all.deliveries+len(r.history.deliveries), all.operations+len(r.history.operations)
	for _, p := range r.history.publishes {
		if !p.confirmedAt.IsZero() {
			all.confirmed++
		}
	}
	all.balance.add(r.tally.balance)
	all.unplanned += r.tally.unplanned
	if r.tally.caughtUp {
		all.caughtUp++
	}
	if r.tally.compacted {
		all.compacted++
	}
	for _, name := range namesOf(slices.Concat(r.rounds...)) {
		all.faults[name]++
	}
}

func (all *totals) String() string {
	return fmt.Sprintf("%d runs, %d with a catch-up and %d with a compaction: %d confirmed, %d deliveries, %d metadata operations; slowest recovery %v\n%v\nfaults: %v, and %d unplanned failovers",
		all.runs, all.caughtUp, all.compacted, all.confirmed, all.deliveries, all.operations, all.slowest.Round(time.Millisecond), all.balance, all.faults, all.unplanned)
}

func TestCampaign(t *testing.T) {
	from := faults
	if *onlyFaults != "" && *onlyFaults != "none" {
		from = faultsNamed(t, strings.Split(*onlyFaults, ",")...)
	}
	if err := namespacesRefused(); err != nil {
		t.Logf("using proxies, as there are no network namespaces to be had: %v", err)
	}
	all := &totals{faults: map[string]int{}, balance: balance{dropped: map[string]int{}}}
	t.Cleanup(func() { t.Log(all) })
	for i := range *runs {
		p := newPlan(*firstSeed+i, from)
		if *onlyFaults == "none" {
			p = faultlessPlan(p.seed, len(p.rounds))
		}
		t.Run(fmt.Sprint("seed", p.seed), func(t *testing.T) { all.add(playClean(t, p)) })
	}
}

func TestRunWithNoFaultsHasNoDuplicates(t *testing.T) {
	b := playClean(t, faultlessPlan(1, 1)).tally.balance
	if b.duplicates > 0 || b.forwarded == 0 || b.dropped[droppedRejected] == 0 {
		t.Errorf("want messages forwarded and rejected, and no duplicates; got %v", b)
	}
}

// playClean runs a plan beside other tests, and fails on any finding.
func playClean(t *testing.T, p plan) *run {
	t.Parallel()
	binary, err := faultyBinary()
	must(t, err)
	r := newRun(t, p, binary)
	defer r.report()
	r.play()
	if r.sawRejoin(uniqueQueue) {
		delete(r.found, storedTwice)
	}
	for _, kind := range slices.Sorted(maps.Keys(r.found)) {
		const shown = 5
		instances := r.found[kind]
		t.Errorf("%s, %d times:\n  %s", kind, len(instances), strings.Join(instances[:min(shown, len(instances))], "\n  "))
	}
	return r
}

// report ends the nodes. If the run has failed it prints the timeline, and keeps their logs.
func (r *run) report() {
	for _, m := range r.machines {
		m.Kill()
	}
	r.t.Logf("%v\n%v", r.plan, r.tally.balance)
	if !r.t.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", fmt.Sprintf("warren-campaign-%d-", r.seed))
	must(r.t, err)
	for _, m := range r.machines {
		must(r.t, os.WriteFile(filepath.Join(dir, m.Name+".log"), append([]byte(m.Log()), m.stacks...), 0o600))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.t.Logf("timeline:\n%s\nthe nodes' logs are in %s", strings.Join(r.timeline, "\n"), dir)
}
