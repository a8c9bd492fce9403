//go:build !unix

package socket

// tryWrite leaves all to the writer's goroutine, as this system has no write that never waits.
func (*transport) tryWrite([]byte) (written int) { return 0 }

// hasArrivals is false, as this system has no read that never waits.
func (*transport) hasArrivals() bool { return false }
