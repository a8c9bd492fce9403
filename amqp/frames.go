package amqp

import (
	"time"

	"github.com/warrenmq/warren/amqp/exception"
	"github.com/warrenmq/warren/amqp/wire"
)

var errNotMethod = wire.Errorf(wire.UnexpectedFrame, "expected method frame, got non method frame instead")

// readFrames is the life of an open connection.
func (c *connection) readFrames() error {
	for {
		c.now = time.Now().UnixMilli()
		if err := c.handleBuffered(); err != nil {
			return err
		}
		if err := c.flushAndRead(); err != nil {
			return err
		}
	}
}

func (c *connection) flushAndRead() error {
	c.method = 0
	if c.keepsGathering() {
		return c.client.ReadBriefly()
	}
	c.flush()
	if err := c.client.AwaitReplies(); err != nil {
		return err
	}
	return c.client.Read()
}

// keepsGathering reports whether the publishes so far are to share their batches with those of the next read.
// That pays while the client sends a burst, and spreads its messages over many queues.
func (c *connection) keepsGathering() bool {
	if !c.client.In.IsStreaming() || len(c.dirty) != 1 || c.client.Out.IsBacklogged() {
		return false
	}
	ch := c.dirty[0]
	if ch.settler.hasPending() || !ch.publisher.toBroker.KeepGathering() {
		return false
	}
	ch.assembler.detach()
	return c.client.IsInBurst()
}

// nextFrame takes a frame from the buffer, if that has a whole one. It lasts until the next read.
func (c *connection) nextFrame() (frame wire.Frame, found bool, err error) {
	// Like RabbitMQ, tolerate clients that leave the frame's own bytes out of frame_max.
	frame, size, err := wire.ParseFrame(c.client.In.Unread(), c.terms.frameMax+wire.FrameOverhead)
	c.client.In.Skip(size)
	return frame, size > 0, err
}

func (c *connection) decode(frame wire.Frame) (wire.Method, error) {
	if frame.Type != wire.FrameMethod {
		return nil, errNotMethod
	}
	c.method, _ = wire.PeekMethodID(frame.Payload)
	return wire.DecodeMethod(frame.Payload)
}

func (c *connection) handleBuffered() error {
	for {
		c.method = 0
		frame, found, err := c.nextFrame()
		switch {
		case !found:
			return err
		case frame.Type == wire.FrameHeartbeat && frame.Channel != 0:
			err = wire.Errorf(wire.UnexpectedFrame, "type 8, all octets = <<>>")
		case frame.Type == wire.FrameHeartbeat:
		case frame.Channel == 0:
			err = c.handleOwnFrame(frame)
		default:
			err = c.handleChannelFrame(frame)
		}
		if err != nil {
			return err
		}
	}
}

func (c *connection) handleOwnFrame(frame wire.Frame) error {
	method, err := c.decode(frame)
	if err != nil {
		return err
	}
	switch method := method.(type) {
	case *wire.ConnectionClose:
		return errClosedByClient
	case *wire.ConnectionUpdateSecret:
		if err := c.client.Session.Renew(method.NewSecret); err != nil {
			return err
		}
		c.send(&wire.ConnectionUpdateSecretOk{})
		return nil
	case *wire.ConnectionBlocked, *wire.ConnectionUnblocked:
		return nil
	}
	return wire.Errorf(wire.ChannelError, "unexpected method %s on channel 0", c.method)
}

// handleChannelFrame returns only the errors that close the whole connection.
func (c *connection) handleChannelFrame(frame wire.Frame) error {
	if c.last == nil || c.last.number != frame.Channel {
		c.last = c.channels[frame.Channel]
	}
	ch := c.last
	if ch == nil {
		return c.openChannel(frame)
	}
	err := ch.handle(frame)
	if err == nil {
		return nil
	}
	if refusal, refused := exception.Of(err); refused && !refusal.ClosesConnection() {
		ch.fail(refusal, c.method)
		return nil
	}
	return err
}

// openChannel takes a frame on a channel that is not open.
func (c *connection) openChannel(frame wire.Frame) error {
	method, err := c.decode(frame)
	if err != nil {
		return err
	}
	if method.ID() == wire.IDChannelCloseOk {
		return nil // Both sides closed at once.
	}
	if method.ID() != wire.IDChannelOpen {
		return wire.Errorf(wire.ChannelError, "expected 'channel.open'")
	}
	c.method = 0 // RabbitMQ names no method in the refusals below.
	if limit := c.terms.channelMax; len(c.channels) >= limit {
		return wire.Errorf(wire.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), limit)
	}
	if err = c.client.OpenChannel(frame.Channel); err != nil {
		return err
	}
	ch := newChannel(c, frame.Channel)
	c.client.Out.Locked(func() { c.channels[ch.number] = ch })
	ch.out.send(&wire.ChannelOpenOk{})
	return nil
}

// removeChannel frees the number of a channel that has been released.
func (c *connection) removeChannel(ch *channel) {
	c.client.Out.Locked(func() { delete(c.channels, ch.number) })
	c.last = nil
	c.client.CloseChannel(ch.number)
}

// markDirty has a channel flushed at the end of the present read.
func (c *connection) markDirty(ch *channel) {
	if !ch.dirty {
		ch.dirty = true
		c.dirty = append(c.dirty, ch)
	}
}

// flush hands on what the frames so far have gathered, and copies out what still points into the read buffer.
// Every channel's publishes go first: a client may republish on one channel and then ack on another.
func (c *connection) flush() {
	for _, ch := range c.dirty {
		ch.publisher.flush()
	}
	for _, ch := range c.dirty {
		ch.dirty = false
		ch.flush()
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
}

// awaitAlarm blocks a publisher until the alarm clears.
func (c *connection) awaitAlarm(reason string) error {
	c.flush()
	if c.terms.wantsBlocked {
		c.send(&wire.ConnectionBlocked{Reason: reason})
	}
	if err := c.client.AwaitAlarm(); err != nil {
		return err
	}
	if c.terms.wantsBlocked {
		c.send(&wire.ConnectionUnblocked{})
	}
	c.now = time.Now().UnixMilli()
	return nil
}
