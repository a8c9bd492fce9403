package broker

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/internal/message"
)

// What a deferred message takes beyond its own bytes, and for each of its queues.
const (
	deferredOverheadBytes = 320
	deferredTargetBytes   = 16
)

// Deferred is a transaction's message, which is checked and routed when it is
// published. As in RabbitMQ, what changes before the commit makes no difference to it.
type Deferred struct {
	// Message has its own bytes. Its time is set again before Send.
	Message message.Message
	how     sending
	queues  []*Queue
	replies []string
	delay   int64
	// exchange is the one that it counts for, and version that of the check for it.
	exchange *exchange
	version  uint64
}

// Defer is the first half of Publish. It stores nothing.
func (p *Publisher) Defer(m *message.Message) (*Deferred, error) {
	original, err := p.prepare(m)
	if err != nil {
		return nil, err
	}
	d := &Deferred{
		Message: m.Clone(), how: p.sendingOf(m, nil),
		queues: slices.Clone(p.route.queues), replies: slices.Clone(p.route.replies), delay: p.route.delay,
		exchange: p.exchange, version: p.version,
	}
	d.how.original, d.how.stale = d.Message.Properties, !p.session.broker.fresh()
	if len(m.Hidden) > 0 {
		d.how.original = bytes.Clone(original)
	}
	return d, nil
}

// Size is about how much memory it takes.
func (d *Deferred) Size() int {
	size := d.Message.EnvelopeBytes() + len(d.Message.Body) + deferredOverheadBytes + deferredTargetBytes*(len(d.queues)+len(d.replies))
	if len(d.Message.Hidden) > 0 {
		size += len(d.how.original)
	}
	return size
}

// Send is the second half of Publish, and reports whether the message has anywhere to go.
func (p *Publisher) Send(d *Deferred) (routed bool) {
	if p.exchange != d.exchange {
		p.account()
		p.exchange, p.version, p.keyKnown = d.exchange, d.version, false
	}
	p.findRedeclared(d)
	return p.send(&d.Message, &route{queues: d.queues, replies: d.replies, delay: d.delay}, d.how)
}

// findRedeclared gives a message the queues that have taken the names of its own since it was routed.
func (p *Publisher) findRedeclared(d *Deferred) {
	b := p.session.broker
	if d.version == b.version.Load() {
		return
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i, q := range d.queues {
		if current := p.session.vhost.queues[q.name]; current != nil && q.delayer == nil {
			d.queues[i] = current
		}
	}
}
