package conformance

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

var persistent = message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: message.Persistent}

// readConfirms returns whether each of the first count publishes was acked.
func readConfirms(t *testing.T, c *raw.Conn, count int) []bool {
	t.Helper()
	acked, settled := make([]bool, count), map[uint64]bool{}
	settle := func(last uint64, multiple, ack bool) {
		if settled[last] || last == 0 || last > uint64(count) {
			t.Fatalf("tag %d was confirmed twice, or never published", last)
		}
		for tag := last; tag == last || multiple && tag > 0; tag-- {
			if !settled[tag] {
				settled[tag], acked[tag-1] = true, ack
			}
		}
	}
	for len(settled) < count {
		switch m := c.Next().(type) {
		case *wire.BasicAck:
			settle(m.DeliveryTag, m.Multiple, true)
		case *wire.BasicNack:
			settle(m.DeliveryTag, m.Multiple, false)
		default:
			t.Fatalf("got %v %+v, want a confirm", m.ID(), m)
		}
	}
	return acked
}

func (s *session) confirming() *raw.Conn {
	s.t.Helper()
	c := s.raw(raw.Options{})
	raw.Call[*wire.ConfirmSelectOk](c, &wire.ConfirmSelect{})
	return c
}

func TestEveryPublishIsConfirmedOnceAndKeepsItsOrder(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue, c, bodies := s.queue(nil), s.confirming(), numbered(300)
		for i, body := range bodies {
			c.Publish(&wire.BasicPublish{RoutingKey: queue}, []message.Properties{persistent, {}}[i%2], []byte(body))
			c.Publish(&wire.BasicPublish{RoutingKey: "unroutable"}, persistent, nil)
		}
		client.Equal(t, "first nack", slices.Index(readConfirms(t, c, 2*len(bodies)), false), -1)
		s.Expect(s.Subscribe(queue, "", nil), bodies...)
	})
}

func TestNoCumulativeAckCoversARefusedPublish(t *testing.T) {
	s := begin(t)
	open, full := s.queue(nil), s.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}, "a")
	c := s.confirming()
	var frames []byte
	for _, queue := range slices.Repeat([]string{open, full, open}, 20) {
		frames = wire.AppendMethod(frames, 1, &wire.BasicPublish{RoutingKey: queue})
		frames = wire.AppendContentHeader(frames, 1, 0, persistent.Append(nil))
	}
	c.Write(frames)
	client.Equal(t, "acked", readConfirms(t, c, 60), slices.Repeat([]bool{true, false, true}, 20))
}

func TestOneRefusingQueueNacksAndTheOthersKeepTheirCopy(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("fanout", nil)
	open, full := s.boundQueue(exchange, ""), s.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}, "a")
	s.Bind(full, exchange, "")
	client.Equal(t, "acked", s.Offer(exchange, "", false, client.Text("b")), false)
	s.Holds(open, "b")
	s.Holds(full, "a")
}

func TestReturnPrecedesItsAck(t *testing.T) {
	s := begin(t)
	exchange, c := s.exchange("direct", nil), s.confirming()
	s.boundQueue(exchange, "bound")
	c.Publish(&wire.BasicPublish{Exchange: exchange, RoutingKey: "k", Mandatory: true}, persistent, []byte("a"))
	client.Equal(t, "return", *raw.Expect[*wire.BasicReturn](c),
		wire.BasicReturn{ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: exchange, RoutingKey: "k"})
	properties, body := c.Content()
	client.Equal(t, "properties", properties.Append(nil), persistent.Append(nil))
	client.Equal(t, "body", string(body), "a")
	client.Equal(t, "tag", raw.Expect[*wire.BasicAck](c).DeliveryTag, 1)

	c.Publish(&wire.BasicPublish{Exchange: exchange, RoutingKey: "bound", Mandatory: true}, persistent, nil)
	client.Equal(t, "tag", raw.Expect[*wire.BasicAck](c).DeliveryTag, 2)
}

func TestPublishesBeforeACloseAreKept(t *testing.T) {
	s := begin(t)
	queue, publisher, bodies := s.queue(nil), s.another(), numbered(50)
	for _, body := range bodies {
		s.Must(publisher.Publish("", queue, false, false, client.Text(body)))
	}
	s.Must(publisher.Close())
	s.Holds(queue, bodies...)
}

func TestUnimplementedOptions(t *testing.T) {
	s := begin(t)
	s.refuses(540, "immediate=true", &wire.BasicPublish{Immediate: true})
	s.refuses(540, "requeue=false", &wire.BasicRecover{})
	s.refuses(540, "prefetch_size!=0 (1000)", &wire.BasicQos{PrefetchSize: 1000})
}
