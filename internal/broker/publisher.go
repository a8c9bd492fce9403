package broker

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

// Publisher takes the messages of one channel or link, and gathers them in a
// batch for each queue until Flush. One goroutine uses it, and
// flushes, or calls KeepGathering, before it takes in more messages from their source.
type Publisher struct {
	// Channel is the number that traces give it.
	Channel uint16

	session *Session
	meter   *Meter
	router  router
	batcher batcher
	// certainty is the node's at the first message since the last flush, and so holds for all that arrived with that one.
	certainty Certainty
	// uncounted has yet to reach the shared counters.
	uncounted publishCounts
	// confirms is nil unless the client asked for them.
	confirms *confirmCounter
}

// publishCounts is what a publisher has sent to one exchange: the messages, their copies in queues, and those that had none.
type publishCounts struct {
	exchange                             *exchange
	published, copies, dropped, returned int
	sizes                                stats.Sizes
}

// NewPublisher returns a publisher with the session's permissions.
func (s *Session) NewPublisher() *Publisher {
	return newPublisher(s, s.NewMeter())
}

// Sibling returns a new publisher on the same channel, whose confirms wait for none of this one's.
func (p *Publisher) Sibling() *Publisher {
	sibling := newPublisher(p.session, p.meter)
	sibling.Channel = p.Channel
	return sibling
}

func newPublisher(s *Session, meter *Meter) *Publisher {
	b := s.broker
	return &Publisher{session: s, meter: meter, router: newRouter(b.tables, s.access), batcher: batcher{verifier: b.verifier, meter: meter}}
}

// Meter is the one that counts its messages. Its channel may count other events in it.
func (p *Publisher) Meter() *Meter { return p.meter }

// Confirm has every later message's outcome reported, for a client that asked for that. Either it or Track is called, at most once.
func (p *Publisher) Confirm(report Confirmer) {
	p.shareCounts()
	p.uncounted.exchange, p.confirms = nil, &confirmCounter{meter: p.meter, report: report}
	p.batcher.confirmTo(p.confirms)
}

// Track is Confirm for a caller that needs the outcomes itself. They are not counted as confirms.
func (p *Publisher) Track(report Confirmer) { p.batcher.confirmTo(report) }

// Check reports the error that Publish would, and stores nothing.
func (p *Publisher) Check(m *message.Message) error {
	copied := *m
	_, err := p.router.prepare(&copied)
	return err
}

// Publish routes a message, whose time, exchange, key, properties and body are set,
// as is Mandatory, and reports whether it has anywhere to go. It keeps none of the bytes.
// After Confirm, each call that does not fail takes the next tag, from 1.
func (p *Publisher) Publish(m *message.Message) (routed bool, err error) {
	r, from, err := p.route(m)
	if err != nil {
		return false, err
	}
	return p.send(m, r, from), nil
}

// route is router.prepare that also says how far the route can be relied on.
func (p *Publisher) route(m *message.Message) (*route, origin, error) {
	if p.certainty == 0 && p.batcher.confirms() {
		p.certainty = p.session.broker.cluster.Certainty()
	}
	r, err := p.router.prepare(m)
	if err != nil {
		return nil, origin{}, err
	}
	return r, origin{exchange: p.router.exchange, byName: p.router.routedByName(), certainty: p.certainty, version: p.router.version}, nil
}

// origin is how a message got its route.
type origin struct {
	exchange *exchange
	// byName says that no binding had a part in it, and that each name was found.
	byName bool
	// These are the node's and the tables' from just before it was routed.
	certainty Certainty
	version   uint64
}

// send adds a message to the batches of its route, and reports whether it has anywhere to go.
func (p *Publisher) send(m *message.Message, r *route, from origin) (routed bool) {
	b := p.session.broker
	m.Mandatory = false // Only a delayed message is stored with that, and the route has it.
	p.count(m, from.exchange, len(r.queues))
	if p.session.vhost.tracing.Load() {
		p.session.tracePublish(p.Channel, m, r.queues)
	}
	routed = p.sendReplies(m, r) || len(r.queues) > 0
	if p.batcher.confirms() {
		switch {
		case from.certainty.vouchesFor(routed, from.byName):
		case from.certainty == Unsure:
			p.batcher.doubtNextRoute(p.session.vhost, from.version, m, r)
		default:
			// It may have a route that this node has not heard of, so it must not be confirmed and dropped.
			p.batcher.nack(errNotCurrent)
			return true
		}
		if reachedByName := routed && from.byName; !reachedByName && b.metadata.hasUnsyncedRemovals() {
			// A crash could bring back a route that it has missed.
			p.batcher.holdNextConfirm(b.metadata.awaitRemovals)
		}
	}
	switch {
	case routed:
	case r.mandatory:
		p.uncounted.returned++
	default:
		p.uncounted.dropped++
	}
	p.batcher.add(m, r.queues, &r.storage)
	return routed
}

