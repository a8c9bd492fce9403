// Package client is an AMQP 1.0 client with one session, for shovels and benchmarks. It passes messages as their bytes.
package client

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
)

const (
	maxFrameBytes = 128 << 10
	// window is the session's for incoming transfers. Credit is the tighter limit.
	window = 1 << 20
	// flushBytes is how much a sender gathers before it writes.
	flushBytes = 128 << 10
	// closePatience bounds the wait for the broker's side of a close.
	closePatience = 2 * time.Second
)

// ErrClosed is why a connection or a link has ended that the caller closed.
var ErrClosed = errors.New("closed by the client")

// Config says how to connect.
type Config struct {
	Address string
	// Hostname is sent in the open, and SASLHostname in the login.
	Hostname, SASLHostname string
	// Mechanism is PLAIN, ANONYMOUS or EXTERNAL.
	Mechanism, User, Password string
	TLS                       *tls.Config
	// Timeout bounds the handshake. The connection fails after a silence of twice Heartbeat, unless that is zero.
	Timeout, Heartbeat time.Duration
	Container          string
	Properties         amqptype.Value
	// BeforeLogin, if set, may refuse the broker's address.
	BeforeLogin func(net.Addr) error
	// MaxMessageBytes bounds a delivery.
	MaxMessageBytes int
}

// Conn is a connection. It is safe for concurrent use. Its callbacks run on its own goroutine.
type Conn struct {
	config *Config
	socket net.Conn
	in     *bufio.Reader
	// Open is the broker's.
	Open frame.Open
	ctx  context.Context
	end  context.CancelCauseFunc

	// writing is held across a write, and guards spare.
	writing sync.Mutex
	spare   []byte

	mu      sync.Mutex
	changed sync.Cond
	out     []byte
	// links are by their handles here, and byRemote by the broker's.
	links, byRemote map[uint32]*Link
	// room is what is left of the broker's window.
	nextIncoming, nextOutgoing, nextDelivery, room uint32
}

// Dial logs in, and begins the session.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", config.Address)
	if err != nil {
		return nil, err
	}
	if config.TLS != nil {
		socket = tls.Client(socket, config.TLS)
	}
	c := &Conn{config: &config, socket: socket, links: map[uint32]*Link{}, byRemote: map[uint32]*Link{}}
	c.in, c.changed.L = bufio.NewReaderSize(socket, 2*maxFrameBytes), &c.mu
	c.ctx, c.end = context.WithCancelCause(context.Background())
	stop := context.AfterFunc(ctx, func() { c.Abort(context.Cause(ctx)) })
	err = c.handshake()
	if stop(); err != nil {
		c.Abort(err)
		return nil, c.Err()
	}
	go c.read()
	go c.keepAlive()
	return c, nil
}

func (c *Conn) handshake() error {
	if err := c.logIn(); err != nil {
		return err
	}
	open := frame.Open{
		Container: c.config.Container, Hostname: c.config.Hostname, MaxFrameBytes: maxFrameBytes,
		IdleMillis: uint32(c.config.Heartbeat.Milliseconds()), Properties: c.config.Properties,
	}
	begin := frame.Begin{IncomingWindow: window, HandleMax: math.MaxUint16}
	fields, err := c.exchange(frame.AMQPHeader, frame.CodeOpen, open.Encode(), begin.Encode())
	if err == nil {
		c.Open, err = frame.DecodeOpen(slices.Clone(fields))
	}
	if err == nil {
		fields, err = c.exchange("", frame.CodeBegin)
	}
	if err == nil {
		begin, err = frame.DecodeBegin(fields)
	}
	c.Open.MaxFrameBytes = min(max(c.Open.MaxFrameBytes, frame.MinMaxBytes), maxFrameBytes)
	c.nextIncoming, c.room = begin.NextOutgoingID, begin.IncomingWindow
	return err
}

