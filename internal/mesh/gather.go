package mesh

import (
	"net"
	"sync/atomic"
)

// gatherBytes bounds what a heartbeat can find ahead of it, besides the socket's own buffer.
const gatherBytes = 128 << 10

// gatherer is a socket under TLS that joins the writes which arrive during one
// system call into the next. A call between nodes is several small TLS records.
type gatherer struct {
	net.Conn
	out *sender
	// started is false during the greetings, whose last bytes must be out before a Close.
	started atomic.Bool
}

func newGatherer(raw net.Conn) *gatherer { return &gatherer{Conn: raw, out: newSender(raw)} }

func (g *gatherer) start() { g.started.Store(true) }

// Write relies on TLS to make one call at a time.
func (g *gatherer) Write(src []byte) (int, error) {
	if !g.started.Load() {
		return g.Conn.Write(src)
	}
	if err := g.out.awaitBelow(gatherBytes); err != nil {
		return 0, err
	}
	g.out.add(func(dst []byte) []byte { return append(dst, src...) })
	return len(src), nil
}
