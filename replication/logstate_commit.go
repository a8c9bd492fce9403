package replication

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/segment"
)

// VisibleIndex is the last index whose effects may be shown to a client.
// It is the commit index, once the group has formed.
func (s *LogState) VisibleIndex() uint64 { return s.visible.Load() }

// AfterCommit calls w once an index is visible, or with ErrMoved once this node can no
// longer make it so. It never calls w before it has returned.
func (s *LogState) AfterCommit(index uint64, w segment.Waiter) {
	s.mu.Lock()
	visible, closed := index <= s.VisibleIndex(), s.closed
	if !visible && !closed {
		s.waiters = slices.Insert(s.waiters, s.waiters.countThrough(index), indexed[segment.Waiter]{index, w})
	}
	s.mu.Unlock()
	switch {
	case visible:
		go w.Synced(nil)
	case closed:
		go w.Synced(ErrMoved)
	default:
		s.watching().appended(s, true)
	}
}

// AwaitVisible reports whether an index becomes visible in time.
func (s *LogState) AwaitVisible(index uint64, timeout time.Duration) bool {
	return s.await(timeout, func() bool { return s.VisibleIndex() >= index })
}

func (s *LogState) awaitCommitted(index uint64, timeout time.Duration) bool {
	return s.await(timeout, func() bool { return s.position().committed >= index })
}

func (s *LogState) await(timeout time.Duration, holds func() bool) bool {
	s.advanced.Await(context.Background(), timeout, func() bool { return holds() || s.Err() != nil })
	return holds()
}

// commit records that the log is on a majority up to an index, and tells those who wait for that.
func (s *LogState) commit(index uint64) {
	s.mu.Lock()
	s.committed = max(s.committed, min(index, s.last))
	if s.memberships.at(s.committed).value.Formed {
		s.visible.Store(s.committed)
	}
	count := s.waiters.countThrough(s.VisibleIndex())
	done := s.waiters[:count:count]
	s.waiters = s.waiters[count:]
	s.mu.Unlock()
	for _, w := range done {
		w.value.Synced(nil)
	}
	clear(done)
	s.advanced.Raise()
}

// awaitSync returns once this node's copy is durable up to an index. A failure closes the state.
func (s *LogState) awaitSync(index uint64) error {
	if s.log.SyncedIndex() >= index {
		return nil
	}
	done := make(chan error, 1)
	s.log.AfterSync(segment.WaiterFunc(func(err error) { done <- err }))
	err := <-done
	if err != nil {
		s.Close()
	}
	return err
}

// startSync is awaitSync for all that has been appended, without the wait.
func (s *LogState) startSync() {
	s.log.AfterSync(segment.WaiterFunc(func(err error) {
		if err != nil {
			s.Close()
		}
	}))
}

// Err is ErrMoved once the state is closed. Nothing more is appended under it then.
func (s *LogState) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrMoved
	}
	return nil
}

// Close fails all that waits for a commit, and ends this node's leadership at once,
// whatever the disk is doing. The log has to be opened again to take part in its group.
func (s *LogState) Close() {
	waiters, wasOpen := s.end()
	go func() {
		for _, w := range waiters {
			w.value.Synced(ErrMoved)
		}
	}()
	if wasOpen {
		s.watching().closed(s)
	}
}

// end marks the state as closed, and returns the waiters that are left.
func (s *LogState) end() (waiters history[segment.Waiter], wasOpen bool) {
	s.mu.Lock()
	waiters, wasOpen = s.waiters, !s.closed
	s.waiters = nil
	s.closed = true
	s.mu.Unlock()
	s.advanced.Raise()
	return waiters, wasOpen
}
