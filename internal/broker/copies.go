package broker

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

// localCopies is the logs that this node holds. The methods that the applier
// calls do not block: they leave what takes a queue's lock to the reconciler.
type localCopies struct {
	disk       *segment.Store
	logs       *msglog.Store
	reconciler *reconciler
	deleter    *queueDeleter
	actions    *actionRunner
	logger     *slog.Logger
	// overtaken sums that of every stream since the node started.
	overtaken atomic.Uint64

	mu    sync.RWMutex
	byLog map[segment.LogID]*localCopy
	// dropped has the durable copies whose files wait for their tombstones to be durable.
	dropped map[segment.LogID]*localCopy
	// unclaimed has the logs found at boot that no declaration or tombstone has named.
	unclaimed map[segment.LogID]bool
}

// init starts with no copies, and with the logs that have been found on the disk.
func (cs *localCopies) init(stored []segment.LogID) {
	cs.byLog = map[segment.LogID]*localCopy{}
	cs.dropped = map[segment.LogID]*localCopy{}
	cs.unclaimed = map[segment.LogID]bool{}
	for _, log := range stored {
		cs.unclaimed[log] = true
	}
}

// find returns the copy of a log, or nil.
func (cs *localCopies) find(log segment.LogID) *localCopy {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.byLog[log]
}

func (cs *localCopies) all() []*localCopy {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return slices.Collect(maps.Values(cs.byLog))
}

// handleOf returns a handle for a copy's present stretch of serving, with its leader epoch.
func (cs *localCopies) handleOf(c *localCopy) (QueueHandle, uint64) {
	local := &localQueue{copy: c, served: c.slot.Current(), deleter: cs.deleter, actions: cs.actions}
	if c.readers != nil {
		return localStream{local}, local.served.LeaderEpoch()
	}
	return local, local.served.LeaderEpoch()
}

func (cs *localCopies) newReaders(q *Queue) *stream.Readers {
	return &stream.Readers{
		Overtaken: func(messages uint64) {
			q.counts.overtaken.Add(messages)
			cs.overtaken.Add(messages)
		},
		Failed: func(err error) {
			if !errors.Is(err, queue.ErrMoved) && !errors.Is(err, queue.ErrClosed) && !errors.Is(err, queue.ErrDeleted) {
				cs.logger.Warn("reading a stream failed", "queue", q.resource.String(), "error", err)
			}
		},
	}
}

// claim accounts for a log, and reports whether it has files from an earlier run.
func (cs *localCopies) claim(log segment.LogID) (stored bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	stored = cs.unclaimed[log]
	delete(cs.unclaimed, log)
	return stored
}

// reportUndeclared tells of the logs that the metadata, which must be current, does not know. They are never deleted.
func (cs *localCopies) reportUndeclared() {
	cs.mu.Lock()
	unclaimed := cs.unclaimed
	cs.unclaimed = nil
	cs.mu.Unlock()
	for log := range unclaimed {
		cs.logs.Report(msglog.Damage{Queue: "no declared queue (warren store repair recovers it)", File: cs.disk.LogDir(segment.Durable, log)})
	}
}

// add makes a queue's copy, which opens its files on first use.
func (cs *localCopies) add(q *Queue, spec msglog.Spec, to queue.Outlet) *localCopy {
	// A log whose directory has vanished is opened too, which reports that.
	spec.Stored = cs.claim(q.log) || cs.disk.WasSynced(spec.Class, q.log)
	c := &localCopy{queue: q, stored: spec.Stored, slot: queue.NewSlot(cs.logs, spec, q.settings.Load().Queue, to)}
	if q.IsStream() {
		c.readers = cs.newReaders(q)
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.byLog[q.log] = c
	q.copy.Store(c)
	return c
}

// later has a copy take a step, after its earlier ones.
func (cs *localCopies) later(c *localCopy, step func()) {
	if c.addStep(step) {
		cs.reconciler.schedule(c.catchUp)
	}
}

// configure changes a copy's behaviour.
func (cs *localCopies) configure(c *localCopy, config fsm.Config) {
	cs.later(c, func() { c.slot.Configure(config) })
}

// stop ends a copy's serving for good, with queue.ErrDeleted or queue.ErrMoved.
func (cs *localCopies) stop(c *localCopy, reason error) {
	cs.later(c, func() { c.slot.End(reason) })
}

// survey has a stored copy learn its depth.
func (cs *localCopies) survey(c *localCopy) {
	cs.reconciler.schedule(func() {
		c.current().Survey()
		c.current().Protect()
	})
}

// drop stops a queue's copy, if this node has one. A transient one's files go
// next, and a durable one's when the janitor calls destroy.
func (cs *localCopies) drop(q *Queue, reason error) {
	c := q.copy.Swap(nil)
	if c == nil {
		return
	}
	cs.stop(c, reason)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.byLog, q.log)
	if q.durable {
		cs.dropped[q.log] = c
		return
	}
	cs.reconciler.schedule(func() {
		c.catchUp()
		if err := c.slot.Destroy(); err != nil {
			cs.logger.Warn("deleting a queue's files failed", "queue", q.resource.String(), "error", err)
		}
	})
}

// isStopping reports whether a dropped copy still waits for its queue's lock.
func (cs *localCopies) isStopping(log segment.LogID) bool {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	c := cs.dropped[log]
	return c != nil && c.behind.Load()
}

// destroy durably deletes the files of a log that has a durable tombstone.
func (cs *localCopies) destroy(log segment.LogID) error {
	cs.mu.Lock()
	c := cs.dropped[log]
	delete(cs.dropped, log)
	cs.mu.Unlock()
	if c == nil {
		return cs.disk.DeleteLog(segment.Durable, log)
	}
	c.catchUp()
	return c.slot.Destroy()
}

// release lets go of a log that no declaration names any more, so that it can be opened offline.
func (cs *localCopies) release(log segment.LogID) error {
	cs.mu.Lock()
	c := cs.dropped[log]
	delete(cs.unclaimed, log)
	cs.mu.Unlock()
	if c == nil {
		return nil
	}
	c.catchUp()
	if err := c.slot.Release(); err != nil {
		return err
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.dropped, log)
	return nil
}

// closeAll stops every copy and seals its files.
func (cs *localCopies) closeAll() error {
	copies := cs.all()
	failures := make([]error, len(copies))
	var group errgroup.Group
	group.SetLimit(closingParallelism)
	for i, c := range copies {
		group.Go(func() error {
			c.queue.expiry.stop()
			failures[i] = c.slot.Close()
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// destroyTransient deletes the files of the closed copies that do not outlive a restart.
func (cs *localCopies) destroyTransient() (failures error) {
	for _, c := range cs.all() {
		if !c.queue.durable {
			failures = errors.Join(failures, c.slot.Destroy())
		}
	}
	return failures
}
