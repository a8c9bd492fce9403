package link

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
)

// localSource takes messages from a queue of this broker.
type localSource struct {
	session *broker.Session
	request wire.BasicConsume
	meter   *broker.Meter
	inbox   *inbox
	// consumers has those that have not been cancelled.
	consumers map[consumerID]*localConsumer

	mu sync.Mutex
	// unacked has each delivery by its tag.
	unacked map[uint64]localDelivery
	lastTag uint64
}

type localDelivery struct {
	to   *localConsumer
	held queue.Held
}

// localConsumer implements queue.Sink. Its prefetch is its only bound.
type localConsumer struct {
	*broker.Subscription
	source *localSource
	id     consumerID
}

func (c *localConn) openSource(_ context.Context, name string, arguments wire.Table, to *inbox) (source, error) {
	return &localSource{
		session: c.session, request: wire.BasicConsume{Queue: name, Arguments: arguments}, meter: &c.session.NewPublisher().Meter,
		inbox: to, consumers: map[consumerID]*localConsumer{}, unacked: map[uint64]localDelivery{},
	}, nil
}

func (s *localSource) consume(id consumerID, prefetch int) (err error) {
	c := &localConsumer{source: s, id: id}
	if c.Subscription, err = s.session.Subscribe(&s.request, c); err != nil {
		return err
	}
	s.consumers[id] = c
	c.Queue.Start(c.Consumer, prefetch)
	return nil
}

func (s *localSource) cancel(id consumerID) error {
	s.session.Unsubscribe(s.consumers[id].Subscription)
	delete(s.consumers, id)
	return nil
}

func (*localConsumer) Ready() bool  { return true }
func (*localConsumer) Take() bool   { return true }
func (c *localConsumer) Cancelled() { c.source.inbox.fail(errCancelled) }

func (c *localConsumer) Deliver(deliveries []queue.Delivery) {
	s, parcels := c.source, make([]*parcel, len(deliveries))
	s.meter.Count(c.Queue, stats.Deliver, len(deliveries))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range deliveries {
		d := &deliveries[i]
		s.lastTag++
		s.unacked[s.lastTag] = localDelivery{c, d.Held()}
		parcels[i] = &parcel{Message: d.Clone(), redelivered: d.Redelivered, consumer: c.id, tag: s.lastTag}
	}
	s.inbox.deliver(parcels)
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
		to, held := s.takeRun(tags)
		if outcome == queue.Ack {
			s.meter.Count(to.Queue, stats.Ack, len(held))
		}
		to.Queue.Settle(to.Consumer, held, outcome)
		tags = tags[len(held):]
	}
}

func (s *localSource) takeRun(tags []uint64) (to *localConsumer, held []queue.Held) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to, held = s.unacked[tags[0]].to, make([]queue.Held, 0, len(tags))
	for _, tag := range tags {
		delivery := s.unacked[tag]
		if delivery.to != to {
			break
		}
		held = append(held, delivery.held)
		delete(s.unacked, tag)
	}
	return to, held
}

func (s *localSource) close(context.Context) error {
	for _, c := range s.consumers {
		s.session.Unsubscribe(c.Subscription)
	}
	s.mu.Lock()
	tags := slices.Sorted(maps.Keys(s.unacked))
	s.mu.Unlock()
	s.settle(tags, queue.Release)
	return nil
}
