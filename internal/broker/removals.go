package broker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/segment"
)

// deletionPatience is how long a confirm waits for the deletion of its queue to become durable.
const deletionPatience = 10 * time.Second

var errDeletionPending = errors.New("the queue is being deleted, and that is not durable yet")

// removals counts the durable routes that have been taken away. A single node applies a
// change before it syncs it, so a crash can bring a queue or a binding back. A message
// that missed it meanwhile must not have been confirmed. A cluster applies only what is durable.
type removals struct{ applied, synced atomic.Uint64 }

// note comes before routing can see the removal.
func (r *removals) note() { r.applied.Add(1) }

func (b *Broker) hasUnsyncedRemovals() bool {
	return b.cluster == nil && b.removals.applied.Load() > b.removals.synced.Load()
}

// awaitRemovals returns once every removal so far is durable.
func (b *Broker) awaitRemovals() error {
	if !b.hasUnsyncedRemovals() {
		return nil
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	applied := b.removals.applied.Load()
	if err := b.meta.Sync(); err != nil {
		return err
	}
	b.removals.synced.Store(max(applied, b.removals.synced.Load()))
	return nil
}

// awaitDeletion returns once a queue that has been shut cannot come back.
func (q *Queue) awaitDeletion() error {
	if q.class != segment.Durable {
		return nil
	}
	select {
	case <-q.undeclared:
		return q.broker.awaitRemovals()
	case <-q.broker.done:
		return errDeletionPending
	case <-time.After(deletionPatience):
		return errDeletionPending
	}
}
