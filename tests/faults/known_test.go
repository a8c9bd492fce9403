package faults

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/internal/broker"
	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// These are storage faults that other brokers have shipped, each as a small case.

// scenario is a node whose failures end its test.
type scenario struct {
	*node
	t *testing.T
}

func play(t *testing.T, script func(*scenario)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scenario{(&simulation{seed: *firstSeed}).fresh(*firstSeed), t}
		defer func() { s.end() }()
		s.must(s.boot())
		s.must(s.setUp())
		s.must(s.deleteStream())
		script(s)
	})
}

// deleteStream is for the cases that look at files, as a stream has one even while it is empty.
func (s *scenario) deleteStream() error {
	return s.change(meta.QueueKey(vhost, events), false, func() error {
		_, err := s.session.DeleteQueue(broker.QueueDeletion{Name: events})
		return err
	})
}

func (s *scenario) must(err error) {
	s.t.Helper()
	check(s.t, s.explain(err))
}

func (s *scenario) publish(count, size int) {
	s.t.Helper()
	for range count {
		if !s.confirm(plain, size) {
			s.must(errors.New("a publish was refused"))
		}
	}
}

// restart goes on after a crash, and returns the IDs that are then delivered. Tamper sees the disk first.
func (s *scenario) restart(crash func(*simfs.FS) *simfs.FS, tamper func()) (ids []int) {
	s.t.Helper()
	s.take(func() *simfs.FS { return crash(s.disk) }, "restart")
	s.end()
	s.node = s.sim.resume(s.taken[0])
	tamper()
	s.must(verifyCrashed(s.disk))
	s.must(s.boot())
	s.must(errors.Join(s.checkContents(), s.checkNoDamage()))
	for _, d := range s.held {
		ids = append(ids, d.id)
	}
	s.settle(queue.Requeue, every)
	return ids
}

func (s *scenario) cutPower() []int { return s.restart((*simfs.FS).PowerCut, func() {}) }

// segments returns the paths of the queues' segments, of which only one queue has any.
func (s *scenario) segments() []string {
	return slices.DeleteFunc(s.disk.Files(), func(file string) bool {
		return !strings.Contains(file, "/queues/") || path.Ext(file) != segment.Extension
	})
}

func (s *scenario) newest() string { return slices.Max(s.segments()) }

func (s *scenario) takeAll() []delivery {
	got, err := s.consume(plain, 0)
	s.must(errors.Join(err, s.wrong))
	return got
}

func TestKnownFaultDiskFillsDuringAppendRollOrCheckpoint(t *testing.T) {
	// The limit moves through a segment, so that each kind of write is the one that meets it.
	for room := int64(0); room < segmentBytes+700; room += 97 {
		play(t, func(s *scenario) {
			s.publish(40, 500)
			s.shake(syscall.ENOSPC)
			for s.disk.SetCapacity(s.disk.UsedBytes() + room); s.confirm(plain, 500); {
			}
			s.must(s.drainAndResume())
		})
	}
}

func TestKnownFaultDiskIsFullOfOneActiveSegmentAtBoot(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(1, 10*reserveBytes)
		s.must(s.stop())
		s.shake(syscall.ENOSPC)
		s.disk.SetCapacity(s.disk.UsedBytes())
		s.must(s.boot())
		if s.broker.Alarm() == "" || s.confirm(plain, 10) {
			t.Error("a full disk takes publishes")
		}
		s.must(s.drainAndResume())
		outwait()
		s.must(s.sim.auditAll(s.taken))
	})
}

func TestKnownFaultNewestSegmentIsEmptyOrHalfAHeader(t *testing.T) {
	for _, size := range []int{0, 40, 100} {
		play(t, func(s *scenario) {
			s.publish(20, 500)
			s.restart((*simfs.FS).PowerCut, func() {
				name, _ := segment.ParseName(path.Base(s.newest()))
				raw, err := s.disk.Bytes(s.newest())
				name.Number++
				s.must(errors.Join(err, writeFile(s.disk, path.Dir(s.newest())+"/"+name.String(), raw[:size])))
			})
			s.publish(1, 10)
			s.cutPower()
		})
	}
}

