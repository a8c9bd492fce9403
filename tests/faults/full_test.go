package faults

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// fillTheDisk publishes until the disk is full. Draining alone must let publishing resume.
func (s *simulation) fillTheDisk() error {
	n := s.fresh(s.seed)
	defer n.end()
	err := n.boot()
	if err == nil {
		err = n.work(int(s.seed%3)*8, func() {})
	}
	if err == nil {
		err = n.fill()
	}
	if err != nil {
		return n.explain(err)
	}
	if s.seed%2 == 0 {
		// Another program takes what the reserve had freed, and the broker has to boot on that.
		n.take(n.disk.PowerCut, "power cut, and no space is left")
		n.end()
		outwait()
		n = s.resume(n.taken[0])
		defer n.end()
		n.shake(syscall.ENOSPC)
		if err = leaveNoRoom(n.disk); err == nil {
			err = n.boot()
		}
	}
	if n.watch(n.cutAroundSyncs(1, 0)); err == nil {
		err = n.drainAndResume()
	}
	if n.end(); err != nil {
		return n.explain(err)
	}
	outwait()
	for _, i := range n.taken {
		i.disk.SetCapacity(1 << 30) // Forwarding needs room.
	}
	return s.auditAll(outages[1].excuse(n.taken))
}

// leaveNoRoom replays the journal first, as a queue stays closed while its patches do not fit.
func leaveNoRoom(disk *simfs.FS) error {
	disk.SetCapacity(1 << 30)
	store, err := segment.OpenStore(disk, dataDir, segment.Options{ReserveBytes: 1})
	if err == nil {
		err = store.Close()
	}
	disk.SetCapacity(disk.UsedBytes())
	return err
}

// fill leaves either many small messages, or a single one in the active segment.
func (n *node) fill() error {
	const room = 64 << 10
	n.shake(syscall.ENOSPC)
	n.disk.SetCapacity(n.disk.UsedBytes() + room + n.rng.Int64N(segmentBytes))
	size := 500
	if n.sim.seed%4 >= 2 {
		if n.confirm(plain, room-segmentBytes); n.broker.Alarm() != "" {
			return errors.New("the disk filled early")
		}
		size = room
	}
	for sent := 0; n.confirm(pick(n, plain, ranked), size); sent++ {
		if sent > 1000 {
			return errors.New("the disk never filled")
		}
	}
	return nil
}

func (n *node) drainAndResume() error {
	n.settle(queue.Requeue, every)
	n.idle(settleTime)
	missing, err := n.findMissing()
	// Those that wait to be forwarded need room, and are looked for once there is some.
	if missing = slices.DeleteFunc(missing, func(e entry) bool { return e.next != "" }); err != nil || len(missing) > 0 {
		return errors.Join(err, fmt.Errorf("consumers of a full disk did not get %v", missing))
	}
	n.settle(queue.Ack, every)
	n.idle(settleTime)
	n.disk.SetHook(nil)
	if alarm := n.broker.Alarm(); alarm != "" {
		return fmt.Errorf("publishers are still blocked (%s), with these files: %v", alarm, n.disk.Files())
	}
	err = n.checkServes()
	n.cut(1, "after publishing resumed")
	return err
}
