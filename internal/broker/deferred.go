package broker

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/internal/body"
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
	route   route
	origin  origin
}

// Defer is the first half of Publish. It stores nothing.
func (p *Publisher) Defer(m *message.Message) (*Deferred, error) {
	r, from, err := p.route(m)
	if err != nil {
		return nil, err
	}
	d := &Deferred{
		Message: m.Clone(),
		route:   route{queues: slices.Clone(r.queues), replies: slices.Clone(r.replies), storage: r.storage},
		origin:  from,
	}
	d.route.delayedProperties = d.Message.Properties
	if len(m.Hidden) > 0 {
		d.route.delayedProperties = bytes.Clone(r.delayedProperties)
	}
	return d, nil
}

// Release follows Send, or the end of a transaction that was not committed.
func (d *Deferred) Release() { d.Message.Large.Release() }

// Size is about how much memory it takes.
func (d *Deferred) Size() int {
	targets := len(d.route.queues) + len(d.route.replies)
	size := d.Message.EnvelopeBytes() + len(d.Message.Body) + deferredOverheadBytes + targets*deferredTargetBytes
	if d.Message.Large != nil {
		size += body.BufferBytes // The rest is in a file, or within the node's budget.
	}
	if len(d.Message.Hidden) > 0 {
		size += len(d.route.delayedProperties)
	}
	return size
}

// Send is the second half of Publish, and reports whether the message has anywhere to go.
func (p *Publisher) Send(d *Deferred) (routed bool) {
	t := p.session.broker.tables
	if d.origin.version != t.version.Load() {
		// A queue that has been deleted and declared again since gets it.
		for i, q := range d.route.queues {
			if current := t.queue(p.session.vhost, q.Name()); current != nil && !q.holdsDelayed() {
				d.route.queues[i] = current
			}
		}
	}
	return p.send(&d.Message, &d.route, d.origin)
}
