package link

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
)

// maxHeldBytes bounds the bodies that a link has out of a local queue, as a prefetch of large ones would raise the memory alarm.
const maxHeldBytes = 32 << 20

// localSource takes messages from a queue of this broker.
type localSource struct {
	session *broker.Session
	request broker.SubscribeRequest
	meter   *broker.Meter
	inbox   *inbox
	// consumers has those that have not been cancelled.
	consumers map[consumerID]*localConsumer

	mu sync.Mutex
	// unacked has each delivery by its tag.
	unacked map[uint64]localDelivery
	lastTag uint64
	// heldBytes counts their bodies.
	heldBytes int
}

type localDelivery struct {
	to    *localConsumer
	held  queue.Held
	bytes int
	// large is its parcel's hold, which lasts until it is settled.
	large *body.Body
}

// localConsumer implements queue.Sink.
type localConsumer struct {
	*broker.Subscription
	source *localSource
	id     consumerID
	// offsets is for a stream's deliveries.
	offsets message.OffsetStamper
}

func (c *localConn) openSource(_ context.Context, name string, arguments message.Table, to *inbox) (source, error) {
	return &localSource{
		session: c.session, request: broker.SubscribeRequest{Queue: name, Arguments: arguments}, meter: c.session.NewMeter(),
		inbox: to, consumers: map[consumerID]*localConsumer{}, unacked: map[uint64]localDelivery{},
	}, nil
}

func (s *localSource) consume(id consumerID, prefetch int) (err error) {
	c := &localConsumer{source: s, id: id}
	s.request.Prefetch = prefetch
	if c.Subscription, err = s.session.Subscribe(s.request, c); err != nil {
		return asRemote(err)
	}
	s.consumers[id] = c
	c.Start(prefetch)
	return nil
}

func (s *localSource) cancel(id consumerID) error {
	s.consumers[id].Cancel()
	delete(s.consumers, id)
	return nil
}

func (c *localConsumer) Ready() bool { return c.source.hasRoom() }
func (c *localConsumer) Take() bool  { return true }
func (c *localConsumer) Cancelled()  { c.source.inbox.fail(errCancelled) }

func (s *localSource) hasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heldBytes < maxHeldBytes
}

// release takes bytes off the count, and has the queue go on if it had stopped for them.
func (s *localSource) release(bytes int) {
	s.mu.Lock()
	wasFull := s.heldBytes >= maxHeldBytes
	s.heldBytes -= bytes
	s.mu.Unlock()
	if wasFull {
		for _, c := range s.consumers {
			c.Wake()
		}
	}
}

func (s *localSource) setAside(p *parcel) {
	s.mu.Lock()
	delivery := s.unacked[p.tag]
	s.unacked[p.tag] = localDelivery{to: delivery.to, held: delivery.held, large: delivery.large}
	s.mu.Unlock()
	s.release(delivery.bytes)
}

func (c *localConsumer) Deliver(deliveries []queue.Delivery) {
	s, parcels := c.source, make([]*parcel, len(deliveries))
	s.meter.Count(c.Queue(), stats.Deliver, len(deliveries))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range deliveries {
		d := &deliveries[i]
		s.lastTag++
		parcels[i] = &parcel{Message: d.Clone(), redelivered: d.Redelivered, consumer: c.id, tag: s.lastTag}
		if c.Queue().IsStream() {
			c.stampOffset(&parcels[i].Message, uint64(d.ID))
		}
		s.unacked[s.lastTag] = localDelivery{c, d.Held(), d.BodySize(), parcels[i].Large}
		s.heldBytes += d.BodySize()
	}
	s.inbox.deliver(parcels)
}

func (c *localConsumer) stampOffset(m *message.Message, offset uint64) {
	if m.Format == message.FormatAMQP091 {
		m.Properties = bytes.Clone(c.offsets.Stamp(m.Properties, offset))
	} else {
		m.Annotate(message.Table{{Name: message.OffsetHeader, Value: message.Int64(int64(offset))}}.AMQP10(amqptype.Symbol))
	}
}

func (s *localSource) ack(parcels []*parcel, _ bool) {
	tags := make([]uint64, len(parcels))
	for i, p := range parcels {
		tags[i] = p.tag
	}
	s.settle(tags, queue.Ack)
}

// settle makes one call to the queue for each run of deliveries to the same consumer.
func (s *localSource) settle(tags []uint64, outcome queue.Outcome) {
	for len(tags) > 0 {
		to, held, bytes := s.takeRun(tags)
		if outcome == queue.Ack {
			s.meter.Count(to.Queue(), stats.Ack, len(held))
		}
		to.Settle(held, outcome)
		s.release(bytes)
		tags = tags[len(held):]
	}
}

func (s *localSource) takeRun(tags []uint64) (to *localConsumer, held []queue.Held, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to, held = s.unacked[tags[0]].to, make([]queue.Held, 0, len(tags))
	for _, tag := range tags {
		delivery := s.unacked[tag]
		if delivery.to != to {
			break
		}
		held = append(held, delivery.held)
		bytes += delivery.bytes
		delivery.large.Release()
		delete(s.unacked, tag)
	}
	return to, held, bytes
}

func (s *localSource) close(context.Context) error {
	for _, c := range s.consumers {
		c.Cancel()
	}
	s.mu.Lock()
	tags := slices.Sorted(maps.Keys(s.unacked))
	s.mu.Unlock()
	s.settle(tags, queue.Release)
	return nil
}
