package repair

import (
	"errors"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// queueWriter appends to one queue. It gathers consecutive messages of one lane and fate into a batch.
type queueWriter struct {
	target   *target
	queue    *queue.Offline
	ttl      fsm.Limit
	progress Progress
	written  uint64

	batch segment.Batch
	lane  segment.Lane
	fate  fsm.Fate
}

func (w *queueWriter) add(m *message.Message, fate fsm.Fate) error {
	if m.InheritsTTL {
		w.ttl.Bound(m)
	}
	var lane segment.Lane
	if q, isQueue := w.target.entity.(*meta.Queue); isQueue {
		lane = policy.LaneOf(q, m.Priority)
	}
	if lane == w.lane && fate == w.fate {
		fits := w.batch.Add(m)
		if fits {
			return nil
		}
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.lane, w.fate = lane, fate
	w.batch.Add(m) // Its envelope has been checked, so an empty batch takes it.
	return nil
}

func (w *queueWriter) flush() error {
	if w.batch.Len() == 0 {
		return nil
	}
	defer w.batch.Reset()
	if err := w.queue.Append(&w.batch, w.lane, w.fate); err != nil {
		return err
	}
	w.written += uint64(w.batch.Len())
	w.progress.Advance(w.batch.BodyBytes)
	return nil
}

// close makes the messages durable.
func (w *queueWriter) close() error {
	defer w.queue.Close()
	err := w.flush()
	return errors.Join(err, w.queue.Seal())
}
