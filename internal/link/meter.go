package link

import (
	"sync"
	"sync/atomic"
)

// Meter follows a link from one flow to the next. Any goroutine may read it.
type Meter struct {
	moved, movedBytes, pending, mostReturns atomic.Int64

	mu sync.Mutex
	// destination is nil between flows.
	destination Conn
	// refusal is why messages are being held, or nil.
	refusal error
	// refused is a copy of a message that the last flow's destination would not take, or nil. See outlet.offerRefused.
	refused *parcel
	// returned says that the last flow left messages to go back to their source.
	returned bool
}

// Moved counts the messages that have been forwarded and acked.
func (m *Meter) Moved() int64 { return m.moved.Load() }

// MovedBytes counts their bodies.
func (m *Meter) MovedBytes() int64 { return m.movedBytes.Load() }

// Pending counts those that have been taken from the source, and not yet acked.
func (m *Meter) Pending() int64 { return m.pending.Load() }

// MostReturns is at least how often any of the pending messages has gone back to a quorum queue before.
func (m *Meter) MostReturns() int64 { return m.mostReturns.Load() }

// Alarm says why the destination blocks publishers, or is empty.
func (m *Meter) Alarm() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.destination == nil {
		return ""
	}
	return m.destination.alarm()
}

// Trouble says why messages are not getting through, or is empty.
func (m *Meter) Trouble() string {
	if alarm := m.Alarm(); alarm != "" {
		return "the destination blocks publishers: " + alarm
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusal == nil {
		return ""
	}
	return m.refusal.Error()
}

func (m *Meter) watch(destination Conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.destination = destination
}

func (m *Meter) noteRefusal(refusal error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = refusal
}

// swapRefused sets the refused message, and returns the one before.
func (m *Meter) swapRefused(message *parcel) *parcel {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.refused
	m.refused = message
	return previous
}

// forgetUnfit lets a link consume again whose user may have taken an unfit message out of the source.
func (m *Meter) forgetUnfit() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refused != nil && m.refused.unfit {
		m.refused = nil
	}
}

func (m *Meter) noteReturns(count int64) { m.mostReturns.Store(max(m.mostReturns.Load(), count)) }

func (m *Meter) noteHeld(pending int, refusal error) {
	m.pending.Store(int64(pending))
	if pending == 0 {
		m.mostReturns.Store(0)
	}
	m.noteRefusal(refusal)
}

func (m *Meter) noteEnd(returned bool) {
	m.noteHeld(0, nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.returned = returned
}

func (m *Meter) hasReturned() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.returned
}
