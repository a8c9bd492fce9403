// Package proxy is a TCP proxy on loopback that fails as a network between sites does.
package proxy

import (
	"math"
	"net"
	"sync"
	"testing"
)

// Proxy carries connections to one address until its test ends.
type Proxy struct {
	listener net.Listener
	target   string

	mu      sync.Mutex
	changed sync.Cond
	wires   map[*wire]struct{}
	// allowance is how many more bytes may pass; spent, unless nil, closes when none may.
	allowance int64
	spent     chan struct{}
}

// wire is one proxied connection.
type wire struct {
	caller, callee *net.TCPConn
	silent, cut    bool
}

// Start starts a proxy to a HOST:PORT.
func Start(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, wires: map[*wire]struct{}{}, allowance: math.MaxInt64}
	p.changed.L = &p.mu
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.carry(conn.(*net.TCPConn))
		}
	}()
	return p
}

// Address returns the HOST:PORT to dial.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Cut resets every connection. New ones work.
func (p *Proxy) Cut() {
	p.each(func(w *wire) {
		w.cut = true
		_, _ = w.caller.SetLinger(0), w.callee.SetLinger(0)
		_, _ = w.caller.Close(), w.callee.Close()
	})
}

// Silence makes every connection carry nothing more, not even its close, as
// when a firewall forgets it. New ones work.
func (p *Proxy) Silence() { p.each(func(w *wire) { w.silent = true }) }

// Stall holds all bytes, of new connections too.
func (p *Proxy) Stall() { p.Allow(0) }

// Resume ends a stall.
func (p *Proxy) Resume() { p.Allow(math.MaxInt64) }

// Allow lets at least that many more bytes pass, counting both directions, and
// then stalls and closes the channel that it returns.
func (p *Proxy) Allow(bytes int64) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	spent := make(chan struct{})
	p.allowance, p.spent = bytes, spent
	p.spend(0)
	p.changed.Broadcast()
	return spent
}

func (p *Proxy) spend(bytes int) {
	if p.allowance -= int64(bytes); p.allowance <= 0 && p.spent != nil {
		close(p.spent)
		p.spent = nil
	}
}

func (p *Proxy) each(change func(*wire)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.wires {
		change(w)
	}
	p.changed.Broadcast()
}

func (p *Proxy) carry(caller *net.TCPConn) {
	callee, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = caller.Close()
		return
	}
	w := &wire{caller: caller, callee: callee.(*net.TCPConn)}
	p.mu.Lock()
	p.wires[w] = struct{}{}
	p.mu.Unlock()
	var copying sync.WaitGroup
	copying.Go(func() { p.copy(w, w.caller, w.callee) })
	p.copy(w, w.callee, w.caller)
	copying.Wait()
	p.mu.Lock()
	delete(p.wires, w)
	p.mu.Unlock()
}

func (p *Proxy) copy(w *wire, to, from net.Conn) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 16<<10)
	for {
		count, err := from.Read(buffer)
		if !p.passes(w, count) || err != nil {
			return
		} else if _, err = to.Write(buffer[:count]); err != nil {
			return
		}
	}
}

// passes waits out a stall or a silence, and is false for a wire that is cut.
func (p *Proxy) passes(w *wire, bytes int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !w.cut && (w.silent || p.allowance <= 0) {
		p.changed.Wait()
	}
	if !w.cut {
		p.spend(bytes)
	}
	return !w.cut
}
