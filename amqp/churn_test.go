package amqp

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/routing"
)

func TestClientThatHangsUpLeavesNothingBehind(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(60)
		timed := message.Table{}.With("x-expires", message.Int32(60_000)).With("x-message-ttl", message.Int32(60_000)).With("x-consumer-timeout", message.Int32(60_000))
		c.write(methods(1, &wire.ConfirmSelect{}, &wire.BasicConsume{Queue: routing.ReplyQueue, NoAck: true},
			&wire.QueueDeclare{Queue: "own", Exclusive: true, Arguments: timed}, &wire.BasicConsume{Queue: "own"},
			&wire.QueueDeclare{Queue: "brief", Durable: true, AutoDelete: true, Arguments: timed}, &wire.BasicConsume{Queue: "brief"},
			&wire.BasicConsume{Queue: "q"}))
		for _, queue := range []string{"own", "brief", "q"} {
			c.fill(queue, 2, 10)
			await[*wire.BasicDeliver](c)
		}
		var client weak.Pointer[connection]
		var queues []weak.Pointer[broker.Queue]
		r.post(func(c *connection) {
			client = weak.Make(c)
			for _, consumer := range c.channels[1].consumers.byTag {
				if consumer.queue != nil {
					queues = append(queues, weak.Make(consumer.queue))
				}
			}
		})
		if r.ready("q") != 0 || len(queues) != 3 {
			r.Fatalf("it consumes from %d queues, want 3", len(queues))
		}
		_ = c.socket.Close()
		// The runtime may keep a stopped timer until its time.
		for range 10 {
			time.Sleep(time.Minute)
			runtime.GC()
		}
		var kept int
		for _, q := range queues {
			if q.Value() != nil {
				kept++
			}
		}
		if client.Value() != nil || kept != 1 {
			r.Fatalf("connection in memory: %t; queues in memory: %d, want the lasting one", client.Value() != nil, kept)
		}
	})
}
