package queue

import (
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Held is a delivered message that awaits its consumer's word.
type Held struct {
	ID segment.MessageID
	// Size is the body's.
	Size  int
	Route uint32
}

// Outcome is a consumer's word on a message.
type Outcome uint8

// The outcomes.
const (
	Ack Outcome = iota
	Requeue
	Reject
	// Release is a Requeue that is not the consumer's doing, and so counts towards no delivery limit.
	Release
)

// Settle ends deliveries, each of which the caller settles once. The consumer
// is nil for those from Get.
func (q *Queue) Settle(c *Consumer, held []Held, outcome Outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended != nil || len(held) == 0 {
		return
	}
	q.unacked -= len(held)
	if c != nil {
		c.unacked -= len(held)
	}
	for _, h := range held {
		q.heldBytes -= int64(h.Size)
	}
	switch {
	case outcome == Ack:
		eachRun(held, q.dying.dropped.add)
		q.flushDying() // Before their room is filled, or a kill could repeat twice the prefetch.
	case outcome == Reject:
		for _, h := range held {
			q.kill(h.ID, h.Size, Rejected)
		}
	case outcome == Requeue && (q.config.CountsDeliveries || q.config.DeliveryLimit.Set):
		q.countAndRequeue(held)
	default:
		eachRun(held, func(run index.Run, _ int64) { q.ready.Add(run) })
	}
	q.touch()
	q.turn(time.Now().UnixMilli())
}

// eachRun visits consecutive messages together, with their size.
func eachRun(held []Held, visit func(index.Run, int64)) {
	run, bytes := index.Run{First: held[0].ID, Next: held[0].ID}, int64(0)
	for _, h := range held {
		if h.ID != run.Next {
			visit(run, bytes)
			run.First, bytes = h.ID, 0
		}
		run.Next, bytes = h.ID+1, bytes+int64(h.Size)
	}
	visit(run, bytes)
}

func (q *Queue) countAndRequeue(held []Held) {
	var returned, spared index.Set
	limit := q.config.DeliveryLimit
	for _, h := range held {
		switch {
		case !limit.Set || int64(q.machine.returns[h.ID]) < limit.Value:
			returned.Add(index.One(h.ID))
			q.ready.Add(index.One(h.ID))
		case !q.config.DefaultLimit:
			q.kill(h.ID, h.Size, DeliveryLimit)
		case q.config.DeadLetters:
			q.kill(h.ID, h.Size, DefaultLimit)
		default:
			spared.Add(index.One(h.ID))
		}
	}
	if returned.Len() > 0 {
		q.record(command{op: opReturn}, &returned)
	}
	q.retryLater(&spared)
}
