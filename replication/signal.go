package replication

import (
	"context"
	"sync"
	"time"
)

// signal wakes all who wait for the next change.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// await reports whether a condition, which only a raise changes, holds in time.
func (s *signal) await(ctx context.Context, timeout time.Duration, holds func() bool) bool {
	if holds() {
		return true
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for changed := s.next(); !holds(); changed = s.next() {
		select {
		case <-changed:
		case <-timer.C:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// pause reports whether ctx outlasts the time.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
