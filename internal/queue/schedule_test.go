package queue

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// These tests run on synctest's clock, where an hour passes at once.

var scheduled = setup{config: fsm.Config{Scheduled: true}, store: segment.Options{SegmentBytes: 256 << 10}}

// delay publishes numbered messages that are due in one to two minutes.
func delay(r *rig, from, count int) {
	random := rand.New(rand.NewPCG(1, uint64(from)))
	messages := make([]message.Message, count)
	for i := range messages {
		messages[i] = message.Message{
			HasTTL: true, TTL: 60_000 + 500*random.Int64N(120), Body: binary.BigEndian.AppendUint32(nil, uint32(from+i)),
		}
	}
	r.confirm(messages...)
}

func (r *rig) sortedLanes() segment.Lane {
	synctest.Wait()
	r.log.Lock()
	defer r.log.Unlock()
	last, _ := r.driver.state.Retained().Last()
	return last.Lane()
}

// checkDue waits out the delays, and checks that each message came once, by due time and then arrival.
func checkDue(t *testing.T, r *rig, count int) {
	t.Helper()
	equal(t, "waiting", r.counts().Ready, count)
	equal(t, "forwarded early", r.owner.count(), 0)
	time.Sleep(2 * time.Minute)
	synctest.Wait()
	equal(t, "forwarded", r.owner.count(), count)
	var lastDue int64
	var lastBody string
	for i, m := range r.owner.forwarded {
		if due := m.Time + m.TTL; due < lastDue || due == lastDue && string(m.Body) <= lastBody {
			t.Fatalf("message %d is out of order", i)
		}
		lastDue, lastBody = m.Time+m.TTL, string(m.Body)
	}
	equal(t, "status", r.counts(), Status{})
	noDamage(r)
}

func TestScheduleMergesSortedLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const part = fsm.MaxInboxCount*2/3 + 1000
		r := start(t, scheduled)
		delay(r, 0, 2*part)
		equal(t, "sorted lanes", r.sortedLanes(), 1)
		r.restart()
		delay(r, 2*part, part)
		equal(t, "sorted lanes", r.sortedLanes(), 2)
		r.log.RunUpkeep()
		r.restartOn(r.disk.PowerCut())
		checkDue(t, r, 3*part)
	})
}

// inMidSort fills the inbox, and calls strike at the given write of its sort.
func inMidSort(r *rig, write int, strike func()) {
	delay(r, 0, fsm.MaxInboxCount-1)
	synctest.Wait()
	reached, resume := make(chan struct{}), make(chan struct{})
	writes := 0
	r.disk.SetHook(func(op simfs.Op) error {
		// The sort writes with the queue's lock held, so no two writes race here.
		if op.Kind == simfs.OpWrite && writes < write {
			if writes++; writes == write {
				close(reached)
				<-resume
			}
		}
		return nil
	})
	delay(r, fsm.MaxInboxCount-1, 1)
	<-reached
	strike()
	close(resume)
}

func TestScheduleSurvivesCrashInMidSort(t *testing.T) {
	for i, crash := range []func(*simfs.FS) *simfs.FS{(*simfs.FS).Kill, (*simfs.FS).PowerCut} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, scheduled)
			var disk *simfs.FS
			inMidSort(r, 10+15*i, func() { disk = crash(r.disk) })
			r.restartOn(disk)
			checkDue(t, r, fsm.MaxInboxCount)
		})
	}
}

func TestScheduleSurvivesStopInMidSort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, scheduled)
		inMidSort(r, 10, func() {})
		r.restart()
		checkDue(t, r, fsm.MaxInboxCount)
	})
}

func TestPurgeEmptiesSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, scheduled)
		inMidSort(r, 10, func() {})
		count, err := r.Purge()
		check(t, err)
		equal(t, "purged", count, fsm.MaxInboxCount)
		delay(r, 0, 10)
		checkDue(t, r, 10)
	})
}

func TestClosedScheduleWakesOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, scheduled)
		r.confirm(expiring("never", 1<<62), expiring("later", 2*time.Minute), words("now")[0])
		synctest.Wait()
		equal(t, "forwarded", r.owner.await(t, 0), "now/expired")
		r.restart()
		time.Sleep(2*time.Minute - time.Millisecond)
		equal(t, "open", r.isOpen(), false)
		time.Sleep(time.Millisecond)
		synctest.Wait()
		equal(t, "forwarded", r.owner.await(t, 0), "later/expired")
	})
}
