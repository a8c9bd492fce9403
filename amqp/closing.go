package amqp

import (
	"crypto/tls"
	"io"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// closeTimeout bounds each wait of a closing connection for its client.
const closeTimeout = 3 * time.Second

// confirmClose answers the client's connection.close, and leaves the socket
// open both ways until the client closes it. Some clients, such as amqplib,
// are still writing frames that their close overtook.
func (c *connection) confirmClose() {
	c.finishOutput(&wire.ConnectionCloseOk{})
	c.drain()
}

// closeWith sends connection.close, and waits a while for the answer.
func (c *connection) closeWith(reason *wire.Error) {
	c.finishOutput(&wire.ConnectionClose{ReplyCode: reason.Code, ReplyText: reason.Text, ClassID: c.method.Class(), MethodID: c.method.Method()})
	switch c.awaitCloseReply() {
	case wire.IDConnectionClose:
		c.confirmClose()
	case wire.IDConnectionCloseOk:
		c.hangUp()
	}
}

// awaitCloseReply skips frames up to a close or a close-ok. It returns zero if neither comes in time.
func (c *connection) awaitCloseReply() wire.MethodID {
	_ = c.raw.SetReadDeadline(time.Now().Add(closeTimeout)) // A closed socket fails the read below.
	for {
		frame, size, err := c.parse()
		c.in.skip(size)
		if err != nil {
			c.in.skip(len(c.in.unread()))
		}
		id, _ := wire.PeekMethodID(frame.Payload)
		if frame.Type == wire.FrameMethod && (id == wire.IDConnectionCloseOk || id == wire.IDConnectionClose) {
			return id
		}
		if size == 0 && c.in.fill(c.socket) != nil {
			return 0
		}
	}
}

// finishOutput sends a last method, after all that is already waiting.
func (c *connection) finishOutput(last wire.Method) {
	_ = c.raw.SetWriteDeadline(time.Now().Add(closeTimeout)) // A closed socket fails the write.
	c.out.send(0, last)
	c.out.finish()
}

// hangUp ends the broker's half of the stream, for a client that waits to see
// that, and takes what the client is still sending.
func (c *connection) hangUp() {
	// A failure of any of these means that the client has gone, which drain finds too.
	_ = c.raw.SetWriteDeadline(time.Now().Add(closeTimeout))
	c.out.finish()
	if secured, isTLS := c.socket.(*tls.Conn); isTLS {
		_ = secured.CloseWrite()
	}
	if socket, canHalfClose := c.raw.(interface{ CloseWrite() error }); canHalfClose {
		_ = socket.CloseWrite()
	}
	c.drain()
}

// drain discards input until the client closes, or for closeTimeout. Closing a
// socket with unread bytes resets it, which fails the client's writes and can
// cost it the broker's last words.
func (c *connection) drain() {
	_ = c.raw.SetReadDeadline(time.Now().Add(closeTimeout)) // A closed socket fails the read below.
	_, _ = io.Copy(io.Discard, c.socket)                    // However it ends, the socket is closed next.
}
