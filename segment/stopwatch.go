package segment

import (
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// stopwatch times work that may hang, for another goroutine to look at.
type stopwatch struct{ since atomic.Int64 }

func (s *stopwatch) start() *stopwatch {
	s.since.Store(int64(time.Since(processStart)) | 1)
	return s
}

func (s *stopwatch) stop() { s.since.Store(0) }

func (s *stopwatch) elapsed() time.Duration {
	if since := s.since.Load(); since != 0 {
		return time.Since(processStart) - time.Duration(since)
	}
	return 0
}

// Stalled is how long the present append or sync has taken. Any goroutine may call it.
func (l *Log) Stalled() time.Duration { return max(l.writingSince.elapsed(), l.waitingSince.elapsed()) }
