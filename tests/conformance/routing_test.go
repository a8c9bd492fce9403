package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// sendKeys publishes one message for each key, with the key as its body.
func (s *session) sendKeys(exchange string, keys ...string) {
	s.t.Helper()
	for _, key := range keys {
		s.Send(exchange, key, client.Text(key))
	}
}

func TestDirectAndFanoutExchanges(t *testing.T) {
	s := begin(t)
	direct, fanout := s.exchange("direct", nil), s.exchange("fanout", nil)
	both, one := s.boundQueue(direct, "a", "b", "a"), s.boundQueue(direct, "b", "#")
	s.sendKeys(direct, "a", "b", "c", "A")
	s.Holds(both, "a", "b")
	s.Holds(one, "b")

	s.Bind(both, fanout, "x")
	s.Bind(one, fanout, "y")
	s.sendKeys(fanout, "z")
	s.Holds(both, "z")
	s.Holds(one, "z")
}

func TestTopicExchange(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("topic", nil)
	keys := []string{"", ".", "a", "a.", "a*", "ab", "a.b", "a.b.c", "b.a.b"}
	matches := map[string][]string{
		"#": keys, "#.#": keys, "": {""}, "*": {"a", "a*", "ab"}, "*.*": {".", "a.", "a.b"}, "a.*": {"a.", "a.b"}, "a*": {"a*"},
		"a.#": {"a", "a.", "a.b", "a.b.c"}, "#.b": {"a.b", "b.a.b"}, "#.a.#.b": {"a.b", "b.a.b"}, "a.*.c": {"a.b.c"}, "*.#": keys[1:],
	}
	queues := map[string]string{}
	for pattern := range matches {
		queues[pattern] = s.boundQueue(exchange, pattern)
	}
	s.sendKeys(exchange, keys...)
	for pattern, want := range matches {
		client.Equal(t, "matches of "+pattern, client.Bodies(s.Drain(queues[pattern])), want)
	}
}

func TestHeadersExchange(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("headers", nil)
	tests := []struct {
		args amqp.Table
		want []string
	}{
		{amqp.Table{"a": int32(1), "b": "x"}, []string{"ab"}},
		{amqp.Table{"x-match": "any", "a": int64(1), "b": "x"}, []string{"a", "ab", "ax"}},
		{amqp.Table{"x-match": "all"}, []string{"none", "a", "ab", "other", "ax", "x"}},
		{amqp.Table{"x-match": "any"}, nil},
		{amqp.Table{"x-match": "all", "a": 1, "x-k": "v"}, []string{"a", "ab", "ax"}},
		{amqp.Table{"x-match": "any", "x-k": "v"}, nil},
		{amqp.Table{"x-match": "all-with-x", "a": 1, "x-k": "v"}, []string{"ax"}},
		{amqp.Table{"x-match": "any-with-x", "b": "x", "x-k": "v"}, []string{"ab", "ax", "x"}},
		{amqp.Table{"a": nil}, []string{"a", "ab", "other", "ax"}},
	}
	var queues []string
	for i, test := range tests {
		queues = append(queues, s.queue(nil))
		s.Must(s.QueueBind(queues[i], "ignored", exchange, false, test.args))
	}
	for _, m := range []amqp.Publishing{
		withHeaders("none", nil), withHeaders("a", amqp.Table{"a": int8(1)}), withHeaders("ab", amqp.Table{"a": 1, "b": "x"}),
		withHeaders("other", amqp.Table{"a": 2}), withHeaders("ax", amqp.Table{"a": 1, "x-k": "v"}), withHeaders("x", amqp.Table{"x-k": "v"}),
	} {
		s.Send(exchange, "", m)
	}
	for i, test := range tests {
		client.Equal(t, fmt.Sprint("matches of ", test.args), client.Bodies(s.Drain(queues[i])), test.want)
	}
}

func TestBindingArgumentsArePartOfItsIdentity(t *testing.T) {
	s := begin(t)
	exchange, queue, c := s.exchange("direct", nil), s.queue(nil), s.raw(raw.Options{})
	a, b := field("a", message.Int32(1)), field("b", message.Int32(2))
	raw.Call[*wire.QueueBindOk](c, &wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: "k", Arguments: slices.Concat(a, b)})
	raw.Call[*wire.QueueUnbindOk](c, &wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: "k", Arguments: a})
	s.Send(exchange, "k", client.Text("still bound"))
	raw.Call[*wire.QueueUnbindOk](c, &wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: "k", Arguments: slices.Concat(b, a)})
	s.Send(exchange, "k", client.Text("unbound"))
	s.Holds(queue, "still bound")
}

func TestBindingsGoWithEitherEnd(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("fanout", nil)
	queue := s.boundQueue(exchange, "")
	_, err := s.QueueDelete(queue, false, false, false)
	s.Must(err)
	s.declare(queue, nil)
	s.sendKeys(exchange, "after the queue went")

	s.Bind(queue, exchange, "")
	s.Must(s.ExchangeDelete(exchange, false, false))
	s.Must(s.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	s.sendKeys(exchange, "after the exchange went")
	s.Holds(queue)
}

func TestExchangeToExchangeBindings(t *testing.T) {
	s := begin(t)
	outer, inner := s.exchange("topic", nil), s.name()
	s.Must(s.ExchangeDeclare(inner, "fanout", true, false, true, false, nil))
	s.Must(s.ExchangeBind(inner, "a.*", outer, false, nil))
	s.Must(s.ExchangeBind(outer, "", inner, false, nil))
	queue := s.boundQueue(inner, "", "again")
	s.Bind(queue, outer, "a.twice")
	s.sendKeys(outer, "a.once", "a.twice", "b")
	d := s.Holds(queue, "a.once", "a.twice")[0]
	client.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{outer, "a.once"})

	s.refuses(403, "cannot publish to internal "+s.theExchange(inner), &wire.BasicPublish{Exchange: inner})
	s.Must(s.ExchangeUnbind(inner, "a.*", outer, false, nil))
	s.sendKeys(outer, "a.once")
	s.Holds(queue)
}

