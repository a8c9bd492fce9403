package broker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

const (
	choreInterval       = 2 * time.Second
	firstScrubDelay     = 10 * time.Minute
	scrubBytesPerSecond = 8 << 20
)

// pause waits, and reports whether the broker is still running.
func (b *Broker) pause(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-b.done:
		return false
	case <-timer.C:
		return true
	}
}

func (b *Broker) requestChores() {
	select {
	case b.chores <- struct{}{}:
	default:
	}
}

// doChores syncs the metadata and deletes the files of deleted queues.
func (b *Broker) doChores() {
	ticker := time.NewTicker(choreInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-b.done:
			return
		case <-ticker.C:
		case <-b.chores:
		}
		err := b.bury()
		if err != nil && !failing {
			b.logger.Warn("tidying after deleted queues failed, and will be tried again", "error", err)
		}
		failing = err != nil
	}
}

// bury deletes the logs that have durable tombstones, and then the tombstones.
func (b *Broker) bury() error {
	b.meta.Lock()
	defer b.meta.Unlock()
	if b.cluster != nil && !b.cluster.Fresh() {
		return b.meta.Sync()
	}
	b.reportUndeclared()
	if err := b.upgrade(); err != nil {
		return err
	}
	if err := b.undeclare(slices.Collect(maps.Keys(b.defunct))); err != nil {
		return err
	}
	tombstones := slices.DeleteFunc(b.meta.List(meta.KindTombstone), func(t meta.Entity) bool { return t.(*meta.Tombstone).Node != b.self.Node })
	failures := b.meta.Sync()
	if failures != nil {
		return failures
	}
	var buried []meta.Change
	for _, tombstone := range tombstones {
		id := tombstone.(*meta.Tombstone).Log
		q := b.condemned[id]
		delete(b.condemned, id)
		b.meta.Unlock()
		var err error
		if q != nil {
			err = q.Destroy()
		} else {
			err = b.store.DeleteLog(segment.Durable, id)
		}
		b.meta.Lock()
		if failures = errors.Join(failures, err); err == nil {
			buried = append(buried, meta.Change{Op: meta.Delete, Entity: tombstone})
		}
	}
	if len(buried) > 0 {
		failures = errors.Join(failures, b.commit(buried...))
	}
	return failures
}

// scrub slowly reads every stored byte, so that damage is found before a consumer needs it.
func (b *Broker) scrub() {
	if b.options.ScrubEvery == 0 {
		return
	}
	for wait := min(firstScrubDelay, b.options.ScrubEvery); b.pause(wait); wait = b.options.ScrubEvery {
		b.mu.RLock()
		queues := b.allQueues()
		b.mu.RUnlock()
		for _, q := range queues {
			if b.stopping.Load() {
				return
			}
			if slot := q.local.Load(); slot != nil {
				slot.Scrub(func(bytes int64) bool {
					return b.pause(time.Duration(max(bytes, 64<<10)) * time.Second / scrubBytesPerSecond)
				})
			}
		}
	}
}
