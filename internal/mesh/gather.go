package mesh

import (
	"net"
	"sync"
)

// gatherBytes bounds what a heartbeat can find ahead of it, besides the socket's own buffer.
const gatherBytes = 128 << 10

// gatherer is a socket under TLS that joins the writes which arrive during one
// system call into the next. A call between nodes is several small TLS records.
type gatherer struct {
	net.Conn

	mu sync.Mutex
	// started is false during the greetings, whose last bytes must be out before a Close.
	started        bool
	drained        sync.Cond
	pending, spare []byte
	writing        bool
	err            error
}

func newGatherer(raw net.Conn) *gatherer {
	g := &gatherer{Conn: raw}
	g.drained.L = &g.mu
	return g
}

func (g *gatherer) start() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.started = true
}

func (g *gatherer) Write(src []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.started {
		return g.Conn.Write(src)
	}
	for len(g.pending) >= gatherBytes && g.err == nil {
		g.drained.Wait()
	}
	if g.err != nil {
		return 0, g.err
	}
	if g.pending = append(g.pending, src...); !g.writing {
		g.writing = true
		go g.flush()
	}
	return len(src), nil
}

func (g *gatherer) flush() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.pending) > 0 && g.err == nil {
		out := g.pending
		g.pending = g.spare[:0]
		g.drained.Broadcast()
		g.mu.Unlock()
		_, err := g.Conn.Write(out)
		g.mu.Lock()
		g.spare, g.err = out, err
	}
	g.writing = false
	g.drained.Broadcast()
}
