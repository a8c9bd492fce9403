package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Loan is ready messages that an operator has taken from anywhere in the queue.
// No consumer gets them until Repay, and a crash before that leaves them where they were.
type Loan struct {
	Page
	q *Queue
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
	if len(ids) > 0 {
		wanted = index.Set{}
		for _, id := range ids {
			if q.ready.Contains(id) {
				wanted.Add(index.One(id))
			}
		}
	}
	loan := &Loan{q: q}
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
	loan.Entries = slices.DeleteFunc(loan.Entries, func(e Entry) bool { return q.ready.Remove(index.One(e.ID)) == 0 })
	for i := range loan.Entries {
		q.unacked, q.heldBytes = q.unacked+1, q.heldBytes+int64(loan.Entries[i].BodyBytes)
	}
	return loan, nil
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

// Repay durably removes the entries that done picks, and puts the others back in their places.
func (l *Loan) Repay(done func(position int) bool) error {
	q := l.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended != nil {
		return q.ended
	}
	for i := range l.Entries {
		e := &l.Entries[i]
		if q.unacked, q.heldBytes = q.unacked-1, q.heldBytes-int64(e.BodyBytes); done(i) {
			q.dying.dropped.add(index.One(e.ID), int64(e.BodyBytes))
		} else {
			q.ready.Add(index.One(e.ID))
		}
	}
	if q.flushDying(); q.config.Scheduled {
		q.forwarding.holds--
	}
	q.touch()
	if q.turn(time.Now().UnixMilli()); q.machine.ledger != nil {
		return q.awaitCommit()
	}
	// As with a purge, it stands if this fails, and the next checkpoint has it.
	q.warn("syncing a removal", q.log.SyncUnlocked(&q.mu))
	return nil
}
