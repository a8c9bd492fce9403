package queue

import (
	"cmp"
	"container/heap"
	"errors"
	"math"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// A scheduled queue is an external sort. Messages arrive in lane 0, the inbox,
// where each has an entry in a heap. When those are too many, the oldest are
// copied in order of due time to a lane of their own, which needs one entry.
const (
	inbox         segment.Lane = 0
	maxInboxCount              = 1 << 16
)

type dueEntry struct {
	at int64
	id segment.MessageID
}

// before orders by due time, and then by age: sorted lanes are older than the inbox.
func (e dueEntry) before(other dueEntry) bool {
	if e.at != other.at {
		return e.at < other.at
	}
	return e.id-1<<48 < other.id-1<<48
}

// dueHeap implements heap.Interface without boxing: push and pop edit the slice, and call Fix.
type dueHeap []dueEntry

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h dueHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *dueHeap) Push(entry any)    { *h = append(*h, entry.(dueEntry)) }

func (h *dueHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// dueTime is when a scheduled message goes. One with no delay is due as it arrives.
func dueTime(m *segment.Message) int64 { return dueTimeIfArrivedBy(m, never) }

// dueTimeIfArrivedBy does not believe a stamp that is later than the message is known to have been there.
func dueTimeIfArrivedBy(m *segment.Message, latest int64) int64 {
	arrival := min(m.Time, latest)
	if !m.HasTTL {
		return arrival
	}
	return deadlineAfter(arrival, Limit{m.TTL, true})
}

// schedule belongs to the forwarding goroutine. A purge drops it from the
// queue, so a step that has released the lock checks that it is still current.
type schedule struct {
	due dueHeap
	// unseen is the first inbox message that has no entry, and seenUntil when the last one arrived.
	unseen     segment.MessageID
	seenUntil  int64
	inboxCount int
	inboxLimit int
	// began is when it was built, and sortedBy a time by which all in the sorted lanes had arrived.
	began    clockReading
	sortedBy int64
}

func (s *schedule) push(e dueEntry) {
	s.due = append(s.due, e)
	heap.Fix(&s.due, len(s.due)-1)
}

// advanceSchedule takes one step, and reports whether another is due now.
func (q *Queue) advanceSchedule(reader *pager.Reader) (more bool, err error) {
	f := &q.forwarding
	defer func() {
		if err != nil {
			f.schedule = nil // It may be ahead of the log, so build it again.
		}
	}()
	q.nextExpiry = 0
	if now := q.node.readClock(); f.schedule == nil || now.jumpedSince(f.schedule.began) {
		f.schedule = &schedule{inboxLimit: maxInboxCount, began: now, sortedBy: now.wall}
		return true, q.seeSortedLanes(reader, f.schedule)
	}
	s := f.schedule
	if err = q.seeInbox(reader, s); err != nil {
		return false, err
	}
	horizon := time.Now().UnixMilli()
	run, behind := q.ready.Seek(s.unseen)
	if behind = behind && run.First.Lane() == inbox; behind {
		horizon = min(horizon, s.seenUntil) // An unseen message may be due at any time after that.
	}
	for len(s.due) > 0 && s.due[0].at <= horizon && err == nil && q.ended == nil && f.schedule == s {
		err, more = q.forwardDue(reader, s, horizon), true
		reader.Release()
		if err == nil && q.ended == nil && q.outboxDue() {
			err = q.forwardDoomed(reader)
		}
	}
	if f.schedule != s {
		return true, err
	}
	if err == nil && s.inboxCount >= s.inboxLimit && !q.node.store.Full() && q.ended == nil {
		return true, q.sortInbox(reader, s)
	}
	if !more && !behind && len(s.due) > 0 && q.ended == nil {
		q.nextExpiry = s.due[0].at
		q.wakeAt(q.nextExpiry)
	}
	return more || behind, err
}

// readReady reads a message, waiting for the disk with the lock released. It
// returns nil for one that is lost.
func (q *Queue) readReady(reader *pager.Reader, id segment.MessageID) (m *segment.Message, err error) {
	err = q.unlocked(func() (err error) {
		m, err = reader.Read(id)
		return err
	})
	if errors.Is(q.ended, ErrDeleted) {
		return nil, q.ended
	}
	lost, err := asLost(err)
	return m, cmp.Or(err, q.lose(&q.ready, lost))
}

// seeHead gives a sorted lane's first message at or after from its entry.
func (q *Queue) seeHead(reader *pager.Reader, s *schedule, from segment.MessageID) error {
	for {
		run, found := q.ready.Seek(from)
		if !found || run.First.Lane() != from.Lane() {
			return nil
		}
		m, err := q.readReady(reader, run.First)
		if m != nil {
			s.push(dueEntry{dueTimeIfArrivedBy(m, s.sortedBy), run.First})
		}
		if m != nil || err != nil {
			return err
		}
	}
}

func (q *Queue) seeSortedLanes(reader *pager.Reader, s *schedule) error {
	for run, found := q.ready.Seek(inbox.Limit()); found; run, found = q.ready.Seek(run.First.Lane().Limit()) {
		if err := q.seeHead(reader, s, run.First); err != nil {
			return err
		}
		reader.Release()
	}
	return nil
}

// seeInbox gives entries to some of the new arrivals.
func (q *Queue) seeInbox(reader *pager.Reader, s *schedule) error {
	ids := firstOf(&q.ready, index.Run{First: s.unseen, Next: inbox.Limit()}, forwardMessages)
	now := time.Now().UnixMilli()
	return q.readEach(reader, ids, func(id segment.MessageID, m *segment.Message) bool {
		s.push(dueEntry{dueTimeIfArrivedBy(m, now), id})
		s.unseen, s.seenUntil = id+1, m.Time
		s.inboxCount++
		return true
	})
}

// readEach visits ready messages with the lock released, until visit returns
// false or one is lost. A message lasts only for its visit.
func (q *Queue) readEach(reader *pager.Reader, ids []segment.MessageID, visit func(segment.MessageID, *segment.Message) bool) error {
	if len(ids) == 0 {
		return nil
	}
	lost, err := asLost(q.unlocked(func() error {
		for _, id := range ids {
			m, err := reader.Read(id)
			if err != nil || !visit(id, m) {
				return err
			}
			reader.Release()
		}
		return nil
	}))
	if errors.Is(q.ended, ErrDeleted) {
		return q.ended
	}
	return cmp.Or(err, q.lose(&q.ready, lost))
}

// forwardDue sends on one parcel of the messages that are due by the horizon.
func (q *Queue) forwardDue(reader *pager.Reader, s *schedule, horizon int64) error {
	var out parcel
	for len(s.due) > 0 && s.due[0].at <= horizon && !out.full() {
		id := s.due[0].id
		heap.Pop(&s.due)
		m, err := q.readReady(reader, id)
		if m != nil {
			out.put(id, m)
		}
		if id.Lane() == inbox {
			s.inboxCount--
		} else if err == nil {
			err = q.seeHead(reader, s, id+1)
		}
		if reader.Release(); err != nil {
			return err
		}
	}
	if len(out.stored) == 0 || q.forwarding.schedule != s || q.ended != nil {
		return nil
	}
	// They leave the schedule for the outbox, so that one which has to wait holds up no other.
	due := out.tally()
	q.ready.RemoveSet(&due.set)
	q.forwarding.outbox.fresh.AddSet(&due.set)
	q.flushTally(&due, command{op: opDoom, second: uint64(Expired)})
	return q.send(&out, nil)
}

// freeLane returns a sorted lane with no messages: the one after the highest in
// use if it can, so that equal due times keep their order of arrival.
func (q *Queue) freeLane() (segment.Lane, bool) {
	if last, _ := q.machine.live.Last(); last.Lane() < math.MaxUint16 {
		return last.Lane() + 1, true
	}
	for lane := inbox + 1; lane < math.MaxUint16; lane++ {
		if q.machine.live.CountWithin(wholeLane(lane)) == 0 {
			return lane, true
		}
	}
	return 0, false
}

// firstOf returns a set's first members within bounds.
func firstOf(set *index.Set, bounds index.Run, limit int) (ids []segment.MessageID) {
	for run := range set.Within(bounds) {
		for id := run.First; id < run.Next; id++ {
			if ids = append(ids, id); len(ids) == limit {
				return ids
			}
		}
	}
	return ids
}
