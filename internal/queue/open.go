package queue

import (
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// open makes sure that the log is open. The caller holds the lock.
func (q *Queue) open() error {
	if q.ended != nil || q.opened != nil {
		return q.ended
	}
	recovery, err := q.load()
	if err != nil {
		q.warn("opening a queue", err)
		return err
	}
	for _, d := range recovery.Damage {
		q.node.Report(Damage{Queue: q.spec.Owner.Label(), File: d.File.Path(), Offset: d.Offset, End: d.End})
	}
	if !recovery.Clean {
		q.node.options.Logger.Debug("recovered a queue", "queue", q.spec.Owner.Label(), "messages", q.ready.Len(), "cut_bytes", recovery.CutBytes)
	}
	q.warn("starting a segment", q.heal())
	if q.machine.ledger != nil && !q.spec.Clustered {
		q.warn("making a replica a local queue", q.dissolve())
	} else if q.machine.ledger != nil || q.following {
		q.setFollowing(true)
		q.ready.Clear()
	} else {
		q.resume()
	}
	q.touch()
	q.turn(time.Now().UnixMilli())
	return nil
}

// serve is open for a client's call.
func (q *Queue) serve() error {
	if err := q.open(); err != nil || !q.following {
		return err
	}
	return ErrMoved
}

// load recovers the log and its state, and appends nothing.
func (q *Queue) load() (segment.Recovery, error) {
	o, fsys := &opened{lanes: map[segment.Lane]*lane{}}, q.node.store.FS()
	o.progress.L = &q.mu
	o.forwarding.cancelled = make(chan struct{})
	o.machine.catalog = index.NewCatalog(fsys, q.foundDamage)
	log, recovery, err := q.node.store.OpenLog(segment.LogConfig{
		Class: q.spec.Class, ID: q.spec.ID, Descriptor: q.spec.Owner.Descriptor(),
		MayHole: o.machine.mayHole,
		// An index file is written after a sync, so it is proof of what its segment once held.
		SyncedTo: func(file *segment.File) int64 {
			if stored, err := index.ReadFile(fsys, file); err == nil {
				return stored.End
			}
			return 0
		},
	}, &o.machine)
	if err != nil {
		return recovery, err
	}
	for _, d := range recovery.Damage {
		if stored, err := index.ReadFile(fsys, d.File); err == nil {
			o.machine.expect(stored.Spans())
		}
	}
	for _, lane := range o.machine.lanes {
		o.machine.spend(lane.mark) // A delivered message may have been lost with a torn tail.
	}
	if err = o.machine.attach(log, len(recovery.Damage) > 0); err != nil {
		return recovery, err
	}
	o.log, o.reader, o.machine.damaged = log, q.node.pager.NewReader(o.machine.catalog, q.Wake), false
	o.reader.Mode, o.ready = q.config.Mode, o.machine.waiting()
	q.opened, q.surveyed = o, nil
	return recovery, nil
}

// resume takes up the work that the log says is left.
func (q *Queue) resume() {
	q.forwarding.outbox = outbox{fresh: q.machine.allDoomed()}
	q.finishInterrupted()
	q.retries = retries{}
	if !q.config.DefaultLimit {
		return
	}
	for id, returns := range q.machine.returns {
		if int64(returns) > q.config.DeliveryLimit.Value && q.ready.Remove(index.One(id)) > 0 {
			q.retries.park(id)
		}
	}
}

// finishInterrupted completes the steps that take two entries, if a crash came between them.
func (q *Queue) finishInterrupted() {
	if staging := q.machine.staging; staging != 0 {
		q.recordRun(command{op: opStage}, wholeLane(staging))
	}
	if q.config.Scheduled {
		return
	}
	for run := range q.ready.Within(wholeLane(refusedLane)) {
		q.ready.Remove(run)
		q.doomRun(run, 0, Overflowed)
	}
}

// foundDamage hears of bad bytes from a scan, with no lock held.
func (q *Queue) foundDamage(file *segment.File, gaps []index.Gap) {
	for _, gap := range gaps {
		q.node.Report(Damage{Queue: q.spec.Owner.Label(), File: file.Path(), Offset: gap.Offset, End: gap.End})
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.machine.ledger != nil && q.ended == nil {
		q.noteMissing(&q.machine.live) // The audit finds out which.
	}
	if active, _ := q.log.Active(); active == file && q.ended == nil {
		// Its checkpoint may be among the damage, so write another.
		q.log.Abandon(segment.ErrCorrupt)
		q.warn("starting a segment", q.heal())
		q.touch()
	}
}
