package conformance

import (
	"fmt"
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// deaths returns a message's x-death entries, less their times.
func deaths(t *testing.T, d amqp.Delivery) (entries []amqp.Table) {
	t.Helper()
	list, _ := d.Headers["x-death"].([]any)
	for _, item := range list {
		entry, _ := item.(amqp.Table)
		if at, _ := entry["time"].(time.Time); time.Since(at).Abs() > time.Hour {
			t.Errorf("x-death entry %v has no recent time", item)
		}
		entry = maps.Clone(entry)
		delete(entry, "time")
		entries = append(entries, entry)
	}
	return entries
}

func death(count int64, reason, queue, exchange string, keys ...any) amqp.Table {
	return amqp.Table{"count": count, "reason": reason, "queue": queue, "exchange": exchange, "routing-keys": keys}
}

func deathSummary(d amqp.Delivery, which string) []any {
	prefix := "x-" + which + "-death-"
	return []any{d.Headers[prefix+"reason"], d.Headers[prefix+"queue"], d.Headers[prefix+"exchange"]}
}

func TestDeadLetterKeepsItsKeys(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		exchange, dlx := s.exchange("direct", nil), s.exchange("direct", nil)
		queue, byKey, byCC := s.queue(amqp.Table{"x-dead-letter-exchange": dlx}), s.boundQueue(dlx, "k"), s.boundQueue(dlx, "cc")
		s.Bind(queue, exchange, "k")
		s.Send(exchange, "k", withHeaders("a", amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}, "own": "kept"}))
		s.Must(s.Take(queue).Reject(false))

		s.Holds(byCC, "a")
		d := s.Holds(byKey, "a")[0]
		client.Equal(t, "delivery", []any{d.Exchange, d.RoutingKey, d.Headers["own"], d.Headers["BCC"]}, []any{dlx, "k", "kept", nil})
		if s.queueType == classic || differs(t, "fresh-dead-letters") {
			client.Equal(t, "redelivered", d.Redelivered, false)
		}
		client.Equal(t, "x-death", deaths(t, d), []amqp.Table{death(1, "rejected", queue, exchange, "k", "cc")})
		client.Equal(t, "first death", deathSummary(d, "first"), []any{"rejected", queue, exchange})
		client.Equal(t, "last death", deathSummary(d, "last"), []any{"rejected", queue, exchange})
	})
}

func TestDeadLetterLosesItsExpiration(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue, dead := s.deadLettering(nil)
		s.Send("", queue, amqp.Publishing{Expiration: "10", Headers: amqp.Table{"CC": []any{"cc"}}, Body: []byte("a")})
		d := s.Holds(dead, "a")[0]
		want := death(1, "expired", queue, "", queue, "cc")
		want["original-expiration"] = "10"
		client.Equal(t, "x-death", deaths(t, d), []amqp.Table{want})
		client.Equal(t, "expiration and key", []string{d.Expiration, d.RoutingKey}, []string{"", dead})
		client.Equal[any](t, "CC", d.Headers["CC"], []any{"cc"})
	})
}

func TestRetryLoopCountsEachQueueAndReason(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		work := s.name()
		retry := s.queue(deadLetterTo(work, amqp.Table{"x-message-ttl": 10}))
		s.declare(work, deadLetterTo(retry, nil))
		s.Fill(work, "a")
		for range 3 {
			s.Must(s.Take(work).Nack(false, false))
		}
		d := s.Take(work)
		client.Equal(t, "x-death", deaths(t, d), []amqp.Table{death(3, "expired", retry, "", retry), death(3, "rejected", work, "", work)})
		client.Equal(t, "first death", deathSummary(d, "first"), []any{"rejected", work, ""})
		client.Equal(t, "last death", deathSummary(d, "last"), []any{"expired", retry, ""})
	})
}

func TestRepublishedXDeath(t *testing.T) {
	s := begin(t)
	queue, dead := s.deadLettering(nil)
	var d amqp.Delivery
	for range 3 {
		s.Send("", queue, withHeaders("a", d.Headers))
		s.Must(s.Take(queue).Reject(false))
		d = s.Holds(dead, "a")[0]
	}
	count := int64(1)
	if differs(t, "x-death-keeps-counting") {
		count = 3
	}
	client.Equal(t, "x-death", deaths(t, d), []amqp.Table{death(count, "rejected", queue, "", queue)})
}

