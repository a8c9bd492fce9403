package queue

import (
	"errors"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Receipt learns what became of a batch.
type Receipt interface {
	// Refused names a message that a length limit kept out, by its position in
	// the batch. It is called before Publish returns.
	Refused(position int)
	// Synced is called once, with nil if the other messages are safe. ErrDeleted
	// says that the queue is shut, though its deletion may not be durable yet.
	segment.Waiter
}

// Publish appends a batch, which the caller may reuse afterwards. The receipt
// may be nil; it waits for a sync if the batch is persistent and the queue durable.
func (q *Queue) Publish(batch *segment.Batch, persistent bool, receipt Receipt) {
	waiting, err := q.publish(batch, persistent, receipt)
	if receipt != nil && !waiting {
		receipt.Synced(err)
	}
}

func (q *Queue) publish(batch *segment.Batch, persistent bool, receipt Receipt) (waiting bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err = q.serve(); err != nil {
		return false, err
	}
	switch resent := q.machine.isResend(batch.Publish); {
	case batch.Len() == 0, resent && batch.TopPriority() == 0 && !q.machine.wasRefused(batch.Publish):
	case resent && q.machine.wasRefused(batch.Publish):
		err = errUncertain
	case resent || q.config.Lane(batch.TopPriority()) > 0 || q.config.refuses(batch):
		err = q.appendSorted(batch, receipt)
	default:
		err = q.appendReady(batch, 0)
	}
	if errors.Is(q.ended, ErrMoved) {
		return false, ErrMoved
	} else if err != nil {
		q.noteRefusal(batch)
	}
	file, _ := q.log.Active()
	if waiting = err == nil && receipt != nil && (persistent || q.machine.ledger != nil) && q.spec.Class != segment.Transient && file != nil; waiting {
		q.afterSafe(receipt)
	}
	q.turn(batch.Time())
	return waiting, err
}

// append gives a batch the next numbers of a lane.
func (q *Queue) append(batch *segment.Batch, lane segment.Lane) (index.Run, error) {
	first := q.machine.lane(lane).next
	run := index.Run{First: first, Next: first + segment.MessageID(batch.Len())}
	if l := q.machine.ledger; l != nil && (q.following || l.Err() != nil) {
		q.end(ErrMoved)
		return run, ErrMoved
	}
	before, _ := q.log.Active()
	usable := q.log.Broken() == nil
	err := q.log.AppendBatch(batch, first)
	if err != nil && usable {
		q.machine.spend(run.Next)
	}
	q.appended(before, err)
	q.reader.Fresh = q.reader.Fresh || err == nil
	return run, err
}

func (q *Queue) appendReady(batch *segment.Batch, lane segment.Lane) error {
	run, err := q.append(batch, lane)
	if err == nil {
		q.ready.Add(run)
		q.withhold(run.First)
	}
	return err
}

// sorter holds one batch for each priority, and a last one for refused messages.
type sorter [257]segment.Batch

const refusedLane = 256

var sorters = sync.Pool{New: func() any { return new(sorter) }}

// SequenceStep is how far apart a source numbers its batches. The records of one take the numbers between.
const SequenceStep = 1 << 16

// noteRefusal logs that some of a batch was kept out, as the answer that says which may be lost in a failover.
func (q *Queue) noteRefusal(batch *segment.Batch) {
	if batch.Source != 0 && !q.machine.wasRefused(batch.Publish) {
		q.recordRun(command{opRefuse, batch.Source, batch.Sequence}, index.Run{})
	}
}

// appendSorted splits a batch by priority, and leaves out what a length limit
// refuses. Of one that is resent, it appends the records that the log lacks.
func (q *Queue) appendSorted(batch *segment.Batch, receipt Receipt) (err error) {
	parts := sorters.Get().(*sorter)
	defer sorters.Put(parts)
	resent, sequence := q.machine.isResend(batch.Publish), batch.Sequence
	flush := func(lane int) {
		if part := &parts[lane]; part.Len() > 0 {
			part.Source, part.Sequence, sequence = batch.Source, sequence, sequence+1
			switch {
			case err != nil, resent && q.machine.isResend(part.Publish):
			case lane == refusedLane:
				err = q.appendRefused(part)
			default:
				err = q.appendReady(part, segment.Lane(lane))
			}
			part.Reset()
		}
	}
	var room room
	limited := !resent && q.config.refuses(batch)
	if limited {
		room = q.room()
	}
	batch.Each(func(position int, m *segment.Message) {
		lane := int(q.config.Lane(m.Priority))
		if limited && !q.admit(&room, int64(len(m.Body))) {
			q.noteRefusal(batch)
			if lane = refusedLane; receipt != nil {
				receipt.Refused(position)
			}
		}
		if lane == refusedLane && (q.config.Overflow != RejectPublishDLX || !q.config.DeadLetters || batch.MustFit) {
			return
		}
		if !parts[lane].Add(m) {
			flush(lane)
			parts[lane].Add(m)
		}
	})
	for lane := range int(q.config.Lane(batch.TopPriority())) + 1 {
		flush(lane)
	}
	flush(refusedLane)
	return err
}

// appendRefused stores refused messages only so that they can be dead-lettered.
// They have a lane of their own, which no consumer reads while they are doomed.
func (q *Queue) appendRefused(batch *segment.Batch) error {
	run, err := q.append(batch, refusedLane)
	if err == nil {
		q.doomRun(run, batch.BodyBytes, Overflowed)
	}
	return err
}
