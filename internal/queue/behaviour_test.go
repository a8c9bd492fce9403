package queue

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func limit(value int64) fsm.Limit { return fsm.Limit{Value: value, Set: true} }

func expiring(body string, ttl time.Duration) message.Message {
	return message.Message{Body: []byte(body), HasTTL: true, TTL: ttl.Milliseconds()}
}

func (r *rig) isOpen() bool {
	r.log.Lock()
	defer r.log.Unlock()
	return r.log.IsOpen()
}

func (r *rig) isAsleep() bool {
	r.log.Lock()
	defer r.log.Unlock()
	return r.log.IsOpen() && r.log.IsAsleep()
}

func TestResendIsDropped(t *testing.T) {
	for _, priorities := range []uint8{0, 2} {
		r := start(t, setup{config: fsm.Config{MaxPriority: priorities}})
		send := func(source, sequence uint64, body string) {
			batch := segment.Batch{Publish: segment.Publish{Source: source, Sequence: sequence}}
			batch.Add(&words(body)[0])
			receipt := newReceipt()
			r.Publish(&batch, true, receipt)
			check(t, <-receipt.done)
		}
		send(7, 1, "a")
		send(7, 1, "again")
		send(8, 1, "b")
		r.restartOn(r.disk.PowerCut())
		send(7, 1, "replayed")
		r.restart()
		send(8, 1, "restored")
		send(7, 2, "c")
		equal(t, "contents", bodies(r.getAll()), "a b c")
	}
}

func TestEmptyBatchIsConfirmed(t *testing.T) {
	r, receipt := start(t, setup{}), newReceipt()
	r.Publish(new(segment.Batch), true, receipt)
	check(t, <-receipt.done)
	equal(t, "status", r.counts(), Status{})
}

func TestFailedSyncIsRefusedAndHeals(t *testing.T) {
	r := start(t, setup{})
	r.confirm(words("a")...)
	var failed atomic.Bool
	r.disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpSync && failed.CompareAndSwap(false, true) {
			return errors.New("disk fault")
		}
		return nil
	})
	if <-r.send(words("b")...)[0].done == nil {
		t.Fatal("a failed sync was confirmed")
	}
	r.log.RunUpkeep()
	r.confirm(words("c")...)
	r.restartOn(r.disk.PowerCut())
	equal(t, "contents", strings.Replace(bodies(r.getAll()), " b", "", 1), "a c")
}

