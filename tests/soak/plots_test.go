//go:build external

package soak

import (
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

var (
	quorum    = amqp.Table{"x-queue-type": "quorum"}
	mirrorAll = client.Object{"ha-mode": "all", "ha-sync-mode": "automatic"}
)

// plots is one round: every kind of episode, once.
func plots() []plot {
	return append(vanishings(), []plot{
		{"durable queue", queueLife(true, nil)},
		{"transient queue", queueLife(false, nil)},
		{"quorum queue", queueLife(true, quorum)},
		{"priority queue", queueLife(true, amqp.Table{"x-max-priority": 5})},
		{"single active consumer", queueLife(true, amqp.Table{"x-single-active-consumer": true, "x-queue-leader-locator": "random"})},
		{"exclusive queue", exclusiveQueue},
		{"auto-delete queue", autoDeleteQueue},
		{"expiring queue", expiringQueue},
		{"mirrored and back", mirroredAndBack},
		{"dead letters", deadLetters},
		{"delayed messages", delayedMessages},
		{"backlog", backlog},
		{"channels", channels},
		{"consumers", consumers},
		{"transaction", transaction},
		{"direct reply", directReply},
		{"tenant", tenant},
		{"polling", polling},
	}...)
}

// queueLife routes messages to a queue, and deletes it under its publisher and its consumer.
func queueLife(durable bool, args amqp.Table) func(*episode) {
	return func(e *episode) {
		c := e.channel()
		e.declare(c, e.name, durable, args)
		e.exchange(c, pick(e, "direct", "fanout", "topic", "headers", "x-consistent-hash"), durable, nil)
		c.Bind(e.name, e.name, "1")
		c.Bind(e.name, "amq.topic", e.name+".*.#")
		c.Must(c.ExchangeBind(e.name, e.name, "amq.direct", false, nil))
		count := 1 + e.IntN(40)
		e.publish(e.channel(), e.name, "1", count, e.message)
		e.publish(c, "amq.topic", e.name+".key", 1, e.message)
		e.consume(e.channel(), e.name, 1+e.IntN(count))
		switch e.IntN(3) {
		case 0:
			c.Must(c.QueueUnbind(e.name, e.name+".*.#", "amq.topic", nil))
		case 1:
			_, err := c.QueuePurge(e.name, false)
			c.Must(err)
		}
		_, err := c.QueueDelete(e.name, false, false, false)
		c.Must(err)
	}
}

func exclusiveQueue(e *episode) {
	owner := e.dial()
	q, err := owner.QueueDeclare("", e.IntN(2) == 0, false, true, false, nil)
	owner.Must(err)
	owner.Bind(q.Name, "amq.direct", e.name)
	e.publish(e.channel(), "amq.direct", e.name, 10, e.message)
	e.consume(owner, q.Name, 5)
	owner.Must(owner.Conn.Close())
	e.awaitGone(client.Path("queues", "/", q.Name))
}

func autoDeleteQueue(e *episode) {
	c, consumer := e.channel(), e.channel()
	_, err := c.QueueDeclare(e.name, e.IntN(2) == 0, true, false, false, nil)
	c.Must(err)
	c.Must(c.ExchangeDeclare(e.name, "fanout", false, true, false, false, nil))
	c.Bind(e.name, e.name, "")
	e.publish(c, e.name, "", 10, e.message)
	e.consume(consumer, e.name, 5)
	c.Must(consumer.Close())
	e.awaitGone(client.Path("queues", "/", e.name))
	e.awaitGone(client.Path("exchanges", "/", e.name))
}

func expiringQueue(e *episode) {
	c := e.channel()
	c.Declare(e.name, amqp.Table{"x-expires": 1000, "x-queue-type": pick(e, "classic", "quorum")})
	c.Offer("", e.name, false, e.message()) // On a busy machine the queue may go first.
	e.awaitGone(client.Path("queues", "/", e.name))
}

func mirroredAndBack(e *episode) {
	c, policy := e.channel(), client.Path("policies", "/", e.name)
	e.declare(c, e.name, true, nil)
	e.publish(c, "", e.name, 20, e.message)
	e.deleteLater(policy)
	e.api().Put(policy, client.Object{"pattern": "^" + e.name + "$", "definition": mirrorAll})
	e.awaitMirrors(2)
	e.publish(e.channel(), "", e.name, 20, e.message)
	if e.IntN(4) > 0 {
		e.api().Delete(policy)
		e.awaitMirrors(0)
	}
	e.consume(e.channel(), e.name, 40)
}

func (e *episode) awaitMirrors(want int) {
	e.eventually("the mirrors to follow the policy", func() bool {
		mirrors, _ := e.api().Get(client.Path("queues", "/", e.name))["synchronised_slave_nodes"].([]any)
		return len(mirrors) == want
	})
}

// deadLetters lets messages expire or overflow into a queue on any node.
func deadLetters(e *episode) {
	c, target := e.channel(), e.name+".dead"
	e.declare(e.channel(), target, true, pick(e, nil, quorum))
	e.declare(c, e.name, true, amqp.Table{
		"x-queue-type": pick(e, "classic", "quorum"), "x-message-ttl": 100, "x-max-length": 10,
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target,
	})
	e.publish(c, "", e.name, 20, e.message)
	e.consume(e.channel(), target, 20)
}

// delayedMessages deletes its exchange with some messages still pending.
func delayedMessages(e *episode) {
	c := e.channel()
	e.declare(c, e.name, true, nil)
	e.exchange(c, "x-delayed-message", e.IntN(2) == 0, amqp.Table{"x-delayed-type": "fanout"})
	c.Bind(e.name, e.name, "")
	for _, delay := range []time.Duration{time.Hour, 200 * time.Millisecond} {
		e.publish(e.channel(), e.name, "", 10, func() amqp.Publishing {
			m := e.message()
			m.Headers = amqp.Table{"x-delay": delay.Milliseconds()}
			return m
		})
	}
	e.consume(e.channel(), e.name, 10)
}

// backlog is deep enough to be read through mappings, and is deleted half read.
func backlog(e *episode) {
	const count, size = 128, 32 << 10
	c, body := e.channel(), filler(size)
	e.declare(c, e.name, true, pick(e, nil, amqp.Table{"x-queue-mode": "lazy"}, quorum))
	e.publish(c, "", e.name, count, func() amqp.Publishing { return amqp.Publishing{Body: body} })
	e.api().Succeed(http.MethodPost, client.Path("queues", "/", e.name, "get"), client.Object{"count": 2, "ackmode": "ack_requeue_true", "encoding": "auto"})
	consumer := e.channel()
	consumer.Must(consumer.Qos(40, 0, false))
	e.consume(consumer, e.name, 32)
	time.Sleep(time.Duration(e.IntN(1500)) * time.Millisecond) // A slow consumer.
	_, err := c.QueueDelete(e.name, false, false, false)
	c.Must(err)
}

// channels ends channels that hold a standing queue's message, by a close or by an error.
func channels(e *episode) {
	first := e.channel()
	for range 10 {
		c := first.Sibling()
		_, _, err := c.Get(pick(e, standingQueues...).name, false)
		c.Must(err)
		if e.IntN(2) == 0 {
			c.Must(c.Close())
		} else if _, _, err := c.Get(e.name, false); client.Code(err) != amqp.NotFound {
			e.Fatalf("a get from no queue: %v", err)
		}
	}
}

// consumers come and go on the standing queues, and settle nothing.
func consumers(e *episode) {
	c := e.channel()
	c.Must(c.Qos(2, 0, e.IntN(2) == 0))
	for range 10 {
		deliveries := c.Subscribe(pick(e, standingQueues...).name, e.name, amqp.Table{"x-priority": e.IntN(3)})
		c.Must(c.Cancel(e.name, false))
		for range deliveries {
		}
	}
}

func transaction(e *episode) {
	c := e.channel()
	e.declare(e.channel(), e.name, true, pick(e, nil, quorum))
	c.Must(c.Tx())
	for _, end := range []func() error{c.TxCommit, c.TxRollback, c.TxCommit, c.Close} {
		for range 5 {
			c.Must(c.Publish("", pick(e, e.name, e.name, "nowhere"), true, false, e.message()))
		}
		c.Must(end())
	}
}

func directReply(e *episode) {
	const replyTo = "amq.rabbitmq.reply-to"
	caller, server := e.channel(), e.channel()
	e.declare(server, e.name, false, nil)
	replies, err := caller.Consume(replyTo, "", true, false, false, false, nil)
	caller.Must(err)
	caller.Send("", e.name, amqp.Publishing{ReplyTo: replyTo})
	request := client.Receive(e, server.Subscribe(e.name, "", nil))
	server.Must(server.Publish("", request.ReplyTo, false, false, client.Text("reply")))
	caller.Expect(replies, "reply")
}

// tenant has its vhost and its user deleted while it is connected.
func tenant(e *episode) {
	api, vhost := e.api(), client.Path("vhosts", e.name)
	e.deleteLater(vhost)
	e.deleteLater(client.Path("users", e.name))
	api.Put(vhost, nil)
	api.Put(client.Path("users", e.name), client.Object{"password": e.name, "tags": ""})
	api.Put(client.Path("permissions", e.name, e.name), client.Object{"configure": ".*|" + e.name, "write": ".*", "read": ".*"})
	c := client.Dial(e, strings.Replace(e.member().URL(), "guest:guest", e.name+":"+e.name, 1)+e.name)
	closed := c.Conn.NotifyClose(make(chan *amqp.Error, 1))
	c.Declare(e.name, pick(e, nil, quorum))
	e.publish(c, "", e.name, 10, e.message)
	e.consume(c, e.name, 5)
	api.Delete(vhost)
	if reason := client.Receive(e, closed); reason.Code != amqp.ConnectionForced {
		e.Fatalf("the connection closed with %v", reason)
	}
}

func polling(e *episode) {
	paths := []string{
		"/api/overview", "/api/queues", "/api/queues/%2F", "/api/connections", "/api/channels", "/api/consumers", "/api/exchanges",
		"/api/bindings", "/api/nodes", "/api/vhosts", "/api/definitions", "/api/cluster", "/metrics", "/metrics/per-object",
	}
	for range 4 {
		e.api().Succeed(http.MethodGet, pick(e, paths...), nil)
	}
}
