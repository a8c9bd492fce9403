package tests

import (
	"bytes"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// alarms are settings that no machine can satisfy, by the reason they give.
var alarms = map[string]string{
	"low on disk":   "disk_free_limit.absolute = 1000000GB\n",
	"low on memory": "vm_memory_high_watermark.absolute = 1000\n",
}

func blockedPublisher(t *testing.T, n *node.Node, reason string) (c *raw.Conn, ownQueue string) {
	t.Helper()
	c = raw.Dial(t, n.URL(), raw.Options{Capabilities: []string{"connection.blocked"}, Heartbeat: 1})
	ownQueue = raw.Call[*wire.QueueDeclareOk](c, &wire.QueueDeclare{Exclusive: true}).Queue
	c.Publish(&wire.BasicPublish{RoutingKey: ownQueue}, message.Properties{}, []byte("blocked"))
	client.Equal(t, "reason", raw.Expect[*wire.ConnectionBlocked](c).Reason, reason)
	return c, ownQueue
}

func TestAlarmBlocksPublishersAndLetsConsumersDrain(t *testing.T) {
	t.Parallel()
	for reason, config := range alarms {
		t.Run(reason, func(t *testing.T) {
			n, c := start(t, node.Options{})
			c.Declare("q", nil)
			c.Fill("q", "a", "b")
			n.Options.Config = config
			n.Restart()

			blocked, _ := blockedPublisher(t, n, reason)
			c = client.Dial(t, n.URL())
			c.Must(c.Qos(1, 0, false))
			deliveries := c.Subscribe("q", "", nil)
			c.Must(c.Expect(deliveries, "a")[0].Ack(false))
			c.Expect(deliveries, "b")
			if frame, _ := blocked.ReadFrame(); frame.Type != wire.FrameHeartbeat {
				t.Errorf("the blocked publisher got %+v, want a heartbeat", frame)
			}
		})
	}
}

func TestBlockedPublisherThatDiesIsFreed(t *testing.T) {
	n, c := start(t, node.Options{Config: alarms["low on disk"]})
	blocked, ownQueue := blockedPublisher(t, n, "low on disk")
	// Write until the broker stops reading, so that the close lies behind unread bytes.
	message := slices.Concat(wire.AppendMethod(nil, 1, &wire.BasicPublish{}), wire.AppendContentHeader(nil, 1, 0, nil))
	c.Must(blocked.Socket.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)))
	_, _ = blocked.Socket.Write(bytes.Repeat(message, 1<<19))
	c.Must(blocked.Socket.Close())

	client.Eventually(t, "the dead connection's queue to go", func() bool {
		_, err := c.Sibling().QueueDeclarePassive(ownQueue, false, false, false, false, nil)
		return client.Code(err) == amqp.NotFound
	})
}
