package replication

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/segment"
)

// VisibleIndex is the last index whose effects may be shown to a client.
func (l *LogState) VisibleIndex() uint64 { return l.released.Load() }

// AfterCommit calls w once an index is released, or can no longer be from this
// node. It is never called from within AfterCommit.
func (l *LogState) AfterCommit(index uint64, w segment.Waiter) {
	l.mu.Lock()
	if released := index <= l.VisibleIndex(); released || l.err != nil {
		err := l.err
		if l.mu.Unlock(); released {
			err = nil
		}
		go w.Synced(err)
		return
	}
	l.waiters = slices.Insert(l.waiters, upTo(l.waiters, index), change[segment.Waiter]{index, w})
	l.mu.Unlock()
	if replica := l.replica.Load(); replica != nil {
		replica.appended(l, true)
	}
}

// AwaitVisible reports whether an index is released in time.
func (l *LogState) AwaitVisible(index uint64, timeout time.Duration) bool {
	return l.await(timeout, func() bool { return l.VisibleIndex() >= index })
}

func (l *LogState) awaitCommitted(index uint64, timeout time.Duration) bool {
	return l.await(timeout, func() bool { return l.position().committed >= index })
}

func (l *LogState) await(timeout time.Duration, holds func() bool) bool {
	l.advanced.Await(context.Background(), timeout, func() bool { return holds() || l.Err() != nil })
	return holds()
}

// commit takes the news that an index of this log is on a majority.
func (l *LogState) commit(index uint64) {
	l.mu.Lock()
	if l.committed = max(l.committed, min(index, l.last)); inForce(l.rosters, l.committed).value.Formed {
		l.released.Store(l.committed)
	}
	count := upTo(l.waiters, l.VisibleIndex())
	done := l.waiters[:count:count]
	l.waiters = l.waiters[count:]
	l.mu.Unlock()
	for _, w := range done {
		w.value.Synced(nil)
	}
	clear(done)
	l.advanced.Raise()
}

// Err is ErrMoved once the ledger is closed. Nothing more is appended under it then.
func (l *LogState) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close fails all that waits for a commit. The log has to be opened again to take part in its group.
func (l *LogState) Close() {
	l.mu.Lock()
	waiters, first := l.waiters, l.err == nil
	l.waiters, l.err = nil, ErrMoved
	l.mu.Unlock()
	l.advanced.Raise()
	go func() {
		for _, w := range waiters {
			w.value.Synced(ErrMoved)
		}
	}()
	if replica := l.replica.Load(); replica != nil && first {
		replica.ledgerClosed(l)
	}
}

// dissolve leaves the waiters to the local disk. It releases the lock.
func (l *LogState) dissolve() {
	waiters := l.waiters
	l.waiters, l.err = nil, ErrMoved
	l.mu.Unlock()
	l.advanced.Raise()
	for _, w := range waiters {
		l.log.AfterSync(w.value)
	}
}
