package mesh

import (
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"net"
	"sync"
)

// gatherer is a socket under TLS that joins the records of one frame into one system call.
type gatherer struct {
	net.Conn

	// mu is held by a write. TLS may make one of its own at any time, to answer an update of its keys.
	mu        sync.Mutex
	gathering bool
	gathered  []byte
}

func (g *gatherer) Write(src []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.gathering {
		return g.Conn.Write(src)
	}
	g.gathered = append(g.gathered, src...)
	return len(src), nil
}

func (g *gatherer) begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gathering = true
}

func (g *gatherer) flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.Conn.Write(g.gathered)
	g.gathering, g.gathered = false, g.gathered[:0]
	return err
}

// frameWriter takes yamux's writes, which are a frame's header and then any data, and sends each frame with one system call.
type frameWriter struct {
	raw     *gatherer
	secured *tls.Conn
	// frame has a header whose data is to come.
	frame []byte
}

// hasData reads a header: a version, a type that is zero for data, flags, a stream and a length.
func hasData(header []byte) bool {
	const headerBytes = 12
	return len(header) == headerBytes && header[1] == 0 && binary.BigEndian.Uint32(header[8:]) > 0
}

// Write relies on yamux to make one call at a time.
func (w *frameWriter) Write(src []byte) (int, error) {
	// Up to this size, copying the data costs less than a TLS record for the header alone.
	const joinedBytes = 4 << 10
	if len(w.frame) == 0 && hasData(src) {
		w.frame = append(w.frame, src...)
		return len(src), nil
	}
	first, second := w.frame, src
	if len(src) <= joinedBytes {
		first, second = append(w.frame, src...), nil
	}
	w.frame = first[:0]
	w.raw.begin()
	_, err := w.secured.Write(first)
	if err == nil && len(second) > 0 {
		_, err = w.secured.Write(second)
	}
	return len(src), cmp.Or(err, w.raw.flush())
}
