package broker

import (
	"errors"
	"log/slog"
	"time"

	"github.com/warrenmq/warren/internal/meta"
)

const janitorInterval = 2 * time.Second

// janitor syncs the metadata, finishes the changes that no client waits for, and deletes the files of deleted queues.
type janitor struct {
	life       *lifetime
	metadata   *metadata
	copies     *localCopies
	reconciler *reconciler
	deleter    *queueDeleter
	logger     *slog.Logger
	// woken has room for one signal.
	woken chan struct{}
}

// wake asks for a sweep soon. It does not block.
func (j *janitor) wake() {
	select {
	case j.woken <- struct{}{}:
	default:
	}
}

func (j *janitor) run() {
	ticker := time.NewTicker(janitorInterval)
	defer ticker.Stop()
	failing := false
	for {
		select {
		case <-j.life.running.Done():
			return
		case <-ticker.C:
		case <-j.woken:
		}
		err := j.sweep()
		if err != nil && !failing {
			j.logger.Warn("tidying after deleted queues failed, and will be tried again", "error", err)
		}
		failing = err != nil
	}
}

// sweep deletes the logs that have durable tombstones, and then the tombstones.
func (j *janitor) sweep() error {
	tombstones, failures := j.syncTombstones()
	if len(tombstones) > 0 {
		j.reconciler.awaitIdle(reconcilePatience)
	}
	var done []meta.Entity
	for _, tombstone := range tombstones {
		if j.copies.isStopping(tombstone.Log) {
			continue // A later sweep takes it, so that it keeps no other queue's files on the disk.
		}
		if err := j.copies.destroy(tombstone.Log); err != nil {
			failures = errors.Join(failures, err)
		} else {
			done = append(done, tombstone)
		}
	}
	return errors.Join(failures, j.metadata.locked(func() error { return j.metadata.delete(done...) }))
}

// syncTombstones brings the metadata up to date and syncs it. It returns this node's tombstones that are durable by then.
func (j *janitor) syncTombstones() (own []*meta.Tombstone, err error) {
	store, cluster := j.metadata.store, j.metadata.cluster
	store.Lock()
	defer store.Unlock()
	if !cluster.IsCurrent() {
		return nil, store.Sync()
	}
	j.copies.reportUndeclared()
	if err = j.metadata.upgrade(); err != nil {
		return nil, err
	}
	if err = j.deleter.retry(); err != nil {
		return nil, err
	}
	self := cluster.Self().Node
	for _, entity := range store.List(meta.KindTombstone) {
		if tombstone := entity.(*meta.Tombstone); tombstone.Node == self {
			own = append(own, tombstone)
		}
	}
	if err = store.Sync(); err != nil {
		return nil, err
	}
	return own, nil
}
