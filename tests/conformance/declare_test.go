package conformance

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestDeclarePurgeDelete(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(nil, "a", "b", "c")
		s.AwaitReady(queue, 3)
		held := s.Take(queue)
		purged, err := s.QueuePurge(queue, false)
		s.Must(err)
		client.Equal(t, "purged", purged, 2)

		s.Must(held.Reject(true))
		s.Fill(queue, "d")
		s.AwaitReady(queue, 2)
		deleted, err := s.QueueDelete(queue, false, false, false)
		s.Must(err)
		client.Equal(t, "deleted", deleted, 2)
		client.Equal(t, "exists", s.Exists(queue), false)

		s.declare(queue, nil)
		s.Holds(queue)
	})
}

func TestOperationsOnWhatIsMissingSucceed(t *testing.T) {
	s := begin(t)
	c, missing := s.raw(raw.Options{}), unique()
	client.Equal(t, "deleted", raw.Call[*wire.QueueDeleteOk](c, &wire.QueueDelete{Queue: missing}).MessageCount, 0)
	raw.Call[*wire.ExchangeDeleteOk](c, &wire.ExchangeDelete{Exchange: missing})
	raw.Call[*wire.QueueUnbindOk](c, &wire.QueueUnbind{Queue: s.queue(nil), Exchange: "amq.direct"})
	raw.Call[*wire.QueueUnbindOk](c, &wire.QueueUnbind{Queue: missing, Exchange: missing})
	raw.Call[*wire.ExchangeUnbindOk](c, &wire.ExchangeUnbind{Source: missing, Destination: missing})
	client.Equal(t, "tag", raw.Call[*wire.BasicCancelOk](c, &wire.BasicCancel{ConsumerTag: "c"}).ConsumerTag, "c")
}

func TestBuiltInExchangesCanBeRedeclared(t *testing.T) {
	s := begin(t)
	for name, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		s.Must(s.ExchangeDeclare(name, kind, true, false, false, false, nil))
	}
}

func TestNoWaitMethodsGetNoAnswer(t *testing.T) {
	s := begin(t)
	c, queue, outer, inner := s.raw(raw.Options{}), s.name(), s.name(), s.name()
	c.Send(
		&wire.QueueDeclare{Queue: queue, NoWait: true},
		&wire.ExchangeDeclare{Exchange: outer, Type: "fanout", NoWait: true},
		&wire.ExchangeDeclare{Exchange: inner, Type: "fanout", NoWait: true},
		&wire.ExchangeBind{Source: outer, Destination: inner, NoWait: true},
		&wire.QueueBind{Queue: queue, Exchange: inner, NoWait: true},
		&wire.QueuePurge{Queue: queue, NoWait: true},
		&wire.ConfirmSelect{NoWait: true},
	)
	c.Publish(&wire.BasicPublish{Exchange: outer}, message.Properties{}, []byte("a"))
	raw.Expect[*wire.BasicAck](c)
	raw.Call[*wire.BasicDeliver](c, &wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoWait: true})
	c.Content()
	c.Send(
		&wire.BasicCancel{ConsumerTag: "c", NoWait: true},
		&wire.ExchangeUnbind{Source: outer, Destination: inner, NoWait: true},
		&wire.ExchangeDelete{Exchange: outer, NoWait: true},
		&wire.QueueDelete{Queue: queue, NoWait: true},
	)
	roundTrip(c)
	client.Equal(t, "queue or exchange exists", s.Exists(queue) || s.exchangeExists(outer), false)
}

func TestEquivalentRedeclarations(t *testing.T) {
	s := begin(t)
	queue := s.queue(amqp.Table{"x-message-ttl": int32(30000), "colour": "red"})
	s.Declare(queue, amqp.Table{"x-message-ttl": int64(30000), "x-unknown": 1})
	s.Declare(queue, amqp.Table{"x-message-ttl": int16(30000), "x-queue-type": classic})
	s.Declare(s.queue(amqp.Table{"x-queue-type": classic}), nil)
}

func TestLegacyArgumentsAreAccepted(t *testing.T) {
	s := begin(t)
	for _, args := range []amqp.Table{
		{"x-ha-policy": "all"},
		{"x-queue-master-locator": "min-masters"},
		{"x-queue-leader-locator": "balanced"},
		{"x-queue-version": 2},
		{"x-queue-type": quorum, "x-max-in-memory-length": 0, "x-max-in-memory-bytes": 0, "x-quorum-initial-group-size": 3},
	} {
		s.Holds(s.queue(args, "a"), "a")
	}
}

func TestLazyQueue(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		s.Holds(s.queue(amqp.Table{"x-queue-mode": "lazy"}, "a", "b"), "a", "b")
	})
}

func TestLineBreaksAreStrippedFromQueueNames(t *testing.T) {
	s := begin(t)
	name := s.name()
	queue, err := s.QueueDeclare("\r"+name+"\n", true, false, false, false, nil)
	s.Must(err)
	client.Equal(t, "name", queue.Name, name)
}

