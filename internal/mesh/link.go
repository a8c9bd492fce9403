package mesh

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	streamWindowBytes = 2 << 20
	// frameBytes is the most that one stream sends before each of the others has a turn.
	frameBytes = 64 << 10
)

// Link is a connection's streams. Each end opens the same number, and accepts the other's.
type Link struct {
	conn    *Conn
	session *yamux.Session
	reads   atomic.Uint64
	hungUp  atomic.Bool

	// Opened and Accepted are in the order of opening.
	Opened, Accepted []io.ReadWriteCloser
}

// watched closes a connection on which nothing arrives for a while.
type watched struct {
	net.Conn
	raw     net.Conn
	silence time.Duration
	link    *Link
}

func (w watched) Read(dst []byte) (int, error) {
	if err := w.SetReadDeadline(time.Now().Add(w.silence)); err != nil {
		return 0, err
	}
	n, err := w.Conn.Read(dst)
	if w.link.reads.Add(1); errors.Is(err, io.EOF) {
		w.link.hungUp.Store(true)
	}
	return n, err
}

// Close skips TLS's farewell, which would wait for a peer that has stopped reading.
func (w watched) Close() error { return w.raw.Close() }

// Link turns the connection into streams. It fails once the peer has been silent for the given time.
func (c *Conn) Link(dialled bool, streams int, silence time.Duration) (*Link, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.LogOutput, config.MaxStreamWindowSize = false, io.Discard, streamWindowBytes
	config.ConnectionWriteTimeout, config.StreamOpenTimeout = 4*silence, silence
	start := yamux.Server
	if dialled {
		start = yamux.Client
	}
	l := &Link{conn: c}
	c.raw.start()
	err := c.raw.SetDeadline(time.Time{})
	if err == nil {
		l.session, err = start(watched{c.secured, c.raw, silence, l}, config)
	}
	for len(l.Opened) < streams && err == nil {
		var opened *yamux.Stream
		opened, err = l.session.OpenStream()
		l.Opened = append(l.Opened, stream{opened, l})
	}
	for len(l.Accepted) < streams && err == nil {
		var accepted *yamux.Stream
		accepted, err = l.session.AcceptStream()
		l.Accepted = append(l.Accepted, stream{accepted, l})
	}
	if err != nil {
		c.Close()
		return nil, errors.Join(errors.New("opening the link's streams"), err)
	}
	time.AfterFunc(restAfter, l.rest)
	return l, nil
}

// rest frees the streams' empty receive buffers, which would keep the size of their largest burst.
func (l *Link) rest() {
	for _, s := range slices.Concat(l.Opened, l.Accepted) {
		s.(stream).Shrink()
	}
	if !l.session.IsClosed() {
		time.AfterFunc(restAfter, l.rest)
	}
}

// Reads rises whenever something arrives.
func (l *Link) Reads() uint64 { return l.reads.Load() }

// HungUp reports that the link ended in order from the other side, and not by silence or a reset.
func (l *Link) HungUp() bool { return l.hungUp.Load() }

// Done closes when the link has failed or been closed.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Close ends the link and every stream on it.
func (l *Link) Close() { l.conn.Close() }

// stream lives as long as its link: a fault in one leaves the peers out of step, and ends all.
type stream struct {
	*yamux.Stream
	link *Link
}

func (s stream) Write(src []byte) (written int, err error) {
	for written < len(src) && err == nil {
		var n int
		n, err = s.Stream.Write(src[written:min(len(src), written+frameBytes)])
		written += n
	}
	if err != nil {
		s.link.Close()
	}
	return written, err
}

func (s stream) Close() error {
	s.link.Close()
	return nil
}
