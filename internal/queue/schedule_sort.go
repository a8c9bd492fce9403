package queue

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

const (
	// sortBytes bounds the messages that are sorted in memory at once.
	sortBytes = 6 << 20
	// sortedRecordBytes is small, as every sorted lane has one record in memory while they merge.
	sortedRecordBytes = 16 << 10
)

// sortedMessage is a message in a sort's arena, with no pointers for the collector to follow.
type sortedMessage struct {
	time, due int64
	mandatory bool
	// ends has the arena offsets that bound its exchange, key, properties and body.
	ends [5]uint32
}

// sortInbox moves the inbox's oldest messages to a sorted lane. The copies
// count only once one entry settles the originals, so a crash repeats nothing.
func (q *Queue) sortInbox(reader *pager.Reader, s *schedule) error {
	lane, found := q.freeLane()
	if !found {
		s.inboxLimit = s.inboxCount + maxInboxCount
		return nil
	}
	ids := firstOf(&q.ready, index.Run{Next: s.unseen}, maxInboxCount)
	arena, sorted := make([]byte, 0, sortBytes), make([]sortedMessage, 0, len(ids))
	var moved index.Set
	err := q.readEach(reader, ids, func(id segment.MessageID, m *segment.Message) bool {
		entry := sortedMessage{time: m.Time, due: dueTime(m), mandatory: m.Mandatory, ends: [5]uint32{uint32(len(arena))}}
		for i, field := range [...][]byte{m.Exchange, m.RoutingKey, m.Properties, m.Body} {
			arena = append(arena, field...)
			entry.ends[i+1] = uint32(len(arena))
		}
		sorted = append(sorted, entry)
		moved.Add(index.One(id))
		return len(arena) < sortBytes-segment.MaxRecordBytes
	})
	if err != nil || len(sorted) == 0 {
		s.inboxLimit++ // The first is lost, and keeps its entry until it is due.
		return err
	}
	_ = q.unlocked(func() error {
		slices.SortStableFunc(sorted, func(a, b sortedMessage) int { return cmp.Compare(a.due, b.due) })
		return nil
	})
	copies, err := q.stage(lane, arena, sorted)
	if err != nil {
		return err
	}
	if q.forwarding.schedule != s {
		q.recordRun(command{op: opStage}, copies) // The originals were purged meanwhile.
		return nil
	}
	q.record(command{op: opStage}, &moved) // So few IDs fit in one entry.
	q.ready.RemoveSet(&moved)
	q.ready.Add(copies)
	before := len(s.due)
	s.due = slices.DeleteFunc(s.due, func(e dueEntry) bool { return moved.Contains(e.id) })
	s.inboxCount, s.inboxLimit = s.inboxCount-(before-len(s.due)), maxInboxCount
	heap.Init(&s.due)
	s.sortedBy = time.Now().UnixMilli()
	first := sorted[0]
	s.push(dueEntry{first.due - max(0, first.time-s.sortedBy), copies.First})
	return nil
}

// stage appends the copies, letting publishers in between records.
func (q *Queue) stage(lane segment.Lane, arena []byte, sorted []sortedMessage) (copies index.Run, err error) {
	if q.ended != nil {
		return copies, q.ended
	}
	q.recordRun(command{op: opStage, first: uint64(lane)}, index.Run{})
	copies.First = q.machine.lane(lane).next
	var batch segment.Batch
	for len(sorted) > 0 && err == nil {
		_ = q.unlocked(func() error {
			for batch.Reset(); len(sorted) > 0 && batch.Size() < sortedRecordBytes; sorted = sorted[1:] {
				e, ends := sorted[0], sorted[0].ends
				if !batch.Add(&segment.Message{
					Time: e.time, TTL: e.due - e.time, HasTTL: true, Mandatory: e.mandatory, Exchange: arena[ends[0]:ends[1]],
					RoutingKey: arena[ends[1]:ends[2]], Properties: arena[ends[2]:ends[3]], Body: arena[ends[3]:ends[4]],
				}) {
					break
				}
			}
			return nil
		})
		if q.ended != nil {
			return copies, q.ended // The next open drops the staged copies.
		}
		var run index.Run
		run, err = q.append(&batch, lane)
		copies.Next = run.Next
	}
	if err != nil {
		q.recordRun(command{op: opStage}, wholeLane(lane))
	}
	return copies, err
}
