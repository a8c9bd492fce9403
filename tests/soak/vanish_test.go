//go:build external

package soak

import (
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// heartbeatSeconds is half of how long the broker bears with a silent client.
const heartbeatSeconds = 2

// vanishings has a client leave with no AMQP close, in each way from each state.
func vanishings() (all []plot) {
	states := []struct {
		title string
		enter func(*episode) *raw.Conn
	}{
		{"in its handshake", inHandshake}, {"in a frame", inFrame}, {"in a body", inBody}, {"in a transaction", inTransaction},
		{"with unacked deliveries", withUnacked}, {"with unconfirmed publishes", withUnconfirmed},
		{"with an exclusive queue", withExclusiveQueue}, {"without ever reading", neverReading},
	}
	ways := []struct {
		title string
		leave func(*episode, *net.TCPConn)
	}{{"closes", closeSocket}, {"resets", resetSocket}, {"falls silent", fallSilent}}
	for _, state := range states {
		for _, way := range ways {
			all = append(all, plot{"a client " + way.title + " " + state.title, func(e *episode) {
				way.leave(e, state.enter(e).Socket.(*net.TCPConn))
			}})
		}
	}
	return all
}

func closeSocket(_ *episode, socket *net.TCPConn) { _ = socket.Close() }

func resetSocket(_ *episode, socket *net.TCPConn) {
	_ = socket.SetLinger(0)
	_ = socket.Close()
}

// fallSilent neither reads nor writes until the broker has let go of its end.
func fallSilent(e *episode, socket *net.TCPConn) {
	time.Sleep((2*heartbeatSeconds + 1) * time.Second) // Listing the kernel's sockets is costly, and until now in vain.
	e.eventually("the broker to drop a silent client", func() bool { return !isEstablished(e, socket.RemoteAddr(), socket.LocalAddr()) })
}

func (e *episode) dialRaw() *raw.Conn {
	return raw.Dial(e, e.member().URL(), raw.Options{Heartbeat: heartbeatSeconds})
}

func inHandshake(e *episode) *raw.Conn {
	c := raw.Connect(e, e.member().URL())
	if e.IntN(2) == 0 {
		c.Login(raw.Options{})
	} else {
		c.Write([]byte(wire.ProtocolHeader)[:e.IntN(len(wire.ProtocolHeader))])
	}
	return c
}

func inFrame(e *episode) *raw.Conn {
	c := e.dialRaw()
	frame := wire.AppendMethod(nil, 1, &wire.QueueDeclare{Queue: e.name})
	c.Write(frame[:1+e.IntN(len(frame)-1)])
	return c
}

func inBody(e *episode) *raw.Conn {
	const announced = 1 << 20
	c := e.dialRaw()
	c.Send(&wire.BasicPublish{RoutingKey: pick(e, standingQueues...).name})
	header := wire.AppendContentHeader(nil, 1, announced, new(message.Properties).Append(nil))
	c.Write(wire.AppendBody(header, 1, filler(e.IntN(announced/2)), c.FrameMax))
	return c
}

// inTransaction publishes to a standing queue, whose consumers must never see that, and acks what they must still get.
func inTransaction(e *episode) *raw.Conn {
	c, queue := e.dialRaw(), pick(e, standingQueues...).name
	raw.Call[*wire.TxSelectOk](c, &wire.TxSelect{})
	c.Send(&wire.BasicGet{Queue: queue})
	if got, found := c.Next().(*wire.BasicGetOk); found {
		c.Content()
		c.Send(&wire.BasicAck{DeliveryTag: got.DeliveryTag})
	}
	for range 10 {
		c.Publish(&wire.BasicPublish{RoutingKey: queue}, message.Properties{}, e.message().Body)
	}
	return c
}

func withUnacked(e *episode) *raw.Conn {
	c := e.dialRaw()
	raw.Call[*wire.BasicQosOk](c, &wire.BasicQos{PrefetchCount: 20})
	first := message.Table{}.With("x-priority", message.Int32(10))
	raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: pick(e, standingQueues...).name, Arguments: first})
	time.Sleep(2 * publishInterval) // Deliveries gather meanwhile.
	return c
}

func withUnconfirmed(e *episode) *raw.Conn {
	e.declare(e.channel(), e.name, true, pick(e, nil, quorum))
	c := e.dialRaw()
	raw.Call[*wire.ConfirmSelectOk](c, &wire.ConfirmSelect{})
	for range 20 {
		c.Publish(&wire.BasicPublish{RoutingKey: e.name}, message.Properties{}, e.message().Body)
	}
	return c
}

func withExclusiveQueue(e *episode) *raw.Conn {
	e.Cleanup(func() { e.awaitGone(client.Path("queues", "/", e.name)) })
	c := e.dialRaw()
	raw.Call[*wire.QueueDeclareOk](c, &wire.QueueDeclare{Queue: e.name, Exclusive: true})
	c.Publish(&wire.BasicPublish{RoutingKey: e.name}, message.Properties{}, e.message().Body)
	c.Send(&wire.BasicConsume{Queue: e.name}, &wire.QueueBind{Queue: e.name, Exchange: "amq.fanout"})
	return c
}

// neverReading subscribes to more than the sockets' buffers hold, so the broker's writes block.
func neverReading(e *episode) *raw.Conn {
	const count, size = 40, 128 << 10
	publisher, body := e.channel(), filler(size)
	e.declare(publisher, e.name, false, nil)
	e.publish(publisher, "", e.name, count, func() amqp.Publishing { return amqp.Publishing{Body: body} })
	c := e.dialRaw()
	publisher.Must(c.Socket.(*net.TCPConn).SetReadBuffer(4096))
	c.Send(&wire.BasicConsume{Queue: e.name, NoAck: e.IntN(2) == 0})
	e.eventually("deliveries to begin", func() bool { return publisher.Inspect(e.name).Messages < count })
	return c
}
