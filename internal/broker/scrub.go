package broker

import (
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

const (
	firstScrubDelay     = 10 * time.Minute
	scrubBytesPerSecond = 8 << 20
	// minScrubBytes is what a smaller read counts as, for the seek that it takes.
	minScrubBytes = 64 << 10
)

// scrub slowly reads every stored byte, again and again, so that damage is found before a consumer needs the bytes.
func scrub(life *lifetime, copies *localCopies, every time.Duration) {
	if every == 0 {
		return
	}
	pace := func(bytes int64) bool {
		return wake.Pause(life.running, time.Duration(max(bytes, minScrubBytes))*time.Second/scrubBytesPerSecond)
	}
	for wait := min(firstScrubDelay, every); wake.Pause(life.running, wait); wait = every {
		for _, c := range copies.all() {
			if life.stopping.Load() {
				return
			}
			c.slot.Scrub(pace)
		}
	}
}
