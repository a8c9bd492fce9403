package bench

import (
	"testing"
	"time"
)

func TestPublishersTakeTurnsAtBursts(t *testing.T) {
	for burst, wantMillis := range map[int][]int64{0: {1, 3, 5, 7}, 3: {3, 3, 3, 9}} {
		second := publisher{config: &Config{Rate: 1000, Burst: burst, Publishers: 2}, number: 1}
		for _, want := range wantMillis {
			if got := second.due(); got != time.Duration(want)*time.Millisecond {
				t.Errorf("in bursts of %d, message %d is due at %s, not %d ms", burst, second.sent, got, want)
			}
			second.sent++
		}
	}
}