func TestKnownFaultTornRecordThenPublishAndRestartAgain(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(3, 100)
		s.entries[2].confirmed = false // It stands for a write that the crash interrupted.
		s.restart((*simfs.FS).PowerCut, func() {
			size, err := s.disk.Size(s.newest())
			s.must(errors.Join(err, s.disk.Cut(s.newest(), size-30)))
		})
		s.publish(2, 100)
		if ids := s.cutPower(); !slices.Equal(ids, []int{0, 1, 3, 4}) {
			t.Errorf("the queue has %v", ids)
		}
	})
}

func TestKnownFaultPartlyAckedSegmentAcrossTwoRestarts(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(6, 100)
		s.takeAll()
		s.settle(queue.Ack, func(d delivery) bool { return d.id%2 == 0 })
		s.publish(1, 100) // Its sync covers the acks.
		for range 2 {
			if ids := s.cutPower(); !slices.Equal(ids, []int{1, 3, 5, 6}) {
				t.Errorf("the queue has %v", ids)
			}
		}
	})
}

func TestKnownFaultMessageEndsAtOrPassesASegmentsEnd(t *testing.T) {
	for _, excess := range []int{-1, 0, 1, 3 * segmentBytes, 3 * segment.MaxRecordBytes} {
		play(t, func(s *scenario) {
			const body = 1000
			s.publish(1, body)
			records := recordsOf(s.disk, s.newest())
			first := records[len(records)-1]
			s.publish(1, segmentBytes-int(first.End)-int(first.End-first.Offset-body)+excess)
			if size, _ := s.disk.Size(s.segments()[0]); excess == 0 && size != segmentBytes {
				t.Fatalf("the segment ends at %d", size)
			}
			s.publish(1, 10)
			if before, after := s.takeAll(), s.cutPower(); len(before) != 3 || len(after) != 3 {
				t.Errorf("%d messages before the restart, and %d after", len(before), len(after))
			}
		})
	}
}

func TestKnownFaultOneLiveMessageInEachSegment(t *testing.T) {
	play(t, func(s *scenario) {
		for range 30 {
			s.publish(1, 20)
			s.publish(3, 1100)
		}
		s.takeAll()
		used := func() (total int64) {
			for _, file := range s.segments() {
				size, _ := s.disk.Size(file)
				total += size
			}
			return total
		}
		before := used()
		s.settle(queue.Ack, func(d delivery) bool { return len(d.body) > 20 })
		s.idle(3 * settleTime)
		// What is left is mostly the headers of these tiny segments.
		if after := used(); after > before/4 || len(s.cutPower()) != 30 {
			t.Errorf("%d of %d bytes are left", after, before)
		}
	})
}

func TestKnownFaultPurgeOrDeleteWhileABodyIsBeingSent(t *testing.T) {
	play(t, func(s *scenario) {
		var sending []envelope.Message
		for _, m := range []message{{home: plain}, {home: temporary}, {home: plain, shared: true}, {home: temporary, streamed: true}} {
			s.send(m, 2*segment.MaxRecordBytes)
			s.publisher.Await()
			_, err := s.session.Get(m.home, true, s.session.NewMeter(), func(_ *broker.Queue, d *queue.Delivery, _ int) { sending = append(sending, d.Clone()) })
			s.must(err)
		}
		s.confirm(plain, 10)
		s.confirm(temporary, 10)
		s.must(errors.Join(s.purge(plain), s.replaceTemporary()))
		s.idle(settleTime)
		s.publish(2, 2*segment.MaxRecordBytes)
		s.takeAll()
		for _, m := range sending {
			defer m.Large.Release()
			s.must(m.Load())
			_, err := s.identify(string(m.RoutingKey), m.Body)
			s.must(err)
		}
	})
}

func TestKnownFaultDrainedBacklogReleasesItsMappings(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(200, 1000)
		if s.cutPower(); s.disk.Mappings() == 0 {
			t.Fatal("reading the backlog mapped nothing")
		}
		s.takeAll()
		s.settle(queue.Ack, every)
		if s.idle(settleTime); s.disk.Mappings() > 0 || len(s.segments()) > 1 {
			t.Errorf("%d mappings and %d segments are left", s.disk.Mappings(), len(s.segments()))
		}
	})
}

