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
	// isolated is cut off from all the others, unless it is nil.
	isolated *Member
	fault    Fault
	wires    map[*wire]struct{}
}

// wire is one proxied connection.
type wire struct {
	to             *Member
	caller, callee *net.TCPConn
	// from is the ID of the process that dialled, or 0.
	from int
}

// NewNetwork puts proxies before members that have yet to Join. It skips the test unless on Linux.
func NewNetwork(t *testing.T, members ...*Member) *Network {
	if runtime.GOOS != "linux" {
		t.Skip("telling which node dialled needs /proc")
	}
	n := &Network{members: slices.Clone(members), wires: map[*wire]struct{}{}}
	n.changed.L = &n.mu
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
				go n.carry(&wire{to: m, caller: conn.(*net.TCPConn)})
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
	if w.from != 0 {
		go n.copy(w, w.caller, w.callee)
		n.copy(w, w.callee, w.caller)
	}
	n.mu.Lock()
	delete(n.wires, w)
	n.mu.Unlock()
}

func (n *Network) copy(w *wire, to, from net.Conn) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 64<<10)
	for {
		count, err := from.Read(buffer)
		if !n.passes(w) || err != nil {
			return
		} else if _, err = to.Write(buffer[:count]); err != nil {
			return
		}
	}
}

// passes waits out a black hole, and is false for a wire that is reset.
func (n *Network) passes(w *wire) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cuts(w) {
		if n.fault == Reset {
			w.drop()
			return false
		}
		n.changed.Wait()
	}
	return true
}

func (n *Network) cuts(w *wire) bool {
	return n.isolated != nil && (w.to == n.isolated || w.from == n.isolated.Pid())
}

func (w *wire) drop() {
	_, _ = w.caller.SetLinger(0), w.callee.SetLinger(0)
	_, _ = w.caller.Close(), w.callee.Close()
}

// Isolate cuts a running member off from all the others.
func (n *Network) Isolate(m *Member, how Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated, n.fault = m, how
	for w := range n.wires {
		if how == Reset && n.cuts(w) {
			w.drop()
		}
	}
	n.changed.Broadcast()
}

// Heal ends the partition.
func (n *Network) Heal() { n.Isolate(nil, "") }

// dialler finds which member's process has the other end of a connection.
func (n *Network) dialler(conn net.Conn) (pid int) {
	ends := fmt.Sprintf(":%04X 0100007F:%04X 01 ", conn.RemoteAddr().(*net.TCPAddr).Port, conn.LocalAddr().(*net.TCPAddr).Port)
	table, _ := os.ReadFile("/proc/net/tcp") // Whatever goes wrong here drops the connection, and the node dials again.
	_, row, found := strings.Cut(string(table), ends)
	if !found {
		return 0
	}
	row, _, _ = strings.Cut(row, "\n")
	socket := "socket:[" + strings.Fields(row)[5] + "]"
	for _, m := range n.members {
		child := m.Pid()
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", child))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == socket {
				return child
			}
		}
	}
	return 0
}
