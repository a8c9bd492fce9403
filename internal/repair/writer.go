package repair

import (
	"errors"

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
	settings *policy.Settings
	progress Progress
	written  uint64

	batch segment.Batch
	lane  segment.Lane
	fate  fsm.Fate
	// begun says that a stream has had its first line, and keepsOffsets that it was empty then.
	begun, keepsOffsets bool
}

func (w *queueWriter) add(one *imported) error {
	m, fate := &one.message, one.fate
	if m.InheritsTTL {
		w.settings.MessageTTL.Bound(m)
	}
	var lane segment.Lane
	if _, isQueue := w.target.entity.(*meta.Queue); isQueue {
		w.settings.Queue.Stamp(m)
		lane = w.settings.Queue.Lane(m)
	}
	switch {
	case w.settings.Queue.IsStream():
		fate = fsm.Fate{} // A stream has no other states.
		if err := w.placeInStream(one); err != nil {
			return err
		}
	case fate.Left.How.IsKept():
		lane = fsm.HistoryLane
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

// placeInStream keeps an export's offsets and positions, if the stream was empty. Otherwise its messages go on from the last.
func (w *queueWriter) placeInStream(one *imported) error {
	offsets := w.queue.Offsets()
	if !w.begun {
		w.begun, w.keepsOffsets = true, offsets.Len() == 0
		var positions []fsm.Position
		if w.keepsOffsets {
			positions = one.positions
		}
		if err := w.queue.BeginStream(&w.settings.Queue, positions); err != nil {
			return err
		}
	}
	if !w.keepsOffsets || one.offset == nil || *one.offset <= uint64(offsets.Next)+uint64(w.batch.Len()) {
		return nil
	}
	if err := w.flush(); err != nil {
		return err
	}
	return w.queue.SkipTo(segment.MessageID(*one.offset))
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
