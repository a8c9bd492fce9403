package amqp

import (
	"errors"
	"io"

	"github.com/warrenmq/warren/amqp/exception"
	"github.com/warrenmq/warren/amqp/wire"
)

// takeLeave logs why a connection has ended, and closes it as the protocol asks for that cause.
func (c *connection) takeLeave(cause error) {
	refusal, refused := exception.Of(cause)
	switch {
	case refused:
		c.log().Warn("closing a connection", "reason", refusal.Text)
		c.closeWith(refusal)
	case errors.Is(cause, errClosedByClient):
		c.log().Debug("connection closed")
		c.confirmClose()
	case errors.Is(cause, io.EOF) && c.session == nil:
		c.log().Debug("connection closed before it opened")
	case c.session == nil:
		c.log().Warn("connection lost", "reason", cause)
		c.hangUp()
	default:
		c.log().Warn("connection lost", "reason", cause)
	}
}

// confirmClose answers the client's connection.close, and leaves the socket
// open both ways until the client closes it. Some clients, such as amqplib,
// are still writing frames that their close overtook.
func (c *connection) confirmClose() {
	c.sendLast(&wire.ConnectionCloseOk{})
	c.transport.drain()
}

// closeWith sends connection.close, and waits a while for the answer.
func (c *connection) closeWith(reason *wire.Error) {
	c.sendLast(&wire.ConnectionClose{ReplyCode: reason.Code, ReplyText: reason.Text, ClassID: c.method.Class(), MethodID: c.method.Method()})
	switch c.awaitCloseReply() {
	case wire.IDConnectionClose:
		c.confirmClose()
	case wire.IDConnectionCloseOk:
		c.hangUp()
	}
}

// awaitCloseReply skips frames up to a close or a close-ok. It returns zero if neither comes in time.
func (c *connection) awaitCloseReply() wire.MethodID {
	c.transport.limitReads()
	for {
		frame, found, err := c.nextFrame()
		if err != nil {
			c.in.skip(len(c.in.unread()))
		}
		id, _ := wire.PeekMethodID(frame.Payload)
		if frame.Type == wire.FrameMethod && (id == wire.IDConnectionCloseOk || id == wire.IDConnectionClose) {
			return id
		}
		if found {
			continue
		}
		if err = c.in.fill(c.transport.socket); err != nil {
			return 0
		}
	}
}

// sendLast writes a last method, after all that is already waiting.
func (c *connection) sendLast(last wire.Method) {
	c.transport.limitWrites()
	c.out.send(0, last)
	c.out.awaitWritten()
}

// hangUp ends the broker's half of the stream, for a client that waits to see
// that, and takes what the client is still sending.
func (c *connection) hangUp() {
	c.transport.limitWrites()
	c.out.awaitWritten()
	c.transport.closeWrite()
	c.transport.drain()
}
