package queue

import (
	"time"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

// maxClockDrift is how far the wall clock may part from elapsed time before that counts as a jump.
const maxClockDrift = time.Second

// clock reads the wall clock, and notices when it has been set.
type clock struct {
	// base is a reading of both the wall clock and the monotonic one, since the last jump.
	base time.Time
}

// read returns the time, and how many milliseconds the clock has been set by since the last reading.
func (c *clock) read() (now fsm.Time, jump int64) {
	reading := time.Now()
	drift := reading.UnixMilli() - c.base.UnixMilli() - reading.Sub(c.base).Milliseconds()
	if max(drift, -drift) <= maxClockDrift.Milliseconds() {
		return reading.UnixMilli(), 0
	}
	c.base = reading
	return reading.UnixMilli(), drift
}

func now() fsm.Time { return time.Now().UnixMilli() }
