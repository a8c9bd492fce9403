package queue

import (
	"math"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const never = math.MaxInt64

// head remembers when a lane's first ready message expires, to save reading it every turn.
type head struct {
	id       segment.MessageID
	deadline int64
	// readAt is when it was worked out, or zero. It does not hold once the clock has been set back past that.
	readAt int64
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
func (q *Queue) trim() error {
	if err := q.expire(); err != nil {
		return err
	}
	dropped := false
	for q.config.Overflow == DropHead && q.queued() > 0 && q.config.exceeded(q.queued(), q.readyBytes()) {
		run, _ := q.head()
		if oldest, retrying := q.retries.waiting.Seek(0); retrying {
			run = index.One(oldest.First)
			q.retries.waiting.Remove(run)
			q.ready.Add(run)
		}
		m, err := q.read(run.First)
		if err != nil {
			return err
		}
		if dropped = true; m != nil {
			q.kill(run.First, len(m.Body), Overflowed)
		}
	}
	if dropped {
		return q.expire() // There is a new head.
	}
	return nil
}

func (q *Queue) expire() error {
	if !q.machine.expiring && !q.config.InheritedTTL.Set {
		if q.nextExpiry = 0; q.expiryAt != 0 {
			q.wakeAt(0)
		}
		return nil
	}
	now, earliest := time.Now().UnixMilli(), int64(never)
	q.nextExpiry = 0
	for from := segment.MessageID(0); ; {
		run, found := q.ready.Seek(from)
		if !found {
			break
		}
		id, lane := run.First, q.lane(run.First.Lane())
		if h := lane.head; h.readAt != 0 && h.readAt <= now && h.id == id && h.deadline > now {
			earliest, from = min(earliest, h.deadline), id.Lane().Limit()
			continue
		}
		m, err := q.read(id)
		if err != nil {
			return err
		} else if m == nil {
			continue
		}
		lane.head = head{id, q.deadline(m, q.arrival(id, m, now)), now}
		if lane.head.deadline <= now {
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
	q.ready.Remove(index.One(id))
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
