package broker

import (
	"bytes"
	"errors"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

var errStale = errors.New("this node may not know all the routes")

// Publisher routes one channel's messages, and gathers them in a batch for each
// queue until Flush. One goroutine uses it.
type Publisher struct {
	session *Session
	// ReplyTo replaces the direct reply-to address, once the channel consumes from it.
	ReplyTo string
	// Meter counts for the publisher's whole channel.
	Meter Meter
	// These have yet to reach the meter.
	published, routed, dropped int
	staging

	route route
	// What route was last found for, which holds until the broker's version changes.
	version  uint64
	exchange *exchange
	key      []byte
	keyKnown bool
}

// NewPublisher returns a publisher with the session's permissions.
func (s *Session) NewPublisher() *Publisher {
	return &Publisher{session: s, Meter: Meter{host: s.vhost}}
}

// Check reports the error that Publish would, and stores nothing.
func (p *Publisher) Check(m *message.Message) error {
	copied := *m
	_, err := p.prepare(&copied)
	return err
}

// Publish routes a message, whose time, exchange, key, properties and body are
// set, as is Mandatory, and reports whether it has anywhere to go. It keeps none of the bytes.
// After Confirm, each call that does not fail takes the next tag, from 1.
func (p *Publisher) Publish(m *message.Message) (routed bool, err error) {
	original, err := p.prepare(m)
	if err != nil {
		return false, err
	}
	return p.send(m, &p.route, p.sendingOf(m, original)), nil
}

// sendingOf describes the message that has just been prepared.
func (p *Publisher) sendingOf(m *message.Message, original []byte) sending {
	r := &p.route
	return sending{original: original, persistent: r.properties.DeliveryMode == message.Persistent, byName: len(m.Exchange) == 0 && len(r.keys) == 1}
}

// sending is what preparing a message finds out, apart from its route.
type sending struct {
	// original is its properties with BCC still in them.
	original   []byte
	persistent bool
	// byName says that no binding had a part in its route.
	byName bool
	// stale says that it was routed earlier, when this node may not have known all the routes.
	stale bool
}

// send stages a message for the queues of a route, and reports whether it has anywhere to go.
func (p *Publisher) send(m *message.Message, r *route, how sending) (routed bool) {
	b := p.session.broker
	r.mandatory, m.Mandatory = m.Mandatory, false
	p.published, p.routed = p.published+1, p.routed+len(r.queues)
	routed = len(r.queues) > 0
	for _, name := range r.replies {
		routed = b.Reply(p.session.vhost.name, name, m) || routed
	}
	// It may have a route that this node has not heard of, so it must not be confirmed and dropped.
	if !routed && p.confirms != nil && (how.stale || !b.fresh()) {
		p.refuse(errStale)
		return true
	}
	if !routed && !r.mandatory {
		p.dropped++
	}
	if reachedByName := routed && how.byName; !reachedByName && p.confirms != nil && b.hasUnsyncedRemovals() {
		p.holdNext(b.awaitRemovals)
	}
	p.stage(m, r, how.original, how.persistent)
	return routed
}

// Flush hands the gathered messages to their queues, and lets go of the caller's bytes.
func (p *Publisher) Flush() {
	p.account()
	p.staging.Flush()
	clear(p.route.keys)
	p.route.properties = message.Properties{}
}

// Await flushes, and waits until every message so far has been reported.
func (p *Publisher) Await() {
	p.account()
	p.staging.Await()
}

// prepare checks and routes a message. It returns its properties with BCC still in them.
func (p *Publisher) prepare(m *message.Message) (original []byte, err error) {
	r := &p.route
	hasBCC, err := r.read(m)
	if err != nil {
		return nil, err
	}
	current := p.version == p.session.broker.version.Load() && p.exchange != nil && p.exchange.Name == string(m.Exchange)
	if !current || !p.keyKnown || len(r.keys) > 1 || !bytes.Equal(p.key, m.RoutingKey) {
		if err = p.find(m); err != nil {
			return nil, err
		}
	}
	if r.properties.Flags&(message.FlagUserID|message.FlagReplyTo) != 0 {
		if err = p.checkSender(m); err != nil {
			return nil, err
		}
	}
	if original = m.Properties; m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return nil, wire.Errorf(wire.PreconditionFailed, "message properties take %d bytes, and the limit is %d", m.EnvelopeBytes(), segment.MaxEnvelopeBytes)
	}
	if hasBCC {
		hideBCC(m, r.properties)
	}
	return original, nil
}

func (p *Publisher) find(m *message.Message) error {
	s, b := p.session, p.session.broker
	b.mu.RLock()
	defer b.mu.RUnlock()
	p.keyKnown = false
	if version := b.version.Load(); version != p.version || p.exchange == nil || p.exchange.Name != string(m.Exchange) {
		r := exchangeNamed(s.vhost.name, string(m.Exchange))
		x := s.vhost.exchanges[r.name]
		if err := s.check(write, r); err != nil {
			return err
		} else if x == nil {
			return r.notFound()
		} else if x.Internal {
			return wire.Errorf(wire.AccessRefused, "cannot publish to internal %s", r)
		}
		p.account()
		p.version, p.exchange = version, x
	}
	if len(s.user.topics) > 0 {
		for _, key := range p.route.keys {
			if err := s.checkTopic(write, p.exchange, string(key)); err != nil {
				return err
			}
		}
	}
	p.route.find(s.vhost, p.exchange, false)
	p.key, p.keyKnown = append(p.key[:0], m.RoutingKey...), p.route.byKeyAlone
	return nil
}

func (p *Publisher) checkSender(m *message.Message) error {
	properties, s := &p.route.properties, p.session
	if properties.Has(message.FlagUserID) && string(properties.UserID) != s.user.name {
		s.broker.mu.RLock()
		defer s.broker.mu.RUnlock()
		if !slices.Contains(s.user.definition.Tags, "impersonator") {
			return wire.Errorf(wire.PreconditionFailed, "user_id property set to '%s' but authenticated user was '%s'", properties.UserID, s.user.name)
		}
	}
	if string(properties.ReplyTo) == ReplyQueue {
		if p.ReplyTo == "" {
			return wire.Errorf(wire.PreconditionFailed, "fast reply consumer does not exist")
		}
		properties.ReplyTo = []byte(p.ReplyTo)
		m.Properties = properties.Append(nil)
	}
	return nil
}
