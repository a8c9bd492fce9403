package conformance

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestExclusiveQueue(t *testing.T) {
	s := begin(t)
	owner, queue := s.another(), s.name()
	_, err := owner.QueueDeclare(queue, false, false, true, false, nil)
	s.Must(err)
	locked := func(queue string) string {
		return "cannot obtain exclusive access to locked " + s.theQueue(queue) + ". It could be originally declared on " +
			"another connection or the exclusive property value does not match that of the original declaration."
	}
	for _, m := range []wire.Method{
		&wire.QueueDeclare{Queue: queue, Exclusive: true}, &wire.QueueDeclare{Queue: queue, Passive: true},
		&wire.QueueBind{Queue: queue, Exchange: "amq.direct"}, &wire.QueuePurge{Queue: queue}, &wire.QueueDelete{Queue: queue},
		&wire.BasicGet{Queue: queue}, &wire.BasicConsume{Queue: queue},
	} {
		s.refuses(405, locked(queue), m)
	}
	shared, own := s.queue(nil), s.name()
	s.refuses(405, locked(shared), &wire.QueueDeclare{Queue: shared, Durable: true, Exclusive: true})
	s.refuses(405, locked(own), &wire.QueueDeclare{Queue: own, Exclusive: true}, &wire.QueueDeclare{Queue: own})

	s.Fill(queue, "anyone may publish")
	s.Must(owner.Close())
	owner.Sibling().Holds(queue, "anyone may publish")
	s.Must(owner.Conn.Close())
	s.awaitUnroutable(queue)
}

func TestExclusiveQueueGoesWithADroppedSocket(t *testing.T) {
	s := begin(t)
	c := s.raw(raw.Options{})
	queue := raw.Call[*wire.QueueDeclareOk](c, &wire.QueueDeclare{Exclusive: true}).Queue
	client.Equal(t, "routable", s.routable(queue), true)
	s.Must(c.Socket.Close())
	s.awaitUnroutable(queue)
}

// routable tells whether a queue exists without renewing it, as a declare would.
func (s *session) routable(queue string) bool {
	s.t.Helper()
	probe := s.Sibling()
	returns := probe.NotifyReturn(make(chan amqp.Return, 1))
	probe.Offer("", queue, true, client.Text("probe"))
	returned := len(returns) > 0
	s.Must(probe.Close())
	return !returned
}

func (s *session) awaitUnroutable(queue string) {
	s.t.Helper()
	client.Eventually(s.t, queue+" to go", func() bool { return !s.routable(queue) })
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	s := begin(t)
	queue, other := s.name(), s.another()
	_, err := s.QueueDeclare(queue, false, true, false, false, nil)
	s.Must(err)
	s.Fill(queue, "a get is no consumer")
	s.Holds(queue, "a get is no consumer")
	s.Subscribe(queue, "first", nil)
	other.Subscribe(queue, "second", nil)
	s.Must(s.Cancel("first", false))
	client.Equal(t, "consumers", s.Inspect(queue).Consumers, 1)
	s.Must(other.Close())
	s.awaitUnroutable(queue)
}

func TestAutoDeleteExchangeGoesWithItsLastBinding(t *testing.T) {
	s := begin(t)
	outer, inner := s.name(), s.name()
	for _, exchange := range []string{outer, inner} {
		s.Must(s.ExchangeDeclare(exchange, "direct", false, true, false, false, nil))
	}
	s.Must(s.ExchangeBind(inner, "", outer, false, nil))
	queue := s.boundQueue(inner, "a", "b")
	s.Must(s.QueueUnbind(queue, "a", inner, nil))
	client.Equal(t, "exists with one binding left", s.exchangeExists(inner), true)
	_, err := s.QueueDelete(queue, false, false, false)
	s.Must(err)
	client.Eventually(t, "both exchanges to go", func() bool { return !s.exchangeExists(inner) && !s.exchangeExists(outer) })
}

func TestQueueExpiry(t *testing.T) {
	nativeTo(t, classic, func(t *testing.T, s *session) {
		const lease = 2500
		dead := s.queue(nil)
		args := deadLetterTo(dead, amqp.Table{"x-expires": lease})
		consumed := s.queue(args)
		s.Subscribe(consumed, "c", nil)
		var renewals []func()
		renew := func() {
			for _, renewal := range renewals {
				renewal()
			}
		}
		for _, renewal := range []func(queue string){
			func(queue string) { s.Fill(queue, "kept"); s.Inspect(queue) },
			func(queue string) { s.Drain(queue) },
		} {
			queue := s.queue(args)
			renewals = append(renewals, func() { renewal(queue) })
			renew()
		}
		onlyPublishedTo := s.queue(args)
		client.Eventually(t, "the unused queue to expire", func() bool { renew(); return !s.routable(onlyPublishedTo) })
		renew()

		s.Must(s.Cancel("c", false))
		client.Equal(t, "the consumed queue exists", s.routable(consumed), true)
		s.awaitUnroutable(consumed)
		s.Holds(dead)
	})
}

func TestQueueThatIsOnlyRedeclaredStays(t *testing.T) {
	nativeTo(t, classic, func(t *testing.T, s *session) {
		args := amqp.Table{"x-expires": 2500}
		queue := s.queue(args, "a")
		later := s.queue(amqp.Table{"x-expires": 3000})
		client.Eventually(t, "a later queue to expire", func() bool { s.declare(queue, args); return !s.routable(later) })
		s.Holds(queue, "a")
	})
}
