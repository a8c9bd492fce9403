// Package wake has goroutines wait for a change, or for a while.
package wake

import (
	"context"
	"sync"
	"time"
)

// Signal wakes all who wait for the next change. The zero value is ready.
type Signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// Next closes at the next Raise.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

// Raise says that something has changed.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// Await reports whether a condition, which only a Raise changes, holds in time.
func (s *Signal) Await(ctx context.Context, timeout time.Duration, holds func() bool) bool {
	if holds() {
		return true
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for changed := s.Next(); !holds(); changed = s.Next() {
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

// Pause reports whether ctx outlasts the time.
func Pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
