package queue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Loan is ready messages that an operator has taken from anywhere in the queue.
// No consumer gets them until Repay, and a crash before that leaves them where they were.
type Loan struct {
	Page
	q *Queue
	// copied has, by target, the entries that an earlier move has left there.
	copied map[segment.LogID]*index.Set
}

// Borrow takes the ready ones among some messages or, with none named, those that the query
// comes to. It takes no more than one page, and passes over those that are not ready.
func (q *Queue) Borrow(ids []segment.MessageID, query Query) (*Loan, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.serve(); err != nil {
		return nil, err
	}
	wanted := q.ready.Clone()
	wanted.AddSet(&q.retries.waiting)
	if len(ids) > 0 {
		var named index.Set
		for _, id := range ids {
			named.Add(index.One(id))
		}
		wanted = named.Common(&wanted)
	}
	loan := &Loan{q: q, copied: map[segment.LogID]*index.Set{}}
	query.MaxBody = -1
	err := q.unlocked(func() (err error) {
		loan.Page, err = q.readPage(&wanted, query)
		return err
	})
	if err = cmp.Or(err, q.awaitCommit()); err != nil {
		return nil, err
	}
	if q.holdSchedule(); q.ended != nil {
		return nil, q.ended
	}
	loan.Entries = slices.DeleteFunc(loan.Entries, func(e Entry) bool {
		return q.ready.Remove(index.One(e.ID))+q.retries.waiting.Remove(index.One(e.ID)) == 0
	})
	var lent index.Set
	for i := range loan.Entries {
		lent.Add(index.One(loan.Entries[i].ID))
		q.unacked, q.heldBytes = q.unacked+1, q.heldBytes+int64(loan.Entries[i].BodyBytes)
	}
	for target, set := range q.machine.copied {
		loan.copied[target] = new(lent.Common(set))
	}
	return loan, nil
}

// IsCopied reports whether a target has taken a message in an earlier move, which another target refused.
func (l *Loan) IsCopied(target segment.LogID, id segment.MessageID) bool {
	set := l.copied[target]
	return set != nil && set.Contains(id)
}

// holdSchedule waits until no due message is on its way out, and keeps the next from leaving.
func (q *Queue) holdSchedule() {
	if f := &q.forwarding; q.config.Scheduled {
		for f.holds++; f.active && q.ended == nil; {
			q.progress.Wait()
		}
		f.schedule = nil
	}
}

// Repay durably removes the messages that are done, for a reason, and puts the others back
// in their places. It remembers which of those each target has taken.
func (l *Loan) Repay(done *index.Set, exit stats.Exit, taken map[segment.LogID]*index.Set) error {
	q := l.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended != nil {
		return q.ended
	}
	for i := range l.Entries {
		e := &l.Entries[i]
		if q.unacked, q.heldBytes = q.unacked-1, q.heldBytes-int64(e.BodyBytes); done.Contains(e.ID) {
			q.dying.dropped.add(index.One(e.ID), int64(e.BodyBytes))
		} else {
			q.ready.Add(index.One(e.ID))
		}
	}
	for _, target := range slices.SortedFunc(maps.Keys(taken), segment.LogID.Compare) {
		partly := taken[target].Clone()
		partly.RemoveSet(done)
		if partly.Len() > 0 {
			q.record(copiedTo(target), &partly)
		}
	}
	q.count(exit, done.Len())
	if q.flushDying(); q.config.Scheduled {
		q.forwarding.holds--
	}
	q.touch()
	q.turn(time.Now().UnixMilli())
	return q.syncRemoval()
}
