package messages

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
)

func keyed(header, key, body string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: amqp.Table{header: key}}
}

// sendKeyed publishes messages whose keys are their bodies' first letters.
func (s *site) sendKeyed(header string, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		s.Send("", "q", keyed(header, body[:1], body))
	}
}

func (s *site) awaitFigure(field string, want float64) {
	s.t.Helper()
	client.Await(s.t, fmt.Sprint(field, " of ", want), func() (any, bool) {
		got := s.api.Get("/api/queues/%2F/q")[field]
		return got, got == want
	})
}

// crashing runs a test that kills the node which serves its queues.
func crashing(t *testing.T, test func(s *site, crash func())) {
	t.Parallel()
	t.Run("restart", func(t *testing.T) {
		s, n := alone(t)
		test(s, func() {
			n.Kill()
			indexes, err := filepath.Glob(filepath.Join(n.DataDir(), "queues", "*", "*.idx"))
			for _, file := range indexes {
				err = errors.Join(err, os.Remove(file))
			}
			s.Must(err)
			n.Restart()
			s.Client, s.api.URL = client.Dial(t, n.URL()), n.HTTPURL()
		})
	})
	t.Run("failover", func(t *testing.T) {
		s, members := clustered(t)
		test(s, func() {
			members[0].Kill()
			s.Client = members[2].Dial()
		})
	})
}

func TestAKeyHasOneMessageInFlight(t *testing.T) {
	crashing(t, func(s *site, crash func()) {
		s.queue("q", amqp.Table{"x-group-header": "customer"})
		s.sendKeyed("customer", "a1", "a2", "a3", "b1", "b2")
		s.Fill("q", "free", "too")
		groups := decode[admin.Groups](s, s.api.Expect(http.StatusOK, "GET", "/api/messages/%2F/q/groups", nil))
		client.Equal(s.t, "deepest", groups, admin.Groups{Groups: []admin.Group{{Key: "a", Messages: 3}, {Key: "b", Messages: 2}}, Total: 7, Scanned: 7})

		deliveries := s.Subscribe("q", "", nil)
		first := s.Expect(deliveries, "a1", "b1", "free", "too")
		s.Must(first[0].Nack(false, true))
		again := s.Expect(deliveries, "a1")[0]
		s.Must(errors.Join(first[2].Ack(false), first[3].Ack(false), again.Ack(false)))
		client.Equal(s.t, "the next one's flag", s.Expect(deliveries, "a2")[0].Redelivered, false)

		crash()
		deliveries = s.Subscribe("q", "", nil)
		second := s.Expect(deliveries, "a2", "b1")
		s.Must(second[1].Reject(false))
		client.Equal(s.t, "flags", []bool{second[0].Redelivered, s.Expect(deliveries, "b2")[0].Redelivered}, []bool{true, false})
		_, found, err := s.Get("q", false)
		client.Equal(s.t, "a get while a2 is held", []any{found, err}, []any{false, nil})
	})
}

func TestTenantsTakeTurns(t *testing.T) {
	everywhere(t, func(s *site) {
		s.api.Put("/api/policies/%2F/fair", client.Object{"pattern": "", "definition": client.Object{"group-header": "tenant", "group-concurrency": 0}})
		s.queue("q", nil)
		for range 30_000 {
			s.Must(s.Publish("", "q", false, false, keyed("tenant", "big", "big")))
		}
		s.sendKeyed("tenant", "s1", "s2")
		s.Must(s.Qos(6, 0, false))
		deliveries := s.Subscribe("q", "", nil)
		var got []string
		for range 6 {
			got = append(got, string(client.Receive(s.t, deliveries).Body))
		}
		slices.Sort(got)
		client.Equal(s.t, "the first six", got, []string{"big", "big", "big", "big", "s1", "s2"})
	})
}

func TestAKeyCountsWhileItsMessageIsQueued(t *testing.T) {
	crashing(t, func(s *site, crash func()) {
		const header = "x-deduplication-header"
		s.queue("q", amqp.Table{"x-message-deduplication": true, "x-max-length": 3, "x-overflow": "reject-publish"})
		s.sendKeyed(header, "a1", "a2", "b1", "c1", "b2")
		client.Equal(s.t, "a publish to a full queue", s.Offer("", "q", false, keyed(header, "d", "d1")), false)
		crash()
		s.sendKeyed(header, "c2")
		s.Holds("q", "a1", "b1", "c1")
		s.sendKeyed(header, "a3", "d2", "a4")
		s.Holds("q", "a3", "d2")
	})
}

func TestKeysOutlastTheirMessagesAndTheirIndex(t *testing.T) {
	crashing(t, func(s *site, crash func()) {
		const count = 70_000
		s.queue("q", amqp.Table{"x-message-deduplication": true, "x-deduplicate-by": "message_id", "x-cache-ttl": 3_600_000, "x-keep-acked": "1h"})
		publish := func(first, next int) {
			for i := first; i < next; i++ {
				s.Must(s.Publish("", "q", false, false, amqp.Publishing{MessageId: strconv.Itoa(i), Body: []byte(strconv.Itoa(i))}))
			}
			s.Fill("q", "end")
		}
		publish(0, count)
		_, err := s.QueuePurge("q", false)
		s.Must(err)
		crash()
		publish(0, count+2)
		s.Holds("q", "70000", "70001", "end")
		s.awaitFigure("deduplication_keys", count+2)

		s.act("q/replay", client.Object{"search": "69999"})
		s.Holds("q", "69999")
	})
}

