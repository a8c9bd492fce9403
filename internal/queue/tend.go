package queue

import (
	"cmp"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// keeper is the state of a queue's housekeeping, which runs on a timer while
// the queue is awake. It heals, syncs, reclaims disk, and puts the queue to sleep.
type keeper struct {
	// Guarded by the queue's lock.
	timer *time.Timer
	awake bool
	// dozing says that the next visit is only to put the queue to sleep.
	dozing   bool
	kicked   bool
	used     bool
	unsynced bool
	faulted  bool
	running  sync.WaitGroup

	// visiting orders visits, and guards the rest.
	visiting sync.Mutex
	lastUsed time.Time
	watches  map[*index.Segment]*watch
	warmed   *segment.MessageID
	indexDue bool
	// pinned says that a follower or a backup still needs some sealed segment as it is.
	pinned bool
}

// touch notes that the queue is in use.
func (q *Queue) touch() {
	k := &q.keeper
	if k.used = true; k.awake && !k.dozing || q.ended != nil {
		return
	}
	k.awake, k.dozing = true, false
	if k.timer == nil {
		k.timer = time.AfterFunc(q.node.options.TendEvery, q.Tend)
	} else {
		k.timer.Reset(q.node.options.TendEvery)
	}
}

func (k *keeper) stop() {
	if k.awake = false; k.timer != nil {
		k.timer.Stop()
	}
}

// kick has the log healed and dead segments removed now, not at the next visit.
func (q *Queue) kick() {
	if k := &q.keeper; !k.kicked && q.ended == nil {
		k.kicked = true
		go q.visit(func() {
			k.kicked = false
			q.sweep()
		})
	}
}

// visit runs housekeeping with the queue's lock held, one visit at a time.
func (q *Queue) visit(work func()) {
	_ = q.beside(func() error { // A queue that has ended needs none.
		q.keeper.visiting.Lock()
		defer q.keeper.visiting.Unlock()
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.ended == nil {
			work()
		}
		return nil
	})
}

// beside runs work on an open queue without its lock. Closing the queue waits for it.
func (q *Queue) beside(work func() error) error {
	q.mu.Lock()
	if q.ended != nil || q.opened == nil {
		defer q.mu.Unlock()
		return cmp.Or(q.ended, ErrMoved)
	}
	q.keeper.running.Add(1)
	defer q.keeper.running.Done()
	q.mu.Unlock()
	return work()
}

// Tend is one visit of the keeper. An awake queue calls it by itself.
func (q *Queue) Tend() {
	q.visit(func() {
		k, now := &q.keeper, time.Now()
		if k.used {
			k.used, k.lastUsed = false, now
		}
		if q.readFailed || q.forwarding.paused {
			q.forwarding.paused = false
			q.turn(now.UnixMilli())
		}
		q.tendPages(now.Equal(k.lastUsed))
		survivors, live, synced := q.sweep()
		finished := synced
		if synced {
			_ = q.unlocked(func() error {
				finished = q.improve(survivors, &live) && !k.pinned
				return nil
			})
		}
		quiet := time.Since(k.lastUsed)
		if synced && !k.used && q.ended == nil && quiet >= q.node.options.CompactAfter && q.retireActive(&live, quiet) {
			finished = false
		}
		if finished && !k.used && q.ended == nil && quiet >= q.node.options.SleepAfter && q.sleep() {
			return
		}
		if q.ended == nil {
			options, wait := &q.node.options, q.node.options.TendEvery
			if k.awake, k.dozing = true, finished && !k.used && quiet >= options.CompactAfter && !q.readFailed && !q.forwarding.paused; k.dozing {
				wait = max(wait, min(options.CompressAfter, options.SleepAfter)-quiet)
			}
			k.timer.Reset(wait)
		}
	})
}

// tendPages keeps the head warm, or lets it go, as the mode asks.
func (q *Queue) tendPages(used bool) {
	k := &q.keeper
	run, waiting := q.highest()
	switch {
	case !used && (!waiting || q.config.Mode == pager.Lazy):
		q.reader.Rest()
		k.warmed = nil
	case waiting && !q.config.Scheduled && (k.warmed == nil || *k.warmed != run.First):
		// One look at each head: more would keep its segment from ever counting as cold.
		if q.reader.Warm(run.First) {
			k.warmed = &run.First
		}
	}
}

// sleep seals the log and gives up its descriptors and mappings. It reports
// false if the queue was used meanwhile.
func (q *Queue) sleep() bool {
	k := &q.keeper
	q.lowerMarks()
	k.used = false
	if err := q.seal(); err != nil {
		q.warn("sealing a queue", err)
		return false
	}
	if k.used || q.ended != nil || !q.log.Sealed() {
		return false
	}
	if q.spec.Class != segment.Transient {
		q.saveIndexes()
	}
	if q.reader.Loading() {
		return false
	}
	_ = q.unlocked(func() error {
		q.machine.catalog.Rest()
		return nil
	})
	if k.used || q.ended != nil {
		return false
	}
	q.reader.Rest()
	q.reader.Fresh, k.warmed = false, nil
	k.stop()
	return true
}

// Scrub checks every record of the queue, and calls pause after each segment
// with its size. It stops if pause returns false.
func (q *Queue) Scrub(pause func(bytes int64) bool) {
	q.mu.Lock()
	if q.opened == nil && !q.spec.Stored || q.open() != nil {
		q.mu.Unlock()
		return
	}
	q.mu.Unlock()
	catalog := q.machine.catalog
	for _, s := range catalog.Segments() {
		q.visit(func() {
			err := q.unlocked(func() error { return catalog.Rescan(s) })
			if s.File.Rest(); !isRetired(err) {
				q.warn("scrubbing a segment", err)
			}
		})
		if q.ending.Load() || !pause(catalog.Summary(s).End) {
			return
		}
	}
}