func TestAlternateExchange(t *testing.T) {
	s := begin(t)
	alternate := s.exchange("fanout", nil)
	exchange := s.exchange("direct", amqp.Table{"alternate-exchange": alternate})
	bound, rest := s.boundQueue(exchange, "bound"), s.boundQueue(alternate, "")
	s.Must(s.ExchangeBind(s.exchange("fanout", nil), "nowhere", exchange, false, nil))
	s.sendKeys(exchange, "bound", "nowhere", "other")
	s.Holds(bound, "bound")
	d := s.Holds(rest, "other")[0]
	client.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{exchange, "other"})

	s.sendKeys(s.exchange("direct", amqp.Table{"alternate-exchange": unique()}), "a missing alternate is no error")
	loop := s.name()
	s.Must(s.ExchangeDeclare(loop, "direct", true, false, false, false, amqp.Table{"alternate-exchange": loop}))
	s.sendKeys(loop, "nor is a loop")
}

func TestCCAndBCC(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("direct", nil)
	queues := []string{s.boundQueue(exchange, "to", "cc", "bcc"), s.boundQueue(exchange, "cc"), s.boundQueue(exchange, "bcc")}
	s.Send(exchange, "to", withHeaders("a", amqp.Table{"CC": []any{"cc", "to"}, "BCC": []any{"bcc"}}))
	for _, queue := range queues {
		d := s.Holds(queue, "a")[0]
		client.Equal(t, "headers", d.Headers, amqp.Table{"CC": []any{"cc", "to"}})
		client.Equal(t, "key", d.RoutingKey, "to")
	}
	s.Send("", queues[0], withHeaders("b", amqp.Table{"CC": []any{queues[0], queues[1]}}))
	s.Holds(queues[0], "b")
	s.Holds(queues[1], "b")
}

func TestConsistentHashExchange(t *testing.T) {
	s := begin(t)
	exchange := s.exchange("x-consistent-hash", nil)
	light, heavy := s.boundQueue(exchange, "1"), s.boundQueue(exchange, "4")
	keys := numbered(100)
	var rounds [2][2][]string
	for i := range rounds {
		s.sendKeys(exchange, keys...)
		rounds[i] = [2][]string{client.Bodies(s.Drain(light)), client.Bodies(s.Drain(heavy))}
	}
	client.Equal(t, "second round", rounds[1], rounds[0])
	if few, many := len(rounds[0][0]), len(rounds[0][1]); few == 0 || few >= many || few+many != len(keys) {
		t.Errorf("weights 1 and 4 took %d and %d of %d", few, many, len(keys))
	}
	client.Equal(t, "code for a weight that is no number", client.Code(s.Sibling().QueueBind(s.queue(nil), "heavy", exchange, false, nil)), 406)
}

func TestConsistentHashOfAHeaderOrProperty(t *testing.T) {
	s := begin(t)
	for _, args := range []amqp.Table{{"hash-header": "h"}, {"hash-property": "message_id"}} {
		exchange := s.exchange("x-consistent-hash", args)
		first, second := s.boundQueue(exchange, "1"), s.boundQueue(exchange, "1")
		for _, key := range numbered(20) {
			s.Send(exchange, key, amqp.Publishing{Headers: amqp.Table{"h": "same"}, MessageId: "same"})
		}
		counts := []int{len(s.Drain(first)), len(s.Drain(second))}
		slices.Sort(counts)
		client.Equal(t, fmt.Sprint("shares under ", args), counts, []int{0, 20})
	}
}

func TestDelayedMessageExchange(t *testing.T) {
	s := begin(t)
	onlyWarren(t, "delayed-exchange")
	exchange := s.exchange("x-delayed-message", amqp.Table{"x-delayed-type": "topic"})
	deliveries := s.Subscribe(s.boundQueue(exchange, "a.*"), "", nil)
	start := time.Now()
	s.Send(exchange, "a.b", withHeaders("not yet", amqp.Table{"x-delay": 3600000}))
	s.Send(exchange, "a.b", withHeaders("late", amqp.Table{"x-delay": 2500}))
	s.Send(exchange, "a.b", client.Text("at once"))
	s.Send(exchange, "other", withHeaders("unrouted", amqp.Table{"x-delay": 100}))
	s.Send(exchange, "a.b", withHeaders("soon", amqp.Table{"x-delay": 200}))
	d := s.Expect(deliveries, "at once", "soon", "late")[2]
	client.Equal(t, "waited out the delay", time.Since(start) >= 2490*time.Millisecond, true)
	client.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{exchange, "a.b"})

	err := s.Sibling().ExchangeDeclare(s.name(), "x-delayed-message", true, false, false, false, nil)
	client.Equal(t, "code without x-delayed-type", client.Code(err), 406)
}
