package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	streamWindowBytes = 2 << 20
	// frameBytes is the most that one stream sends before each of the others has a turn.
	frameBytes = 64 << 10
)

// Identity is one run of a node.
type Identity struct{ ID, Name, Boot string }

// Link is the connection to one node. A fault in any of its streams leaves the two out of step, and ends all.
type Link struct {
	Identity
	conn    *Conn
	session *yamux.Session
	// This node's calls go out on outgoing, and the other's come in on incoming.
	outgoing, incoming [laneCount]*Stream
	raw                []*yamux.Stream

	// reads rises whenever something arrives.
	reads atomic.Uint64
	// contact is the failure detector's word. See Contact.
	contact atomic.Uint64
	// hungUp says that the other end closed the connection in order, as the system does for a process that ends.
	hungUp atomic.Bool

	closing sync.Once
	cause   error
}

// newLink turns a connection into streams, which takes no longer than the timeout.
func newLink(conn *Conn, peer Identity, dialled bool, timeout time.Duration) (*Link, error) {
	l := &Link{Identity: peer, conn: conn}
	if err := l.open(dialled, timeout); err != nil {
		conn.Close()
		return nil, fmt.Errorf("opening the link's streams: %w", err)
	}
	time.AfterFunc(restAfter, l.rest)
	return l, nil
}

func (l *Link) open(dialled bool, timeout time.Duration) (err error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.LogOutput = io.Discard
	config.MaxStreamWindowSize = streamWindowBytes
	config.ConnectionWriteTimeout = 4 * timeout
	config.StreamOpenTimeout = timeout
	start := yamux.Server
	if dialled {
		start = yamux.Client
	}
	if err = l.conn.Allow(timeout); err != nil {
		return err
	}
	if l.session, err = start(&sessionConn{frameWriter{raw: l.conn.raw, secured: l.conn.secured}, l}, config); err != nil {
		return err
	}
	if err = l.addStreams(&l.outgoing, l.session.OpenStream); err != nil {
		return err
	}
	if err = l.addStreams(&l.incoming, l.session.AcceptStream); err != nil {
		return err
	}
	return l.conn.raw.SetDeadline(time.Time{}) // From here on, the failure detector watches it.
}

// addStreams relies on both ends taking the lanes in the same order.
func (l *Link) addStreams(lanes *[laneCount]*Stream, next func() (*yamux.Stream, error)) error {
	for lane := range lanes {
		raw, err := next()
		if err != nil {
			return err
		}
		l.raw = append(l.raw, raw)
		lanes[lane] = NewStream(l.ID, laneConn{raw, l})
	}
	return nil
}

// rest frees the streams' empty receive buffers, which would keep the size of their largest burst.
func (l *Link) rest() {
	for _, raw := range l.raw {
		raw.Shrink()
	}
	if !l.session.IsClosed() {
		time.AfterFunc(restAfter, l.rest)
	}
}

// Call implements Caller.
func (l *Link) Call(ctx context.Context, method Method, request Encoder) ([]byte, error) {
	return l.outgoing[method.Lane].Call(ctx, method, request)
}

// QueueStreams returns the Queues lane, whose handlers have state for each link. So
// it is a Service that serves these two, and not the node's mux.
func (l *Link) QueueStreams() (outgoing, incoming *Stream) {
	return l.outgoing[Queues], l.incoming[Queues]
}

// Contact is zero while the peer is suspected, and once the link has ended. It is new each time that the peer is heard again.
func (l *Link) Contact() uint64 { return l.contact.Load() }

// Done closes when the link has failed or been closed.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close ends the link. The first cause is logged.
func (l *Link) Close(cause error) {
	l.closing.Do(func() { l.cause = cause })
	l.conn.Close()
}

// sessionConn is a link's connection as yamux uses it. It tells the link of what arrives.
type sessionConn struct {
	frameWriter
	link *Link
}

func (c *sessionConn) Read(dst []byte) (int, error) {
	n, err := c.secured.Read(dst)
	c.link.reads.Add(1)
	if errors.Is(err, io.EOF) {
		c.link.hungUp.Store(true)
	}
	return n, err
}

// Close skips TLS's farewell, which would wait for a peer that has stopped reading.
func (c *sessionConn) Close() error { return c.link.conn.raw.Close() }

// laneConn is a stream that lives as long as its link.
type laneConn struct {
	*yamux.Stream
	link *Link
}

func (c laneConn) Write(src []byte) (written int, err error) {
	for written < len(src) {
		n, err := c.Stream.Write(src[written:min(len(src), written+frameBytes)])
		written += n
		if err != nil {
			c.link.Close(err)
			return written, err
		}
	}
	return written, nil
}

// Close leaves the cause to whoever was serving the stream.
func (c laneConn) Close() error { return c.link.conn.raw.Close() }
