package amqp

import (
	"errors"

	"github.com/warrenmq/warren/amqp/exception"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/socket"
)

func (c *connection) TakeLeave(cause error) (said bool) {
	if errors.Is(cause, socket.ErrPanic) {
		cause = wire.Errorf(wire.InternalError, "%v", cause)
	}
	if socket.IsForced(cause) {
		c.method = 0 // The frame in hand is not the cause.
	}
	switch refusal, refused := exception.Of(cause); {
	case refused:
		c.client.Log().Warn("closing a connection", "reason", refusal.Text)
		c.closeWith(refusal)
	case errors.Is(cause, errClosedByClient):
		c.client.Log().Debug("connection closed")
		c.confirmClose()
	default:
		return false
	}
	return true
}

// confirmClose answers the client's connection.close, and leaves the socket
// open both ways until the client closes it. Some clients, such as amqplib,
// are still writing frames that their close overtook.
func (c *connection) confirmClose() {
	c.client.SendLast(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
	c.client.Drain()
}

// closeWith sends connection.close, and waits a while for the answer.
func (c *connection) closeWith(reason *wire.Error) {
	closing := &wire.ConnectionClose{ReplyCode: reason.Code, ReplyText: reason.Text, ClassID: c.method.Class(), MethodID: c.method.Method()}
	c.client.SendLast(wire.AppendMethod(nil, 0, closing))
	var answer wire.MethodID
	c.client.ReadUntil(func() bool {
		answer = c.skipToClose()
		return answer != 0
	})
	switch answer {
	case wire.IDConnectionClose:
		c.confirmClose()
	case wire.IDConnectionCloseOk:
		c.client.HangUp()
	}
}

// skipToClose skips the frames that have been read, up to a close or a close-ok. It returns zero if neither is among them.
func (c *connection) skipToClose() wire.MethodID {
	for {
		frame, found, err := c.nextFrame()
		if err != nil {
			c.client.In.Skip(len(c.client.In.Unread()))
		}
		id, _ := wire.PeekMethodID(frame.Payload)
		if frame.Type == wire.FrameMethod && (id == wire.IDConnectionCloseOk || id == wire.IDConnectionClose) {
			return id
		}
		if !found {
			return 0
		}
	}
}
