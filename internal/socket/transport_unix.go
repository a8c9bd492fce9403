//go:build unix

package socket

import (
	"net"
	"syscall"
)

// tryWrite writes what the socket takes without waiting, and returns how much that was. The next ordinary write meets any failure.
func (t *transport) tryWrite(frames []byte) (written int) {
	t.withDescriptor(func(descriptor int) { written, _ = syscall.Write(descriptor, frames) })
	return max(0, written)
}

// hasArrivals reports whether the socket is known to have bytes for the next read.
func (t *transport) hasArrivals() bool {
	var peeked int
	t.withDescriptor(func(descriptor int) { peeked, _, _ = syscall.Recvfrom(descriptor, make([]byte, 1), syscall.MSG_PEEK) })
	return peeked > 0
}

// withDescriptor calls use with the socket's descriptor, which never blocks, unless it is closed or under TLS.
func (t *transport) withDescriptor(use func(descriptor int)) {
	socket, isPlain := t.socket.(*net.TCPConn)
	if !isPlain {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) { use(int(descriptor)) })
	}
}
