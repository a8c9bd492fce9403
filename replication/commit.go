package replication

import (
	"sync"
	"time"

	"github.com/warrenmq/warren/segment"
)

// commitTracker decides what a leader has committed. Raft counts the leader's own
// copy as soon as it is appended, so an entry also has to wait for the leader's sync.
type commitTracker struct {
	env   *env
	state *LogState

	mu sync.Mutex
	// Raft has counted a majority for the entries up to counted, and this node has synced those up to synced.
	counted, synced uint64
	// One entry at a time is timed, unless timed is zero. Latency is how long the last took.
	timed   uint64
	began   time.Time
	latency time.Duration
}

// startSync has the leader's disk work on the entries up to an index, while the followers' disks do.
func (t *commitTracker) startSync(index uint64) {
	t.mu.Lock()
	if t.timed == 0 {
		t.timed, t.began = index, time.Now()
	}
	t.mu.Unlock()
	t.state.log.AfterSync(segment.WaiterFunc(func(err error) {
		if err != nil {
			t.env.warn("syncing a replica", err)
			t.state.Close()
			return
		}
		t.advance(0, index)
	}))
}

// onMajority takes Raft's word that the entries up to an index are on a majority, if this node has them.
func (t *commitTracker) onMajority(index uint64) { t.advance(index, 0) }

func (t *commitTracker) advance(counted, synced uint64) {
	t.mu.Lock()
	t.counted = max(t.counted, counted)
	t.synced = max(t.synced, synced)
	committed := min(t.counted, t.synced)
	if t.timed != 0 && t.timed <= committed {
		t.timed, t.latency = 0, time.Since(t.began)
	}
	t.mu.Unlock()
	if t.state.Err() == nil {
		t.env.changed.Raise()
		t.state.commit(committed)
	}
}

func (t *commitTracker) syncedIndex() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.synced
}

func (t *commitTracker) lastLatency() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latency
}