func TestEmptyNameMeansTheLastDeclaredQueue(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("direct", nil)
	queue, err := s.QueueDeclare("", false, false, true, false, nil)
	s.Must(err)
	client.Equal(t, "prefix of "+queue.Name, strings.HasPrefix(queue.Name, "amq.gen-"), true)
	s.Bind("", exchange, "")
	s.Send(exchange, "", client.Text("not routed"))
	s.Send(exchange, queue.Name, client.Text("a"))
	client.Equal(t, "bodies", client.Bodies(s.Drain("")), []string{"a"})

	_, err = s.QueueDeclare(queue.Name, false, false, true, false, nil)
	client.Equal(t, "code for redeclaring a generated name", client.Code(err), 403)
}

func TestInequivalentRedeclarations(t *testing.T) {
	s := begin(t)
	queue, exchange := s.queue(amqp.Table{"x-message-ttl": int32(60000)}), s.exchange("direct", nil)
	ttl := field("x-message-ttl", message.Int32(60000))
	differ := func(arg, resource, how string, m wire.Method) {
		t.Helper()
		s.refuses(406, "inequivalent arg '"+arg+"' for "+resource+": received "+how, m)
	}
	q, x := s.theQueue(queue), s.theExchange(exchange)
	differ("durable", q, "'false' but current is 'true'", &wire.QueueDeclare{Queue: queue, Arguments: ttl})
	differ("auto_delete", q, "'true' but current is 'false'", &wire.QueueDeclare{Queue: queue, Durable: true, AutoDelete: true, Arguments: ttl})
	differ("x-message-ttl", q, "none but current is the value '60000' of type 'signedint'", &wire.QueueDeclare{Queue: queue, Durable: true})
	differ("x-message-ttl", q, "'5' but current is '60000'",
		&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: field("x-message-ttl", message.Int32(5))})
	differ("x-max-length", q, "the value '5' of type 'long' but current is none",
		&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: ttl.With("x-max-length", message.Int64(5))})
	differ("type", x, "'topic' but current is 'direct'", &wire.ExchangeDeclare{Exchange: exchange, Type: "topic", Durable: true})
	differ("durable", x, "'false' but current is 'true'", &wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
	differ("internal", x, "'true' but current is 'false'", &wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Durable: true, Internal: true})
	differ("alternate-exchange", x, "the value 'a' of type 'longstr' but current is none",
		&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Durable: true, Arguments: field("alternate-exchange", message.String("a"))})

	replicated := s.queue(amqp.Table{"x-queue-type": quorum})
	differ("x-queue-type", s.theQueue(replicated), "'classic' but current is 'quorum'",
		&wire.QueueDeclare{Queue: replicated, Durable: true})
}

func TestMissingObjects(t *testing.T) {
	s := begin(t)
	missing, queue := unique(), s.queue(nil)
	for _, m := range []wire.Method{
		&wire.QueueDeclare{Queue: missing, Passive: true}, &wire.QueueBind{Queue: missing, Exchange: "amq.direct"},
		&wire.QueuePurge{Queue: missing}, &wire.BasicGet{Queue: missing}, &wire.BasicConsume{Queue: missing},
	} {
		s.refuses(404, "no "+s.theQueue(missing), m)
	}
	for _, m := range []wire.Method{
		&wire.ExchangeDeclare{Exchange: missing, Passive: true}, &wire.QueueBind{Queue: queue, Exchange: missing},
		&wire.ExchangeBind{Source: missing, Destination: "amq.direct"}, &wire.ExchangeBind{Source: "amq.direct", Destination: missing},
		&wire.BasicPublish{Exchange: missing},
	} {
		s.refuses(404, "no "+s.theExchange(missing), m)
	}
	s.refuses(404, "no previously declared queue", &wire.BasicGet{})
}

func TestReservedNames(t *testing.T) {
	s := begin(t)
	s.refuses(403, "queue name 'amq.q' contains reserved prefix 'amq.*'", &wire.QueueDeclare{Queue: "amq.q"})
	s.refuses(403, "exchange name 'amq.x' contains reserved prefix 'amq.*'", &wire.ExchangeDeclare{Exchange: "amq.x", Type: "direct"})
	s.refuses(403, "deletion of system "+s.theExchange("amq.match")+" not allowed", &wire.ExchangeDelete{Exchange: "amq.match"})
	queue := s.queue(nil)
	for _, m := range []wire.Method{
		&wire.ExchangeDeclare{Type: "direct", Durable: true}, &wire.ExchangeDeclare{Passive: true}, &wire.ExchangeDelete{},
		&wire.QueueBind{Queue: queue}, &wire.QueueUnbind{Queue: queue},
		&wire.ExchangeBind{Source: "amq.direct"}, &wire.ExchangeBind{Destination: "amq.direct"},
	} {
		s.refuses(403, "operation not permitted on the default exchange", m)
	}
}

func TestUnknownExchangeType(t *testing.T) {
	begin(t).refuses(406, "unknown exchange type 'sideways'", &wire.ExchangeDeclare{Exchange: unique(), Type: "sideways"})
}

