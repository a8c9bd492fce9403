package conformance

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestGet(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue, c := s.queue(nil, "a", "b"), s.raw(raw.Options{})
		for i, want := range []string{"a", "b"} {
			client.Equal(t, "get-ok", *raw.Call[*wire.BasicGetOk](c, &wire.BasicGet{Queue: queue, NoAck: i == 0}),
				wire.BasicGetOk{DeliveryTag: uint64(i + 1), RoutingKey: queue, MessageCount: uint32(1 - i)})
			_, body := c.Content()
			client.Equal(t, "body", string(body), want)
		}
		raw.Call[*wire.BasicGetEmpty](c, &wire.BasicGet{Queue: queue})
		s.Must(c.Socket.Close())
		client.Equal(t, "redelivered", s.Holds(queue, "b")[0].Redelivered, true)
	})
}

func TestAckNackAndReject(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		bodies := strings.Split("abcdefgh", "")
		queue, consumer := s.queue(nil, bodies...), s.Sibling()
		d := s.Expect(consumer.Subscribe(queue, "c", nil), bodies...)
		s.Must(consumer.Cancel("c", false))
		s.Must(d[1].Ack(true))
		s.Must(d[3].Nack(true, false))
		s.Must(d[6].Ack(false))
		s.Must(d[5].Nack(true, true))
		s.Holds(queue, "e", "f")
		s.Must(consumer.Close())
		s.Holds(queue, "h")
	})
}

func TestTagZeroSettlesEverything(t *testing.T) {
	s := begin(t)
	queue, consumer := s.queue(nil, "a", "b"), s.Sibling()
	deliveries := consumer.Subscribe(queue, "", nil)
	s.Expect(deliveries, "a", "b")
	s.Must(consumer.Nack(0, true, true))
	s.Expect(deliveries, "a", "b")
	s.Must(consumer.Ack(0, true))
	s.Must(consumer.Close())
	s.Holds(queue)
}

func TestUnknownDeliveryTags(t *testing.T) {
	s := begin(t)
	for _, m := range []wire.Method{
		&wire.BasicAck{DeliveryTag: 9}, &wire.BasicAck{DeliveryTag: 9, Multiple: true},
		&wire.BasicNack{DeliveryTag: 9}, &wire.BasicReject{DeliveryTag: 9},
	} {
		s.refuses(406, "unknown delivery tag 9", m)
	}
	queue, ack := s.queue(nil, "a", "b", "c", "d"), &wire.BasicAck{DeliveryTag: 1}
	get := &wire.BasicGet{Queue: queue}
	s.refuses(406, "unknown delivery tag 1", get, ack, ack)
	s.refuses(406, "unknown delivery tag 1", &wire.BasicGet{Queue: queue, NoAck: true}, ack)
	s.refuses(406, "unknown delivery tag 9", get, &wire.BasicAck{DeliveryTag: 9, Multiple: true})
	s.Holds(queue, "c", "d")
}

func TestRecover(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(nil, "a", "b")
		deliveries := s.Subscribe(queue, "", nil)
		s.Expect(deliveries, "a", "b")
		s.Must(s.Recover(true)) //nolint:staticcheck // Deprecated, but old clients send it.
		for i, d := range s.Expect(deliveries, "a", "b") {
			client.Equal(t, "redelivered", d.Redelivered, true)
			client.Equal(t, "tag", d.DeliveryTag, uint64(3+i))
		}

		queue, c := s.queue(nil, "c"), s.raw(raw.Options{})
		raw.Call[*wire.BasicGetOk](c, &wire.BasicGet{Queue: queue})
		c.Content()
		c.Send(&wire.BasicRecoverAsync{Requeue: true})
		roundTrip(c)
		s.Holds(queue, "c")
	})
}

func TestRequeueOrder(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(nil, "a", "b", "c", "d", "e")
		a, _, c := s.Take(queue), s.Take(queue), s.Take(queue)
		s.Must(c.Reject(true))
		s.AwaitReady(queue, 3)
		s.Must(a.Reject(true))
		if s.queueType == quorum && !differs(t, "requeue-in-place") {
			s.Holds(queue, "c", "a", "d", "e")
		} else {
			s.Holds(queue, "a", "c", "d", "e")
		}
	})
}

func TestDeliveryCount(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		deliveries := s.Subscribe(s.queue(nil, "a"), "", nil)
		for count := range int64(3) {
			d := client.Receive(t, deliveries)
			var want any
			if s.queueType == quorum && count > 0 {
				want = count
			}
			client.Equal(t, "x-delivery-count", d.Headers["x-delivery-count"], want)
			if differs(t, "acquired-count") {
				client.Equal(t, "x-acquired-count", d.Headers["x-acquired-count"], want)
			}
			client.Equal(t, "redelivered", d.Redelivered, count > 0)
			s.Must(d.Nack(false, true))
		}
	})
}

// requeue takes the queue's one message that many times, and puts it back.
func (s *session) requeue(queue string, times int) {
	s.t.Helper()
	for range times {
		s.Must(s.Take(queue).Reject(true))
	}
}

func TestDeliveryLimit(t *testing.T) {
	nativeTo(t, quorum, func(t *testing.T, s *session) {
		queue, dead := s.deadLettering(amqp.Table{"x-delivery-limit": 2})
		s.Fill(queue, "a")
		s.requeue(queue, 2)
		closing := s.Sibling()
		closing.Take(queue)
		s.Must(closing.Close())
		client.Equal(t, "reason", s.Holds(dead, "a")[0].Headers["x-first-death-reason"], "delivery_limit")
		s.Holds(queue)
	})
}

func TestDefaultDeliveryLimit(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, dead := s.deadLettering(nil)
		s.Fill(queue, "a")
		s.requeue(queue, 21)
		s.Holds(map[string]string{classic: queue, quorum: dead}[s.queueType], "a")
	})
}