func queueGoroutines() int {
	stacks := make([]byte, 1<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return len(slices.DeleteFunc(strings.Split(string(stacks), "\n\n"), func(stack string) bool {
		return !strings.Contains(stack, "warrenmq/warren") || strings.Contains(stack, "testing.") || strings.Contains(stack, "segment.repeat")
	}))
}

func TestIdleQueueHoldsNothing(t *testing.T) {
	r := start(t, setup{
		store: segment.Options{SegmentBytes: 4 << 10},
		node:  msglog.Options{UpkeepEvery: time.Millisecond, CompactAfter: 1, CompressAfter: 1, SleepAfter: 1},
	})
	for range 20 {
		r.confirm(message.Message{Body: make([]byte, 1000)})
	}
	c, sink := r.consume(ConsumerOptions{}, 3)
	held := sink.take(t, 3)
	eventually(t, "the queue to give everything up", func() bool {
		paged := r.logs.Upkeep().PagerBytes
		const lockFile = 1
		return r.isAsleep() && r.disk.OpenFiles() == lockFile && r.disk.Mappings() == 0 && paged == 0 && queueGoroutines() == 0
	})
	r.settle(c, Ack, held...)
	equal(t, "deliveries after waking", len(sink.take(t, 3)), 3)
}

func TestStuckMessagesPinNoDisk(t *testing.T) {
	const segmentBytes = 32 << 10
	r := start(t, setup{store: segment.Options{SegmentBytes: segmentBytes}, node: msglog.Options{CompactAfter: 1}})
	var stuck []string
	for i := range 2000 {
		r.confirm(message.Message{Body: fmt.Appendf(nil, "%01000d", i)})
		if d, _ := r.get(); i%500 == 0 {
			stuck = append(stuck, string(d.Body))
		} else {
			r.settle(nil, Ack, d)
		}
	}
	for range 4 {
		r.log.RunUpkeep()
	}
	var used int64
	for _, file := range filesEnding(r.disk, "") {
		size, _ := r.disk.Size(file)
		used += size
	}
	if used > segmentBytes/2 {
		t.Errorf("4 messages of 1,000 bytes take %d bytes", used)
	}
	r.restart()
	equal(t, "contents", bodies(r.getAll()), strings.Join(stuck, " "))
}

func TestDamageLosesOnlyItsRecord(t *testing.T) {
	r := start(t, setup{})
	for _, m := range words("first second third") {
		r.confirm(m)
	}
	r.stop()
	file := filesEnding(r.disk, segment.Extension)[0]
	raw, _ := r.disk.Bytes(file)
	check(t, r.disk.Flip(file, int64(strings.Index(string(raw), "second"))))
	r.restart()
	equal(t, "contents", bodies(r.getAll()), "first third")
	if !slices.ContainsFunc(r.damage(), func(d msglog.Damage) bool { return d.Lost == 1 && d.First == 1 }) {
		t.Errorf("the loss is not among %+v", r.damage())
	}
}

func TestDeleteCancelsAndRemoves(t *testing.T) {
	r := start(t, setup{})
	r.confirm(words("a b")...)
	_, sink := r.consume(ConsumerOptions{}, 1)
	sink.take(t, 1)
	_, err := r.Shut(Conditions{Unused: true})
	equal(t, "if unused", err, ErrInUse)
	_, err = r.Shut(Conditions{Empty: true})
	equal(t, "if empty", err, ErrNotEmpty)
	ready, err := r.Shut(Conditions{})
	check(t, errors.Join(err, r.slot.Destroy()))
	equal(t, "ready", ready, 1)
	equal(t, "cancelled", sink.cancelled, true)
	equal(t, "files left", len(filesEnding(r.disk.PowerCut(), "")), 0)
}

func TestDeleteDuringFirstSyncConfirms(t *testing.T) {
	r, deleted := start(t, setup{}), make(chan struct{})
	r.disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpSyncDir && queueIsSyncing() {
			<-deleted
		}
		return nil
	})
	receipts := r.send(words("a")...)
	_, err := r.Shut(Conditions{})
	check(t, errors.Join(err, r.slot.Destroy()))
	close(deleted)
	check(t, <-receipts[0].done)
}

// queueIsSyncing reports whether the caller is a log's sync round.
func queueIsSyncing() bool {
	stack := make([]byte, 8<<10)
	return strings.Contains(string(stack[:runtime.Stack(stack, false)]), "syncFiles")
}

func TestTransientQueueIsNeverSynced(t *testing.T) {
	r := start(t, setup{class: segment.Transient, store: segment.Options{SegmentBytes: 1 << 10}, node: msglog.Options{CompactAfter: 1, SleepAfter: 1}})
	r.disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpSync || op.Kind == simfs.OpSyncDir {
			t.Errorf("%s of %s", op.Kind, op.Path)
		}
		return nil
	})
	for i := range 100 {
		r.confirm(words(fmt.Sprint(i, " ", i))...)
		r.log.RunUpkeep()
		got := r.getAll()
		equal(t, "contents", bodies(got), fmt.Sprint(i, " ", i))
		r.settle(nil, Ack, got...)
	}
	r.disk.SetHook(nil)
}

func TestExpiryNeedsNoConsumer(t *testing.T) {
	r := start(t, setup{config: fsm.Config{DeadLetters: true, InheritedTTL: limit(time.Hour.Milliseconds())}})
	long := expiring("long", 1<<62)
	long.InheritsTTL = true
	old := message.Message{Body: []byte("old"), InheritsTTL: true, Time: time.Now().Add(-2 * time.Hour).UnixMilli()}
	r.confirm(old, expiring("brief", 10*time.Millisecond), long, words("final")[0])
	equal(t, "dead letters", r.owner.await(t, 2), "old/expired brief/expired")
	equal(t, "ready", r.counts().Ready, 2)
	r.slot.Configure(fsm.Config{DeadLetters: true, InheritedTTL: limit(0)})
	equal(t, "dead letters", r.owner.await(t, 3), "old/expired brief/expired long/expired")
	equal(t, "kept", bodies(r.getAll()), "final")
}

