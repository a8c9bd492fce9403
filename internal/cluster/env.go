package cluster

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

// ErrRemoved is why a node that the cluster has removed does not serve.
var ErrRemoved = errors.New("this node has been removed from its cluster: empty its data directory to join again, " +
	"or run warren cluster recover on it to serve alone")

// env is what all the parts of a node work with: its times, its life and its log. It knows none of them.
type env struct {
	// tick is how long a node may be silent before it counts as down.
	tick    time.Duration
	started time.Time
	logger  *slog.Logger

	// running ends when the node is closed, which then waits for background.
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	// member ends, with the reason as its cause, when the node can no longer be one.
	member context.Context
	leave  context.CancelCauseFunc
	// progress is raised when the metadata, the links, the leader or a lease has changed.
	progress wake.Signal
}

func newEnv(tick time.Duration, logger *slog.Logger) *env {
	e := &env{tick: tick, started: time.Now(), logger: logger}
	e.running, e.stop = context.WithCancel(context.Background())
	e.member, e.leave = context.WithCancelCause(context.Background())
	return e
}

// pace is how often nodes send heartbeats, redial and retry.
func (e *env) pace() time.Duration { return min(e.tick/10, 200*time.Millisecond) }

// suspectAfter is how long a node may be silent before elections are held without it.
func (e *env) suspectAfter() time.Duration { return max(e.tick/5, 3*e.pace(), 300*time.Millisecond) }

// patience covers noticing that a leader is down or stalled, an election, and a push that is not answered.
func (e *env) patience() time.Duration { return 3*e.tick + time.Second }

// holdTime is how long a confirm waits for a lease. It covers noticing that the leader is down, and an election.
func (e *env) holdTime() time.Duration { return e.tick + 2*time.Second }

// joinTime allows for two changes of members: removing a node's earlier self, and adding it.
func (e *env) joinTime() time.Duration { return 2 * e.patience() }

// uptime is the node's monotonic clock.
func (e *env) uptime() time.Duration { return time.Since(e.started) }

// pause waits for a time or a signal, and reports whether the node is still running.
func (e *env) pause(d time.Duration, signal <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-e.running.Done():
		return false
	case <-signal:
	case <-timer.C:
	}
	return true
}

// await reports whether a condition holds in time. It looks at each progress, and at each pace, as some depend on the clock.
func (e *env) await(timeout time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(timeout)
	for {
		changed := e.progress.Next()
		if holds() {
			return true
		}
		left := time.Until(deadline)
		if left <= 0 || !e.pause(min(left, e.pace()), changed) {
			return false
		}
	}
}

// trigger has one goroutine do something soon, once for any number of requests.
type trigger chan struct{}

func newTrigger() trigger { return make(trigger, 1) }

func (t trigger) pull() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// logLimiter keeps a fault that repeats at every retry to one line in a while. The zero value is ready.
type logLimiter struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (l *logLimiter) allow(key string) bool {
	const interval = 30 * time.Second
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.last, func(_ string, at time.Time) bool { return time.Since(at) > interval })
	if _, recent := l.last[key]; recent {
		return false
	}
	if l.last == nil {
		l.last = map[string]time.Time{}
	}
	l.last[key] = time.Now()
	return true
}

// highWater is an index that only rises.
type highWater struct{ value atomic.Uint64 }

func (h *highWater) get() uint64 { return h.value.Load() }

func (h *highWater) raise(index uint64) {
	for {
		now := h.value.Load()
		if now >= index || h.value.CompareAndSwap(now, index) {
			return
		}
	}
}

// reset is for a node whose indexes no longer mean what they did.
func (h *highWater) reset() { h.value.Store(0) }
