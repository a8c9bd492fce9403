package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
)

// errClosedByClient ends a connection whose client sent connection.close.
var errClosedByClient = errors.New("closed by the client")

// connection is one client. Unless a field says otherwise, only its own goroutine uses it.
type connection struct {
	server *Server
	// raw is the socket under any TLS, and socket what frames go through.
	raw, socket net.Conn
	peer        string
	in          input
	out         output
	mailbox     mailbox
	pulse       pulse

	session    *broker.Session
	client     clientTraits
	frameMax   int
	channelMax int

	channels map[uint16]*channel
	last     *channel
	// dirty has the channels with publishes, acks or half a message from the present read.
	dirty []*channel
	// bufferedBytes counts unfinished bodies and open transactions.
	bufferedBytes int64
	// now is when the present read returned, in Unix milliseconds.
	now int64
	// method is the one being handled, to name in a close.
	method  wire.MethodID
	aborted atomic.Pointer[error]

	// These are for observers. The listing is set while the connection is open.
	listing                  atomic.Pointer[listing]
	blocked                  atomic.Bool
	receivedBytes, sentBytes atomic.Uint64
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{server: s, raw: socket, socket: socket, peer: socket.RemoteAddr().String()}
	c.frameMax = int(min(cmp.Or(s.options.InitialFrameMax, s.options.FrameMax), MaxFrameMax))
	c.out.init(c)
	c.mailbox.signal = make(chan struct{}, 1)
	return c
}

func (c *connection) log() *slog.Logger { return c.server.options.Logger.With("client", c.peer) }

func (c *connection) serve(l *Listener) {
	defer c.abort(nil)
	c.server.occupied.Add(1)
	err := c.guard(func() error {
		if err := c.handshake(l); err != nil {
			return err
		}
		return c.readFrames()
	})
	if cause := c.aborted.Load(); cause != nil && *cause != nil {
		err = *cause
	}
	refusal, refused := errors.AsType[*wire.Error](err)
	cleanup := c.guard(func() error {
		c.release(refused && refusal.Code == wire.ConnectionForced)
		return nil
	})
	c.pulse.stop()
	c.mailbox.close()
	c.server.occupied.Add(-1)
	switch {
	case cleanup != nil:
	case refused:
		c.log().Warn("closing a connection", "reason", refusal.Text)
		c.closeWith(refusal)
	case errors.Is(err, errClosedByClient):
		c.log().Debug("connection closed")
		c.confirmClose()
	case errors.Is(err, io.EOF) && c.session == nil:
		c.log().Debug("connection closed before it opened")
	case c.session == nil:
		c.log().Warn("connection lost", "reason", err)
		c.hangUp()
	default:
		c.log().Warn("connection lost", "reason", err)
	}
	c.in.shrink()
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

// release gives back all that the connection holds in the broker.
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
		ch.stopConsumers()
	}
	for _, ch := range c.channels {
		if forced && ch.confirming && !ch.closing {
			ch.publisher.Await()
		}
		ch.release()
	}
}

// abort closes the socket. Any goroutine may call it.
func (c *connection) abort(cause error) {
	if c.aborted.CompareAndSwap(nil, &cause) {
		_ = c.raw.Close() // There is nobody left to tell.
		c.out.discard()
		c.mailbox.poke()
	}
}

// Disconnect implements broker.Client.
func (c *connection) Disconnect(reason *wire.Error) {
	c.post(func() error { return reason })
	c.out.interrupt()
}

// AlarmChanged implements broker.Client.
func (c *connection) AlarmChanged() { c.mailbox.poke() }

// mailbox carries work to the connection's goroutine.
type mailbox struct {
	// signal wakes it while it is blocked by an alarm.
	signal chan struct{}
	full   atomic.Bool

	mu     sync.Mutex
	work   []func() error
	closed bool
}

func (m *mailbox) poke() {
	select {
	case m.signal <- struct{}{}:
	default:
	}
}

func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
}

// post has work run between two frames. An error from it closes the connection.
func (c *connection) post(work func() error) {
	m := &c.mailbox
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.work = append(m.work, work)
		m.full.Store(true)
		m.poke()
		_ = c.raw.SetReadDeadline(time.Unix(1, 0)) // This ends a read, unless the socket is closed.
	}
}

func (c *connection) runMailbox() error {
	m := &c.mailbox
	m.mu.Lock()
	work := m.work
	m.work = nil
	m.full.Store(false)
	_ = c.raw.SetReadDeadline(time.Time{}) // A closed socket fails the next read.
	m.mu.Unlock()
	c.method = 0
	for _, one := range work {
		if err := one(); err != nil {
			return err
		}
	}
	return nil
}
