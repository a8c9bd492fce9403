package tests

import (
	"bytes"
	"path/filepath"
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

// Half-received bodies must not raise the alarm, which would stop the rest of them from being read.
func TestInterleavedBodiesBeyondTheWatermarkAllArrive(t *testing.T) {
	const channels, frames, frameBytes = 10, 128, 128<<10 - wire.FrameOverhead
	n, c := start(t, node.Options{Config: "vm_memory_high_watermark.absolute = 100MiB\n"})
	c.Declare("q", nil)
	publisher := raw.Dial(t, n.URL(), raw.Options{})
	send := func(frame []byte) {
		c.Must(publisher.Socket.SetWriteDeadline(time.Now().Add(client.Patience)))
		_, err := publisher.Socket.Write(frame)
		c.Must(err)
	}
	partOf := func(channel uint16, frame int) []byte {
		return bytes.Repeat([]byte{byte(channel), byte(frame)}, frameBytes/2)
	}
	sendFrames := func(channel uint16, from, to int) {
		for frame := from; frame < to; frame++ {
			send(wire.AppendBody(nil, channel, partOf(channel, frame), frameBytes+wire.FrameOverhead))
		}
	}
	for channel := uint16(2); channel < 2+channels; channel++ {
		send(wire.AppendMethod(nil, channel, &wire.ChannelOpen{}))
		send(wire.AppendMethod(nil, channel, &wire.BasicPublish{RoutingKey: "q"}))
		send(wire.AppendContentHeader(nil, channel, frames*frameBytes, new(message.Properties).Append(nil)))
		sendFrames(channel, 0, frames-1)
	}
	scratch := filepath.Join(n.DataDir(), "incoming", "*")
	client.Eventually(t, "the bodies to wait on the disk", func() bool { files, _ := filepath.Glob(scratch); return len(files) == channels })
	send(slices.Concat(wire.AppendMethod(nil, 1, &wire.BasicPublish{}), wire.AppendContentHeader(nil, 1, 0, new(message.Properties).Append(nil))))
	for channel := uint16(2); channel < 2+channels; channel++ {
		sendFrames(channel, frames-1, frames)
	}
	c.AwaitReady("q", channels)
	for channel := uint16(2); channel < 2+channels; channel++ {
		body := c.Take("q").Body
		for frame := range frames {
			if !bytes.Equal(body[frame*frameBytes:][:frameBytes], partOf(channel, frame)) {
				t.Fatalf("frame %d of channel %d's body has changed", frame, channel)
			}
		}
	}
	client.Eventually(t, "the files to go", func() bool { files, _ := filepath.Glob(scratch); return len(files) == 0 })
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
