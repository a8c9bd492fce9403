package queue

import (
	"cmp"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// This file is what a queue does differently when its log is replicated. It
// applies entries as it appends them all the same, and shows a client only what is committed.

// pendingEntry is a publish that may not be committed yet.
type pendingEntry struct {
	index uint64
	first segment.MessageID
}

func (q *Queue) setFollowing(following bool) {
	if q.following = following; following {
		q.leaderEpoch.Store(0)
	} else {
		q.leaderEpoch.CompareAndSwap(0, rand.Uint64()|1)
	}
}

// LeaderEpoch names this stretch of serving the queue, or is zero if it does not.
func (q *Queue) LeaderEpoch() uint64 { return q.leaderEpoch.Load() }

// afterSafe calls w once all that has been appended is synced, on a majority if it is replicated.
func (q *Queue) afterSafe(w segment.Waiter) {
	if last, _ := q.log.Index(); q.machine.ledger != nil {
		q.machine.ledger.AfterCommit(last, w)
	} else {
		q.log.AfterSync(w)
	}
}

// awaitCommit waits, with the lock released, until a replicated log's entries are on a majority.
func (q *Queue) awaitCommit() error {
	if q.machine.ledger == nil {
		return nil
	} else if q.ended != nil {
		return q.ended
	}
	done := make(chan error, 1)
	q.afterSafe(segment.WaiterFunc(func(err error) { done <- err }))
	return q.unlocked(func() error { return <-done })
}

// withhold keeps a lane's messages from an ID on from consumers, until the last
// entry is committed. Otherwise a resend after a failover could repeat one unflagged.
func (q *Queue) withhold(first segment.MessageID) {
	if q.machine.ledger != nil && !q.config.Scheduled {
		l := q.lane(first.Lane())
		last, _ := q.log.Index()
		q.dropCommitted(l)
		l.uncommitted = append(l.uncommitted, pendingEntry{last, first})
	}
}

func (q *Queue) dropCommitted(l *lane) {
	count := len(l.uncommitted)
	if ledger := q.machine.ledger; ledger != nil {
		released := ledger.VisibleIndex()
		count = sort.Search(count, func(i int) bool { return l.uncommitted[i].index > released })
	}
	l.uncommitted = l.uncommitted[count:]
}

// committed reports whether a message is, and otherwise has the queue woken when it is.
func (q *Queue) committed(l *lane, id segment.MessageID) bool {
	if id < l.uncommitted[0].first {
		return true
	} else if q.dropCommitted(l); len(l.uncommitted) == 0 || id < l.uncommitted[0].first {
		return true
	}
	if !q.awaitingCommit {
		q.awaitingCommit = true
		q.machine.ledger.AfterCommit(l.uncommitted[0].index, segment.WaiterFunc(func(err error) {
			go func() {
				q.mu.Lock()
				q.awaitingCommit = err != nil && q.machine.ledger != nil
				q.mu.Unlock()
				q.Wake()
			}()
		}))
	}
	return false
}

// appendOwn appends an entry as the leader.
func (q *Queue) appendOwn(kind segment.Kind, payload []byte) error {
	if err := q.machine.ledger.Err(); err != nil {
		q.leave(err)
		return err
	}
	before, _ := q.log.Active()
	err := q.log.Append(kind, payload)
	if q.appended(before, err); kind == segment.KindCommand && q.machine.missing.Len() > 0 {
		q.machine.countMissing(false)
	}
	return err
}

// store appends entries that Raft has numbered.
func (q *Queue) store(entries []segment.Record) error {
	for i := range entries {
		before, _ := q.log.Active()
		err := q.log.AppendEntry(&entries[i])
		if q.appended(before, err); err != nil {
			return err
		}
	}
	if q.machine.missing.Len() > 0 {
		q.machine.countMissing(false)
	}
	return nil
}

// lead has a replica serve from where its log is, as a local queue does after a crash.
func (q *Queue) lead() {
	q.setFollowing(false)
	q.ready = q.machine.waiting()
	for number, lane := range q.machine.lanes {
		q.machine.spend(lane.mark)
		q.withhold(number.Start())
	}
	q.resume()
	q.touch()
	q.turn(time.Now().UnixMilli())
}

// found starts a group at a new file's checkpoint, so that a crash leaves the log either local or whole.
func (q *Queue) found(founder replication.Member, floorTerm uint64) error {
	for q.ended == nil && (q.log.Broken() != nil || q.log.Rolling()) {
		if err := cmp.Or(q.heal(), q.log.SyncUnlocked(&q.mu)); err != nil {
			return err
		}
	}
	// Raft sends entry 1 without asking whether the log has it, so the group starts after that.
	last, term := q.log.Index()
	file, _ := q.log.Active()
	for ; q.ended == nil && file != nil && last < 2; last++ {
		if err := q.log.Append(segment.KindNoop, nil); err != nil {
			return err
		}
	}
	if q.ended != nil {
		return q.ended
	} else if q.log.Rolling() {
		return q.found(founder, floorTerm)
	}
	last, term = max(last, 2), max(term, floorTerm)+1
	q.machine.ledger, q.keeper.unsynced = replication.NewLogState(founder, last, term), true
	start := q.log.Roll
	if q.log.SetTerm(term); file == nil {
		start = func() error { return q.log.Restart(last, term) }
	}
	err := start()
	if q.touch(); err == nil {
		err = q.machine.attach(q.log, false)
	}
	if err != nil {
		q.machine.ledger = nil
		q.log.Abandon(err) // The next checkpoint has no ledger.
	}
	return err
}

// dissolve makes the log a local one, and serves it once that is durable.
func (q *Queue) dissolve() error {
	err := q.heal()
	if err == nil && q.machine.ledger != nil {
		err = q.log.Append(segment.KindMembership, nil)
	}
	if err != nil {
		return err
	} else if q.following || !q.spec.Clustered {
		q.lead()
	}
	for _, l := range q.lanes {
		l.wantedMark = l.durableMark // A ledger that closed just now has failed the mark that was on its way.
	}
	q.touch()
	err = q.log.SyncUnlocked(&q.mu)
	q.turn(time.Now().UnixMilli())
	return err
}

// install replaces the state of a log that has just been loaded. Every live message is missing until the audit finds it.
func (q *Queue) install(checkpoint []byte, incarnation string) error {
	m := &q.machine
	if err := m.Restore(checkpoint); err != nil || m.ledger == nil {
		return cmp.Or(err, errBadSnapshot)
	}
	last, term := m.ledger.AdoptCheckpoint(incarnation)
	m.missing, m.alarm = m.live.Clone(), alarm{}
	m.countMissing(true)
	q.ready.Clear()
	if err := q.log.Restart(last, term); err != nil {
		return err
	}
	q.touch()
	return cmp.Or(m.attach(q.log, false), q.log.SyncUnlocked(&q.mu))
}

// release ends the queue and lets go of its files, for another Queue to open them.
func (q *Queue) release() error {
	q.mu.Lock()
	q.end(ErrMoved)
	if q.mu.Unlock(); q.opened == nil {
		return nil
	}
	q.quiesce()
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.log.Release(&q.mu); err != nil {
		return err
	}
	q.node.pager.Forget(filesOf(q.machine.catalog.Segments())...)
	q.machine.catalog.Rest()
	return nil
}
