//go:build external && linux

package differential

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// event is something that a broker sent unasked, or the message of a get.
type event struct {
	channel uint16
	method  wire.Method
	// content is set for a delivery, a get or a return.
	content *content
}

// content is a message's properties and body.
type content struct {
	// properties.Headers is not used: headers has them, decoded.
	properties message.Properties
	headers    message.Table
	body       string
}

// reply is a broker's answer to a request, as text that can be compared.
type reply struct {
	text string
	// closed says that the broker refused the request and closed the channel.
	closed bool
}

// connection is a synchronous AMQP client. It reads only while it waits for a
// reply, so every event that precedes the reply has been noted by then.
type connection struct {
	t      testing.TB
	socket *raw.Conn
	events []event
}

func dial(t testing.TB, url string) *connection {
	capabilities := []string{"consumer_cancel_notify", "basic.nack", "publisher_confirms"}
	return &connection{t: t, socket: raw.Dial(t, url, raw.Options{Capabilities: capabilities})}
}

func (c *connection) close() {
	c.call(0, &wire.ConnectionClose{ReplyCode: 200})
	_ = c.socket.Socket.Close() // The broker has answered, so nothing is lost.
}

// send writes methods at once, and waits for nothing.
func (c *connection) send(channel uint16, methods ...wire.Method) {
	var frames []byte
	for _, method := range methods {
		frames = wire.AppendMethod(frames, channel, method)
	}
	c.socket.Write(frames)
}

func (c *connection) publish(channel uint16, method *wire.BasicPublish, msg content) {
	properties := msg.properties
	properties.Flags &^= message.FlagHeaders
	if len(msg.headers) > 0 {
		properties.Flags |= message.FlagHeaders
		properties.Headers = message.AppendTable(nil, msg.headers)
	}
	frames := wire.AppendMethod(nil, channel, method)
	frames = wire.AppendContentHeader(frames, channel, uint64(len(msg.body)), properties.Append(nil))
	c.socket.Write(wire.AppendBody(frames, channel, []byte(msg.body), c.socket.FrameMax))
}

func (c *connection) call(channel uint16, request wire.Method) reply {
	c.send(channel, request)
	return describeReply(c.await(channel))
}

// flush returns once the channel has handled all that was sent on it.
func (c *connection) flush(channel uint16) reply {
	return c.call(channel, &wire.ExchangeDeclare{Exchange: "amq.direct", Passive: true})
}

// await returns the next reply on a channel, and notes the events before it.
func (c *connection) await(channel uint16) wire.Method {
	for {
		from, method := c.next()
		switch method.(type) {
		case *wire.BasicDeliver, *wire.BasicReturn:
			c.events = append(c.events, event{from, method, c.readContent()})
			continue
		case *wire.BasicCancel:
			c.events = append(c.events, event{from, method, nil})
			continue
		case *wire.BasicGetOk:
			c.events = append(c.events, event{from, method, c.readContent()})
		case *wire.ChannelClose:
			c.send(from, &wire.ChannelCloseOk{})
		}
		if from != channel {
			c.t.Fatalf("waiting on channel %d, got %v %+v on channel %d", channel, method.ID(), method, from)
		}
		return method
	}
}

func (c *connection) next() (uint16, wire.Method) {
	frame, open := c.socket.ReadFrame()
	if !open {
		c.t.Fatal("the broker closed the socket")
	}
	method, err := wire.DecodeMethod(frame.Payload)
	if err != nil {
		c.t.Fatal(err)
	}
	return frame.Channel, method
}

func (c *connection) readContent() *content {
	properties, body := c.socket.Content()
	headers, err := message.DecodeTable(properties.Headers)
	if err != nil {
		c.t.Fatal(err)
	}
	// The properties point into the socket's buffer.
	msg := &content{headers: headers, body: string(body)}
	if err := msg.properties.Parse(properties.Append(nil)); err != nil {
		c.t.Fatal(err)
	}
	return msg
}

func describeReply(method wire.Method) reply {
	switch m := method.(type) {
	case *wire.ChannelClose:
		cause := wire.MethodID(m.ClassID)<<16 | wire.MethodID(m.MethodID)
		return reply{text: fmt.Sprintf("%d %s, from %v", m.ReplyCode, m.ReplyText, cause), closed: true}
	case *wire.QueueDeclareOk:
		return reply{text: fmt.Sprintf("%v, %d messages", m.ID(), m.MessageCount)}
	case *wire.QueuePurgeOk:
		return reply{text: fmt.Sprintf("%v, %d messages", m.ID(), m.MessageCount)}
	case *wire.QueueDeleteOk:
		return reply{text: fmt.Sprintf("%v, %d messages", m.ID(), m.MessageCount)}
	}
	return reply{text: method.ID().String()}
}
