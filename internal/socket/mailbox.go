package socket

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Mailbox carries work to a connection's goroutine.
type Mailbox struct {
	// socket has its read interrupted by new work.
	socket net.Conn
	// signal wakes the goroutine while an alarm blocks it.
	signal  chan struct{}
	hasWork atomic.Bool

	mu     sync.Mutex
	work   []func() error
	closed bool
}

func (m *Mailbox) init(socket net.Conn) {
	m.socket = socket
	m.signal = make(chan struct{}, 1)
}

func (m *Mailbox) wake() {
	select {
	case m.signal <- struct{}{}:
	default:
	}
}

// Post has work run between two frames. An error from it closes the connection.
func (m *Mailbox) Post(work func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.work = append(m.work, work)
	m.hasWork.Store(true)
	m.wake()
	_ = m.socket.SetReadDeadline(time.Unix(1, 0)) // This ends a read, unless the socket is closed.
}

// run does the work that has been posted, up to the first that fails.
func (m *Mailbox) run() error {
	for _, work := range m.take() {
		if err := work(); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mailbox) take() []func() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	work := m.work
	m.work = nil
	m.hasWork.Store(false)
	_ = m.socket.SetReadDeadline(time.Time{}) // A closed socket fails the next read.
	return work
}

func (m *Mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
}