// sendReplies reports whether any of a route's direct reply-to addresses may have taken the message.
func (p *Publisher) sendReplies(m *message.Message, r *route) (taken bool) {
	for _, address := range r.replies {
		if p.session.broker.replies.send(p.session.vhost.name, address, m) {
			taken = true
		}
	}
	return taken
}

// Flush hands the gathered messages to their queues, and lets go of the caller's
// bytes. It waits only if very many earlier flushes are still unconfirmed.
func (p *Publisher) Flush() {
	p.certainty = 0
	p.shareCounts()
	p.batcher.flush()
	p.router.release()
}

// KeepGathering may stand in for Flush when more messages are known to follow. It reports whether it does, which is
// if the batches are many and small. It too lets go of the caller's bytes.
func (p *Publisher) KeepGathering() bool {
	const manyBatches, smallBatchBytes = 16, 16 << 10
	batches := len(p.batcher.batches)
	if batches < manyBatches || p.batcher.bytes > batches*smallBatchBytes {
		return false
	}
	p.certainty = 0
	p.router.release()
	return true
}

// Await flushes, and waits until every message so far has been reported. It needs Confirm.
func (p *Publisher) Await() {
	p.certainty = 0
	p.shareCounts()
	p.batcher.await()
}

// count notes a message and its copies.
func (p *Publisher) count(m *message.Message, x *exchange, copies int) {
	if p.uncounted.exchange != x {
		p.shareCounts()
		p.uncounted.exchange, p.batcher.exchange = x, x
		if p.confirms != nil {
			p.confirms.beginStretch(p.batcher.lastTag+1, x)
		}
	}
	p.uncounted.sizes.Note(m.BodySize())
	p.uncounted.published++
	p.uncounted.copies += copies
}

func (p *Publisher) shareCounts() {
	c, v, protocol := &p.uncounted, p.session.vhost, p.meter.protocol
	if c.published == 0 {
		return
	}
	defer func() { *c = publishCounts{exchange: c.exchange} }()
	p.meter.countPublishes(c.exchange, stats.Publish, c.published)
	p.meter.countPublishes(c.exchange, stats.ReturnUnroutable, c.returned)
	p.meter.countPublishes(c.exchange, stats.DropUnroutable, c.dropped)
	c.exchange.copies.Add(uint64(c.copies))
	v.traffic.routed.Add(uint64(c.copies))
	protocol.routed.Add(uint64(c.copies))
	protocol.addSizes(&c.sizes)
	if p.confirms != nil {
		protocol.toConfirm.Add(uint64(c.published))
	}
	if c.dropped > 0 {
		p.session.broker.exitLog.count(v, c.exchange.resource(), stats.Unroutable, uint64(c.dropped))
	}
}

// ListenForReplies has a sink get the direct replies to the publisher's messages.
// It fails if one does already, or if the sink would ack them: there is no queue to keep them in.
func (p *Publisher) ListenForReplies(sink ReplySink, noAck bool) error {
	if p.router.replyTo != "" {
		return Errorf(Invalid, "reply consumer already set")
	}
	if !noAck {
		return Errorf(Invalid, "reply consumer cannot acknowledge")
	}
	p.router.replyTo = p.session.broker.replies.add(p.session.vhost.name, sink)
	return nil
}

// ReplyQueue is the name by which replies reach the sink.
func (p *Publisher) ReplyQueue() string { return p.router.replyTo }

// StopReplies ends ListenForReplies. The sink is not called after it.
func (p *Publisher) StopReplies() {
	p.session.broker.replies.remove(p.session.vhost.name, p.router.replyTo)
	p.router.replyTo = ""
}
