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
		var buffer weak.Pointer[byte]
		r.post(func(c *connection) {
			if unread := c.client.In.Unread(); cap(unread) > 100<<10 {
				buffer = weak.Make(&unread[:1][0])
			}
		})
		if r.ready("q") != 2 || buffer.Value() == nil {
			r.Fatal("the messages did not go through a large buffer")
		}
		time.Sleep(time.Minute)
		for range 3 { // A pool keeps it through two collections.
			runtime.GC()
		}
		if buffer.Value() != nil {
			r.Fatal("something still points into the buffer")
		}
	})
}
