package queue

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Survey is a stored queue's first look after a boot. If it was closed cleanly
// and nothing is due, it stays closed and notes when to wake.
func (q *Queue) Survey() {
	raw, sealed := q.node.store.ReadSeal(q.spec.Class, q.spec.ID)
	found, wake, err := restore(raw)
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, replicated := findSection(raw, tagLogState); q.ended != nil || q.opened != nil || q.following {
		return
	} else if replicated {
		sealed = false
	}
	expires := found.live.Len() > 0 && (found.expiring || q.config.InheritedTTL.Set || q.config.Scheduled)
	overflows := q.config.Overflow == DropHead && q.config.exceeded(found.live.Len(), found.bytes)
	if !sealed || err != nil || found.doomedCount() > 0 || found.staging != 0 || overflows ||
		expires && (wake.at <= time.Now().UnixMilli() || wake.ttl != q.config.alarmTTL()) {
		if q.open() != nil {
			q.wakeAt(time.Now().Add(openRetryTime).UnixMilli())
		}
		return
	}
	q.surveyed = &Status{Ready: int(found.live.Len()), ReadyBytes: found.bytes}
	if expires {
		q.wakeAt(wake.at)
	}
}

const openRetryTime = 10 * time.Second

// Conditions are what must hold for a queue to be deleted.
type Conditions struct{ Unused, Empty, NoDeadLetters bool }

// Shut is the first half of deleting the queue: it stops serving, cancels its
// consumers and returns how many messages were ready. Destroy must follow.
func (q *Queue) Shut(only Conditions) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var status Status
	if q.surveyed != nil {
		status = *q.surveyed
	} else if q.opened != nil || q.spec.Stored {
		// A queue too damaged to open can still be deleted, unless it has to be empty.
		if err := q.open(); err == nil {
			status = q.status()
		} else if only.Empty {
			return 0, err
		}
	}
	switch {
	case q.ended != nil:
		return 0, q.ended
	case q.following:
		return 0, ErrMoved
	case only.Empty && status.Queued()+status.Forwarding > 0:
		return 0, ErrNotEmpty
	case only.Unused && status.Consumers > 0:
		return 0, ErrInUse
	case only.NoDeadLetters && status.Forwarding > 0:
		return 0, ErrNotEmpty
	}
	q.leave(ErrDeleted)
	return status.Queued(), nil
}

// end stops the queue, and its part in any group.
func (q *Queue) end(reason error) {
	if q.leave(reason); q.opened != nil && q.machine.ledger != nil {
		q.machine.ledger.Close()
	}
}

// leave stops serving. A leader's last entries can still be committed.
func (q *Queue) leave(reason error) {
	if q.ended != nil {
		return
	}
	if errors.Is(reason, ErrDeleted) && !q.following {
		q.count(stats.QueueDeleted, q.liveCount())
	}
	q.ended = reason
	q.ending.Store(true)
	if q.wakeAt(0); !errors.Is(reason, ErrDeleted) {
		q.leaderEpoch.Store(0)
	}
	if q.opened == nil {
		return
	}
	q.keeper.stop()
	q.reminder.stop()
	q.forwarding.cancel(reason)
	q.progress.Broadcast()
	if !errors.Is(reason, ErrClosed) {
		for c := range q.consumers.all() {
			c.sink.Cancelled()
		}
	}
}

func (q *Queue) liveCount() uint64 {
	switch {
	case q.opened != nil:
		return q.machine.live.Len()
	case q.surveyed != nil:
		return uint64(q.surveyed.Ready)
	}
	return 0
}

// quiesce waits for an ended queue's background work, and frees its memory.
func (q *Queue) quiesce() {
	// The reader goes first: the keeper may be waiting to remove a file that it has mapped.
	q.reader.Wait()
	q.mu.Lock()
	q.reader.Rest()
	q.mu.Unlock()
	q.keeper.running.Wait()
	q.forwarding.running.Wait()
}

// Destroy durably deletes the files of a queue that has been shut.
func (q *Queue) Destroy() error {
	if q.opened == nil && !q.spec.Stored {
		return nil
	}
	if q.opened != nil {
		q.quiesce()
		files := filesOf(q.machine.catalog.Segments())
		if len(files) == 0 && !q.spec.Stored && q.log.Broken() == nil {
			return nil
		}
		q.node.pager.Forget(files...)
		_ = q.log.Remove(files...) // It waits for the readers; DeleteLog takes what is left.
	}
	return q.node.store.DeleteLog(q.spec.Class, q.spec.ID)
}

func filesOf(segments []*index.Segment) []*segment.File {
	files := make([]*segment.File, len(segments))
	for i, s := range segments {
		files[i] = s.File
	}
	return files
}

// Close stops the queue and seals its log. Its consumers have been cancelled.
func (q *Queue) Close() error {
	q.mu.Lock()
	deleted := errors.Is(q.ended, ErrDeleted) || errors.Is(q.ended, ErrClosed)
	q.end(ErrClosed)
	q.mu.Unlock()
	if q.opened == nil || deleted {
		return nil
	}
	q.quiesce()
	defer q.machine.catalog.Rest()
	if q.spec.Class == segment.Transient {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	err := q.seal()
	if err == nil {
		q.saveIndexes()
	}
	return err
}

// seal closes the log cleanly. It releases the lock while it waits for the disk.
func (q *Queue) seal() error {
	if err := q.heal(); err != nil {
		return err
	}
	q.lowerMarks()
	q.machine.alarm = alarm{q.nextExpiry, q.config.alarmTTL()}
	if q.unacked > 0 || q.retries.waiting.Len() > 0 {
		q.machine.alarm.at = 0 // A restart makes them ready, and they may expire sooner.
	}
	q.keeper.indexDue = q.keeper.indexDue || !q.log.Sealed()
	return q.log.Seal(&q.mu)
}

// saveIndexes writes a sealed log's index files, where that takes no scan. It
// releases the lock meanwhile.
func (q *Queue) saveIndexes() {
	catalog := q.machine.catalog
	segments := catalog.Segments()
	if len(segments) == 0 {
		return
	}
	// An index file vouches for what it lists, so it must leave out what is appended from here on.
	active := segments[len(segments)-1]
	var encoded []byte
	if table, err := catalog.Load(active); err == nil && q.keeper.indexDue {
		encoded = index.Stored{Table: table}.Encode(active.File.Seed)
	}
	q.keeper.indexDue = false
	q.warn("writing an index", q.unlocked(func() (err error) {
		for _, s := range segments[:len(segments)-1] {
			if summary := catalog.Summary(s); summary.Known && !summary.Saved {
				err = errors.Join(err, catalog.Save(s))
			}
		}
		if encoded != nil {
			err = errors.Join(err, index.WriteFile(q.node.store.FS(), active.File, encoded))
		}
		return err
	}))
}
