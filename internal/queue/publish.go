package queue

import (
	"errors"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// laneBatches has a batch for each priority, and a last one for refused messages.
type laneBatches [fsm.RefusedLane + 1]segment.Batch

var laneBatchPool = sync.Pool{New: func() any { return new(laneBatches) }}

// publish appends what the machine admits of a batch, and reports whether the log will answer the receipt.
func (t *turn) publish(batch *segment.Batch, persistent bool, receipt Receipt) (waiting bool, err error) {
	t.published.Batch = batch
	t.step(&t.published)
	for len(t.effects.Claims) > 0 {
		t.step(t.claim(t.effects.Claims))
	}

	t.appended = t.appended[:0]
	var spent index.Run
	switch admission := &t.effects.Admission; admission.Verdict {
	case fsm.Whole:
		spent, err = t.append(batch, 0)
	case fsm.Split:
		reportRefusals(admission.Lanes, receipt)
		spent, err = t.appendByLane(batch, admission.Lanes)
	case fsm.Uncertain:
		err = errUncertain
	}
	if errors.Is(t.log.Stopped(), ErrMoved) {
		return false, ErrMoved
	}
	waiting = err == nil && receipt != nil && t.writer.Confirm(persistent, receipt)

	var few [2]fsm.Event
	events := few[:0]
	for i := range t.appended {
		events = append(events, &t.appended[i])
	}
	if err != nil {
		events = append(events, &fsm.AppendFailed{Publish: batch.Publish, Spent: spent})
	}
	t.run(events...)
	return waiting, err
}

// claim takes one unit of room from each consumer, until one has none.
func (t *turn) claim(consumers []*fsm.Consumer) *fsm.Claimed {
	claimed := &fsm.Claimed{Asked: len(consumers)}
	for _, c := range consumers {
		sink := t.consumers[c].sink
		if !sink.Ready() || !takeRoom(sink) {
			break
		}
		claimed.Succeeded++
	}
	return claimed
}

func reportRefusals(lanes []segment.Lane, receipt Receipt) {
	for position, lane := range lanes {
		if lane >= fsm.RefusedLane && receipt != nil {
			receipt.Refused(position)
		}
	}
}

// append gives a batch the next IDs of a lane. After an error it returns those that may be spent.
func (t *turn) append(batch *segment.Batch, lane segment.Lane) (spent index.Run, err error) {
	run, wasSpent, err := appendToLane(t.writer, t.state, batch, lane)
	if err == nil {
		t.appended = append(t.appended, fsm.Appended{Run: run, Bytes: batch.BodyBytes, Index: t.writer.LastIndex()})
	} else if wasSpent {
		spent = run
	}
	return spent, err
}

// appendByLane appends a record for each lane that some message goes to. Of a batch
// that is resent, it appends the records that the log lacks.
func (t *turn) appendByLane(batch *segment.Batch, lanes []segment.Lane) (spent index.Run, err error) {
	parts := laneBatchPool.Get().(*laneBatches)
	defer laneBatchPool.Put(parts)
	sequence := batch.Sequence
	flush := func(lane segment.Lane) {
		part := &parts[lane]
		if part.Len() == 0 {
			return
		}
		part.Source, part.Sequence = batch.Source, sequence
		sequence++
		if err == nil && !t.state.IsResend(part.Publish) {
			spent, err = t.append(part, lane)
		}
		part.Reset()
	}
	batch.Each(func(position int, m *message.Message) {
		if lane := lanes[position]; lane != fsm.NoLane && !parts[lane].Add(m) {
			flush(lane)
			parts[lane].Add(m)
		}
	})
	for lane := range t.config.Lane(batch.TopPriority()) + 1 {
		flush(lane)
	}
	flush(fsm.RefusedLane)
	return spent, err
}

func appendToLane(writer *msglog.Writer, state *fsm.State, batch *segment.Batch, lane segment.Lane) (run index.Run, spent bool, err error) {
	first := state.NextID(lane)
	spent, err = writer.Append(batch, first)
	return index.Run{First: first, Next: first + segment.MessageID(batch.Len())}, spent, err
}
