// Package raw is an AMQP client that sends and reads single frames, for what a
// real client cannot send or does not show. Whatever goes wrong fails the test.
package raw

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// patience bounds each read and write, so that a hang fails its own test.
const patience = 20 * time.Second

// Conn is a connection. One goroutine may read from it while another writes to
// its Socket.
type Conn struct {
	Socket   net.Conn
	FrameMax int // Enforced on frames read, and used to split bodies.

	t      testing.TB
	uri    amqp.URI
	unread []byte
}

// Connect opens a socket to the broker at an AMQP URL, and sends nothing.
func Connect(t testing.TB, url string) *Conn {
	t.Helper()
	uri, err := amqp.ParseURI(url)
	if err != nil {
		t.Fatal(err)
	}
	socket, err := net.DialTimeout("tcp", address(uri), patience)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return &Conn{Socket: socket, t: t, uri: uri}
}

// Write sends bytes as they are.
func (c *Conn) Write(data []byte) {
	c.t.Helper()
	_ = c.Socket.SetWriteDeadline(time.Now().Add(patience))
	if _, err := c.Socket.Write(data); err != nil {
		c.t.Fatalf("write: %v", err)
	}
}

// Send sends methods on channel 1.
func (c *Conn) Send(methods ...wire.Method) {
	c.t.Helper()
	for _, m := range methods {
		c.SendOn(1, m)
	}
}

// SendOn sends a method on any channel.
func (c *Conn) SendOn(channel uint16, m wire.Method) {
	c.t.Helper()
	c.Write(wire.AppendMethod(nil, channel, m))
}

// Publish sends a message on channel 1.
func (c *Conn) Publish(m *wire.BasicPublish, properties message.Properties, body []byte) {
	c.t.Helper()
	frames := wire.AppendMethod(nil, 1, m)
	frames = wire.AppendContentHeader(frames, 1, uint64(len(body)), properties.Append(nil))
	c.Write(wire.AppendBody(frames, 1, body, c.FrameMax))
}

// Frame encodes a frame around any payload.
func Frame(frameType byte, channel uint16, payload []byte) []byte {
	return slices.Concat(wire.AppendFrameStart(nil, frameType, channel, len(payload)), payload, []byte{wire.FrameEnd})
}

// Headers returns properties that hold only a headers table.
func Headers(table message.Table) message.Properties {
	return message.Properties{Flags: message.FlagHeaders, Headers: message.AppendTable(nil, table)}
}

// ReadFrame returns the next frame, heartbeats included, or false once the
// broker has closed the socket.
func (c *Conn) ReadFrame() (wire.Frame, bool) {
	c.t.Helper()
	return c.readFrameBy(time.Now().Add(patience))
}

func (c *Conn) readFrameBy(deadline time.Time) (wire.Frame, bool) {
	c.t.Helper()
	for {
		frame, n, err := wire.ParseFrame(c.unread, c.FrameMax)
		if err != nil {
			c.t.Fatalf("the broker sent a bad frame: %v", err)
		}
		if n > 0 {
			c.unread = c.unread[n:]
			return frame, true
		}
		if !c.fill(deadline) {
			return wire.Frame{}, false
		}
	}
}

// ReadToEnd returns every byte up to the socket's close.
func (c *Conn) ReadToEnd() []byte {
	c.t.Helper()
	for deadline := time.Now().Add(patience); c.fill(deadline); {
	}
	return c.unread
}

func (c *Conn) fill(deadline time.Time) bool {
	c.t.Helper()
	_ = c.Socket.SetReadDeadline(deadline)
	c.unread = slices.Grow(c.unread, 32<<10)
	n, err := c.Socket.Read(c.unread[len(c.unread):cap(c.unread)])
	c.unread = c.unread[:len(c.unread)+n]
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the broker neither answered nor closed the socket within %v", patience)
	}
	return n > 0
}
