package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Loan is queued messages that an operator has taken from anywhere in the queue.
// No consumer gets them until Repay, and a crash before that leaves them where they were.
type Loan struct {
	Page
	q    *Queue
	held []Held
	// copied has, by target, the entries that an earlier move has left there.
	copied map[segment.LogID]*index.Set
}

// Borrow takes the queued messages that a query comes to. It takes no
// more than one page, and passes over those that consumers have.
func (q *Queue) Borrow(query Query) (*Loan, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return nil, err
	}
	d := q.driver
	wanted := among(new(d.machine.Queued()), query.IDs)
	if query.Ends == nil {
		for _, lane := range lanesOf(&wanted) {
			query.Ends = append(query.Ends, d.state.NextID(lane.First.Lane()))
		}
	}
	var earlier index.Set
	for _, end := range query.Ends {
		earlier.Add(index.Run{First: end.Lane().Start(), Next: end})
	}
	wanted = wanted.Common(&earlier)
	loan := &Loan{q: q}
	query.MaxBody, query.config = -1, new(q.config)
	var err error
	q.log.Unlocked(func() { loan.Page, err = readPage(q.log, &wanted, &query) })
	if err = cmp.Or(err, d.writer.AwaitVisible(), q.log.Stopped()); err != nil {
		return nil, err
	}
	loan.Ends = query.Ends
	// Some may have been delivered while the lock was released.
	loan.Entries = slices.DeleteFunc(loan.Entries, func(e Entry) bool {
		place, _ := d.machine.Describe(e.ID)
		return place == fsm.Unacked || place == fsm.Forwarding
	})
	var lent index.Set
	for _, e := range loan.Entries {
		lent.Add(index.One(e.ID))
		loan.held = append(loan.held, Held{ID: e.ID, Size: e.BodyBytes})
	}
	loan.copied = d.state.CopiesOf(&lent)
	d.run(&fsm.Borrowed{Held: loan.held})
	return loan, nil
}

// IsCopied reports whether a target has taken a message in an earlier move, which another target refused.
func (l *Loan) IsCopied(target segment.LogID, id segment.MessageID) bool {
	taken := l.copied[target]
	return taken != nil && taken.Contains(id)
}

// Repay durably removes the messages that are done, for a reason, and puts the others back
// in their places. It remembers which of those each target has taken.
func (l *Loan) Repay(done *index.Set, exit stats.Exit, taken map[segment.LogID]*index.Set) error {
	q := l.q
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Stopped(); err != nil {
		return err
	}
	q.driver.run(&fsm.Repaid{Held: l.held, Done: done, Exit: exit, Taken: taken})
	return q.driver.writer.AwaitRemoval()
}
