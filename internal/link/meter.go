package link

import (
	"cmp"
	"sync/atomic"
)

// Meter follows a link's pumps. Any goroutine may read it.
type Meter struct {
	moved, pending atomic.Int64
	// refusal is why messages are being held, and alarm why the destination reads nothing. Either may be nil.
	refusal, alarm atomic.Pointer[string]
}

// Moved counts the messages that have been forwarded and acked.
func (m *Meter) Moved() int64 { return m.moved.Load() }

// Pending counts those that have been taken from the source, and not yet acked.
func (m *Meter) Pending() int64 { return m.pending.Load() }

// Trouble says why messages are not getting through, or is empty.
func (m *Meter) Trouble() string {
	if reason := cmp.Or(m.alarm.Load(), m.refusal.Load()); reason != nil {
		return *reason
	}
	return ""
}

func (m *Meter) noteAlarm(reason string) {
	if reason == "" {
		m.alarm.Store(nil)
	} else {
		m.alarm.Store(new("the destination blocks publishers: " + reason))
	}
}
