package conformance

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestPrefetchIsPerConsumer(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue := s.queue(nil, numbered(8)...)
		s.Must(s.Qos(2, 0, false))
		first := s.Subscribe(queue, "", nil)
		held := s.Expect(first, "0", "1")
		s.Expect(s.Subscribe(queue, "", nil), "2", "3")
		s.Must(held[0].Ack(false))
		s.Expect(first, "4")
		s.Must(held[1].Reject(false))
		s.Expect(first, "5")
		s.Holds(queue, "6", "7")
	})
}

func TestPrefetchSparesGetAndNoAck(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(nil, numbered(6)...)
		s.Must(s.Qos(1, 0, false))
		s.Expect(s.Subscribe(queue, "", nil), "0")
		client.Equal(t, "gets", client.Bodies([]amqp.Delivery{s.Take(queue), s.Take(queue)}), []string{"1", "2"})
		unlimited, err := s.Consume(queue, "", true, false, false, false, nil)
		s.Must(err)
		s.Expect(unlimited, "3", "4", "5")
	})
}

func TestPrefetchIsFixedWhenTheConsumerStarts(t *testing.T) {
	t.Parallel()
	for _, product := range []string{"pika", "py-amqp"} {
		t.Run(product, func(t *testing.T) {
			s := begin(t)
			queue, c := s.queue(nil, "a", "b", "c", "d"), s.raw(raw.Options{Product: product})
			raw.Call[*wire.BasicQosOk](c, &wire.BasicQos{PrefetchCount: 1})
			raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: queue})
			raw.Expect[*wire.BasicDeliver](c)
			c.Content()
			c.Send(&wire.BasicQos{PrefetchCount: 2})
			if product == "py-amqp" && differs(t, "py-amqp-prefetch") {
				s.Holds(queue, "c", "d")
				return
			}
			raw.Expect[*wire.BasicQosOk](c)
			roundTrip(c)
			s.Holds(queue, "b", "c", "d")
		})
	}
}

func TestGlobalPrefetchSpansConsumersAndChangesAtOnce(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		one, other, consumer := s.queue(nil, "a", "b"), s.queue(nil, numbered(6)...), s.Sibling()
		s.Must(consumer.Qos(3, 0, true))
		held := s.Expect(consumer.Subscribe(one, "", nil), "a", "b")
		deliveries := consumer.Subscribe(other, "", nil)
		s.Expect(deliveries, "0")
		s.AwaitReady(other, 5)
		s.Must(held[0].Ack(false))
		s.Expect(deliveries, "1")
		s.Must(consumer.Qos(5, 0, true))
		s.Expect(deliveries, "2", "3")
		s.Holds(other, "4", "5")
	})
}

func TestBothPrefetchLimitsApply(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		queue, consumer := s.queue(nil, numbered(5)...), s.Sibling()
		s.Must(consumer.Qos(2, 0, false))
		s.Must(consumer.Qos(3, 0, true))
		s.Expect(consumer.Subscribe(queue, "", nil), "0", "1")
		s.Expect(consumer.Subscribe(queue, "", nil), "2")
		s.Holds(queue, "3", "4")
	})
}
