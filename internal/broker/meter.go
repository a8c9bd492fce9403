package broker

import (
	"sync/atomic"

	"github.com/warrenmq/warren/internal/stats"
)

// traffic is what this node's clients have done in a virtual host.
type traffic struct {
	messages                         stats.Tally
	exits                            stats.ExitTally
	routed, receivedBytes, sentBytes atomic.Uint64
}

func (t *traffic) read() *stats.VHost {
	return &stats.VHost{
		Messages: t.messages.Read(), Exits: t.exits.Read(), Routed: stats.Counter{Count: t.routed.Load()},
		ReceivedBytes: stats.Counter{Count: t.receivedBytes.Load()}, SentBytes: stats.Counter{Count: t.sentBytes.Load()},
	}
}

// queueChurn counts the declarations by this node's clients, and the queues that were made here.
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
	own  stats.Tally
	host *vhost
}

// Count counts a batch of events. The queue may be nil.
func (m *Meter) Count(q *Queue, event stats.Event, count int) {
	m.own.Add(event, count)
	if m.host.traffic.messages.Add(event, count); q != nil {
		q.tally.Add(event, count)
	}
}

// Read returns the channel's own counts.
func (m *Meter) Read() stats.Messages { return m.own.Read() }

// account passes on the publisher's private counts, which are all for its present exchange.
func (p *Publisher) account() {
	if p.published == 0 {
		return
	}
	p.Meter.Count(nil, stats.Publish, p.published)
	p.exchange.publishedIn.Add(uint64(p.published))
	p.exchange.publishedOut.Add(uint64(p.routed))
	p.session.vhost.traffic.routed.Add(uint64(p.routed))
	if p.dropped > 0 {
		p.session.broker.countExit(p.session.vhost, p.exchange.resource(), stats.Unroutable, uint64(p.dropped))
	}
	p.published, p.routed, p.dropped = 0, 0, 0
}
