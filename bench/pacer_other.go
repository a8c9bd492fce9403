//go:build !linux

package bench

import "time"

// pacer sleeps on the runtime's timers.
type pacer struct{}

func newPacer() (*pacer, error) { return &pacer{}, nil }

func (*pacer) sleep(d time.Duration) { time.Sleep(d) }

func (*pacer) close() {}
