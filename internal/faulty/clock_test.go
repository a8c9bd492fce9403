package faulty

import (
	"testing"
	"time"
)

func TestWrongClockKeepsItsMonotonicReading(t *testing.T) {
	now := time.Now()
	for _, offset := range []time.Duration{time.Second, -time.Hour, 400 * 24 * time.Hour} {
		wrong := setWrong(now, offset)
		if wall, elapsed := wrong.Round(0).Sub(now), wrong.Sub(now); wall != offset || elapsed != 0 {
			t.Errorf("setting the clock by %v moved it by %v, and let %v pass", offset, wall, elapsed)
		}
	}
}
