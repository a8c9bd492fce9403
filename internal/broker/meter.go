package broker

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/stats"
)

// traffic is what this node's clients have done in a virtual host.
type traffic struct {
	events                           stats.Tally
	routed, receivedBytes, sentBytes atomic.Uint64

	// The exits pointer changes under both mu and the tables' lock.
	mu    sync.Mutex
	exits *stats.ExitTally
}

func (t *traffic) countExit(exit stats.Exit, messages uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exits.Add(exit, messages)
}

// read is for a caller that holds the tables' lock.
func (t *traffic) read() *stats.VHost {
	return &stats.VHost{
		Messages:      t.events.Read(),
		Exits:         t.exits.Read(),
		Routed:        stats.Counter{Count: t.routed.Load()},
		ReceivedBytes: stats.Counter{Count: t.receivedBytes.Load()},
		SentBytes:     stats.Counter{Count: t.sentBytes.Load()},
	}
}

// close is the last read, and has any later exits counted elsewhere.
func (t *traffic) close(later *stats.ExitTally) *stats.VHost {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.read()
	t.exits = later
	return last
}

// queueChurn counts the declarations by this node's clients, and the queues that were made and deleted here.
type queueChurn struct{ declared, created, deleted atomic.Uint64 }

// CountBytes counts a read from the session's socket, or a write to it.
func (s *Session) CountBytes(received, sent int) {
	if received > 0 {
		s.vhost.traffic.receivedBytes.Add(uint64(received))
	}
	if sent > 0 {
		s.vhost.traffic.sentBytes.Add(uint64(sent))
	}
}

// Meter counts one channel's events, for its virtual host and its queues too. Any goroutine may use it.
type Meter struct {
	own   stats.Tally
	vhost *vhost
}

// NewMeter returns one for a client that has no Publisher.
func (s *Session) NewMeter() *Meter { return &Meter{vhost: s.vhost} }

// Count counts a batch of events. The queue may be nil.
func (m *Meter) Count(q *Queue, event stats.Event, count int) {
	m.own.Add(event, count)
	m.vhost.traffic.events.Add(event, count)
	if q != nil {
		q.events.Add(event, count)
	}
}

// Read returns the channel's own counts.
func (m *Meter) Read() stats.Messages { return m.own.Read() }