func (c *Conn) logIn() error {
	config := c.config
	if config.BeforeLogin != nil {
		if err := config.BeforeLogin(c.socket.RemoteAddr()); err != nil {
			return err
		}
	}
	if _, err := c.exchange(frame.SASLHeader, frame.CodeSASLMechanisms); err != nil {
		return err
	}
	var response string
	if config.Mechanism == "PLAIN" {
		response = "\x00" + config.User + "\x00" + config.Password
	}
	login := amqptype.Composite(frame.CodeSASLInit, amqptype.Symbol(config.Mechanism), amqptype.Binary(response), amqptype.String(config.SASLHostname))
	fields, err := c.exchange("", frame.CodeSASLOutcome, login)
	if outcome := fields.Items(); err == nil && outcome.Next().Bits() != 0 {
		return frame.Errorf(frame.UnauthorizedAccess, "the %s login was refused", config.Mechanism)
	}
	return err
}

// exchange sends any protocol header and some frames, and returns the fields of the broker's next.
func (c *Conn) exchange(header string, wanted uint64, performatives ...amqptype.Value) (amqptype.Value, error) {
	c.out = append(c.out, header...)
	c.Send(performatives...)
	if answer, err := c.in.Peek(len(header)); err != nil || string(answer) != header {
		return nil, cmp.Or(err, fmt.Errorf("the broker does not speak AMQP 1.0 with SASL: its protocol header is %q", answer))
	}
	_, _ = c.in.Discard(len(header)) // They have been read.
	var f frame.Frame
	for f.Code == 0 {
		if err := c.next(&f); err != nil {
			return nil, err
		}
	}
	if f.Code != wanted {
		return nil, errEnded(&f)
	}
	return f.Fields, nil
}

func errEnded(f *frame.Frame) error {
	fields := f.Fields.Items()
	if reason := frame.DecodeErrorField(fields.Next()); reason != nil {
		return reason
	}
	return fmt.Errorf("the broker has ended the connection with performative 0x%x", f.Code)
}

// next reads a frame, which lasts until the next call.
func (c *Conn) next(f *frame.Frame) error {
	for {
		buffered, _ := c.in.Peek(c.in.Buffered()) // That much is there.
		size, err := f.Parse(buffered, maxFrameBytes)
		if err != nil || size > 0 {
			_, _ = c.in.Discard(size)
			return err
		}
		c.endRead()
		if c.config.Heartbeat > 0 {
			_ = c.socket.SetReadDeadline(time.Now().Add(2 * c.config.Heartbeat)) // A closed socket fails the read.
		}
		if _, err = c.in.Peek(len(buffered) + 1); err != nil {
			return err
		}
	}
}

func (c *Conn) keepAlive() {
	if c.Open.IdleMillis == 0 {
		return
	}
	for ticks := time.Tick(max(time.Duration(c.Open.IdleMillis)*time.Millisecond/2, 50*time.Millisecond)); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticks:
		}
		c.mu.Lock()
		c.out = append(c.out, frame.Heartbeat...)
		c.mu.Unlock()
		c.Flush()
	}
}

// Send writes some performatives, after all that has been gathered.
func (c *Conn) Send(performatives ...amqptype.Value) {
	c.mu.Lock()
	for _, p := range performatives {
		c.out = frame.Append(c.out, 0, p)
	}
	c.mu.Unlock()
	c.Flush()
}

// Flush writes what has been gathered. A failure ends the connection.
func (c *Conn) Flush() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	c.out, c.spare = c.spare[:0], c.out
	c.mu.Unlock()
	if len(c.spare) == 0 {
		return
	}
	if _, err := c.socket.Write(c.spare); err != nil {
		c.Abort(err)
	}
}

// await waits for a condition, or the end of ctx or the connection. The caller holds the lock.
func (c *Conn) await(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, c.wake)()
	for !holds() {
		if err := cmp.Or(c.Err(), context.Cause(ctx)); err != nil {
			return err
		}
		c.changed.Wait()
	}
	return nil
}

func (c *Conn) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
}

// Done closes when the connection has ended, and Err then says why.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err is nil while it works.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Abort closes the socket.
func (c *Conn) Abort(cause error) {
	c.end(cause)
	_ = c.socket.Close() // There is nobody left to tell.
	c.wake()
}

// Close waits a while for the broker to agree.
func (c *Conn) Close() {
	defer time.AfterFunc(closePatience, func() { c.Abort(ErrClosed) }).Stop()
	c.Send(amqptype.Composite(frame.CodeClose))
	<-c.Done()
}