func TestAKeyExpires(t *testing.T) {
	everywhere(t, func(s *site) {
		s.api.Put("/api/policies/%2F/once", client.Object{"pattern": "", "definition": client.Object{"message-deduplication": true, "cache-ttl": 300}})
		s.queue("q", nil)
		s.sendKeyed("x-deduplication-header", "a1")
		s.awaitFigure("deduplication_keys", 0)
		expiry := time.Now().Add(300 * time.Millisecond)
		client.Eventually(s.t, "the clock", func() bool { return time.Now().After(expiry) })
		s.sendKeyed("x-deduplication-header", "a2")
		s.Holds("q", "a1", "a2")
	})
}

func TestADeadLetterIsNoDuplicateOfItself(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("wait", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"})
		s.queue("q", amqp.Table{"x-message-deduplication": true, "x-cache-ttl": 3_600_000, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "wait"})
		s.sendKeyed("x-deduplication-header", "a1")
		s.Must(s.Take("q").Reject(false))
		s.Holds("q", "a1")
	})
}

func TestAnExchangeDeduplicates(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", nil)
		s.Must(s.ExchangeDeclare("once", "x-message-deduplication", true, false, false, false, amqp.Table{"x-cache-size": 2}))
		s.Bind("q", "once", "")
		for _, body := range []string{"a1", "b1", "a2", "c1", "b2", "a3"} {
			s.Send("once", "key", keyed("x-deduplication-header", body[:1], body))
		}
		client.Equal(s.t, "headers", s.Holds("q", "a1", "b1", "c1", "a3")[0].Headers, amqp.Table{"x-deduplication-header": "a"})
		s.Send("once", "", client.Text("no key"))
		s.Holds("q", "no key")
	})
}

func TestAReturnedMessageBacksOff(t *testing.T) {
	crashing(t, func(s *site, crash func()) {
		s.queue("q", amqp.Table{"x-group-header": "customer", "x-delayed-retry-type": "failed", "x-delayed-retry-min": 3_600_000, "x-delayed-retry-max": 5_000_000})
		s.sendKeyed("customer", "a1", "a2", "b1")
		s.Must(s.Take("q").Nack(false, true))
		failed := s.Take("q")
		client.Equal(s.t, "after a nack", []any{string(failed.Body), failed.Headers["x-acquired-count"]}, []any{"a1", int64(1)})
		s.Must(failed.Reject(true))
		s.awaitFigure("messages_retrying", 1)
		s.sendKeyed("customer", "b2")

		crash()
		deliveries := s.Subscribe("q", "", nil)
		s.Must(s.Expect(deliveries, "b1")[0].Ack(false))
		s.Expect(deliveries, "b2")
		waiting := s.shows("q?waiting=true", "a1").Messages[0]
		if left := waiting.DueAt - time.Now().UnixMilli(); waiting.State != "retrying" || left < 4_900_000 || left > 5_200_000 {
			s.t.Errorf("it is %s for another %d ms", waiting.State, left)
		}
		client.Equal(s.t, "output", s.command("messages", "release", "q", waiting.ID), "released 1 message\n")
		s.Must(s.Expect(deliveries, "a1")[0].Ack(false))
		s.Expect(deliveries, "a2")
	})
}

func TestABackOffEndsByItself(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", amqp.Table{"x-delayed-retry-min": 50, "x-delayed-retry-multiplier": 2}, "again")
		deliveries := s.Subscribe("q", "", nil)
		d := client.Receive(s.t, deliveries)
		for _, wait := range []time.Duration{49 * time.Millisecond, 99 * time.Millisecond, 199 * time.Millisecond} {
			returned := time.Now()
			s.Must(d.Nack(false, true))
			if d = client.Receive(s.t, deliveries); time.Since(returned) < wait {
				s.t.Errorf("it came back after %v, and not %v", time.Since(returned), wait)
			}
		}
	})
}

func delayed(body string, milliseconds int) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-opt-delivery-delay": milliseconds}}
}