func TestMalformedXDeath(t *testing.T) {
	s := begin(t)
	queue, dead := s.deadLettering(amqp.Table{"x-message-ttl": 0})
	for _, header := range []any{
		"text", nil, amqp.Table{}, []any{}, []any{1, "two"}, []any{amqp.Table{}}, []any{amqp.Table{"queue": 7, "reason": nil}},
		[]any{amqp.Table{"queue": queue, "reason": "expired", "count": "many"}},
	} {
		s.Send("", queue, withHeaders("a", amqp.Table{"x-death": header}))
		entries, _ := s.Holds(dead, "a")[0].Headers["x-death"].([]any)
		if len(entries) == 0 {
			t.Fatalf("x-death %v gained no entry", header)
		}
		latest, _ := entries[0].(amqp.Table)
		client.Equal(t, fmt.Sprint("latest entry after ", header), []any{latest["queue"], latest["reason"]}, []any{queue, "expired"})
	}
}

func TestCycleWithoutARejectionDropsTheMessage(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		dlx := s.exchange("fanout", nil)
		queue, witness := s.queue(amqp.Table{"x-dead-letter-exchange": dlx, "x-message-ttl": 10}), s.boundQueue(dlx, "")
		s.Bind(queue, dlx, "")
		s.Fill(queue, "a")
		s.Holds(witness, "a")
		s.outlive(200)
		s.Holds(witness)
		s.Holds(queue)
	})
}

func TestMissingDeadLetterExchangeDropsSilently(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue := s.queue(amqp.Table{"x-dead-letter-exchange": unique()}, "a", "b")
		s.Must(s.Take(queue).Reject(false))
		s.Holds(queue, "b")
	})
}

func TestPurgeAndDeleteDeadLetterNothing(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, dead := s.deadLettering(nil)
		s.Fill(queue, "purged")
		_, err := s.QueuePurge(queue, false)
		s.Must(err)
		s.Fill(queue, "rejected", "deleted")
		s.Must(s.Take(queue).Reject(false))
		s.AwaitReady(dead, 1)
		_, err = s.QueueDelete(queue, false, false, false)
		s.Must(err)
		s.Holds(dead, "rejected")
	})
}

func TestDeadLetterIsRoutedByItsBlindCopyKeys(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		in, first, second := s.exchange("direct", nil), s.exchange("direct", nil), s.exchange("direct", nil)
		queue, next := s.queue(amqp.Table{"x-dead-letter-exchange": first}), s.queue(amqp.Table{"x-dead-letter-exchange": second})
		s.Bind(queue, in, "blind")
		s.Bind(next, first, "blind")
		last := s.boundQueue(second, "blind")
		s.Send(in, "k", withHeaders("a", amqp.Table{"BCC": []any{"blind"}}))
		s.Must(s.Take(queue).Reject(false))
		s.Must(s.Take(next).Reject(false))

		d := s.Holds(last, "a")[0]
		client.Equal(t, "BCC", d.Headers["BCC"], nil)
		client.Equal(t, "x-death", deaths(t, d), []amqp.Table{death(1, "rejected", next, first, "k"), death(1, "rejected", queue, in, "k")})
	})
}

func TestDeadLetterKeyReplacesCopyKeysForGood(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		dlx := s.exchange("direct", nil)
		next := s.queue(amqp.Table{"x-dead-letter-exchange": dlx})
		queue, byCopyKeys, byKey := s.queue(deadLetterTo(next, nil)), s.boundQueue(dlx, "cc", "blind"), s.boundQueue(dlx, next)
		s.Send("", queue, withHeaders("a", amqp.Table{"CC": []any{"cc"}, "BCC": []any{"blind"}}))
		s.Must(s.Take(queue).Reject(false))
		s.Must(s.Take(next).Reject(false))

		client.Equal(t, "latest death", deaths(t, s.Holds(byKey, "a")[0])[0], death(1, "rejected", next, "", next))
		s.Holds(byCopyKeys)
	})
}
