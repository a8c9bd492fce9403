package queue

import (
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

var plans = sync.Pool{New: func() any { return new([]Delivery) }}

// read returns a ready message. It returns neither it nor an error if it is
// lost, in which case it is no longer ready.
func (q *Queue) read(id segment.MessageID) (*segment.Message, error) {
	if q.messagesLeft <= 0 || q.bytesLeft <= 0 || q.reader.Laden() {
		return nil, errBudget
	}
	m, err := q.reader.Read(id)
	if err == nil {
		q.messagesLeft--
		q.bytesLeft -= len(m.Body) + len(m.Properties)
		return m, nil
	}
	if lost, ok := errors.AsType[*pager.LostError](err); ok {
		q.messagesLeft--
		return nil, q.lose(&q.ready, lost.Run)
	}
	return nil, err
}

// lose reports and settles the members of a set that are in a run of unreadable messages.
// A replica asks its peers for them instead, and returns errAwaitingCopy.
func (q *Queue) lose(set *index.Set, unreadable index.Run) error {
	var lost index.Set
	for run := range set.Within(unreadable) {
		lost.Add(run)
	}
	if lost.Len() > 0 && q.machine.ledger != nil {
		q.noteMissing(&lost)
		return errAwaitingCopy
	}
	q.giveUp(set, &lost)
	return nil
}

// giveUp reports and settles some members of a set.
func (q *Queue) giveUp(set, lost *index.Set) {
	if lost.Len() == 0 {
		return
	}
	first, _ := lost.Seek(0)
	last, _ := lost.Last()
	q.node.Report(Damage{Queue: q.spec.Owner.Label(), Lost: lost.Len(), First: first.First, Last: last})
	q.count(stats.Damaged, lost.Len())
	if set != &q.ready {
		q.dropDoomed(lost)
		return
	}
	estimate := share(q.readyBytes(), lost.Len(), q.queued())
	q.ready.RemoveSet(lost)
	q.record(command{op: opSettle, first: uint64(estimate)}, lost)
}

// next returns the message to deliver next, if any. It stays ready until take.
func (q *Queue) next(clock int64) (*segment.Message, segment.MessageID, *lane, error) {
	for {
		run, found, err := q.head()
		if !found {
			return nil, 0, nil, err
		}
		id, lane := run.First, q.lane(run.First.Lane())
		if !q.marked(lane, id) || len(lane.uncommitted) > 0 && !q.committed(lane, id) {
			return nil, 0, nil, errAwaitingMark
		}
		m, err := q.read(id)
		switch {
		case err != nil:
			return nil, 0, nil, err
		case m == nil:
		case (m.HasTTL || m.InheritsTTL) && q.deadline(m, m.Time) < clock:
			q.kill(id, len(m.Body), Expired)
		default:
			return m, id, lane, nil
		}
	}
}

// take moves a message from ready to delivered, and describes it in d.
func (q *Queue) take(d *Delivery, m *segment.Message, id segment.MessageID, lane *lane, noAck bool) {
	d.Message, d.ID, d.Redelivered, d.Returns = *m, id, id < lane.undelivered, 0
	if d.Redelivered {
		d.Returns = q.machine.returns[id]
	} else {
		lane.undelivered = id + 1
	}
	q.countTurn(id)
	q.ready.Remove(index.One(id))
	q.retries.ahead -= min(q.retries.ahead, 1)
	if noAck {
		q.dying.dropped.add(index.One(id), int64(len(m.Body)))
	} else {
		q.unacked++
		q.heldBytes += int64(len(m.Body))
	}
}

// dispatch plans deliveries until the messages or the consumers' room run out.
func (q *Queue) dispatch() error {
	if q.consumers.count == 0 {
		return nil
	}
	var clock int64
	if q.ready.Len() > 0 {
		clock = max(q.clock, time.Now().UnixMilli()-maxClockLag)
	}
	for q.ready.Len() > 0 {
		var c *Consumer
		var group *consumerGroup
		promised := q.promises.count() > 0
		if !promised {
			if c, group = q.consumers.pick(q.config.SingleActiveConsumer); c == nil {
				return nil
			}
		}
		m, id, lane, err := q.next(clock)
		switch {
		case err != nil:
			return err
		case m == nil:
			continue
		case promised:
			c = q.promises.keep()
		case !c.sink.Take():
			continue
		}
		if c.planned == nil {
			c.planned, q.planned = plans.Get().(*[]Delivery), append(q.planned, c)
		}
		*c.planned = append(*c.planned, Delivery{})
		q.take(&(*c.planned)[len(*c.planned)-1], m, id, lane, c.NoAck)
		if !c.NoAck {
			c.unacked++
		}
		if group != nil {
			group.next++
		}
	}
	q.promises.withdraw(nil) // The messages that they were for have gone another way.
	return nil
}

func (q *Queue) flushPlanned() {
	for i, c := range q.planned {
		c.sink.Deliver(*c.planned)
		clear(*c.planned)
		*c.planned = (*c.planned)[:0]
		plans.Put(c.planned)
		c.planned, q.planned[i] = nil, nil
	}
	q.planned = q.planned[:0]
}

// Get delivers one message, with the number left, or reports that there is
// none. It waits for a cold page or a peer's copy, though the queue does not. The function is
// called as Sink.Deliver is.
func (q *Queue) Get(noAck bool, deliver func(d *Delivery, left int)) (bool, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		if err := q.serve(); err != nil {
			return false, err
		}
		q.beginRound()
		m, id, lane, err := q.next(time.Now().UnixMilli() + 1)
		if m != nil {
			var d Delivery
			q.take(&d, m, id, lane, noAck)
			deliver(&d, int(q.queued()))
		}
		q.endRound()
		q.noteStall(err)
		switch {
		case err == nil:
			q.turn(time.Now().UnixMilli())
			return m != nil, nil
		case errors.Is(err, pager.ErrPending), errors.Is(err, errAwaitingMark), errors.Is(err, errBudget), errors.Is(err, errAwaitingCopy):
			q.progress.Wait()
		default:
			return false, err
		}
	}
}
