package broker

import (
	"sync"
	"sync/atomic"
	"time"
)

// expiryTimer notices that a queue has not been used for a while.
type expiryTimer struct {
	fire func()
	// deleting says that the queue is being deleted for that reason.
	deleting atomic.Bool

	mu       sync.Mutex
	timer    *time.Timer
	lastUsed time.Time
	// stopped keeps a late renewal from setting a timer that would hold on to a deleted queue.
	stopped bool
}

// renew notes a use, and has the timer fire if there is no other for a time.
func (e *expiryTimer) renew(after time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastUsed = time.Now()
	e.set(after)
}

// retry has the timer fire again, without noting a use.
func (e *expiryTimer) retry(after time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.set(after)
}

func (e *expiryTimer) set(after time.Duration) {
	switch {
	case e.stopped:
	case e.timer == nil:
		e.timer = time.AfterFunc(after, e.fire)
	default:
		e.timer.Reset(after)
	}
}

func (e *expiryTimer) unusedFor() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Since(e.lastUsed)
}

func (e *expiryTimer) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped = true
	if e.timer != nil {
		e.timer.Stop()
	}
}
