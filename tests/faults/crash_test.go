package faults

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

const workloadSteps = 50

// outwait lets every delay and time to live that was running at a crash end.
func outwait() { time.Sleep(settleTime) }

func (s *simulation) cutAtEverySync() error {
	n := s.fresh(s.seed)
	n.watch(n.cutAroundSyncs(2, 1))
	if err := n.live(workloadSteps, func() { n.cut(1, "with the broker still") }); err != nil {
		return err
	}
	outwait()
	return s.auditAll(n.taken)
}

// crashSometimes runs a workload, and returns crashes before about one in so many of its syncs.
func (s *simulation) crashSometimes(oneIn int, kind string, crash func(*simfs.FS) *simfs.FS) ([]image, error) {
	n := s.fresh(s.seed)
	n.watch(func(op simfs.Op) error {
		if isSync(op) && (uint64(op.Number)+s.seed)%uint64(oneIn) == 0 {
			n.take(func() *simfs.FS { return crash(n.disk) }, kind+" before "+describe(op))
		}
		return nil
	})
	err := n.live(workloadSteps, func() {})
	outwait()
	return n.taken, err
}

// killAndGoOn shows that what a kill left unsynced is not built upon.
func (s *simulation) killAndGoOn() error {
	killed, err := s.crashSometimes(23, "kill", (*simfs.FS).Kill)
	for i := 0; i < len(killed) && err == nil; i++ {
		n := s.resume(killed[i])
		n.watch(n.cutAroundSyncs(1, 0))
		if err = n.goOn(3); err == nil {
			outwait()
			err = s.auditAll(n.taken)
		}
	}
	return err
}

// goOn checks a crashed node's contents, and works on.
func (n *node) goOn(steps int) error {
	defer n.end()
	err := n.boot()
	if err == nil {
		err = errors.Join(n.checkContents(), n.checkNoDamage())
	}
	if err == nil && steps > 0 {
		n.settle(queue.Requeue, every)
		err = n.work(steps, func() { n.cut(1, "with the broker still") })
	}
	return n.explain(err)
}

// crashInRecovery crashes again before each change that a recovery makes.
func (s *simulation) crashInRecovery() error {
	crashed, err := s.crashSometimes(47, "power cut", (*simfs.FS).PowerCut)
	for i := 0; i < len(crashed) && err == nil; i++ {
		n := s.resume(crashed[i])
		n.watch(func(op simfs.Op) error {
			if changesDisk(op) && op.Number%4 == 0 {
				n.take(n.disk.Kill, "kill before "+describe(op))
			} else if changesDisk(op) {
				n.cut(1, "before "+describe(op))
			}
			return nil
		})
		if err = n.goOn(0); err == nil {
			err = s.auditAll(n.taken)
		}
	}
	return err
}
