package segment

import (
	"slices"
	"sync/atomic"
	"time"
)

var syncBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond,
	5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, time.Second, 5 * time.Second,
}

// SyncTimes is how long the logs' sync rounds have taken since the store opened.
type SyncTimes struct {
	Count uint64
	Total time.Duration
	// Within counts the rounds that took no longer than each bound.
	Within map[time.Duration]uint64
}

type syncHistogram struct {
	buckets [len(syncBounds) + 1]atomic.Uint64
	total   atomic.Int64
}

func (h *syncHistogram) note(took time.Duration) {
	bucket, _ := slices.BinarySearch(syncBounds[:], took)
	h.buckets[bucket].Add(1)
	h.total.Add(int64(took))
}

// SyncTimes may be called from any goroutine.
func (s *Store) SyncTimes() SyncTimes {
	h := &s.syncTimes
	times := SyncTimes{Total: time.Duration(h.total.Load()), Within: map[time.Duration]uint64{}}
	for i := range h.buckets {
		if times.Count += h.buckets[i].Load(); i < len(syncBounds) {
			times.Within[syncBounds[i]] = times.Count
		}
	}
	return times
}