func TestExpiryGoesOnAfterTheHeadLeaves(t *testing.T) {
	r := start(t, setup{config: fsm.Config{DeadLetters: true}})
	r.confirm(expiring("head", time.Hour), expiring("next", 10*time.Millisecond))
	r.get()
	equal(t, "dead letters", r.owner.await(t, 1), "next/expired")
}

func TestClosedQueueWakesToExpire(t *testing.T) {
	for _, held := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, setup{config: fsm.Config{DeadLetters: true}})
			r.confirm(expiring("soon", time.Minute), expiring("late", time.Hour))
			if held {
				r.get()
			}
			r.restart()
			equal(t, "open", r.isOpen(), held)
			time.Sleep(time.Minute)
			synctest.Wait()
			equal(t, "dead letters", r.owner.await(t, 0), "soon/expired")
		})
	}
}

func TestZeroTTLReachesOnlyAWaitingConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, setup{config: fsm.Config{DeadLetters: true}})
		_, sink := r.consume(ConsumerOptions{}, 1)
		r.confirm(expiring("a", 0), expiring("b", 0))
		equal(t, "delivered", bodies(sink.take(t, 1)), "a")
		equal(t, "dead letters", r.owner.await(t, 1), "b/expired")
	})
}

func TestSurveyLeavesQueueClosed(t *testing.T) {
	r := start(t, setup{})
	r.confirm(expiring("late", time.Hour))
	r.restart()
	equal(t, "status", r.counts(), Status{Ready: 1, ReadyBytes: 4})
	equal(t, "open", r.isOpen(), false)
}

func TestLengthLimits(t *testing.T) {
	cases := []struct {
		overflow            fsm.Overflow
		kept, refused, dead string
	}{
		{fsm.DropHead, "cc dd", "[]", "aa/maxlen bb/maxlen"},
		{fsm.RejectPublish, "aa bb", "[2 3]", ""},
		{fsm.RejectPublishDLX, "aa bb", "[2 3]", "cc/maxlen dd/maxlen"},
	}
	for _, c := range cases {
		for _, config := range []fsm.Config{{MaxLength: limit(2)}, {MaxBytes: limit(5)}} {
			config.Overflow, config.DeadLetters = c.overflow, true
			r := start(t, setup{config: config})
			equal(t, "refused", fmt.Sprint(r.confirm(words("aa bb cc dd")...)), c.refused)
			eventually(t, "forwarding", func() bool { return r.counts() == Status{Ready: 2, ReadyBytes: 4} })
			equal(t, "dead letters", r.owner.await(t, 0), c.dead)
			r.restart()
			equal(t, "kept", bodies(r.getAll()), c.kept)
		}
	}
}

func TestWaitingConsumerBeatsLengthLimit(t *testing.T) {
	for _, overflow := range []fsm.Overflow{fsm.DropHead, fsm.RejectPublish} {
		r := start(t, setup{config: fsm.Config{MaxLength: limit(0), Overflow: overflow, LooseLimit: true}})
		_, sink := r.consume(ConsumerOptions{}, 2)
		r.confirm(words("a b c")...)
		equal(t, "delivered", bodies(sink.take(t, 2)), "a b")
		eventually(t, "the third to go", func() bool { return r.counts().Ready == 0 })
	}
}

func TestDeadLetterSurvivesPowerCut(t *testing.T) {
	for seed := range uint64(20) {
		down := errors.New("the target is down")
		r := boot(t, simfs.New(seed), setup{config: fsm.Config{DeadLetters: true}, beforeForward: func() error { return down }})
		r.confirm(words("a b")...)
		r.settle(nil, Reject, r.getAll()[0])
		if seed%2 == 0 {
			r.log.RunUpkeep()
		}
		r.beforeForward = nil
		r.restartOn(r.disk.PowerCut())
		if kept := bodies(r.getAll()); kept != "a b" || seed%2 == 0 {
			equal(t, "kept", kept, "b")
			equal(t, "dead letters", r.owner.await(t, 1), "a/rejected")
		}
		r.stop()
	}
}

