package amqp

import (
	"bytes"
	"io"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket/sockettest"
)

func methods(channel uint16, list ...wire.Method) (frames []byte) {
	for _, m := range list {
		frames = wire.AppendMethod(frames, channel, m)
	}
	return frames
}

func publishFrames(channel uint16, key string, body []byte) []byte {
	properties := message.Properties{Flags: message.FlagMessageID, MessageID: []byte("id of " + key)}
	frames := methods(channel, &wire.BasicPublish{RoutingKey: key, Mandatory: true})
	return wire.AppendBody(wire.AppendContentHeader(frames, channel, uint64(len(body)), properties.Append(nil)), channel, body, wire.MinFrameMax)
}

// play runs one client that logs in, opens channel 1, and sends frames. It returns the broker and the server's log.
func play(t *testing.T, frames []byte, wrap func(io.Reader) io.Reader) (*broker.Broker, string) {
	t.Helper()
	script := bytes.Join([][]byte{
		[]byte(wire.ProtocolHeader),
		methods(0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: sockettest.Login}, &wire.ConnectionTuneOk{}, &wire.ConnectionOpen{VirtualHost: "/"}),
		methods(1, &wire.ChannelOpen{}), frames,
	}, nil)
	played := sockettest.Play(t, Greeter(DefaultOptions()), wrap(bytes.NewReader(script)))
	return played.Broker, played.Log
}

func whole(r io.Reader) io.Reader { return r }

func FuzzConnection(f *testing.F) {
	f.Add(bytes.Join([][]byte{
		methods(1, &wire.ConfirmSelect{}, &wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicConsume{Queue: "q", ConsumerTag: "c"}),
		publishFrames(1, "q", []byte("body")), publishFrames(1, "nowhere", nil),
		methods(1, &wire.BasicNack{Multiple: true, Requeue: true}, &wire.BasicRecover{Requeue: true}, &wire.BasicAck{DeliveryTag: 9}, &wire.ChannelCloseOk{}),
	}, nil))
	f.Add(bytes.Join([][]byte{
		methods(1, &wire.TxSelect{}, &wire.QueueDeclare{Exclusive: true, Arguments: message.Table{{Name: "x-max-priority", Value: message.Int32(2)}}}),
		publishFrames(1, "q", []byte("body")), methods(1, &wire.TxCommit{}, &wire.BasicGet{Queue: "q"}, &wire.BasicAck{DeliveryTag: 1}, &wire.TxRollback{}),
		methods(1, &wire.QueueBind{Exchange: "amq.topic", RoutingKey: "#"}, &wire.QueuePurge{}, &wire.QueueDelete{Queue: "q"}), methods(0, &wire.ConnectionClose{}),
	}, nil))
	f.Fuzz(func(t *testing.T, frames []byte) { play(t, frames, whole) })
}
