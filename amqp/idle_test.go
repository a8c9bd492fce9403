package amqp

import (
	"runtime"
	"testing"
	"time"
	"weak"
)

func TestIdlePublisherGivesUpItsReadBuffer(t *testing.T) {
	withRig(t, func(r *rig) {
		r.dial(0).fill("q", 2, 3000)
		var buffer weak.Pointer[[largeInputBytes]byte]
		r.post(func(c *connection) { buffer = weak.Make(c.in.large) })
		if r.ready("q") != 2 || buffer.Value() == nil {
			r.Fatal("the messages did not go through a large buffer")
		}
		time.Sleep(2 * longestTick)
		for range 3 { // A pool keeps it through two collections.
			runtime.GC()
		}
		if buffer.Value() != nil {
			r.Fatal("something still points into the buffer")
		}
	})
}
