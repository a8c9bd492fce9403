package node

import (
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

// ReserveAddress returns a free loopback address that stays the test's while
// nothing listens on it. The port is below those that systems hand out, and a
// UDP socket of the same number keeps other tests, in any process, from it.
func ReserveAddress(t testing.TB) string {
	t.Helper()
	const first, count, tries = 20000, 5000, 1000
	for range tries {
		address := fmt.Sprintf("127.0.0.1:%d", first+rand.IntN(count))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if isFree(address) {
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

func isFree(address string) bool {
	// A process that is being started would hold a copy of the socket for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}
