package queue

import (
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

// appender writes an admitted batch to the log, as one record or as one for each lane.
type appender struct {
	writer *msglog.Writer
	state  *fsm.State
	config *fsm.Config
	// appended has an event for each record that has been written.
	appended []fsm.Appended
}

func (a *appender) begin(d *driver) { a.writer, a.state, a.config = d.writer, d.state, d.config }

func (a *appender) reset() { *a = appender{appended: a.appended[:0]} }

// append gives a batch the next IDs of a lane. After an error it returns those that may be spent.
func (a *appender) append(batch *segment.Batch, lane segment.Lane) (spent index.Run, err error) {
	run, wasSpent, err := appendToLane(a.writer, a.state, batch, lane)
	if err == nil {
		a.appended = append(a.appended, fsm.Appended{Run: run, Bytes: batch.BodyBytes, Index: a.writer.LastIndex()})
	} else if wasSpent {
		spent = run
	}
	return spent, err
}

// appendByLane appends a record for each lane that some message goes to. Of a batch
// that is resent, it appends the records that the log lacks.
func (a *appender) appendByLane(batch *segment.Batch, lanes []segment.Lane) (spent index.Run, err error) {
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
		if err == nil && !a.state.IsResend(part.Publish) {
			spent, err = a.append(part, lane)
		}
		part.Reset()
	}
	batch.Each(func(position int, m *message.Message) {
		if lane := lanes[position]; lane != fsm.NoLane && !parts[lane].Add(m) {
			flush(lane)
			parts[lane].Add(m)
		}
	})
	for lane := range a.config.Lane(batch.TopPriority()) + 1 {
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
