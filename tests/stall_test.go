package tests

import (
	"bytes"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// stall starts a consumer with no prefetch limit that never reads its socket.
func stall(t *testing.T, n *node.Node, queue string) *raw.Conn {
	t.Helper()
	c := raw.Dial(t, n.URL(), raw.Options{})
	raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: queue})
	return c
}

// fillPastTheSocketBuffers publishes 48 MiB, and returns the number of messages.
func fillPastTheSocketBuffers(c *client.Client, exchange, key string) (count int, body []byte) {
	c.T.Helper()
	count, body = 192, bytes.Repeat([]byte("0123456789abcdef"), 16<<10)
	for range count {
		c.Send(exchange, key, amqp.Publishing{Body: body})
	}
	return count, body
}

func TestStalledConsumerHoldsUpNobody(t *testing.T) {
	n, c := start(t, node.Options{})
	for _, queue := range []string{"stalled", "other"} {
		c.Declare(queue, nil)
		c.Bind(queue, "amq.fanout", "")
	}
	stalled := stall(t, n, "stalled")
	other := c.Subscribe("other", "", nil)
	count, _ := fillPastTheSocketBuffers(c, "amq.fanout", "")
	for range count {
		c.Must(client.Receive(t, other).Ack(false))
	}

	// What the socket cannot take stays ready, for the queue's other consumers.
	ready := c.Inspect("stalled").Messages
	if ready < count/4 {
		t.Fatalf("only %d of %d messages are still ready", ready, count)
	}
	sibling := c.Subscribe("stalled", "", nil)
	for i := range count {
		if i == count/4 {
			c.Must(stalled.Socket.Close())
		}
		c.Must(client.Receive(t, sibling).Ack(false))
	}
}

func TestStalledConsumerDoesNotHoldUpAStop(t *testing.T) {
	n, c := start(t, node.Options{})
	c.Declare("q", nil)
	stall(t, n, "q")
	count, _ := fillPastTheSocketBuffers(c, "", "q")
	n.Restart()
	client.Equal(t, "ready", client.Dial(t, n.URL()).Inspect("q").Messages, count)
}

func TestDeleteUnderASlowConsumerLeavesBodiesWhole(t *testing.T) {
	n, c := start(t, node.Options{})
	c.Declare("q", nil)
	slow := stall(t, n, "q")
	_, body := fillPastTheSocketBuffers(c, "", "q")
	_, err := c.QueueDelete("q", false, false, false)
	c.Must(err)
	c.Declare("reuses the files", nil)
	publishNumbered(c, "", "reuses the files", 5000)

	slow.Send(&wire.ChannelClose{ReplyCode: wire.ReplySuccess})
	for slow.Next().ID() == wire.IDBasicDeliver {
		if _, got := slow.Content(); !bytes.Equal(got, body) {
			t.Fatal("a body arrived damaged")
		}
	}
}
