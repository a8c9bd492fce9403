package migrate

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/link"
)

// mover moves one queue's messages, in one turn after another.
// A turn's goroutine has the gauge to itself, and shares the meter and the atomic fields.
type mover struct {
	queueID
	meter link.Meter
	gauge gauge
	// pumping is set once a turn has got past all that could keep it from consuming.
	pumping atomic.Bool
	// yielding asks the turn to end once it holds no message.
	yielding atomic.Bool
	// countsReturns says that the source counts what the mover gives back towards a delivery limit.
	countsReturns atomic.Bool
	// full is why the destination has no room, or nil.
	full atomic.Pointer[string]

	// stop and ended are nil between turns.
	stop    context.CancelFunc
	ended   chan error
	began   time.Time
	failure error // Of the last turn.

	moved int64
	// blocked is the turn's trouble, which outlasts the turn here.
	blocked string

	isStream, caughtUp bool
	quietSince         time.Time
}

func newMover(q listedQueue) *mover {
	m := &mover{queueID: q.queueID, isStream: q.isStream()}
	m.gauge = gauge{queueID: q.queueID, meter: &m.meter}
	return m
}

func (m *mover) begin(ctx context.Context, d *drain) {
	ctx, m.stop = context.WithCancel(ctx)
	m.pumping.Store(false)
	m.yielding.Store(false)
	m.ended, m.began = make(chan error, 1), time.Now()
	go func(ended chan<- error) {
		err := (&turn{mover: m, drain: d}).run(ctx)
		if ctx.Err() != nil {
			err = nil
		}
		ended <- err
	}(m.ended)
}

// end waits until the turn has finished the messages that it holds.
func (m *mover) end() {
	if m.ended != nil {
		m.stop()
		if err := <-m.ended; err != nil {
			m.failure = err
		}
		m.stop, m.ended = nil, nil
	}
}

// observe catches up with the turn, and reports whether it has moved messages since the last call.
func (m *mover) observe() (progressed bool) {
	before := m.moved
	m.moved = m.meter.Moved()
	progressed = m.moved > before
	if len(m.ended) > 0 {
		m.end()
	} else if progressed || m.ended != nil && m.pumping.Load() {
		m.failure = nil
	}
	if m.ended != nil {
		m.blocked = m.trouble()
	}
	return progressed
}

func (m *mover) problem() string {
	if m.failure != nil {
		return link.Redact(m.failure.Error())
	}
	return link.Redact(m.blocked)
}

// trouble says why the present turn's messages are not getting through, or is empty.
func (m *mover) trouble() string {
	trouble := m.meter.Trouble()
	if full := m.full.Load(); trouble == "" && full != nil {
		return *full
	}
	return trouble
}

func (m *mover) noteFull(reason error) {
	if reason == nil {
		m.full.Store(nil)
	} else {
		m.full.Store(new(reason.Error()))
	}
}

// isStuck reports whether the mover has been asked for its place, and keeps it only so as not to give messages back.
func (m *mover) isStuck() bool { return m.yielding.Load() && m.blocked != "" }
