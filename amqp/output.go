package amqp

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
)

func send(out *socket.Output, channel uint16, m wire.Method) {
	frames := out.Begin()
	defer out.EndReply(frames.Size())
	frames.Buffer = wire.AppendMethod(frames.Buffer, channel, m)
}

// channelOutput is one channel's way to the client, and its counters.
type channelOutput struct {
	shared   *socket.Output
	number   uint16
	frameMax int
	meter    *broker.Meter
	// released says that the channel has closed, so its late confirms are dropped. The output's lock guards it.
	released bool
}

func (o *channelOutput) send(m wire.Method) { send(o.shared, o.number, m) }

// reply answers a method unless it has failed or the client wants no answer, and returns its error.
func (o *channelOutput) reply(err error, noWait bool, m wire.Method) error {
	if err == nil && !noWait {
		o.send(m)
	}
	return err
}

// appendContent adds a content header, and a message's body.
func (o *channelOutput) appendContent(frames *socket.Outgoing, properties []byte, m *message.Message) {
	frames.Buffer = wire.AppendContentHeader(frames.Buffer, o.number, uint64(m.BodySize()), properties)
	if m.Large == nil {
		frames.Buffer = wire.AppendBody(frames.Buffer, o.number, m.Body, o.frameMax)
		return
	}
	head := func(dst []byte, size int, _ bool) []byte {
		return wire.AppendFrameStart(dst, wire.FrameBody, o.number, size)
	}
	frames.AppendLarge(m.Large, socket.Framing{PartBytes: o.frameMax - wire.FrameOverhead, AppendHead: head, Tail: []byte{wire.FrameEnd}})
}
