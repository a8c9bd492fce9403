package queue

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// The delivery mark runs this far ahead, and further while deliveries keep
// reaching it. After a crash, all below it is flagged as redelivered.
const (
	minMarkLead = 256
	maxMarkLead = 1 << 16
)

// lane is the owner's view of one lane.
type lane struct {
	// undelivered is the first message that has certainly never been delivered.
	undelivered segment.MessageID
	// Messages below durableMark may go out before they are synced.
	durableMark, wantedMark segment.MessageID
	lead                    segment.MessageID
	// lowered counts lowerMarks, which voids the marks still being synced.
	lowered int
	head    head
	arrived arrivalBound
	// uncommitted has the first ID of each entry that may not be on a majority yet.
	uncommitted []pendingEntry
}

func (q *Queue) lane(number segment.Lane) *lane {
	if l := q.lanes[number]; l != nil {
		return l
	}
	mark := q.machine.lane(number).mark
	l := &lane{undelivered: mark, durableMark: mark, wantedMark: mark}
	q.lanes[number] = l
	return l
}

// marked reports whether a message may be delivered, and keeps the mark ahead of it.
func (q *Queue) marked(l *lane, id segment.MessageID) bool {
	if id < l.undelivered || q.spec.Class == segment.Transient {
		return true
	}
	if id+l.lead/2 >= l.wantedMark {
		q.raiseMark(l, id)
	}
	return id < l.durableMark
}

func (q *Queue) raiseMark(l *lane, id segment.MessageID) {
	l.lead = min(max(2*l.lead, minMarkLead), maxMarkLead)
	mark, lowered := id+l.lead, l.lowered
	l.wantedMark = mark
	q.recordRun(command{op: opMark, first: uint64(mark)}, index.Run{})
	// On a disk that takes no writes, draining matters more than the flag after a crash.
	replicated := q.machine.ledger != nil
	if q.log.Broken() != nil && !replicated {
		l.durableMark = mark
		return
	}
	q.afterSafe(segment.WaiterFunc(func(err error) {
		go func() {
			q.mu.Lock()
			if l.lowered == lowered && (err == nil || !replicated) {
				l.durableMark = max(l.durableMark, mark)
			}
			q.mu.Unlock()
			q.Wake()
		}()
	}))
}

// lowerMarks makes the marks exact, so that a restart flags only what was delivered.
func (q *Queue) lowerMarks() {
	for _, l := range q.lanes {
		if l.wantedMark > l.undelivered {
			l.durableMark, l.wantedMark, l.lead = l.undelivered, l.undelivered, 0
			l.lowered++
			q.recordRun(command{op: opMark, first: uint64(l.undelivered)}, index.Run{})
		}
	}
}
