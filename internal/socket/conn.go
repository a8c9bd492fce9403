package socket

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/stats"
)

var (
	// ErrPanic ends a connection that has met a bug.
	ErrPanic            = errors.New("the broker's log has the details")
	errHandshakeTimeout = errors.New("the handshake took too long")
)

// Handler speaks a protocol on a connection. All but Report run on the connection's goroutine, in this order.
type Handler interface {
	// Run does the handshake, and handles frames until the connection is to end.
	Run() error
	// Release gives back all that it holds in the broker, if it has a session.
	Release(cause error)
	// TakeLeave ends the connection as the protocol asks for that cause, and reports whether it had anything to say.
	TakeLeave(cause error) (said bool)
	// Report adds its channels and consumers, and counts the channels in the description. It is called under the output's lock.
	Report(described *stats.Connection, query stats.Query, report *stats.Report)
}

// Conn is one client, and implements broker.NamedClient. Its plain fields belong to its own goroutine.
type Conn struct {
	Server  *Server
	In      Input
	Out     Output
	Mailbox Mailbox
	Budget  Budget
	// Session is set by Open.
	Session *broker.Session

	transport transport
	origin    origin
	heartbeat heartbeat
	// handshake ends the connection unless Open comes first.
	handshake *time.Timer
	// These are set before the description is.
	handler  Handler
	protocol stats.Protocol
	// aborted points to the cause, which may be nil, once the socket has been closed.
	aborted atomic.Pointer[error]
	// description is set while the connection is open, and blocked while an alarm holds it up.
	description atomic.Pointer[stats.Connection]
	blocked     atomic.Bool
}

func newConn(s *Server, socket net.Conn) *Conn {
	c := &Conn{Server: s}
	c.transport.raw, c.transport.socket, c.transport.peer = socket, socket, socket.RemoteAddr().String()
	c.Budget.limit = max(2*s.Options.MaxMessageBytes, minBudgetBytes)
	c.Out.init(&c.transport, &c.heartbeat.activity, c.Abort)
	c.Mailbox.init(socket)
	return c
}

// Log returns a logger that names the client.
func (c *Conn) Log() *slog.Logger { return c.Server.Options.Logger.With("client", c.transport.peer) }

// serve is the connection's goroutine.
func (c *Conn) serve(l *Listener) {
	defer c.Abort(nil)
	defer c.In.shrink()
	c.Server.occupied.Add(1)
	c.handshake = time.AfterFunc(c.Server.Options.HandshakeTimeout, func() { c.Abort(errHandshakeTimeout) })
	err := c.guard(func() error { return c.run(l) })
	c.handshake.Stop()
	if cause := c.aborted.Load(); cause != nil && *cause != nil {
		err = *cause
	}
	panicked := c.guard(func() error {
		c.release(err)
		return nil
	})
	c.heartbeat.stop(&c.Server.ticks)
	c.Mailbox.close()
	c.Server.occupied.Add(-1)
	if panicked == nil {
		c.takeLeave(err)
	}
}

func (c *Conn) run(l *Listener) (err error) {
	options := &c.Server.Options
	if c.origin, err = c.transport.open(l, cmp.Or(options.TLSHandshakeTimeout, options.HandshakeTimeout)); err != nil {
		return err
	}
	if c.handler, err = l.Greet(c); err != nil {
		return err
	}
	return c.handler.Run()
}

// guard keeps a bug that one client meets from reaching the others.
func (c *Conn) guard(work func() error) (err error) {
	defer func() {
		if bug := recover(); bug != nil {
			c.Log().Error("panic in a connection", "panic", fmt.Sprint(bug), "stack", string(debug.Stack()))
			err = ErrPanic
		}
	}()
	return work()
}

func (c *Conn) release(cause error) {
	if c.Session == nil {
		return
	}
	defer c.Session.Close()
	defer c.unlist()
	if IsForced(cause) {
		c.Session.Evict()
	}
	c.handler.Release(cause)
}

// IsForced reports whether the broker or an operator is the cause of a connection's end, and not its client.
func IsForced(cause error) bool {
	refusal, refused := errors.AsType[*broker.Error](cause)
	return refused && refusal.Kind == broker.Disconnected
}

// takeLeave logs why a connection has been lost, unless its handler has words for that.
func (c *Conn) takeLeave(cause error) {
	switch {
	case c.handler != nil && c.handler.TakeLeave(cause):
	case errors.Is(cause, io.EOF) && c.Session == nil:
		c.Log().Debug("connection closed before it opened")
	case c.Session == nil:
		c.Log().Warn("connection lost", "reason", cause)
		c.HangUp()
	default:
		c.Log().Warn("connection lost", "reason", cause)
	}
}

// Abort closes the socket. Any goroutine may call it.
func (c *Conn) Abort(cause error) {
	if c.aborted.CompareAndSwap(nil, &cause) {
		_ = c.transport.raw.Close() // There is nobody left to tell.
		c.Out.discard()
		c.Mailbox.wake()
	}
}

// IsAborted reports whether the socket has been closed.
func (c *Conn) IsAborted() bool { return c.aborted.Load() != nil }

// StartHeartbeats has a frame sent whenever nothing else has been for some time, and the connection ended if the client is silent for another. Zero is never.
func (c *Conn) StartHeartbeats(frame []byte, sendAfter, deadAfter time.Duration) {
	c.Out.Locked(func() { c.Out.heartbeat = frame })
	c.heartbeat.start(&c.Server.ticks, sendAfter, deadAfter, c.onTick)
}

// onTick runs on the server's ticks.
func (c *Conn) onTick(clientDead, heartbeatDue bool) {
	if clientDead {
		go c.Abort(errMissedHeartbeats)
	}
	if heartbeatDue {
		c.Out.sendHeartbeat()
	}
	if c.In.grown.Load() {
		c.Mailbox.Post(func() error {
			c.In.shrink()
			return nil
		})
	}
}

// Disconnect implements broker.Client.
func (c *Conn) Disconnect(reason *broker.Error) {
	c.Mailbox.Post(func() error { return reason })
	c.Out.interrupt()
}

// AlarmChanged implements broker.Client.
func (c *Conn) AlarmChanged() {
	if watcher, watches := c.handler.(AlarmWatcher); watches {
		c.Mailbox.Post(watcher.AlarmChanged)
	}
	c.Mailbox.wake()
}

// AlarmWatcher is a Handler that holds publishers back by its protocol's credit, and goes on reading.
type AlarmWatcher interface {
	AlarmChanged() error
}

// Name implements broker.NamedClient.
func (c *Conn) Name() string {
	if description := c.description.Load(); description != nil {
		return description.Name
	}
	return ""
}

// Protocol implements broker.NamedClient.
func (c *Conn) Protocol() stats.Protocol { return c.protocol }