func TestInvalidQueueArguments(t *testing.T) {
	s := begin(t)
	for _, test := range []struct {
		name   string
		value  message.Value
		reason string
	}{
		{"x-message-ttl", message.Int32(-1), "{value_negative,-1}"},
		{"x-message-ttl", message.String("60"), `"expected integer, got longstr"`},
		{"x-expires", message.Int32(0), "{value_zero,0}"},
		{"x-max-length", message.Int32(-1), "{value_negative,-1}"},
		{"x-max-priority", message.Int32(256), "{max_value_exceeded,256}"},
		{"x-overflow", message.String("spill"), "invalid_overflow"},
		{"x-queue-mode", message.String("eager"), `"unsupported queue mode 'eager'"`},
		{"x-queue-type", message.String("round"), `"unsupported queue type 'round'"`},
		{"x-dead-letter-routing-key", message.String("k"), "routing_key_but_no_dlx_defined"},
	} {
		queue := s.name()
		s.refuses(406, fmt.Sprintf("invalid arg '%s' for %s: %s", test.name, s.theQueue(queue), test.reason),
			&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: field(test.name, test.value)})
	}
}

func TestQuorumQueuesMustBeDurableAndShared(t *testing.T) {
	s := begin(t)
	for property, m := range map[string]*wire.QueueDeclare{
		"non-durable": {}, "exclusive-owner": {Durable: true, Exclusive: true}, "auto-delete": {Durable: true, AutoDelete: true},
	} {
		m.Queue, m.Arguments = s.name(), field("x-queue-type", message.String(quorum))
		s.refuses(406, "invalid property '"+property+"' for "+s.theQueue(m.Queue), m)
	}
}

func TestConditionalQueueDelete(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		queue := s.queue(nil, "a")
		s.refuses(406, s.theQueue(queue)+" not empty", &wire.QueueDelete{Queue: queue, IfEmpty: true})
		s.Must(s.Expect(s.Subscribe(queue, "c", nil), "a")[0].Ack(false))
		s.refuses(406, s.theQueue(queue)+" in use", &wire.QueueDelete{Queue: queue, IfUnused: true})
		s.Must(s.Cancel("c", false))
		_, err := s.QueueDelete(queue, true, true, false)
		s.Must(err)
	})
}

func TestConditionalExchangeDelete(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("fanout", nil)
	queue := s.boundQueue(exchange, "")
	s.refuses(406, s.theExchange(exchange)+" in use", &wire.ExchangeDelete{Exchange: exchange, IfUnused: true})
	s.Must(s.QueueUnbind(queue, "", exchange, nil))
	s.Must(s.ExchangeDelete(exchange, true, false))
	client.Equal(t, "exists", s.exchangeExists(exchange), false)
}

// The features that nativeTo runs on both of Warren's types.
func TestRabbitMQRefusesFeaturesOfTheOtherType(t *testing.T) {
	s := begin(t)
	if differs(t, "every-feature") {
		t.Skip(differences["every-feature"])
	}
	for arg, test := range map[string]struct {
		queueType string
		value     message.Value
	}{
		"x-max-priority": {quorum, message.Int32(5)}, "x-queue-mode": {quorum, message.String("lazy")}, "x-delivery-limit": {classic, message.Int32(5)},
	} {
		name := s.name()
		s.refuses(406, fmt.Sprintf("invalid arg '%s' for %s of queue type rabbit_%s_queue", arg, s.theQueue(name), test.queueType),
			&wire.QueueDeclare{Queue: name, Durable: true, Arguments: field(arg, test.value).With("x-queue-type", message.String(test.queueType))})
	}
	queue := s.queue(amqp.Table{"x-queue-type": quorum, "x-single-active-consumer": true})
	q := s.theQueue(queue)
	s.refuses(540, "cannot delete "+q+". queue.delete operations with if-empty flag set are not supported by quorum queues",
		&wire.QueueDelete{Queue: queue, IfEmpty: true})
	s.refuses(540, q+" does not support global qos", &wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicConsume{Queue: queue})
	_, _, err := s.Sibling().Get(queue, false)
	client.Equal(t, "code for a get with a single active consumer", client.Code(err), 405)
	for range 2 {
		_, err = s.Consume(queue, "", false, true, false, false, nil)
		s.Must(err)
	}
	client.Equal(t, "consumers, of which one waits and both asked to be exclusive", s.Inspect(queue).Consumers, 1)
}

func TestRedeclaringNamesTheFirstDifferenceInTheOrderOfTheType(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue := s.queue(amqp.Table{"x-message-ttl": int32(5), "x-max-length": int32(5)})
		first := map[string]string{classic: "x-message-ttl", quorum: "x-max-length"}[s.queueType]
		other := field("x-queue-type", message.String(s.queueType)).With("x-message-ttl", message.Int32(6)).With("x-max-length", message.Int32(6))
		s.refuses(406, fmt.Sprintf("inequivalent arg '%s' for %s: received '6' but current is '5'", first, s.theQueue(queue)),
			&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: other})
	})
}
