package amqp

import (
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// The ack frees room for one message, and an urgent one takes it only if it is stored by then.
func TestAckWaitsForAnEarlierPublishOnAnotherChannel(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(0)
		c.write(methods(2, &wire.ChannelOpen{}), methods(1, &wire.QueueDeclare{Queue: "p", Arguments: message.Table{}.With("x-max-priority", message.Int32(1))}))
		c.fill("p", 3, 1)
		c.write(methods(1, &wire.BasicQos{PrefetchCount: 2}, &wire.BasicConsume{Queue: "p"}, &wire.QueueBind{Queue: "p", Exchange: "amq.direct", RoutingKey: "urgent"}))
		await[*wire.BasicDeliver](c)
		await[*wire.BasicDeliver](c)
		urgent := message.Properties{Flags: message.FlagPriority, Priority: 1}
		c.write(methods(1, &wire.BasicAck{DeliveryTag: 1}),
			wire.AppendContentHeader(methods(2, &wire.BasicPublish{Exchange: "amq.direct", RoutingKey: "urgent"}), 2, 0, urgent.Append(nil)),
			methods(1, &wire.BasicAck{DeliveryTag: 2}))
		if key := await[*wire.BasicDeliver](c).RoutingKey; key != "urgent" {
			r.Fatalf("got %q: the acks were settled before the publish was stored", key)
		}
	})
}
