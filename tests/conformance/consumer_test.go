package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestConsumersShareAQueue(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(nil)
		first, second := s.Subscribe(queue, "", nil), s.another().Subscribe(queue, "", nil)
		client.Equal(t, "consumers", s.Inspect(queue).Consumers, 2)
		s.Fill(queue, "a", "b", "c", "d")
		shares := []string{"", ""}
		for range 2 {
			shares[0] += string(client.Receive(t, first).Body)
			shares[1] += string(client.Receive(t, second).Body)
		}
		slices.Sort(shares)
		client.Equal(t, "shares", shares, []string{"ac", "bd"})
	})
}

func TestConsumerTags(t *testing.T) {
	s := begin(t)
	queue, c := s.queue(nil, "a"), s.raw(raw.Options{})
	tag := raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: queue, NoAck: true}).ConsumerTag
	client.Equal(t, "prefix of "+tag, strings.HasPrefix(tag, "amq.ctag-"), true)
	client.Equal(t, "deliver", *raw.Expect[*wire.BasicDeliver](c), wire.BasicDeliver{ConsumerTag: tag, DeliveryTag: 1, RoutingKey: queue})

	consume := &wire.BasicConsume{Queue: queue, ConsumerTag: "c"}
	s.refuses(530, "attempt to reuse consumer tag 'c'", consume, consume)
}

func TestCancelLeavesUnackedMessagesWithTheChannel(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, consumer := s.queue(nil, "a", "b"), s.Sibling()
		held := s.Expect(consumer.Subscribe(queue, "c", nil), "a", "b")
		s.Must(consumer.Cancel("c", false))
		s.Fill(queue, "c")
		s.Holds(queue, "c")
		s.Must(held[0].Ack(false))
		s.Must(consumer.Close())
		s.Holds(queue, "b")
	})
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(nil, "a")
		capable, incapable := s.raw(raw.Options{Capabilities: []string{"consumer_cancel_notify"}}), s.raw(raw.Options{})
		raw.Call[*wire.BasicConsumeOk](capable, &wire.BasicConsume{Queue: queue, ConsumerTag: "c"})
		raw.Expect[*wire.BasicDeliver](capable)
		capable.Content()
		raw.Call[*wire.BasicConsumeOk](incapable, &wire.BasicConsume{Queue: queue})
		_, err := s.QueueDelete(queue, false, false, false)
		s.Must(err)

		client.Equal(t, "cancel", *raw.Expect[*wire.BasicCancel](capable), wire.BasicCancel{ConsumerTag: "c", NoWait: true})
		capable.Send(&wire.BasicAck{DeliveryTag: 1})
		raw.Call[*wire.BasicConsumeOk](capable, &wire.BasicConsume{Queue: s.queue(nil), ConsumerTag: "c"})
		roundTrip(incapable)
	})
}

func TestExclusiveConsumer(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		queue := s.queue(nil)
		inUse := s.theQueue(queue) + " in exclusive use"
		s.Subscribe(queue, "shared", nil)
		s.refuses(403, inUse, &wire.BasicConsume{Queue: queue, Exclusive: true})
		s.Must(s.Cancel("shared", false))

		s.Must(s.Qos(1, 0, false))
		_, err := s.Consume(queue, "alone", false, true, false, false, nil)
		s.Must(err)
		s.refuses(403, inUse, &wire.BasicConsume{Queue: queue})
		s.Fill(queue, "a", "b")
		s.another().Holds(queue, "b")
		s.Must(s.Cancel("alone", false))
		s.Subscribe(queue, "", nil)
	})
}

func TestSingleActiveConsumer(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, first, second := s.queue(amqp.Table{"x-single-active-consumer": true}), s.another(), s.another()
		active := first.Subscribe(queue, "c", nil)
		waiting := second.Subscribe(queue, "c", nil)
		s.Fill(queue, "a", "b", "c")
		s.Must(s.Expect(active, "a", "b", "c")[0].Ack(false))

		s.Must(first.Cancel("c", false))
		s.Must(first.Close())
		s.Expect(waiting, "b", "c")
		s.Fill(queue, "d")
		s.Expect(waiting, "d")
	})
}

