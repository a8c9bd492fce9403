package queue

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

const (
	// improveTime bounds one visit's rewriting, which so takes at most about a sixth of a core.
	improveTime = 500 * time.Millisecond
	maxRest     = 5 * time.Millisecond
)

// watch is what the keeper has seen of a segment.
type watch struct {
	live, reads           uint64
	changed, read         time.Time
	weighed, compressible bool
	// sampled says that compressible is known.
	sampled bool
}

func isRetired(err error) bool { return errors.Is(err, segment.ErrRetired) }

// sweep syncs the log and removes its dead segments. It returns the other
// sealed ones, and the live set that is now durable. It releases the lock meanwhile.
func (q *Queue) sweep() (survivors []*index.Segment, live index.Set, synced bool) {
	k, catalog := &q.keeper, q.machine.catalog
	k.pinned = len(q.pins) > 0
	full := q.node.store.Full()
	// On a full disk a checkpoint must earn its space.
	if !full || q.hasDeadBytes() {
		if err := q.heal(); err != nil && !k.faulted {
			k.faulted = true
			q.warn("starting a segment", err)
		}
	}
	segments := catalog.Segments()
	live, err := q.needed(), q.log.Broken()
	ledger := q.machine.ledger
	last, _ := q.log.Index()
	if err == nil && k.unsynced {
		k.unsynced = false
		err = q.log.SyncUnlocked(&q.mu)
	}
	sealed := segments[:max(0, len(segments)-1)]
	if ledger != nil {
		return q.sweepReplica(ledger, last, sealed, live, err)
	} else if err != nil {
		k.unsynced = true
		// With no room even for a checkpoint, deleting is the only way out. A crash
		// before the next one would report these settled messages as missing.
		if full && q.isDrained(segments) && q.log.Detach() {
			sealed, live = segments, index.Set{}
			catalog.Remove(segments) // The next file may come while the lock is released.
		} else if !full || !q.log.Settled() {
			return nil, live, false
		}
	} else {
		k.faulted = false
	}
	_ = q.unlocked(func() error {
		survivors = q.removeDead(sealed, &live)
		return nil
	})
	return survivors, live, err == nil
}

// sweepReplica is the rest of sweep for a replicated log, whose live set counts
// once the entry that it is as of is committed, and whose tail Raft still needs.
func (q *Queue) sweepReplica(ledger *replication.LogState, asOf uint64, sealed []*index.Segment, live index.Set, syncErr error) (survivors []*index.Segment, _ index.Set, synced bool) {
	if q.keeper.unsynced = q.keeper.unsynced || syncErr != nil; syncErr != nil {
		return nil, live, false
	}
	_ = q.unlocked(func() error {
		if !ledger.AwaitVisible(asOf, q.node.options.TendEvery) {
			return nil
		}
		if floor := ledger.AdvanceFloor(); floor != nil {
			count := len(sealed)
			sealed = slices.DeleteFunc(sealed, func(s *index.Segment) bool { return !s.File.Fetched() && s.File.Number >= floor.Number })
			survivors, synced = q.removeDead(sealed, &live), true
			q.keeper.pinned = q.keeper.pinned || len(sealed) < count
		}
		return nil
	})
	return survivors, live, synced
}

// isDrained reports whether the queue is down to the one given segment, and all in it is settled.
func (q *Queue) isDrained(segments []*index.Segment) bool {
	return len(segments) == 1 && q.machine.live.Len() == 0 && len(q.pins) == 0 && q.hasDeadBytes() && slices.Equal(segments, q.machine.catalog.Segments())
}

func (q *Queue) hasDeadBytes() bool {
	catalog := q.machine.catalog
	for _, s := range catalog.Segments() {
		if summary := catalog.Summary(s); summary.Known && len(summary.Hulls) > 0 && summary.LiveCount(&q.machine.live) == 0 {
			return true
		}
	}
	return false
}

func (q *Queue) removeDead(sealed []*index.Segment, live *index.Set) (survivors []*index.Segment) {
	catalog := q.machine.catalog
	var dead []*index.Segment
	var intact, damaged []*segment.File
	for _, s := range sealed {
		summary := catalog.Summary(s)
		if live.Len() > 0 && (!summary.Known || summary.LiveCount(live) > 0) {
			survivors = append(survivors, s)
			continue
		}
		if dead = append(dead, s); summary.Damaged {
			damaged = append(damaged, s.File)
		} else {
			intact = append(intact, s.File)
		}
		delete(q.keeper.watches, s)
	}
	if len(dead) == 0 {
		return survivors
	}
	catalog.Remove(dead)
	q.discard(intact...)
	q.node.pager.Forget(damaged...)
	for _, file := range damaged {
		q.warn("quarantining a segment", errors.Join(q.log.Quarantine(file), index.RemoveFile(q.node.store.FS(), file)))
	}
	return survivors
}

// discard deletes files that the catalog no longer lists. One that stays behind
// is found dead again at the next open.
func (q *Queue) discard(files ...*segment.File) {
	q.node.pager.Forget(files...)
	for _, file := range files {
		q.warn("removing an index", index.RemoveFile(q.node.store.FS(), file))
	}
	q.warn("removing a segment", q.log.Remove(files...))
}

// improve indexes, compacts and compresses sealed segments for a while, and
// reports whether nothing is left to do. The caller does not hold the lock.
func (q *Queue) improve(segments []*index.Segment, live *index.Set) (finished bool) {
	finished = true
	for started, i := time.Now(), 0; i < len(segments); i++ {
		if q.ending.Load() || time.Since(started) > improveTime {
			return false
		}
		done, err := q.improveSegment(segments[i], live)
		if err != nil && !q.ending.Load() {
			q.warn("tidying a segment", err)
		}
		finished = finished && done
	}
	return finished
}

