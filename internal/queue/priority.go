package queue

import (
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// highest returns the first run of ready messages of the highest priority.
func (q *Queue) highest() (index.Run, bool) {
	last, found := q.ready.Last()
	if !found {
		return index.Run{}, false
	}
	return q.ready.Seek(last.Lane().Start())
}

// head returns the run of ready messages that go next. That is the highest, but in a
// queue that favours urgent messages every third turn goes to the oldest of either kind.
func (q *Queue) head() (run index.Run, found bool, err error) {
	for {
		urgent, found := q.highest()
		if !found || !q.config.FavoursUrgent || q.urgentTurn < urgentInARow {
			return urgent, found, nil
		}
		normal, _ := q.ready.Seek(0)
		if normal.First == urgent.First {
			return urgent, true, nil
		}
		urgentHead, err := q.peek(urgent.First)
		if err != nil {
			return index.Run{}, false, err
		}
		normalHead, err := q.peek(normal.First)
		switch {
		case err != nil:
			return index.Run{}, false, err
		case urgentHead == head{} || normalHead == head{}:
			continue
		case urgentHead.arrived < normalHead.arrived:
			return urgent, true, nil
		default:
			return normal, true, nil
		}
	}
}

// peek describes a lane's first ready message. The result is zero if the message turns out to be lost.
func (q *Queue) peek(id segment.MessageID) (head, error) {
	now := time.Now().UnixMilli()
	if h := q.lane(id.Lane()).head; h.describes(id, now) {
		return h, nil
	}
	m, err := q.read(id)
	if m == nil {
		return head{}, err
	}
	return q.noteHead(id, m, now), nil
}

// countTurn notes that a message has left the head. One that was requeued has had its turn.
func (q *Queue) countTurn(id segment.MessageID) {
	if q.config.FavoursUrgent && q.machine.returns[id] == 0 {
		q.urgentTurn = (q.urgentTurn + 1) % (urgentInARow + 1)
	}
}
