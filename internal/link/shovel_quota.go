package link

import "math"

// quota is what a shovel with src-delete-after has yet to move. The zero value has no end.
type quota struct {
	begun bool
	left  int64
	// doubtful messages were counted, but their acks may have been lost with the source's connection.
	doubtful int64
}

// begin starts an attempt, at which the source queue has some length.
func (q *quota) begin(deleteAfter, length int64) {
	switch {
	case deleteAfter == deleteNever:
	case q.begun:
		// Those that come again must not take the place of the queue's last messages.
		q.left, q.doubtful = max(q.left, min(length, q.left+q.doubtful)), 0
	case deleteAfter == deleteQueueLength:
		q.begun, q.left = true, length
	default:
		q.begun, q.left = true, deleteAfter
	}
}

// limit is the most that an attempt may move.
func (q *quota) limit() int64 {
	if !q.begun {
		return math.MaxInt64
	}
	return q.left
}

func (q *quota) count(moved int64) { q.left = max(q.left-moved, 0) }

func (q *quota) met() bool { return q.begun && q.left == 0 && q.doubtful == 0 }
