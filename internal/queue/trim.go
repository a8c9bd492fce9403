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
	known    bool
}

// deadline is when a message expires, in Unix milliseconds.
func (q *Queue) deadline(m *segment.Message) int64 {
	return deadlineOf(m, q.config.MessageTTL)
}

func deadlineOf(m *segment.Message, queueTTL Limit) int64 {
	ttl := queueTTL.Lower(Limit{m.TTL, m.HasTTL})
	if !ttl.Set || ttl.Value > never-m.Time {
		return never
	}
	return m.Time + ttl.Value
}

// trim removes the messages at the head that have expired or are over the length limit.
func (q *Queue) trim() error {
	if err := q.expire(); err != nil {
		return err
	}
	dropped := false
	for q.config.Overflow == DropHead && q.ready.Len() > 0 && q.config.exceeded(q.ready.Len(), q.readyBytes()) {
		run, _ := q.head()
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
	if !q.machine.expiring && !q.config.MessageTTL.Set {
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
		if h := lane.head; h.known && h.id == id && h.deadline > now {
			earliest, from = min(earliest, h.deadline), id.Lane().Limit()
			continue
		}
		m, err := q.read(id)
		if err != nil {
			return err
		} else if m == nil {
			continue
		}
		if lane.head = (head{id, q.deadline(m), true}); lane.head.deadline <= now {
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
	}
}

func (q *Queue) flushDying() {
	q.flushTally(&q.dying.dropped, command{op: opSettle})
	for reason := range q.dying.doomed {
		q.flushTally(&q.dying.doomed[reason], command{op: opDoom, second: uint64(reason)})
	}
}

func (q *Queue) flushTally(t *tally, c command) {
	if t.set.Len() > 0 {
		c.first, t.bytes = uint64(t.bytes), 0
		q.record(c, &t.set)
		t.set.Clear()
	}
}
