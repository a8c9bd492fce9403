package suite

import (
	"context"
	"net"
	"time"
)

// chunksInTransit is so many that the proxy never limits a window.
const chunksInTransit = 1 << 14

// distantAddress returns a loopback address that leads to the target, with a
// round trip that much longer, until ctx ends.
func distantAddress(ctx context.Context, target string, roundTrip time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			callee, err := net.Dial("tcp", target)
			if err != nil {
				_ = caller.Close()
				continue
			}
			context.AfterFunc(ctx, func() { _, _ = caller.Close(), callee.Close() })
			go copyLate(callee, caller, roundTrip/2)
			go copyLate(caller, callee, roundTrip/2)
		}
	}()
	return listener.Addr().String(), nil
}

// copyLate delays each byte, and goes on reading meanwhile.
func copyLate(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	transit := make(chan chunk, chunksInTransit)
	go func() {
		defer close(transit)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			transit <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for c := range transit {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
}