func TestFailedForwardIsOfferedAgain(t *testing.T) {
	var calls atomic.Int64
	r := start(t, setup{config: fsm.Config{DeadLetters: true}, node: msglog.Options{UpkeepEvery: time.Millisecond}, beforeForward: func() error {
		if calls.Add(1) < 3 {
			return errors.New("the target is down")
		}
		return nil
	}})
	r.confirm(words("a")...)
	r.settle(nil, Reject, r.getAll()...)
	equal(t, "dead letters", r.owner.await(t, 1), "a/rejected")
}

func TestDeliveryLimit(t *testing.T) {
	r := start(t, setup{config: fsm.Config{DeadLetters: true, DeliveryLimit: limit(2)}})
	r.confirm(words("a")...)
	for returns := range uint32(3) {
		r.restart()
		d, _ := r.get()
		equal(t, "returns", d.Returns, returns)
		r.settle(nil, Requeue, d)
	}
	equal(t, "dead letters", r.owner.await(t, 1), "a/delivery_limit")
	equal(t, "ready", r.counts().Ready, 0)
}

func TestSingleActiveConsumer(t *testing.T) {
	r := start(t, setup{config: fsm.Config{SingleActiveConsumer: true}})
	first, firstSink := r.consume(ConsumerOptions{}, 2)
	second, secondSink := r.consume(ConsumerOptions{}, 2)
	r.confirm(words("a b c")...)
	held := firstSink.take(t, 2)
	equal(t, "deliveries to the waiting consumer", secondSink.count(), 0)
	r.Cancel(first)
	r.settle(first, Requeue, held[0])
	held = secondSink.take(t, 2)
	equal(t, "after the takeover", bodies(held), "c a")

	_, urgentSink := r.consume(ConsumerOptions{Priority: 1}, 0)
	r.confirm(words("d")...)
	r.settle(second, Ack, held[0])
	equal(t, "deliveries while the active one holds a message", secondSink.count()+urgentSink.count(), 0)
	r.settle(second, Ack, held[1])
	equal(t, "after the second takeover", bodies(urgentSink.take(t, 1)), "d")
}

func TestConsumerPriorityAndTurns(t *testing.T) {
	r := start(t, setup{})
	_, low := r.consume(ConsumerOptions{Priority: -1, NoAck: true}, 0)
	_, left := r.consume(ConsumerOptions{Priority: 5}, 2)
	_, right := r.consume(ConsumerOptions{Priority: 5}, 2)
	r.confirm(words("a b c d e f")...)
	equal(t, "left", bodies(left.take(t, 2)), "a c")
	equal(t, "right", bodies(right.take(t, 2)), "b d")
	equal(t, "low", bodies(low.take(t, 2)), "e f")
	equal(t, "status", r.counts(), Status{Unacked: 4, UnackedBytes: 4, Consumers: 3})
	_, err := r.Consume(ConsumerOptions{Exclusive: true}, new(sink))
	equal(t, "an exclusive consumer", err, ErrExclusive)
}

// witness notes how many messages the log has as it is handed a delivery.
type witness struct {
	sink
	queue  *Queue
	logged uint64
}

func (w *witness) Deliver(deliveries []Delivery) {
	w.logged = w.queue.driver.state.Retained().Len()
	w.sink.Deliver(deliveries)
}

func TestAcksAreLoggedBeforeTheirRoomIsFilled(t *testing.T) {
	r := start(t, setup{})
	r.confirm(words("a b c d")...)
	w := &witness{queue: r.Queue}
	c, err := r.Consume(ConsumerOptions{}, w)
	check(t, err)
	r.Start(c, 2)
	r.settle(c, Ack, w.take(t, 2)...)
	equal(t, "next", bodies(w.take(t, 2)), "c d")
	equal(t, "messages that a kill would leave", w.logged, 2)
}

