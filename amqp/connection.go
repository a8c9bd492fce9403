package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/exception"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/stats"
)

// errClosedByClient ends a connection whose client sent connection.close.
var errClosedByClient = errors.New("closed by the client")

// connection is one client, and implements broker.NamedClient. Its plain fields belong to its own goroutine.
type connection struct {
	server    *Server
	transport transport
	in        input
	out       output
	mailbox   mailbox
	heartbeat heartbeat

	// The handshake sets these.
	session *broker.Session
	terms   terms

	// channels is changed under the output's lock, and last is the one that had the last frame.
	channels map[uint16]*channel
	last     *channel
	// dirty has the channels with publishes, acks or half a message from the present read.
	dirty  []*channel
	budget byteBudget
	// now is when the present read returned, in Unix milliseconds.
	now int64
	// method is the one being handled, to name in a close.
	method wire.MethodID

	// aborted points to the cause, which may be nil, once the socket has been closed.
	aborted atomic.Pointer[error]
	// description is set while the connection is open, and blocked while an alarm holds it up.
	description atomic.Pointer[stats.Connection]
	blocked     atomic.Bool
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{server: s, channels: map[uint16]*channel{}}
	c.transport.raw, c.transport.socket, c.transport.peer = socket, socket, socket.RemoteAddr().String()
	c.terms.frameMax = int(min(cmp.Or(s.options.InitialFrameMax, s.options.FrameMax), MaxFrameMax))
	c.budget.limit = max(2*s.options.MaxMessageBytes, minBudgetBytes)
	c.out.init(&c.transport, &c.heartbeat.activity, c.abort)
	c.mailbox.init(socket)
	return c
}

func (c *connection) log() *slog.Logger {
	return c.server.options.Logger.With("client", c.transport.peer)
}

// serve is the connection's goroutine.
func (c *connection) serve(l *Listener) {
	defer c.abort(nil)
	defer c.in.shrink()
	c.server.occupied.Add(1)
	err := c.guard(func() error {
		if err := (handshake{c}).run(l); err != nil {
			return err
		}
		return c.readFrames()
	})
	if cause := c.aborted.Load(); cause != nil && *cause != nil {
		err = *cause
	}
	refusal, refused := exception.Of(err)
	panicked := c.guard(func() error {
		c.release(refused && refusal.Code == wire.ConnectionForced)
		return nil
	})
	c.heartbeat.stop(&c.server.ticks)
	c.mailbox.close()
	c.server.occupied.Add(-1)
	if panicked == nil {
		c.takeLeave(err)
	}
}

// guard keeps a bug that one client meets from reaching the others.
func (c *connection) guard(work func() error) (err error) {
	defer func() {
		if bug := recover(); bug != nil {
			c.log().Error("panic in a connection", "panic", fmt.Sprint(bug), "stack", string(debug.Stack()))
			err = wire.Errorf(wire.InternalError, "the broker's log has the details")
		}
	}()
	return work()
}

// release gives back all that the connection holds in the broker. Forced says that the client is not the cause.
func (c *connection) release(forced bool) {
	if c.session == nil {
		return
	}
	defer c.session.Close()
	defer c.unlist()
	if forced {
		c.session.Evict()
	}
	c.flush()
	// All consumers go first, so that no requeued message comes straight back here.
	for _, ch := range c.channels {
		ch.consumers.cancelAll()
	}
	for _, ch := range c.channels {
		if forced && !ch.closing {
			ch.publisher.awaitConfirms()
		}
		ch.release()
	}
}

// abort closes the socket. Any goroutine may call it.
func (c *connection) abort(cause error) {
	if c.aborted.CompareAndSwap(nil, &cause) {
		_ = c.transport.raw.Close() // There is nobody left to tell.
		c.out.discard()
		c.mailbox.wake()
	}
}

func (c *connection) isAborted() bool { return c.aborted.Load() != nil }

// onTick runs on the server's ticks.
func (c *connection) onTick(clientDead, heartbeatDue bool) {
	if clientDead {
		go c.abort(errMissedHeartbeats)
	}
	if heartbeatDue {
		c.out.sendHeartbeat()
	}
	if c.in.grown.Load() {
		c.mailbox.post(func() error {
			c.in.shrink()
			return nil
		})
	}
}

// Disconnect implements broker.Client.
func (c *connection) Disconnect(reason *broker.Error) {
	c.mailbox.post(func() error { return reason })
	c.out.interrupt()
}

// AlarmChanged implements broker.Client.
func (c *connection) AlarmChanged() { c.mailbox.wake() }

// Name implements broker.NamedClient.
func (c *connection) Name() string {
	if description := c.description.Load(); description != nil {
		return description.Name
	}
	return ""
}

// Protocol implements broker.NamedClient.
func (*connection) Protocol() stats.Protocol { return stats.AMQP091 }

// minBudgetBytes is a connection's budget if twice the largest message is less.
const minBudgetBytes = 256 << 20

// byteBudget bounds what a connection holds before it can hand it on: unfinished bodies and open transactions.
type byteBudget struct{ used, limit int64 }

func (b *byteBudget) take(size int64) error {
	if b.used+size > b.limit {
		return wire.Errorf(wire.PreconditionFailed, "unfinished messages and transactions on this connection exceed %d bytes", b.limit)
	}
	b.used += size
	return nil
}

func (b *byteBudget) giveBack(size int64) { b.used -= size }
