package faults

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// outage is a way for the disk to fail.
type outage struct {
	err error
	// steps is for how many steps of the workload every later call fails too.
	steps int
}

var outages = []outage{{syscall.EIO, 0}, {syscall.ENOSPC, 0}, {syscall.EIO, 3}, {syscall.ENOSPC, 3}}

// failEveryCall fails the Nth operation of one workload, for every N. The
// outages take turns. A quick run takes a share of the Ns, which moves with the seed.
func (s *simulation) failEveryCall() error {
	stride := 1
	if *crashes == 0 {
		stride = 5
	}
	if *crashes == 0 && testing.Short() {
		stride = 25
	}
	for nth, reached := 1+int(s.seed)%stride, true; reached; nth += stride {
		var err error
		if reached, err = s.failCall(nth, outages[(uint64(nth/stride)+s.seed)%uint64(len(outages))]); err != nil {
			return err
		}
	}
	return nil
}

// failCall reports whether the workload had an nth operation.
func (s *simulation) failCall(nth int, o outage) (reached bool, err error) {
	const steps, cutSyncs = 14, 3
	n := s.fresh(s.seed<<20 + uint64(nth))
	defer n.end()
	var began, over atomic.Bool
	var stepsLeft, syncs atomic.Int64
	n.watch(func(op simfs.Op) error {
		if op.Number == nth && !over.Load() {
			n.shake(o.err)
			n.note("FAULT: %v at %s, and for %d steps", o.err, describe(op), o.steps)
			stepsLeft.Store(int64(o.steps))
			began.Store(true)
			return o.err
		}
		if stepsLeft.Load() > 0 && (!errors.Is(o.err, syscall.ENOSPC) || needsSpace(op)) {
			return o.err
		}
		if began.Load() && isSync(op) && (syncs.Add(1) <= cutSyncs || s.without != nil && syncs.Load() <= 4*cutSyncs) {
			n.cut(1, "before "+describe(op))
		}
		return nil
	})
	if err = n.boot(); err != nil && began.Load() {
		stepsLeft.Store(0)
		n.note("boot again, after %v", err)
		err = n.boot()
	}
	if err == nil {
		err = n.work(steps, func() { stepsLeft.Add(-1) })
	}
	over.Store(true)
	if stepsLeft.Store(0); err != nil || !began.Load() {
		return false, n.explain(err)
	}
	n.cut(1, "as the disk recovers")
	err = n.checkServes()
	n.cut(1, "after the recovery")
	n.disk.SetHook(nil)
	if err = errors.Join(err, n.stop()); err != nil {
		return true, n.explain(err)
	}
	outwait()
	return true, s.auditAll(o.excuse(n.taken))
}

func needsSpace(op simfs.Op) bool {
	return changesDisk(op) && op.Kind != simfs.OpRemove && op.Kind != simfs.OpTruncate
}

// excuse allows for a broker that had no room for a checkpoint, and deleted drained segments without one.
func (o outage) excuse(images []image) []image {
	for i := 0; errors.Is(o.err, syscall.ENOSPC) && i < len(images)-1; i++ {
		images[i].mayReport = true
	}
	return images
}
