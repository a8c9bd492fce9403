package node

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Fault is how a partition shows.
type Fault string

const (
	// BlackHole holds all bytes, and the close too, as lost packets do.
	BlackHole Fault = "black hole"
	// Reset breaks every connection.
	Reset Fault = "reset"
)

// Network is a proxy in front of each member's cluster port.
type Network struct {
	members []*Member

	mu      sync.Mutex
	changed sync.Cond
	cuts    func(from, to *Member) bool

	fault Fault
	wires map[*wire]struct{}
}

type direction struct{ from, to *Member }

// wire is one proxied connection, in the direction that it was dialled. From is nil if that is unknown.
type wire struct {
	direction
	caller, callee *net.TCPConn
}

// NewNetwork puts proxies before members that have yet to Join. It skips the test unless on Linux.
func NewNetwork(t *testing.T, members ...*Member) *Network {
	if runtime.GOOS != "linux" {
		t.Skip("telling which node dialled needs /proc")
	}
	n := &Network{members: slices.Clone(members), wires: map[*wire]struct{}{}}
	n.changed.L = &n.mu
	n.Heal()

	t.Cleanup(n.Heal)
	for _, m := range members {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		m.Advertise = listener.Addr().String()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go n.carry(&wire{direction: direction{to: m}, caller: conn.(*net.TCPConn)})
			}
		}()
	}
	return n
}

func (n *Network) carry(w *wire) {
	defer func() { _ = w.caller.Close() }()
	callee, err := net.Dial("tcp", w.to.Listen)
	if err != nil {
		return
	}
	w.callee, w.from = callee.(*net.TCPConn), n.dialler(w.caller)
	defer w.drop()
	n.mu.Lock()
	n.wires[w] = struct{}{}
	n.mu.Unlock()
	if w.from != nil {
		go n.copy(w, direction{w.to, w.from}, w.caller, w.callee)
		n.copy(w, w.direction, w.callee, w.caller)
	}
	n.mu.Lock()
	delete(n.wires, w)
	n.mu.Unlock()
}

func (n *Network) copy(w *wire, way direction, to, from net.Conn) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 64<<10)
	for {
		count, err := from.Read(buffer)
		if !n.passes(w, way) || err != nil {
			return
		} else if _, err = to.Write(buffer[:count]); err != nil {
			return
		}
	}
}

// passes waits out a black hole, and is false for a wire that is reset.
func (n *Network) passes(w *wire, way direction) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cuts(way.from, way.to) {
		if n.fault == Reset {
			w.drop()
			return false
		}
		n.changed.Wait()
	}
	return true
}

func (w *wire) drop() {
	_, _ = w.caller.SetLinger(0), w.callee.SetLinger(0)
	_, _ = w.caller.Close(), w.callee.Close()
}

// Isolate cuts a running member off from all the others.
func (n *Network) Isolate(m *Member, how Fault) {
	n.Cut(func(from, to *Member) bool { return from == m || to == m }, how)
}

// Cut stops what some members send to others, in place of any earlier cut.
func (n *Network) Cut(cuts func(from, to *Member) bool, how Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts, n.fault = cuts, how
	for w := range n.wires {
		if how == Reset && w.from != nil && (cuts(w.from, w.to) || cuts(w.to, w.from)) {
			w.drop()
		}
	}
	n.changed.Broadcast()
}

// Heal ends the partition.
func (n *Network) Heal() { n.Cut(func(_, _ *Member) bool { return false }, "") }

// dialler finds which member's process has the other end of a connection.
func (n *Network) dialler(conn net.Conn) *Member {
	ends := fmt.Sprintf(":%04X 0100007F:%04X 01 ", conn.RemoteAddr().(*net.TCPAddr).Port, conn.LocalAddr().(*net.TCPAddr).Port)
	table, _ := os.ReadFile("/proc/net/tcp") // Whatever goes wrong here drops the connection, and the node dials again.
	_, row, found := strings.Cut(string(table), ends)
	if !found {
		return nil
	}
	row, _, _ = strings.Cut(row, "\n")
	socket := "socket:[" + strings.Fields(row)[5] + "]"
	for _, m := range n.members {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.Pid()))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == socket {
				return m
			}
		}
	}
	return nil
}