func TestSingleActiveConsumerHandsOverOnCancel(t *testing.T) {
	nativeTo(t, classic, func(t *testing.T, s *session) {
		queue, first := s.queue(amqp.Table{"x-single-active-consumer": true}, "a", "b", "c"), s.another()
		s.Must(first.Qos(1, 0, false))
		held := s.Expect(first.Subscribe(queue, "c", nil), "a")[0]
		waiting := s.Subscribe(queue, "", nil)
		client.Equal(t, "consumers", s.Inspect(queue).Consumers, 2)
		client.Equal(t, "a get still works", string(s.Take(queue).Body), "b")
		s.refuses(403, s.theQueue(queue)+" in exclusive use", &wire.BasicConsume{Queue: queue, Exclusive: true})

		s.Must(first.Cancel("c", false))
		s.Expect(waiting, "c")
		s.Must(held.Reject(true))
		s.Expect(waiting, "a")
	})
}

func TestConsumerPriority(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, preferred := s.queue(nil), s.another()
		low := s.Subscribe(queue, "", amqp.Table{"x-priority": -1})
		s.Must(preferred.Qos(2, 0, false))
		high := preferred.Subscribe(queue, "", amqp.Table{"x-priority": 5})
		s.Fill(queue, "a", "b", "c")
		s.Expect(high, "a", "b")
		s.Expect(low, "c")
	})
}

func TestMessagePriority(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		queue := s.queue(amqp.Table{"x-max-priority": 5})
		for i, priority := range []uint8{0, 5, 3, 200, 1, 3, 5} {
			s.Send("", queue, amqp.Publishing{Priority: priority, Body: []byte{'a' + byte(i)}})
		}
		s.requeue(queue, 1)
		s.Holds(queue, "b", "d", "g", "c", "f", "e", "a")
	})
}

func TestPriorityNeedsAPriorityQueue(t *testing.T) {
	s := begin(t)
	queue := s.queue(nil, "a")
	s.Send("", queue, amqp.Publishing{Priority: 9, Body: []byte("b")})
	s.Holds(queue, "a", "b")
}

func TestQuorumQueueFavoursHighPriorityUnasked(t *testing.T) {
	s := begin(t)
	queue := s.queue(amqp.Table{"x-queue-type": quorum}, "low 1", "low 2")
	for _, body := range []string{"high 1", "high 2", "high 3"} {
		s.Send("", queue, amqp.Publishing{Priority: 5, Body: []byte(body)})
	}
	if differs(t, "strict-priorities") {
		s.Holds(queue, "high 1", "high 2", "high 3", "low 1", "low 2")
	} else {
		s.Holds(queue, "high 1", "high 2", "low 1", "high 3", "low 2")
	}
}

func TestQuorumQueueHas32PrioritiesAndADefaultOf4(t *testing.T) {
	s := begin(t)
	onlyWarren(t, "strict-priorities")
	queue := s.queue(amqp.Table{"x-queue-type": quorum})
	c := s.raw(raw.Options{})
	c.Publish(&wire.BasicPublish{RoutingKey: queue}, message.Properties{Flags: message.FlagPriority}, []byte("0"))
	s.AwaitReady(queue, 1)
	s.Fill(queue, "none")
	for _, priority := range []uint8{1, 3, 4, 5, 31, 200, 30} {
		s.Send("", queue, amqp.Publishing{Priority: priority, Body: fmt.Append(nil, priority)})
	}
	s.Holds(queue, "31", "200", "30", "5", "none", "4", "3", "1", "0")
}

func TestLocalRandomExchange(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("x-local-random", nil)
	queue, err := s.QueueDeclare("", false, false, true, false, nil)
	s.Must(err)
	s.Bind(queue.Name, exchange, "")
	s.Send(exchange, "any", client.Text("near"))
	s.Holds(queue.Name, "near")
	s.refuses(406, "Non empty binding 'key' key not permitted", &wire.QueueBind{Queue: s.queue(nil), Exchange: exchange, RoutingKey: "key"})
}

func TestQuorumQueueNeverPutsALowPriorityBeforeAnOlderHighOne(t *testing.T) {
	s := begin(t)
	queue := s.queue(amqp.Table{"x-queue-type": quorum})
	for _, body := range []string{"high 1", "high 2", "high 3"} {
		s.Send("", queue, amqp.Publishing{Priority: 5, Body: []byte(body)})
	}
	s.outlive(2)
	s.Fill(queue, "low")
	s.Holds(queue, "high 1", "high 2", "high 3", "low")
}
