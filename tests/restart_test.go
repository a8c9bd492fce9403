package tests

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestDeclarationsAndBindingsSurvive(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		args := amqp.Table{"x-max-length": 2}
		c.Declare("q", args)
		c.Must(c.ExchangeDeclare("outer", "topic", true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
		c.Must(c.ExchangeDeclare("inner", "headers", true, false, true, false, nil))
		c.Must(c.ExchangeBind("inner", "a.*", "outer", false, nil))
		c.Must(c.QueueBind("q", "", "inner", false, amqp.Table{"k": 1}))
		c.Bind("q", "amq.fanout", "")
		c.Bind("q", "amq.direct", "unbound")
		c.Must(c.QueueUnbind("q", "unbound", "amq.direct", nil))

		c = restart()
		c.Fill("q", "over the limit")
		c.Send("outer", "a.b", amqp.Publishing{Headers: amqp.Table{"k": 1}, Body: []byte("bound")})
		c.Send("outer", "other", client.Text("alternate"))
		c.Send("outer", "a.b", client.Text("no header"))
		c.Send("amq.direct", "unbound", client.Text("unbound"))
		c.Holds("q", "bound", "alternate")
		c.Declare("q", args)
		_, err := c.QueueDeclare("q", true, false, false, false, nil)
		client.Equal(t, "code for other arguments", client.Code(err), 406)
	})
}

func TestTransientObjectsDoNotSurvive(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		for _, queue := range []string{"transient", "exclusive", "deleted"} {
			_, err := c.QueueDeclare(queue, queue != "transient", false, queue == "exclusive", false, nil)
			c.Must(err)
			c.Bind(queue, "amq.fanout", "")
			c.Fill(queue, "old")
		}
		_, err := c.QueueDelete("deleted", false, false, false)
		c.Must(err)
		c.Must(c.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))

		c = restart()
		for _, queue := range []string{"transient", "exclusive", "deleted"} {
			client.Equal(t, queue+" exists", c.Exists(queue), false)
			c.Declare(queue, nil)
			c.Send("amq.fanout", "", client.Text("not bound"))
			c.Holds(queue)
		}
		err = c.ExchangeDeclarePassive("transient", "fanout", false, false, false, false, nil)
		client.Equal(t, "code for the transient exchange", client.Code(err), 404)
	})
}

func TestMessagesSurviveWhole(t *testing.T) {
	acrossRestarts(t, func(t *testing.T, c *client.Client, restart func() *client.Client) {
		c.Declare("q", nil)
		c.Bind("q", "amq.topic", "#")
		headers, large := amqp.Table{"list": []any{int16(1), "two"}}, strings.Repeat("0123456789", 100000)
		c.Send("amq.topic", "a.b", amqp.Publishing{Headers: headers, MessageId: "m", Body: []byte(large)})
		c.Fill("q", "")

		restart()
		restart().Fill("q", "later")
		d := restart().Holds("q", large, "", "later")[0]
		client.Equal(t, "message", []any{d.Exchange, d.RoutingKey, d.MessageId, d.Headers}, []any{"amq.topic", "a.b", "m", headers})
	})
}

func TestGracefulStopFlagsOnlyDeliveredMessages(t *testing.T) {
	t.Parallel()
	for _, how := range interruptions {
		if !how.graceful {
			continue
		}
		t.Run(how.name, func(t *testing.T) {
			n, c := start(t, node.Options{})
			c.Declare("q", nil)
			c.Fill("q", "unacked", "acked", "requeued", "untouched")
			_, acked, requeued := c.Take("q"), c.Take("q"), c.Take("q")
			c.Must(acked.Ack(false))
			c.Must(requeued.Reject(true))
			c.AwaitReady("q", 2)
			closed := c.Conn.NotifyClose(make(chan *amqp.Error, 1))

			how.restart(t, n)
			client.Equal(t, "close code", client.Receive(t, closed).Code, amqp.ConnectionForced)
			for _, d := range how.restart(t, n).Holds("q", "unacked", "requeued", "untouched") {
				client.Equal(t, string(d.Body)+" is flagged", d.Redelivered, string(d.Body) != "untouched")
			}
		})
	}
}

func TestPurgeSurvives(t *testing.T) {
	acrossRestarts(t, func(_ *testing.T, c *client.Client, restart func() *client.Client) {
		c.Declare("q", nil)
		c.Fill("q", "unacked", "purged")
		c.Take("q")
		_, err := c.QueuePurge("q", false)
		c.Must(err)
		c.Fill("q", "later")
		restart().Holds("q", "unacked", "later")
	})
}

func TestCommittedTransactionSurvives(t *testing.T) {
	acrossRestarts(t, func(_ *testing.T, c *client.Client, restart func() *client.Client) {
		c.Declare("q", nil)
		c.Must(c.Tx())
		c.Must(c.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("committed")}))
		c.Must(c.TxCommit())
		c.Must(c.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("open")}))
		restart().Holds("q", "committed")
	})
}

func TestDeletingEveryIndexGivesTheSameContents(t *testing.T) {
	const count, consumed = 30000, 20000
	kept := func(number int) bool { return number >= consumed || number%997 == 0 }
	n, c := start(t, node.Options{})
	c.Declare("q", nil)
	publishNumbered(c, "", "q", count)
	deliveries := c.Subscribe("q", "", nil)
	left := count
	for number := range count {
		if d := expectNumber(t, deliveries, number); !kept(number) {
			c.Must(d.Ack(false))
			left--
		}
	}
	c.Must(c.Close())
	n.Stop()
	if deleteIndexes(t, n) == 0 {
		t.Fatal("there was no index to delete")
	}

	for _, how := range interruptions {
		c = how.restart(t, n)
		client.Equal(t, "ready after "+how.name, c.Inspect("q").Messages, left)
		deliveries = c.Subscribe("q", "", nil)
		for number := range count {
			if kept(number) {
				expectNumber(t, deliveries, number)
			}
		}
	}
}

func TestSecondProcessIsRefused(t *testing.T) {
	n, c := start(t, node.Options{})
	c.Declare("q", nil)
	c.Fill("q", "before")
	_, err := node.TryStart(t, node.Options{DataDir: n.DataDir()})
	if _, exited := errors.AsType[*exec.ExitError](err); !exited || !strings.Contains(err.Error(), filepath.Base(filepath.Dir(n.DataDir()))) {
		t.Fatalf("got %v, want an exit with an error that names the directory", err)
	}
	c.Fill("q", "after")
	n.Restart()
	client.Dial(t, n.URL()).Holds("q", "before", "after")
}