// fillingSink has room for one handover, as a socket that its client does not read.
type fillingSink struct{ sink }

func (s *fillingSink) Ready() bool { return s.count() == 0 }

func TestRefusalIsExactWhenAConsumerRunsOutOfRoom(t *testing.T) {
	r := start(t, setup{config: fsm.Config{MaxLength: limit(5), Overflow: fsm.RejectPublish}})
	s := new(fillingSink)
	c, err := r.Consume(ConsumerOptions{}, s)
	check(t, err)
	r.Start(c, 0)
	const sent = 3 * fsm.RoundMessages
	refused := r.confirm(words(strings.Repeat("a ", sent))...)
	refused = append(refused, r.confirm(words("b b b b b b")...)...)
	eventually(t, "all but five to be delivered", func() bool { return s.count() >= sent+6-len(refused)-5 })
	if ready := r.counts().Ready; ready > 5 {
		t.Fatalf("%d are ready", ready)
	}
}

func TestQueueEndsWithoutWaitingForASilentTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := make(chan struct{})
		defer close(answer)
		r := start(t, setup{config: fsm.Config{DeadLetters: true}, beforeForward: func() error {
			<-answer
			return ErrMoved
		}})
		r.confirm(expiring("a", 0))
		synctest.Wait()
		began := time.Now()
		_, err := r.slot.Reopen(math.MaxUint64)
		check(t, err)
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("it waited %v", waited)
		}
	})
}

func TestRetriesSlowDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, setup{config: fsm.Config{DeliveryLimit: limit(1), DefaultLimit: true}})
		r.confirm(words("a")...)
		c, s := r.consume(ConsumerOptions{}, 0)
		var gaps []time.Duration
		for last := time.Now(); len(gaps) < 8; time.Sleep(100 * time.Millisecond) {
			for synctest.Wait(); s.count() > 0; synctest.Wait() {
				gaps, last = append(gaps, time.Since(last)), time.Now()
				r.settle(c, Requeue, s.take(t, 1)...)
			}
		}
		equal(t, "gaps", fmt.Sprint(gaps), "[0s 0s 1s 2s 4s 8s 10s 10s]")
	})
}

func TestSoundMessagesLeaveTheRetriesQuickly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, setup{config: fsm.Config{DeliveryLimit: limit(0), DefaultLimit: true}})
		r.confirm(words(strings.Repeat("a ", 5000))...)
		r.settle(nil, Requeue, r.getAll()...)
		equal(t, "status", r.counts(), Status{Retrying: 5000, ReadyBytes: 5000})
		_, s := r.consume(ConsumerOptions{NoAck: true}, 0)
		time.Sleep(time.Second)
		synctest.Wait()
		equal(t, "delivered", s.count(), 5000)
	})
}

func TestUnknownCommandStopsTheLog(t *testing.T) {
	r := start(t, setup{})
	r.confirm(words("a")...)
	r.stop()
	store, err := segment.OpenStore(r.disk, "/data", segment.Options{})
	check(t, err)
	log, _, err := store.OpenLog(segment.LogConfig{ID: segment.LogID{1}}, laterRelease{})
	check(t, err)
	check(t, errors.Join(log.AppendCommand([]byte{200, 0, 0}), store.Close()))
	file := filesEnding(r.disk, segment.Extension)[0]
	before, _ := r.disk.Bytes(file)

	r.restart()
	if _, err = r.Status(); err == nil || !strings.Contains(err.Error(), "unknown command 200") {
		t.Fatalf("got %v", err)
	}
	r.stop()
	after, _ := r.disk.Bytes(file)
	equal(t, "its records", strings.TrimRight(string(after), "\x00"), strings.TrimRight(string(before), "\x00"))
	equal(t, "its files", len(filesEnding(r.disk, segment.Extension)), 1)
}

// laterRelease takes any entry.
type laterRelease struct{}

func (laterRelease) Restore([]byte) error        { return nil }
func (laterRelease) Snapshot() []byte            { return nil }
func (laterRelease) AddFile(*segment.File, bool) {}
func (laterRelease) Apply(*segment.Record)       {}
