//go:build unix

package amqp

import (
	"net"
	"syscall"
)

// tryWrite writes what the socket takes without waiting, and returns how much that was. The next ordinary write meets any failure.
func (t *transport) tryWrite(frames []byte) (written int) {
	socket, isPlain := t.socket.(*net.TCPConn)
	if !isPlain {
		return 0
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Write(func(descriptor uintptr) (done bool) {
		written, _ = syscall.Write(int(descriptor), frames)
		return true
	})
	return max(0, written)
}