func (q *Queue) observe(s *index.Segment, summary index.Summary, live *index.Set) *watch {
	k, now, count := &q.keeper, time.Now(), summary.LiveCount(live)
	if k.watches == nil {
		k.watches = map[*index.Segment]*watch{}
	}
	w := k.watches[s]
	if w == nil {
		w = &watch{live: count, reads: summary.Reads, changed: now, read: now, sampled: summary.Compressed}
		k.watches[s] = w
	}
	if w.live != count {
		w.live, w.changed, w.weighed = count, now, false
	}
	if w.reads != summary.Reads {
		w.reads, w.read = summary.Reads, now
	}
	return w
}

func (q *Queue) improveSegment(s *index.Segment, live *index.Set) (done bool, err error) {
	catalog, options := q.machine.catalog, &q.node.options
	if !catalog.Summary(s).Saved && !q.node.store.Full() {
		if err = catalog.Save(s); err != nil {
			return false, err
		}
	}
	summary := catalog.Summary(s)
	if !summary.Known || summary.Damaged {
		return summary.Damaged, nil // Its bytes are evidence, and stay until it is dead.
	}
	w := q.observe(s, summary, live)
	if w.live == 0 {
		return false, nil
	}
	sparse := false
	if !w.weighed && time.Since(w.changed) >= options.CompactAfter {
		table, err := catalog.Load(s)
		if err != nil {
			return false, err
		}
		sparse = q.wasteful(table.LiveBytes(live), table.End)
		w.weighed = !sparse
	}
	cold := time.Since(w.read) >= options.CompressAfter
	if cold && !w.sampled {
		if w.compressible, err = q.worthCompressing(s.File, summary.End); err != nil {
			return false, err
		}
		w.sampled = true
	}
	if compress := cold && w.compressible; sparse || compress {
		return false, q.rewrite(s, *w, live, compress || summary.Compressed)
	}
	return w.weighed && w.sampled && !w.compressible, nil
}

// wasteful reports whether a rewrite would free half of a segment, and enough to matter.
func (q *Queue) wasteful(liveBytes, size int64) bool {
	return 2*liveBytes < size && size-liveBytes >= q.smallestGain()
}

func (q *Queue) smallestGain() int64 { return max(q.node.store.SegmentBytes()/256, 1<<10) }

func (q *Queue) worthCompressing(file *segment.File, size int64) (bool, error) {
	if size < 2*q.smallestGain() {
		return false, nil
	}
	defer file.Rest()
	return file.Compressible(size)
}

// rewrite replaces a segment with one that has only its live messages.
func (q *Queue) rewrite(s *index.Segment, w watch, live *index.Set, compress bool) error {
	if !q.node.rewriting.TryLock() {
		return nil
	}
	defer q.node.rewriting.Unlock()
	catalog, table, began := q.machine.catalog, new(index.Table), time.Now()
	rested := began
	file, err := q.log.Rewrite(s.File, segment.Rewrite{
		Live: live.Contains, Compress: compress,
		Written: func(r *segment.Record) error {
			if table.Note(r); q.ending.Load() {
				return ErrClosed
			}
			// Resting as long as it works keeps a burst of rewriting out of the confirms' latency.
			if worked := time.Since(rested); worked > time.Millisecond {
				time.Sleep(min(worked, maxRest))
				rested = time.Now()
			}

			return nil
		},
	})
	if errors.Is(err, segment.ErrCorrupt) {
		return catalog.Rescan(s)
	} else if err != nil {
		return err
	}
	q.node.upkeep.noteRewrite(compress, time.Since(began))
	rewritten := catalog.Replace(s, file, table)
	delete(q.keeper.watches, s)
	w.reads, w.weighed, w.compressible = 0, true, w.compressible && !compress
	q.keeper.watches[rewritten], q.keeper.warmed = &w, nil
	q.discard(s.File)
	return catalog.Save(rewritten)
}

// retireActive rolls a quiet queue's log if its active segment is worth
// rewriting, and reports whether it did.
func (q *Queue) retireActive(live *index.Set, quiet time.Duration) bool {
	catalog := q.machine.catalog
	segments := catalog.Segments()
	if len(segments) == 0 {
		return false
	}
	s := segments[len(segments)-1]
	table, err := catalog.Load(s)
	if err != nil {
		return false
	}
	// A new segment would start with a checkpoint, and end with one when sealed.
	checkpoints := 4 * int64(len(q.machine.Snapshot())+len(q.spec.Owner.Descriptor()))
	liveBytes := table.LiveBytes(live)
	worthwhile := q.wasteful(liveBytes+checkpoints, table.End)
	if !worthwhile && quiet >= q.node.options.CompressAfter && liveBytes >= 16*q.smallestGain() {
		end := table.End
		_ = q.unlocked(func() (err error) {
			worthwhile, err = q.worthCompressing(s.File, end)
			return err
		})
	}
	if !worthwhile || q.ended != nil {
		return false
	}
	q.keeper.unsynced = true
	q.warn("starting a segment", q.log.Roll())
	// It has been quiet all along, so it need not wait again.
	w := q.observe(s, catalog.Summary(s), live)
	w.changed, w.read = q.keeper.lastUsed, q.keeper.lastUsed
	return true
}
