package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// These bound the named readers of a stream, who are all in each of its checkpoints.
const (
	MaxPositions       = 4096
	MaxReaderNameBytes = 512
)

// ArePositionsValid reports whether some from another store are within those bounds.
func ArePositionsValid(positions []fsm.Position) bool {
	isInvalid := func(p fsm.Position) bool {
		return p.Name == "" || len(p.Name) > MaxReaderNameBytes || p.Next.Lane() != 0
	}
	return len(positions) <= MaxPositions && !slices.ContainsFunc(positions, isInvalid)
}

// Stream has the calls of a queue that is a stream. All but OpenView need its leader, and return only what is committed.
type Stream struct{ q *Queue }

// Stream returns those calls.
func (q *Queue) Stream() Stream { return Stream{q} }

// call runs a step on the state, and waits for the commit of all that the step may have seen or appended.
func (s Stream) call(step func(*fsm.State, *msglog.Writer) error) error {
	log := s.q.log
	log.Lock()
	defer log.Unlock()
	if err := log.Serve(); err != nil {
		return err
	}
	if err := step(s.q.driver.state, s.q.driver.writer); err != nil {
		return err
	}
	return s.q.driver.writer.AwaitRecorded()
}

// Offsets returns the run from the oldest message to the next.
func (s Stream) Offsets() (offsets index.Run, err error) {
	err = s.call(func(state *fsm.State, _ *msglog.Writer) error {
		offsets = state.Offsets()
		return nil
	})
	return offsets, err
}

// Positions returns those of all the named readers.
func (s Stream) Positions() (positions []fsm.Position, err error) {
	err = s.call(func(state *fsm.State, _ *msglog.Writer) error {
		positions = state.Positions()
		return nil
	})
	return positions, err
}

// Position returns that of one.
func (s Stream) Position(name string) (next segment.MessageID, found bool, err error) {
	err = s.call(func(state *fsm.State, _ *msglog.Writer) error {
		next, found, _ = state.Position(name)
		return nil
	})
	return next, found, err
}

// StorePosition adds or moves a named reader.
func (s Stream) StorePosition(position fsm.Position) error {
	return s.call(func(state *fsm.State, w *msglog.Writer) error {
		if _, found, readers := state.Position(position.Name); !found && readers >= MaxPositions {
			return ErrTooManyReaders
		}
		w.AppendCommand(fsm.PositionCommand(position, true))
		return nil
	})
}

// ForgetPosition deletes a named reader, and reports whether there was one.
func (s Stream) ForgetPosition(name string) (found bool, err error) {
	err = s.call(func(state *fsm.State, w *msglog.Writer) error {
		if _, found, _ = state.Position(name); found {
			w.AppendCommand(fsm.PositionCommand(fsm.Position{Name: name}, false))
		}
		return nil
	})
	return found, err
}

// SkipTo gives the next message an offset, unless the stream has passed that. With ifEmpty, it leaves no gap.
func (s Stream) SkipTo(next segment.MessageID, ifEmpty bool) error {
	return s.call(func(state *fsm.State, w *msglog.Writer) error {
		if ifEmpty && state.Offsets().Len() > 0 {
			return ErrNotEmpty
		}
		w.AppendCommand(fsm.SkipCommand(next))
		return nil
	})
}

// View is the committed messages of one copy of a stream, until that copy's Log stops.
type View struct {
	*msglog.Tail
	log *msglog.Log
}

// OpenView returns ErrMoved for a copy that lacks messages. Otherwise Close follows.
func (s Stream) OpenView() (View, error) {
	log := s.q.log
	log.Lock()
	defer log.Unlock()
	if err := log.Open(); err != nil || !msglog.CanBeTailed(log) {
		return View{}, cmp.Or(err, ErrMoved)
	}
	return View{msglog.OpenTail(log, stateOf(log).NextID(0)), log}, nil
}

// CanBeRead reports whether OpenView is likely to succeed.
func (s Stream) CanBeRead() bool {
	log := s.q.log
	log.Lock()
	defer log.Unlock()
	return log.Open() == nil && msglog.CanBeTailed(log)
}

// From returns the first run of committed messages at or after an offset, which is empty
// if there is none yet. It also counts the messages from that offset on that retention has dropped.
func (v View) From(offset segment.MessageID) (run index.Run, dropped uint64, err error) {
	end := v.End()
	v.log.Lock()
	defer v.log.Unlock()
	if err = v.log.Stopped(); err != nil {
		return run, 0, err
	}
	live := stateOf(v.log).Unsettled()
	run, found := live.Seek(offset)
	if !found || run.First >= end {
		return index.Run{First: offset, Next: offset}, 0, nil
	}
	v.log.Touch()
	if run.First == live.Hull().First {
		dropped = uint64(run.First - offset)
	}
	return index.Run{First: run.First, Next: min(run.Next, end)}, dropped, nil
}
