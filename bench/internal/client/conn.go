// Package client is the least AMQP client that a load generator needs: one
// channel, and the frames themselves, so that callers can work in batches.
//
// One goroutine at a time may read from a Conn; any may write to it.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// Channel is the number of a connection's only channel.
const Channel = 1

const (
	maxFrameBytes   = 128 << 10
	readBufferBytes = 2 * maxFrameBytes
)

// ErrInterrupted is what Read returns, once, after Interrupt.
var ErrInterrupted = errors.New("read interrupted")

// Conn is a connection with one open channel.
type Conn struct {
	socket   net.Conn
	abort    context.CancelFunc
	frameMax int
	broker   string

	// The reader's.
	buffer       []byte
	unparsed     []byte        // A part of buffer.
	silenceLimit time.Duration // Zero if there is none.

	writing     sync.Mutex
	interrupted atomic.Bool
	blockedBy   atomic.Pointer[string]
}

// Broker returns the product and version that the broker announced.
func (c *Conn) Broker() string { return c.broker }

// FrameMax returns the largest frame that may be sent.
func (c *Conn) FrameMax() int { return c.frameMax }

// Blocked reports whether the broker has stopped taking messages, and why.
func (c *Conn) Blocked() (reason string, blocked bool) {
	if reason := c.blockedBy.Load(); reason != nil {
		return *reason, true
	}
	return "", false
}

// Write sends whole frames.
func (c *Conn) Write(frames []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.socket.Write(frames)
	return err
}

// Send sends a method on the channel.
func (c *Conn) Send(m wire.Method) error { return c.Write(wire.AppendMethod(nil, Channel, m)) }

// Read waits for more bytes. It ends the life of the frames that Next returned.
func (c *Conn) Read() error {
	var deadline time.Time
	if c.silenceLimit > 0 {
		deadline = time.Now().Add(c.silenceLimit)
	}
	// Interrupt sets its flag and then its deadline, so this order misses neither.
	if err := c.socket.SetReadDeadline(deadline); err != nil {
		return fmt.Errorf("connection lost: %w", err)
	}
	if c.interrupted.Swap(false) {
		return ErrInterrupted
	}
	kept := copy(c.buffer, c.unparsed)
	n, err := c.socket.Read(c.buffer[kept:])
	c.unparsed = c.buffer[:kept+n]
	switch {
	case err == nil || n > 0:
		return nil
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("connection lost: %w", err)
	case c.interrupted.Swap(false):
		return ErrInterrupted
	case deadline.IsZero() || time.Now().Before(deadline):
		return nil // The deadline of an Interrupt that has been reported already.
	}
	return fmt.Errorf("the broker has sent nothing for %s", c.silenceLimit)
}

// Interrupt makes the current or next Read return ErrInterrupted.
func (c *Conn) Interrupt() {
	c.interrupted.Store(true)
	_ = c.socket.SetReadDeadline(time.Now()) // On a closed socket Read fails anyway.
}

// Next returns the next frame that has been read, or false if Read is needed.
// It deals with heartbeats and blocking itself, and turns a close into an error
// that wraps the broker's [*wire.Error].
func (c *Conn) Next() (wire.Frame, bool, error) {
	for {
		frame, n, err := wire.ParseFrame(c.unparsed, maxFrameBytes)
		if n == 0 {
			return frame, false, err
		}
		c.unparsed = c.unparsed[n:]
		switch frame.Type {
		case wire.FrameHeader, wire.FrameBody:
			return frame, true, nil
		case wire.FrameMethod:
			switch id, _ := wire.PeekMethodID(frame.Payload); id {
			case wire.IDConnectionClose, wire.IDChannelClose, wire.IDConnectionBlocked, wire.IDConnectionUnblocked:
				if err := c.obey(frame.Payload); err != nil {
					return frame, false, err
				}
			default:
				return frame, true, nil
			}
		}
	}
}

func (c *Conn) obey(payload []byte) error {
	m, err := wire.DecodeMethod(payload)
	switch m := m.(type) {
	case *wire.ConnectionBlocked:
		c.blockedBy.Store(&m.Reason)
	case *wire.ConnectionUnblocked:
		c.blockedBy.Store(nil)
	case *wire.ConnectionClose:
		return c.closedByBroker("connection", m.ReplyCode, m.ReplyText, wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
	case *wire.ChannelClose:
		farewell := wire.AppendMethod(nil, Channel, &wire.ChannelCloseOk{})
		farewell = wire.AppendMethod(farewell, 0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess})
		return c.closedByBroker("channel", m.ReplyCode, m.ReplyText, farewell)
	}
	return err
}

func (c *Conn) closedByBroker(what string, code uint16, text string, farewell []byte) error {
	// The farewell is a courtesy, which must not wait behind a stuck writer.
	if c.socket.SetWriteDeadline(time.Now().Add(time.Second)) == nil {
		_ = c.Write(farewell)
	}
	return fmt.Errorf("the broker closed the %s: %d %w", what, code, &wire.Error{Code: code, Text: text})
}

// await skips frames up to the next method of type M, and returns it.
func await[M wire.Method](c *Conn) (M, error) {
	var none M
	for {
		frame, ok, err := c.Next()
		if err == nil && !ok {
			err = c.Read()
		}
		if err != nil && !errors.Is(err, ErrInterrupted) {
			return none, err
		}
		if id, _ := wire.PeekMethodID(frame.Payload); ok && frame.Type == wire.FrameMethod && id == none.ID() {
			m, err := wire.DecodeMethod(frame.Payload)
			reply, _ := m.(M)
			return reply, err
		}
	}
}

// Call sends a request on the channel and awaits its reply, of type M.
func Call[M wire.Method](c *Conn, request wire.Method) (M, error) {
	return call[M](c, Channel, request)
}

func call[M wire.Method](c *Conn, channel uint16, request wire.Method) (M, error) {
	// If the write fails so does the read, and it may find the broker's reason.
	_ = c.Write(wire.AppendMethod(nil, channel, request))
	return await[M](c)
}

// Close returns once the broker has taken all that was sent.
func (c *Conn) Close() error {
	defer c.Abort()
	if _, err := Call[*wire.ChannelCloseOk](c, &wire.ChannelClose{ReplyCode: wire.ReplySuccess}); err != nil {
		return err
	}
	_, err := call[*wire.ConnectionCloseOk](c, 0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess})
	return err
}

// Abort drops the connection, failing any Read or Write. It may be repeated.
func (c *Conn) Abort() { c.abort() }
