package amqpclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// closeTimeout is how long a close waits for the other side.
const closeTimeout = time.Second

// ErrClosed is the error of a connection or a channel that this side has closed.
var ErrClosed = errors.New("the connection is closed")

// Conn is a connection to a broker. It is safe for concurrent use.
type Conn struct {
	socket net.Conn
	// stream is the socket, or TLS over it.
	stream net.Conn
	in     input
	out    *output
	ctx    context.Context
	end    context.CancelCauseFunc

	// The handshake sets these.
	serverProperties message.Table
	frameMax         int
	channelMax       uint16
	heartbeat        time.Duration

	closing sync.Once
	blocked atomic.Pointer[string]
	// touched has the channels that the current read has brought something for. It is the reader's.
	touched []*Channel

	mu sync.Mutex
	// channels is nil once the reader has ended.
	channels    map[uint16]*Channel
	lastChannel uint16
}

func newConn(socket net.Conn, secure *tls.Config) *Conn {
	c := &Conn{socket: socket, stream: socket, channels: map[uint16]*Channel{}}
	if secure != nil {
		c.stream = tls.Client(socket, secure)
	}
	c.in.stream = c.stream
	c.out = newOutput(c.stream)
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// ServerProperties is what the broker says of itself.
func (c *Conn) ServerProperties() message.Table { return c.serverProperties }

// HasCapability reports whether the broker lists an extension of the protocol.
func (c *Conn) HasCapability(name string) bool {
	value, _ := c.serverProperties.Get("capabilities")
	capabilities, _ := value.AsTable()
	value, _ = capabilities.Get(name)
	has, _ := value.AsBool()
	return has
}

// IsLoopback reports whether the socket leads to a loopback address, or comes from one, whatever name was dialled.
func (c *Conn) IsLoopback() bool {
	local, _ := netip.ParseAddrPort(c.socket.LocalAddr().String())
	remote, _ := netip.ParseAddrPort(c.socket.RemoteAddr().String())
	return local.Addr().IsLoopback() || remote.Addr().IsLoopback()
}

// Blocked returns why the broker has stopped reading, or nothing. A broker says so only after a publish.
func (c *Conn) Blocked() string {
	if reason := c.blocked.Load(); reason != nil {
		return *reason
	}
	return ""
}

// Done closes when the connection has failed or been closed.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err says why Done is closed, or is nil.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Close ends the connection, and waits a moment for the broker to agree.
func (c *Conn) Close() {
	c.closing.Do(func() { c.out.send(0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess, ReplyText: "Goodbye"}) })
	select {
	case <-c.Done():
	case <-time.After(closeTimeout):
		c.Abort(ErrClosed)
	}
}

// Abort drops the connection. What the broker has not read is discarded, so that
// a blocked one does not later take messages that have been given up on.
func (c *Conn) Abort(reason error) {
	c.end(reason)
	if tcp, isTCP := c.socket.(*net.TCPConn); isTCP {
		_ = tcp.SetLinger(0) // It fails only if the socket is closed already, as does Close.
	}
	_ = c.socket.Close()
}

// read runs until the connection ends. Each channel has had all its callbacks before it is done.
func (c *Conn) read() {
	err := c.readFrames()
	c.report()
	c.end(err)
	_ = c.socket.Close() // It fails only if it is closed already.
	c.mu.Lock()
	channels := c.channels
	c.channels = nil
	c.mu.Unlock()
	for _, ch := range channels {
		ch.end(c.Err())
	}
}

func (c *Conn) readFrames() (err error) {
	defer func() {
		if bug := recover(); bug != nil {
			c.touched = nil
			err = fmt.Errorf("an internal error: %v", bug)
		}
	}()
	for {
		frame, found, err := c.in.next()
		switch {
		case err != nil:
			return protocolError("%v", err)
		case found:
			err = c.handle(frame)
		default:
			c.report()
			err = c.awaitBytes()
		}
		if err != nil {
			return err
		}
	}
}

// awaitBytes allows half as long again as the longest gap between a broker's heartbeats.
func (c *Conn) awaitBytes() error {
	silence := c.heartbeat * 3 / 2
	if silence > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(silence)) // If the socket is closed, the read says so.
	}
	err := c.in.fill()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the broker has sent nothing for %s", silence)
	}
	return err
}

// report runs the callbacks for what has been read.
func (c *Conn) report() {
	for _, ch := range c.touched {
		ch.receiver.report()
	}
	clear(c.touched)
	c.touched = c.touched[:0]
}

func (c *Conn) handle(frame wire.Frame) error {
	if frame.Type == wire.FrameHeartbeat {
		return nil
	}
	if frame.Channel == 0 {
		return c.handleOwn(frame)
	}
	if last := len(c.touched) - 1; last >= 0 && c.touched[last].number == frame.Channel && c.touched[last].Err() == nil {
		return c.touched[last].handle(frame)
	}
	c.mu.Lock()
	ch := c.channels[frame.Channel]
	c.mu.Unlock()
	if ch == nil {
		return nil // It is the answer to a close that crossed the broker's.
	}
	c.touched = append(c.touched, ch)
	return ch.handle(frame)
}

func (c *Conn) handleOwn(frame wire.Frame) error {
	method, err := decode(frame)
	if err != nil {
		return err
	}
	switch method := method.(type) {
	case *wire.ConnectionBlocked:
		c.blocked.Store(new(cmp.Or(method.Reason, "an alarm")))
	case *wire.ConnectionUnblocked:
		c.blocked.Store(nil)
	case *wire.ConnectionCloseOk:
		return ErrClosed
	case *wire.ConnectionClose:
		c.answerClose()
		return &wire.Error{Code: method.ReplyCode, Text: method.ReplyText}
	default:
		return unexpected(method)
	}
	return nil
}

// answerClose gives the writer a moment to take the answer, which a broker does not depend on.
func (c *Conn) answerClose() {
	c.out.send(0, &wire.ConnectionCloseOk{})
	if taken := c.out.crowded(1); taken != nil {
		select {
		case <-taken:
		case <-time.After(closeTimeout):
		}
	}
}

// register gives a channel the next free number. Numbers go round, so that a late frame finds no new owner.
func (c *Conn) register(ch *Channel) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channels == nil {
		return c.Err()
	}
	if len(c.channels) >= int(c.channelMax) {
		return fmt.Errorf("the broker allows a connection only %d channels", c.channelMax)
	}
	for {
		c.lastChannel = c.lastChannel%c.channelMax + 1
		if c.channels[c.lastChannel] == nil {
			break
		}
	}
	ch.number = c.lastChannel
	c.channels[ch.number] = ch
	return nil
}

func (c *Conn) unregister(ch *Channel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.channels, ch.number)
}

func decode(frame wire.Frame) (wire.Method, error) {
	if frame.Type != wire.FrameMethod {
		return nil, protocolError("content where a method is due")
	}
	method, err := wire.DecodeMethod(frame.Payload)
	if err != nil {
		return nil, protocolError("%v", err)
	}
	return method, nil
}

// protocolError is never a *wire.Error, which stands for what the broker has said.
func protocolError(format string, args ...any) error {
	return errors.New("the broker broke the protocol: " + fmt.Sprintf(format, args...))
}

func unexpected(method wire.Method) error { return protocolError("an unexpected %s", method.ID()) }
