package tests

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestPriorityOrderSurvives(t *testing.T) {
	acrossRestarts(t, func(_ *testing.T, c *client.Client, restart func() *client.Client) {
		c.Declare("q", amqp.Table{"x-max-priority": 5})
		send := func(body string, priority uint8) {
			c.Send("", "q", amqp.Publishing{Priority: priority, Body: []byte(body)})
		}
		for i, priority := range []uint8{0, 5, 3, 9, 1, 3} {
			send(string(rune('a'+i)), priority)
		}
		c.Must(c.Take("q").Ack(false))
		c.Take("q")
		send("g", 3) // Its confirm puts the ack on disk too.

		c = restart()
		send("h", 4)
		restart().Holds("q", "d", "h", "c", "f", "g", "e", "a")
	})
}

func TestMessagesExpireAfterARestart(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		declareDeadLettering(c, "by queue", amqp.Table{"x-message-ttl": 700})
		declareDeadLettering(c, "by message", nil)
		c.Fill("by queue", "a")
		c.Send("", "by message", amqp.Publishing{Expiration: "700", Body: []byte("b")})
		c.Send("", "by message", amqp.Publishing{Expiration: "3600000", Body: []byte("kept")})

		// Nothing touches the expiring queues: they must wake by themselves.
		c = restart()
		awaitEach(t, c.Subscribe("dead", "", nil), "a", "b")
		c.Holds("by queue")
		c.Holds("by message", "kept")
	})
}

// awaitEach receives until each body has come at least once, and no other.
func awaitEach(t *testing.T, from <-chan amqp.Delivery, bodies ...string) {
	t.Helper()
	for seen := map[string]bool{}; len(seen) < len(bodies); {
		body := string(client.Receive(t, from).Body)
		if !slices.Contains(bodies, body) {
			t.Fatalf("got unexpected message %q", body)
		}
		seen[body] = true
	}
}

func TestUnusedQueueExpiresAfterARestart(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		c.Declare("q", amqp.Table{"x-expires": 500})
		c = restart()
		returns := c.NotifyReturn(make(chan amqp.Return, 1))
		client.Eventually(t, "the queue to expire", func() bool {
			c.Offer("", "q", true, client.Text("a publish does not renew it"))
			return len(returns) > 0
		})
	})
}

func TestDeliveryCountSurvives(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		declareDeadLettering(c, "q", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 3})
		c.Fill("q", "poison")
		for range 2 {
			c.Must(c.Take("q").Reject(true))
		}
		c.Fill("q", "next") // Its confirm puts the counts on disk too.

		c = restart()
		for _, count := range []int64{2, 3} {
			d := c.Take("q")
			client.Equal(t, "body and count", []any{string(d.Body), d.Headers["x-delivery-count"]}, []any{"poison", count})
			c.Must(d.Reject(true))
		}
		c.Holds("dead", "poison")
		c.Holds("q", "next")
	})
}

func TestDeadLetterHistorySurvives(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		declareDeadLettering(c, "q", nil)
		c.Fill("q", "a")
		c.Must(c.Take("q").Reject(false))
		before := c.Take("dead")
		c.Fill("dead", "its confirm puts the dead letter on disk too")
		client.Equal(t, "headers", restart().Take("dead").Headers, before.Headers)
		client.Equal(t, "reason", before.Headers["x-first-death-reason"], "rejected")
	})
}

func TestDeadLetteringIsAtLeastOnce(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		const count = 3000
		declareDeadLettering(c, "q", amqp.Table{"x-message-ttl": 20})
		publishNumbered(c, "", "q", count)

		deliveries := restart().Subscribe("dead", "", nil)
		seen := map[uint64]bool{}
		defer func() { client.Equal(t, "distinct dead letters", len(seen), count) }()
		for len(seen) < count {
			number, intact := numberOf(client.Receive(t, deliveries).Body)
			if !intact {
				t.Fatalf("dead letter %d is damaged", number)
			}
			seen[number] = true
		}
	})
}

func TestDelayedMessagesSurvive(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		c.Must(c.ExchangeDeclare("x", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
		c.Declare("q", nil)
		c.Bind("q", "x", "k")
		delay := func(body string, milliseconds int) {
			c.Send("x", "k", amqp.Publishing{Headers: amqp.Table{"x-delay": milliseconds}, Body: []byte(body)})
		}
		delay("not yet", 3600000)
		sent := time.Now()
		delay("late", 1500)
		delay("soon", 500)

		c = restart()
		deliveries := c.Subscribe("q", "", nil)
		d := c.Expect(deliveries, "soon")[0]
		for string(d.Body) == "soon" { // A kill in the middle of forwarding may repeat it.
			d = client.Receive(t, deliveries)
		}
		client.Equal(t, "second body", string(d.Body), "late")
		client.Equal(t, "waited out the delay", time.Since(sent) >= 1490*time.Millisecond, true)
		c.Fill("q", "end")
		c.Expect(deliveries, "end")
	})
}
