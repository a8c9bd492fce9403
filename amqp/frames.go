package amqp

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// read waits for more bytes. It returns nil with none if the mailbox has work.
func (c *connection) read() error {
	c.pulse.reads.Add(1)
	before := len(c.in.unread())
	err := c.in.fill(c.socket)
	c.countBytes(len(c.in.unread())-before, 0)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.pulse.reads.Add(^uint64(0)) // The client has still said nothing.
		return nil
	}
	c.pulse.reads.Add(1)
	return err
}

// parse returns the next frame in the buffer. Its size is zero if there is none.
func (c *connection) parse() (wire.Frame, int, error) {
	// Like RabbitMQ, tolerate clients that leave the frame's own bytes out of frame_max.
	return wire.ParseFrame(c.in.unread(), c.frameMax+wire.FrameOverhead)
}

// readFrames is the life of an open connection.
func (c *connection) readFrames() error {
	for {
		c.now = time.Now().UnixMilli()
		if err := c.handleBuffered(); err != nil {
			return err
		}
		c.flush()
		if err := c.awaitReplies(); err != nil {
			return err
		}
		if c.mailbox.full.Load() {
			if err := c.runMailbox(); err != nil {
				return err
			}
		}
		if err := c.read(); err != nil {
			return err
		}
	}
}

// awaitReplies counts as waiting for the client, which is dead if it reads nothing for two heartbeats.
// It fails if the connection ends meanwhile, as the requests behind would take messages that nobody gets.
func (c *connection) awaitReplies() error {
	if !c.out.backlogged.Load() {
		return nil
	}
	c.pulse.reads.Add(1)
	c.out.awaitReplies()
	c.pulse.reads.Add(1)
	if c.aborted.Load() != nil {
		return net.ErrClosed
	}
	c.in.pinned = true
	defer func() { c.in.pinned = false }()
	method := c.method
	err := c.runMailbox()
	if err == nil {
		c.method = method
	}
	return err
}

func (c *connection) handleBuffered() error {
	for {
		c.method = 0
		frame, size, err := c.parse()
		if size == 0 {
			return err
		}
		c.in.skip(size)
		if frame.Channel == 0 || frame.Type == wire.FrameHeartbeat {
			err = c.handleOwnFrame(frame)
		} else {
			err = c.handleChannelFrame(frame)
		}
		if err != nil {
			return err
		}
	}
}

func errNotMethod() error {
	return wire.Errorf(wire.UnexpectedFrame, "expected method frame, got non method frame instead")
}

func (c *connection) handleOwnFrame(frame wire.Frame) error {
	switch {
	case frame.Type == wire.FrameHeartbeat && frame.Channel != 0:
		return wire.Errorf(wire.UnexpectedFrame, "type 8, all octets = <<>>")
	case frame.Type == wire.FrameHeartbeat:
		return nil
	case frame.Type != wire.FrameMethod:
		return errNotMethod()
	}
	method, err := c.decode(frame)
	switch method.(type) {
	case nil:
		return err
	case *wire.ConnectionClose:
		return errClosedByClient
	case *wire.ConnectionUpdateSecret:
		// The password was checked at login, and a deleted user is disconnected at once.
		c.out.send(0, &wire.ConnectionUpdateSecretOk{})
		return nil
	case *wire.ConnectionBlocked, *wire.ConnectionUnblocked:
		return nil
	}
	return wire.Errorf(wire.ChannelError, "unexpected method %s on channel 0", c.method)
}

func (c *connection) decode(frame wire.Frame) (wire.Method, error) {
	c.method, _ = wire.PeekMethodID(frame.Payload)
	return wire.DecodeMethod(frame.Payload)
}

func (c *connection) handleChannelFrame(frame wire.Frame) error {
	ch := c.last
	if ch == nil || ch.number != frame.Channel {
		if ch = c.channels[frame.Channel]; ch == nil {
			return c.openChannel(frame)
		}
		c.last = ch
	}
	if ch.closing {
		ch.handleWhileClosing(frame)
		return nil
	}
	err := ch.handle(frame)
	if err == nil {
		return nil
	}
	if refusal, refused := errors.AsType[*wire.Error](err); refused && !refusal.ClosesConnection() {
		ch.fail(refusal, c.method)
		return nil
	}
	return err
}

// flush hands on what the frames so far have gathered, and copies out what still points into the read buffer.
// Every channel's publishes go first: a client may republish on one channel and then ack on another.
func (c *connection) flush() {
	for _, ch := range c.dirty {
		ch.publisher.Flush()
	}
	for i := 0; i < len(c.dirty); i++ {
		ch := c.dirty[i]
		ch.dirty, c.dirty[i] = false, nil
		ch.flush()
	}
	c.dirty = c.dirty[:0]
}

// awaitAlarm blocks a publisher, reading nothing from it, until the alarm clears.
func (c *connection) awaitAlarm(reason string) error {
	c.flush()
	c.blocked.Store(true)
	defer c.blocked.Store(false)
	if c.client.wantsBlocked {
		c.out.send(0, &wire.ConnectionBlocked{Reason: reason})
	}
	// Its close would wait behind its unread publishes, but writing to a dead client fails.
	probe := time.NewTicker(time.Second)
	defer probe.Stop()
	for c.server.broker.Alarm() != "" {
		select {
		case <-probe.C:
			c.out.sendHeartbeat()
		case <-c.mailbox.signal:
		}
		if c.aborted.Load() != nil {
			return net.ErrClosed
		}
		c.in.pinned = true
		err := c.runMailbox()
		if c.in.pinned = false; err != nil {
			return err
		}
	}
	if c.client.wantsBlocked {
		c.out.send(0, &wire.ConnectionUnblocked{})
	}
	c.now = time.Now().UnixMilli()
	return nil
}
