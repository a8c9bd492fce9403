package queue

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// maxCommandBytes leaves a record room for one more run.
const maxCommandBytes = segment.MaxPayloadBytes - 32

// record logs and applies a command about a set of messages, in as many entries as it takes.
func (q *Queue) record(c command, set *index.Set) {
	raw := c.appendTo(q.scratch[:0])
	var end segment.MessageID
	for run := range set.Runs() {
		if len(raw) > maxCommandBytes {
			q.commit(raw)
			if c.op != opCopied {
				c.first = 0 // The first entry took all the bytes.
			}
			raw, end = c.appendTo(raw[:0]), 0
		}
		raw, end = index.AppendRun(raw, run, end), run.Next
	}
	q.commit(raw)
	if cap(raw) <= 4<<10 {
		q.scratch = raw
	}
}

// recordRun is record for one run, which may be empty.
func (q *Queue) recordRun(c command, run index.Run) {
	raw := c.appendTo(q.scratch[:0])
	if run.Len() > 0 {
		raw = index.AppendRun(raw, run, 0)
	}
	q.commit(raw)
	q.scratch = raw
}

// commit never fails, so that consumers drain a queue whose disk is full or
// failing. The machine then runs ahead of the log until heal writes a checkpoint.
func (q *Queue) commit(raw []byte) {
	if q.machine.ledger != nil {
		_ = q.appendOwn(segment.KindCommand, raw) // If it fails, the next leader decides anew.
		return
	}
	if q.node.store.Full() {
		q.log.Abandon(segment.ErrFull) // The reserve is for checkpoints.
	}
	before, _ := q.log.Active()
	err := q.log.AppendCommand(raw)
	if err != nil {
		q.machine.applyCommand(raw)
	}
	q.appended(before, err)
}

// appended follows every attempt to append.
func (q *Queue) appended(before *segment.File, err error) {
	q.keeper.unsynced = true
	q.touch()
	if after, _ := q.log.Active(); after != before && before != nil {
		q.kick() // The file before last is probably dead, and the next roll wants a spare.
	}
	if err != nil && q.machine.ledger != nil && q.log.Broken() != nil {
		q.end(ErrMoved) // A replica's state never runs ahead of its log.
	}
	if err != nil && !q.keeper.faulted {
		q.keeper.faulted = true
		q.warn("appending to a queue", err)
		q.kick()
	}
}

// heal makes a broken log usable again.
func (q *Queue) heal() error {
	if q.log.Broken() == nil {
		return nil
	}
	q.keeper.unsynced = true
	return q.log.Heal()
}