func TestDelayedMessagesAreListedCancelledAndReleased(t *testing.T) {
	crashing(t, func(s *site, crash func()) {
		large := strings.Repeat("large", 1<<20)
		s.queue("q", nil)
		s.Send("", "q", delayed("third", 3_000_000))
		s.Send("", "q", delayed(large, 4_000_000))
		s.Send("", "q", amqp.Publishing{Body: []byte("first"), Headers: amqp.Table{"x-opt-delivery-time": time.Now().UnixMilli() + 1_000_000}})
		s.Send("", "q", delayed("second", 2_000_000))
		s.Send("", "q", delayed("soon", 100))
		s.Send("", "q", delayed("at once", 0))
		s.Holds("q", "at once", "soon")
		s.Fill("q", "commits the acks")

		crash()
		s.Holds("q", "commits the acks")
		s.awaitFigure("messages_delayed", 4)
		page := s.shows("q?waiting=true&count=2", "first", "second")
		s.shows("q?waiting=true&truncate=5&cursor="+page.Next, "third", "large")
		s.act("q/delete", client.Object{"ids": []string{page.Messages[0].ID}})
		s.act("q/release", client.Object{"ids": []string{page.Messages[1].ID}})
		s.Holds("q", "second")

		other, _ := alone(s.t)
		other.restore(http.StatusOK, s.api.Expect(http.StatusOK, "GET", "/api/backup", nil))
		other.Holds("q")
		client.Equal(s.t, "releasing all", other.act("q/release", client.Object{"all": true}).Count, 2)
		other.Holds("q", "third", large)
	})
}

func TestManyDelayedMessagesComeInOrderOfDueTime(t *testing.T) {
	t.Parallel()
	const count = 150_000
	s, _ := alone(t)
	s.queue("q", amqp.Table{"x-message-deduplication": true, "x-deduplicate-by": "message_id"})
	later := time.Now().Add(time.Hour).UnixMilli()
	send := func(place int) amqp.Publishing {
		name := strconv.Itoa(place)
		return amqp.Publishing{Body: []byte(name), MessageId: name, Headers: amqp.Table{"x-opt-delivery-time": later + int64(place)}}
	}
	for i := range count {
		s.Must(s.Publish("", "q", false, false, send(i*7919%count)))
	}
	s.Send("", "q", delayed("soon", 1))
	s.Holds("q", "soon")
	s.Send("", "q", send(0)) // It has been sorted, and has another ID by now.
	page := s.shows("q?waiting=true&count=3", "0", "1", "2")
	client.Equal(t, "total", page.Total, count)
	s.shows("q?waiting=true&count=2&cursor="+page.Next, "3", "4")
	purged, err := s.QueuePurge("q", false)
	client.Equal(t, "purged", []any{purged, err}, []any{count, nil})
}

func TestWrongWorkSettingsAndKeysAreNamed(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	for name, arguments := range map[string]amqp.Table{
		"x-group-header":             {"x-group-header": 5},
		"x-group-concurrency":        {"x-group-concurrency": 2},
		"x-message-deduplication":    {"x-message-deduplication": "yes"},
		"x-deduplicate-by":           {"x-message-deduplication": true, "x-deduplicate-by": "body"},
		"x-cache-ttl":                {"x-message-deduplication": true, "x-cache-ttl": -1},
		"x-delayed-retry-type":       {"x-delayed-retry-type": "all"},
		"x-delayed-retry-max":        {"x-delayed-retry-min": 10, "x-delayed-retry-max": 9},
		"x-delayed-retry-multiplier": {"x-delayed-retry-min": 10, "x-delayed-retry-multiplier": 0},
	} {
		if _, err := s.Sibling().QueueDeclare("bad", true, false, false, false, arguments); !strings.Contains(fmt.Sprint(err), "invalid arg '"+name+"'") {
			t.Errorf("%v gave %v", arguments, err)
		}
		definition := client.Object{}
		for key, value := range arguments {
			definition[key[2:]] = value
		}
		if refusal := s.api.Expect(http.StatusBadRequest, "PUT", "/api/policies/%2F/p", client.Object{"pattern": "", "definition": definition}); !bytes.Contains(refusal, []byte(name[2:])) {
			t.Errorf("%v gave %s", definition, refusal)
		}
	}
	s.queue("q", amqp.Table{"x-group-header": "k"})
	s.Send("", "q", keyed("k", strings.Repeat("k", 1024), "fits"))
	for cause, headers := range map[string]amqp.Table{
		"the limit is 1024": {"k": strings.Repeat("k", 1025)}, "header 'k' is of type": {"k": true}, "x-opt-delivery-delay": {"x-opt-delivery-delay": "soon"},
	} {
		publisher := s.Sibling()
		closed := publisher.NotifyClose(make(chan *amqp.Error, 1))
		s.Must(publisher.Publish("", "q", false, false, amqp.Publishing{Headers: headers}))
		if reason := client.Receive(t, closed); reason.Code != amqp.PreconditionFailed || !strings.Contains(reason.Reason, cause) {
			t.Errorf("want a refusal about %q, got %v", cause, reason)
		}
	}
	s.Holds("q", "fits")
}

func TestLocalRandomStaysOnItsNode(t *testing.T) {
	t.Parallel()
	s, members := clustered(t)
	s.Must(s.ExchangeDeclare("near", "x-local-random", true, false, false, false, nil))
	for _, m := range members[:2] {
		c := m.Dial()
		c.Declare(m.Name, nil)
		c.Bind(m.Name, "near", "")
	}
	for _, m := range members {
		c := m.Dial()
		c.Inspect("b")
		for range 5 {
			c.Send("near", "", client.Text(m.Name))
		}
	}
	s.Holds("a", "a", "a", "a", "a", "a")
	s.Holds("b", "b", "b", "b", "b", "b")
}
