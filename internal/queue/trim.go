package queue

import (
	"math"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const never = math.MaxInt64

// head remembers when a lane's first ready message arrived and expires, to save reading it every turn.
type head struct {
	id                segment.MessageID
	arrived, deadline int64
	// readAt is when it was worked out, or zero. It does not hold once the clock has been set back past that.
	readAt int64
}

func (h head) describes(id segment.MessageID, now int64) bool {
	return h.readAt != 0 && h.readAt <= now && h.id == id
}

func (q *Queue) noteHead(id segment.MessageID, m *segment.Message, now int64) head {
	lane := q.lane(id.Lane())
	lane.head = head{id: id, arrived: m.Time, deadline: q.deadline(m, q.arrival(id, m, now)), readAt: now}
	return lane.head
}

// deadline is when a message expires, in Unix milliseconds.
func (q *Queue) deadline(m *segment.Message, arrival int64) int64 {
	ttl := Limit{m.TTL, m.HasTTL}
	if m.InheritsTTL {
		ttl = ttl.Lower(q.config.InheritedTTL)
	}
	return deadlineAfter(arrival, ttl)
}

func deadlineAfter(arrival int64, ttl Limit) int64 {
	if !ttl.Set || ttl.Value > never-arrival {
		return never
	}
	return arrival + ttl.Value
}

// trim removes the messages at the head that have expired or are over the length limit.
// Those that were alive when the turn's work arrived overflow before they expire, even with a TTL of 0.
func (q *Queue) trim(arrived int64) error {
	if q.overflows() {
		if err := q.expire(arrived - 1); err != nil {
			return err
		}
	}
	for q.overflows() {
		run, found, err := q.head()
		if err != nil {
			return err
		}
		if oldest, retrying := q.retries.waiting.Seek(0); retrying {
			run = index.One(oldest.First)
			q.retries.waiting.Remove(run)
			q.ready.Add(run)
		} else if !found {
			break
		}
		m, err := q.read(run.First)
		if err != nil {
			return err
		}
		if m != nil {
			q.kill(run.First, len(m.Body), Overflowed)
		}
	}
	return q.expire(never)
}

func (q *Queue) overflows() bool {
	return q.config.Overflow == DropHead && q.queued() > 0 && q.config.exceeded(q.queued(), q.readyBytes())
}

// expire removes the heads whose deadlines have passed and are no later than cutoff, and sets the alarm for the next.
func (q *Queue) expire(cutoff int64) error {
	if !q.machine.expiring && !q.config.InheritedTTL.Set {
		if q.nextExpiry = 0; q.expiryAt != 0 {
			q.wakeAt(0)
		}
		return nil
	}
	now, earliest := time.Now().UnixMilli(), int64(never)
	cutoff = min(cutoff, now)
	q.nextExpiry = 0
	for from := segment.MessageID(0); ; {
		run, found := q.ready.Seek(from)
		if !found {
			break
		}
		id, lane := run.First, q.lane(run.First.Lane())
		if h := lane.head; h.describes(id, now) && h.deadline > cutoff {
			earliest, from = min(earliest, h.deadline), id.Lane().Limit()
			continue
		}
		m, err := q.read(id)
		if err != nil {
			return err
		} else if m == nil {
			continue
		}
		if q.noteHead(id, m, now).deadline <= cutoff {
			q.kill(id, len(m.Body), Expired)
		}
	}
	q.nextExpiry = earliest
	// A later deadline can keep the alarm that is set: it costs one idle turn, not one reset per ack.
	if earliest != never && (q.expiryAt <= now || earliest < q.expiryAt) {
		q.wakeAt(earliest)
	} else if q.expiryAt != 0 && q.expiryAt <= now {
		q.wakeAt(0)
	}
	return nil
}

// tally is a set of messages and their bodies' size.
type tally struct {
	set   index.Set
	bytes int64
}

func (t *tally) add(run index.Run, bytes int64) {
	t.set.Add(run)
	t.bytes += bytes
}

// dying collects a round's dead messages, so that each fate takes one entry.
type dying struct {
	dropped tally
	doomed  [reasons]tally
	// drops counts those of the dropped messages that were not acked.
	drops [reasons]uint64
}

func (d *dying) bytes() int64 {
	total := d.dropped.bytes
	for reason := range d.doomed {
		total += d.doomed[reason].bytes
	}
	return total
}

// kill dead-letters or drops a message that no consumer holds any more.
func (q *Queue) kill(id segment.MessageID, size int, reason Reason) {
	if q.ready.Remove(index.One(id)) > 0 {
		q.countTurn(id)
	}
	if q.config.DeadLetters {
		q.dying.doomed[reason].add(index.One(id), int64(size))
	} else {
		q.dying.dropped.add(index.One(id), int64(size))
		q.dying.drops[reason]++
	}
}

func (q *Queue) flushDying() {
	q.flushTally(&q.dying.dropped, command{op: opSettle})
	for reason := range reasons {
		if doomed := &q.dying.doomed[reason]; doomed.set.Len() > 0 {
			q.forwarding.outbox.fresh.AddSet(&doomed.set)
			q.flushTally(doomed, command{op: opDoom, second: uint64(reason)})
		}
		q.count(reason.Dropped(), q.dying.drops[reason])
		q.dying.drops[reason] = 0
	}
}

func (q *Queue) doomRun(run index.Run, bytes int64, reason Reason) {
	q.recordRun(command{opDoom, uint64(bytes), uint64(reason)}, run)
	q.forwarding.outbox.fresh.Add(run)
}

func (q *Queue) flushTally(t *tally, c command) {
	if t.set.Len() > 0 {
		c.first, t.bytes = uint64(t.bytes), 0
		q.record(c, &t.set)
		t.set.Clear()
	}
}