func TestKnownFaultMoreQueuesAndSegmentsThanDescriptors(t *testing.T) {
	play(t, func(s *scenario) {
		for i := range 100 {
			name := fmt.Sprint("queue-", i)
			s.must(s.declare(name))
			if !s.confirm(name, 3000) || !s.confirm(name, 2000) {
				t.Fatal("a publish was refused")
			}
			_, err := s.consume(name, 0)
			s.must(errors.Join(err, s.wrong))
			// One more than the cap is the lock file.
			if open := s.disk.OpenFiles(); open > brokerOptions(nil).Store.MaxOpenFiles+1 || len(s.held) != 2*(i+1) {
				t.Fatalf("%d files are open, and %d messages came", open, len(s.held))
			}
		}
	})
}

func TestKnownFaultSyncFailsOnceThenSucceeds(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(1, 100)
		var failed atomic.Bool
		s.watch(func(op simfs.Op) error {
			if op.Kind == simfs.OpSync && failed.CompareAndSwap(false, true) {
				return syscall.EIO
			}
			return nil
		})
		if s.confirm(plain, 2000) {
			t.Error("what the failed sync covered was confirmed")
		}
		s.idle(settleTime)
		s.publish(1, 100)
		s.cutPower()
	})
}

func TestPurgeHoldsWhileAFullDiskGivesUpSegments(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(12, 1000)
		// No name's change is synced from here on, so the removals may land in any order.
		s.watch(func(op simfs.Op) error {
			if op.Kind == simfs.OpSyncDir {
				return syscall.ENOSPC
			}
			return nil
		})
		s.must(s.purge(plain))
		s.watch(func(op simfs.Op) error {
			if needsSpace(op) {
				return syscall.ENOSPC
			}
			return nil
		})
		s.confirm(plain, 10)
		s.idle(settleTime)
		s.cut(40, "on a full disk")
		s.must(s.sim.auditAll(outages[1].excuse(s.taken)[:39]))
	})
}

func TestQueueGoesOnPastAFileThatNeverSyncs(t *testing.T) {
	play(t, func(s *scenario) {
		s.publish(1, 100)
		bad := s.newest()
		s.watch(func(op simfs.Op) error {
			if op.Kind == simfs.OpSync && op.Path == bad {
				return syscall.EIO
			}
			return nil
		})
		s.confirm(plain, 100)
		s.idle(settleTime)
		s.publish(1, 100)
	})
}

func TestRepeatedDefinitionIsDurableOnlyOnceSynced(t *testing.T) {
	play(t, func(s *scenario) {
		s.watch(func(simfs.Op) error { return syscall.EIO })
		for range 2 {
			if s.broker.Definitions.Define(&meta.Parameter{Name: "p", JSON: "1"}) == nil {
				t.Error("a definition succeeded on a failing disk")
			}
		}
	})
}

func TestDirectoriesThatAKillLeftAreMadeDurable(t *testing.T) {
	const deep = "/a/b/c"
	disk := simfs.New(*firstSeed)
	var killed []*simfs.FS
	disk.SetHook(func(simfs.Op) error {
		killed = append(killed, disk.Kill())
		return nil
	})
	check(t, vfs.MkdirAll(disk, deep))
	for _, left := range killed {
		check(t, vfs.MkdirAll(left, deep))
		for range 20 {
			_, err := left.PowerCut().List(deep)
			check(t, err)
		}
	}
}

func TestPartOfAFailedWriteIsNoDamagedSeal(t *testing.T) {
	const sealBytes = segment.FramingBytes + 8
	play(t, func(s *scenario) {
		s.publish(1, 100)
		s.entries[0].confirmed = false // It stands for a write that failed partway.
		s.restart((*simfs.FS).PowerCut, func() {
			records := recordsOf(s.disk, s.newest())
			s.must(s.disk.Cut(s.newest(), records[len(records)-1].Offset+sealBytes))
		})
	})
}

func TestStoreMayBeClosedTwice(t *testing.T) {
	store, err := segment.OpenStore(simfs.New(0), dataDir, segment.Options{})
	check(t, err)
	check(t, errors.Join(store.Close(), store.Close()))
}
