package messages

import (
	"net/http"
	"runtime"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
)

func TestChosenMessagesAreDeletedAndMoved(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("from", nil, numbered(5)...)
		s.queue("to", nil)
		held, _, err := s.Get("from", false)
		s.Must(err)
		m := s.page("from").Messages
		client.Equal(s.t, "deleting", s.act("from/delete", client.Object{"ids": []string{m[0].ID, m[2].ID}}), admin.MessageOutcome{Count: 1, Skipped: 1})
		client.Equal(s.t, "moving", s.act("from/move", client.Object{"ids": []string{m[3].ID}, "queue": "to"}), admin.MessageOutcome{Count: 1})
		s.Must(held.Nack(false, true))
		s.Holds("from", "m0", "m1", "m4")
		client.Equal(s.t, "routing key", s.Holds("to", "m3")[0].RoutingKey, "from")
	})
}

func TestWhatCannotMoveStaysInItsPlace(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("from", nil, numbered(4)...)
		s.queue("small", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		for name, action := range map[string]client.Object{"unroutable": {"all": true, "exchange": "amq.direct"}, "into itself": {"all": true, "queue": "from"}} {
			client.Equal(s.t, name, s.act("from/move", action), admin.MessageOutcome{Skipped: 4})
		}
		client.Equal(s.t, "refused", s.act("from/move", client.Object{"all": true, "queue": "small"}), admin.MessageOutcome{Count: 1, Skipped: 3})
		client.Equal(s.t, "redelivered", s.Holds("from", "m1", "m2", "m3")[0].Redelivered, false)
	})
}

func TestRepublishEdits(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", nil, "old", "other")
		s.Bind("q", "amq.direct", "k")
		ids := []string{s.page("q").Messages[0].ID}
		s.api.Expect(http.StatusBadRequest, "POST", "/api/messages/%2F/q/republish", client.Object{"ids": ids, "queue": "q", "properties": client.Object{"user_id": "someone"}})
		s.act("q/republish", client.Object{"ids": ids, "queue": "q", "keep": true})
		s.act("q/republish", client.Object{"ids": ids, "exchange": "amq.direct", "routing_key": "k", "payload": "new", "properties": client.Object{"type": "fixed"}})
		client.Equal(s.t, "type", s.Holds("q", "other", "old", "new")[2].Type, "fixed")
	})
}

func TestDeadLettersGoBack(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("dead", nil, "never died")
		s.queue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
		s.Bind("work", "amq.direct", "job")
		s.Send("amq.direct", "job", client.Text("failed"))
		d, _, err := s.Get("work", false)
		s.Must(err)
		s.Must(d.Reject(false))
		s.AwaitReady("dead", 2)
		client.Equal(s.t, "returning", s.act("dead/return", client.Object{"all": true}), admin.MessageOutcome{Count: 1, Skipped: 1})
		back := s.Holds("work", "failed")[0]
		client.Equal(s.t, "route", []string{back.Exchange, back.RoutingKey}, []string{"amq.direct", "job"})
		s.Holds("dead", "never died")
	})
}

func (s *site) delay(body string, milliseconds int) {
	s.Send("later", "k", amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent, Headers: amqp.Table{"x-delay": milliseconds}})
}

func (s *site) delayingExchange(to string) {
	s.Must(s.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	s.Bind(to, "later", "k")
}

func TestDelayedMessagesAreListedAndCancelled(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", nil)
		s.delayingExchange("q")
		s.delay("cancelled", 3_600_000)
		s.delay("kept", 7_200_000)
		first := s.shows("later?kind=exchange", "cancelled", "kept").Messages[0]
		client.Equal(s.t, "delay", first.DueAt-first.ArrivedAt, 3_600_000)
		s.act("later/delete?kind=exchange", client.Object{"ids": []string{first.ID}})
		s.shows("later?kind=exchange", "kept")
		s.delay("soon", 1)
		s.AwaitReady("q", 1)
		s.Holds("q", "soon")
	})
}

func TestAKillInMidMoveLosesNothing(t *testing.T) {
	t.Parallel()
	const count = 60_000
	s, n := alone(t)
	s.queue("from", nil)
	s.queue("to", nil)
	s.flood("from", numbered(count))
	moved := make(chan struct{})
	go func() {
		defer close(moved)
		if response, err := http.Post(s.api.URL+"/api/messages/%2F/from/move", "application/json", strings.NewReader(`{"all":true,"queue":"to"}`)); err == nil {
			_ = response.Body.Close()
		}
	}()
	for s.Inspect("to").Messages == 0 {
		runtime.Gosched()
	}
	n.Kill()
	<-moved
	n.Restart()
	s.Client, s.api.URL = client.Dial(t, n.URL()), n.HTTPURL()
	seen := map[string]bool{}
	for _, name := range []string{"from", "to"} {
		left := s.Inspect(name).Messages
		deliveries, err := s.Consume(name, "", true, false, false, false, nil)
		s.Must(err)
		for range left {
			seen[string(client.Receive(t, deliveries).Body)] = true
		}
	}
	client.Equal(t, "messages in either queue", len(seen), count)
}
