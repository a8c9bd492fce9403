package raw

import (
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// TryNext returns the next method, or false once the socket is closed.
func (c *Conn) TryNext() (wire.Method, bool) {
	c.t.Helper()
	frame, open := c.nextOfType(wire.FrameMethod)
	if !open {
		return nil, false
	}
	m, err := wire.DecodeMethod(frame.Payload)
	if err != nil {
		c.t.Fatalf("the broker sent a bad method: %v", err)
	}
	return m, true
}

// Next returns the next method, on whichever channel.
func (c *Conn) Next() wire.Method {
	c.t.Helper()
	m, open := c.TryNext()
	if !open {
		c.t.Fatal("the broker closed the socket, want a method")
	}
	return m
}

// Expect returns the next method, which must be an M.
func Expect[M wire.Method](c *Conn) M {
	c.t.Helper()
	next := c.Next()
	m, ok := next.(M)
	if !ok {
		c.t.Fatalf("got %v %+v, want %T", next.ID(), next, m)
	}
	return m
}

// Call sends a method on channel 1 and returns its answer, which must be an M.
func Call[M wire.Method](c *Conn, request wire.Method) M {
	c.t.Helper()
	c.Send(request)
	return Expect[M](c)
}

// Content reads the header and body that follow a deliver, get-ok or return.
func (c *Conn) Content() (message.Properties, []byte) {
	c.t.Helper()
	var properties message.Properties
	size, encoded, err := wire.ParseContentHeader(c.contentFrame(wire.FrameHeader))
	if err == nil {
		err = properties.Parse(encoded)
	}
	if err != nil {
		c.t.Fatalf("the broker sent a bad content header: %v", err)
	}
	var body []byte
	for uint64(len(body)) < size {
		body = append(body, c.contentFrame(wire.FrameBody)...)
	}
	return properties, body
}

func (c *Conn) contentFrame(frameType byte) []byte {
	c.t.Helper()
	frame, open := c.nextOfType(frameType)
	if !open {
		c.t.Fatal("the broker closed the socket in the middle of a message")
	}
	return frame.Payload
}

func (c *Conn) nextOfType(frameType byte) (wire.Frame, bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		frame, open := c.readFrameBy(deadline)
		if !open || frame.Type == frameType {
			return frame, open
		}
		if frame.Type != wire.FrameHeartbeat {
			c.t.Fatalf("got a frame of type %d (%.80q), want type %d", frame.Type, frame.Payload, frameType)
		}
	}
}

// Close is what a channel.close or a connection.close says.
type Close struct {
	Connection bool
	Code       uint16
	Text       string
	Cause      wire.MethodID
}

// AwaitClose skips methods and messages up to the next close of either kind.
func (c *Conn) AwaitClose() Close {
	c.t.Helper()
	for {
		switch m := c.Next().(type) {
		case *wire.ChannelClose:
			return Close{false, m.ReplyCode, m.ReplyText, wire.MethodID(m.ClassID)<<16 | wire.MethodID(m.MethodID)}
		case *wire.ConnectionClose:
			return Close{true, m.ReplyCode, m.ReplyText, wire.MethodID(m.ClassID)<<16 | wire.MethodID(m.MethodID)}
		case *wire.BasicDeliver, *wire.BasicGetOk, *wire.BasicReturn:
			c.Content()
		}
	}
}
