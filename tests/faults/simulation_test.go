package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// mode is one kind of fault. Its run simulates it for one seed.
type mode struct {
	name string
	// percent is its share of the crashes.
	percent int
	run     func(*simulation) error
}

var (
	powerCuts  = mode{"power-cut", 44, (*simulation).cutAtEverySync}
	kills      = mode{"kill", 16, (*simulation).killAndGoOn}
	recoveries = mode{"recovery", 12, (*simulation).crashInRecovery}
	failures   = mode{"failed-call", 16, (*simulation).failEveryCall}
	fullDisks  = mode{"full-disk", 4, (*simulation).fillTheDisk}
	damages    = mode{"damage", 4, (*simulation).damageBytes}
	repairs    = mode{"repair", 4, (*simulation).cutRepair}
	modes      = []mode{powerCuts, failures, kills, recoveries, fullDisks, damages, repairs}
)

func TestSimulator(t *testing.T) {
	total := cmp.Or(*crashes, quickCrashes())
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			s := &simulation{seed: *firstSeed}
			for ; s.crashes*100 < total*m.percent; s.seed++ {
				if err := s.simulate(t, m); err != nil {
					t.Fatalf("%v\nrepeat with: go test ./tests/faults -run TestSimulator/%s -seed %d -crashes 1", err, m.name, s.seed)
				}
			}
			t.Logf("%s: %d crashes, seeds %d to %d", m.name, s.crashes, *firstSeed, s.seed-1)
		})
	}
}

func quickCrashes() int {
	if testing.Short() {
		return 300
	}
	return 3000
}

// simulation is a series of runs of one mode.
type simulation struct {
	seed    uint64
	crashes int
	// without is a sync call that does nothing, if set, and sinceSkip counts the syncs after its last use.
	without   *site
	sinceSkip atomic.Int64
	// seen has the features that occurred, if watching.
	watching bool
	seen     sync.Map
}

// simulate runs the present seed on a clock that moves only when all is still.
func (s *simulation) simulate(t *testing.T, m mode) (err error) {
	finished := false
	defer func() {
		if !finished {
			t.Logf("mode %s stopped at seed %d", m.name, s.seed)
		}
	}()
	synctest.Test(t, func(*testing.T) { err = m.run(s) })
	finished = true
	return err
}

// image is a disk after a crash, and what clients knew at that instant.
type image struct {
	knowledge
	disk *simfs.FS
	// mayReport says that false reports of lost messages are a documented limit here.
	mayReport bool
}

func (s *simulation) fresh(diskSeed uint64) *node {
	n := s.start(image{knowledge: knowledge{declared: map[meta.Key]bool{}}, disk: simfs.New(diskSeed)})
	n.watch(func(simfs.Op) error { return nil })
	return n
}

// resume counts a crash, and returns a node that has yet to boot on what it left.
func (s *simulation) resume(i image) *node {
	s.crashes++
	return s.start(i)
}

func (s *simulation) start(i image) *node {
	n := &node{ledger: &ledger{knowledge: i.clone()}, sim: s, disk: i.disk, rng: rand.New(rand.NewPCG(s.seed, uint64(len(i.history))))}
	if s.without != nil {
		n.watch(func(simfs.Op) error { return nil })
	}
	return n
}

func isSync(op simfs.Op) bool { return op.Kind == simfs.OpSync || op.Kind == simfs.OpSyncDir }

func changesDisk(op simfs.Op) bool {
	return op.Kind != simfs.OpOpen && op.Kind != simfs.OpRead && op.Kind != simfs.OpList && op.Kind != simfs.OpMap
}

// watch has a function see, and perhaps fail, each operation on the node's disk.
func (n *node) watch(observe func(simfs.Op) error) {
	n.disk.SetHook(func(op simfs.Op) error {
		const maxYields = 20
		for i := 0; isSync(op) && i < maxYields && (i == 0 || n.publishing.Load()); i++ {
			runtime.Gosched()
		}
		n.sim.sawOperation(op)
		if err := observe(op); err != nil || !isSync(op) || n.sim.without == nil {
			return err
		}
		if n.sim.sinceSkip.Add(1); n.sim.without.isCaller() {
			n.sim.sinceSkip.Store(0)
			return simfs.ErrSkip
		}
		return nil
	})
}

// take keeps what a crash at this instant would leave. The node runs on.
func (n *node) take(crash func() *simfs.FS, when string) {
	n.Lock()
	defer n.Unlock()
	i := image{knowledge: n.clone(), disk: crash()}
	i.history = append(i.history, "CRASH: "+when)
	n.taken = append(n.taken, i)
}

// cut takes several images of one power cut.
func (n *node) cut(images int, when string) {
	// The harm of a skipped sync shows soon after it.
	const window = 12
	if n.sim.without != nil && n.sim.sinceSkip.Load() > window {
		return
	}
	for range images {
		n.take(n.disk.PowerCut, "power cut "+when)
	}
}

func describe(op simfs.Op) string {
	return fmt.Sprintf("operation %d, %s %s", op.Number, op.Kind, op.Path)
}

// cutAroundSyncs returns an observer that cuts the power before each sync, and after it.
func (n *node) cutAroundSyncs(before, after int) func(simfs.Op) error {
	var synced atomic.Bool
	return func(op simfs.Op) error {
		if followsSync := synced.Swap(isSync(op)); isSync(op) {
			n.cut(before, "before "+describe(op))
		} else if followsSync {
			n.cut(after, "after a sync, before "+describe(op))
		}
		return nil
	}
}

// explain adds the seed, and what led up to a failure.
func (n *node) explain(err error) error {
	if err == nil {
		return nil
	}
	n.Lock()
	defer n.Unlock()
	return fmt.Errorf("seed %d: %w\nafter:\n  %s", n.sim.seed, err, strings.Join(n.history, "\n  "))
}

// live boots, works, and stops cleanly.
func (n *node) live(steps int, between func()) error {
	defer n.end()
	err := n.boot()
	if err == nil {
		err = n.work(steps, between)
	}
	if err == nil {
		err = n.checkNoDamage()
	}
	if err == nil {
		n.note("stop")
		err = n.stop()
	}
	between()
	return n.explain(err)
}
