package queue

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// History has the calls that change what a queue keeps of the messages that have left it. Browse reads that.
type History struct{ q *Queue }

// History returns those calls.
func (q *Queue) History() History { return History{q} }

// Erase durably takes some messages out, and has each copy destroy their bytes. It returns how many were there.
func (h History) Erase(ids *index.Set) (count int, err error) {
	log := h.q.log
	log.Lock()
	defer log.Unlock()
	if err = log.Serve(); err != nil {
		return 0, err
	}
	d := h.q.driver
	kept := d.state.InHistory(ids)
	d.run(&fsm.Erased{IDs: &kept})
	return int(kept.Len()), d.writer.AwaitRemoval()
}

// Shed gives up so many of the oldest messages.
func (h History) Shed(messages uint64) error {
	log := h.q.log
	log.Lock()
	defer log.Unlock()
	if err := log.Serve(); err != nil {
		return err
	}
	h.q.driver.run(&fsm.Shed{Messages: messages})
	return h.q.driver.writer.AwaitRemoval()
}

// Periods describes the history as this copy has it, leader or not. It opens no queue that is known to have none.
func (h History) Periods() []fsm.Period {
	q := h.q
	q.log.Lock()
	defer q.log.Unlock()
	hasNone := q.log.IsBlank() || q.surveyed != nil && q.surveyed.History == 0
	if hasNone || q.log.Open() != nil {
		return nil
	}
	return stateOf(q.log).Periods()
}

// Restore adds messages that have left another store's queue, and returns once they are safe.
func (h History) Restore(entries []Entry) error {
	log := h.q.log
	log.Lock()
	defer log.Unlock()
	var batch segment.Batch
	for len(entries) > 0 {
		if err := log.Serve(); err != nil {
			return err
		}
		fate := fsm.Fate{Left: entries[0].Left}
		batch.Reset()
		for len(entries) > 0 && entries[0].Left == fate.Left && batch.Add(&entries[0].Message) {
			entries = entries[1:]
		}
		if batch.Len() == 0 {
			return segment.ErrEnvelopeTooLarge
		}
		d := h.q.driver
		run, spent, err := appendToLane(d.writer, d.state, &batch, fsm.HistoryLane)
		if err != nil {
			if spent {
				d.run(&fsm.AppendFailed{Spent: run})
			}
			return err
		}
		appendAll(d.writer, fsm.FateCommands(run, batch.BodyBytes, fate))
	}
	if err := log.Serve(); err != nil {
		return err
	}
	h.q.driver.run()
	return h.q.driver.writer.AwaitCommit()
}
