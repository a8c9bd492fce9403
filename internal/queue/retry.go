package queue

import (
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// A message that keeps failing is tried again after firstRetryMillis, and
	// then twice as late each time up to maxRetryMillis. Several share that time.
	firstRetryMillis  = 1000
	maxRetryMillis    = 10_000
	minRetryGapMillis = 100
	maxRetryWindow    = 1024
)

// retries paces the messages that are past the default delivery limit and have no
// dead-letter route. They are tried in turn and at first one at a time, because a
// message that kills its worker takes all that the worker held past the limit too.
// Each success lets one more out at once, so a backlog of sound messages leaves quickly.
type retries struct {
	// waiting messages are not ready. Those on trial are, or are held by a consumer.
	waiting, trial index.Set
	// cursor is where the present lap through the waiting messages has got to.
	cursor segment.MessageID
	// successes counts the trials that have ended well since one failed.
	successes uint64
	// notBefore is when the next trial may begin, as the node's uptime.
	notBefore int64
	// ahead counts the deliveries that go before this lap: those of the messages that were ready as it began.
	ahead uint64
}

// park has a message wait.
func (r *retries) park(id segment.MessageID) {
	if r.waiting.Len() == 0 {
		r.cursor = ^segment.MessageID(0) // The next look begins a lap.
	}
	r.waiting.Add(index.One(id))
	r.trial.Remove(index.One(id))
}

// pause follows a message's failure. It had failed that often past the limit before.
func (r *retries) pause(now, earlierFailures int64) {
	lap := min(int64(firstRetryMillis)<<min(max(earlierFailures, 0), 16), maxRetryMillis)
	r.notBefore = now + max(lap/int64(r.waiting.Len()), minRetryGapMillis)
	r.successes = 0
}

// noteEnded counts the trials whose messages are no longer live.
func (r *retries) noteEnded(live *index.Set) {
	before := r.trial.Len()
	r.trial = r.trial.Common(live)
	r.successes += before - r.trial.Len()
}

// release makes the messages ready whose turn it is, and reports whether there were any.
func (r *retries) release(now int64, ready *index.Set) bool {
	if _, more := r.waiting.Seek(r.cursor); !more {
		r.cursor, r.ahead = 0, ready.Len()
	}
	window := min(1+r.successes, maxRetryWindow)
	if now < r.notBefore || r.trial.Len() >= window || r.ahead > 0 && ready.Len() > 0 {
		return false
	}
	next := r.waiting.Take(r.cursor, window-r.trial.Len())
	last, _ := next.Last()
	r.cursor, r.ahead = last+1, 0
	r.waiting.RemoveSet(&next)
	r.trial.AddSet(&next)
	ready.AddSet(&next)
	return true
}

func (r *retries) releaseAll(ready *index.Set) {
	ready.AddSet(&r.waiting)
	*r = retries{}
}

// retryLater counts a return of messages that are past the default limit, and has them wait.
func (q *Queue) retryLater(messages *index.Set) {
	last, found := messages.Last()
	if !found {
		return
	}
	earlierFailures := int64(q.machine.returns[last]) - q.config.DeliveryLimit.Value
	q.record(command{op: opReturn}, messages)
	for id := range messages.IDs() {
		q.retries.park(id)
	}
	q.retries.pause(q.node.uptime(), earlierFailures)
}

// releaseRetries reports whether it made any message ready.
func (q *Queue) releaseRetries() bool {
	r := &q.retries
	if r.trial.Len() > 0 {
		live := r.trial.Common(&q.machine.live)
		for reason := range reasons {
			live.RemoveSet(new(r.trial.Common(&q.machine.doomed[reason])))
		}
		r.noteEnded(&live)
	}
	if r.waiting.Len() == 0 {
		return false
	}
	now := q.node.uptime()
	if now < r.notBefore {
		q.remindAt(r.notBefore)
	}
	return r.release(now, &q.ready)
}

// reminder wakes a queue that has something to try again.
type reminder struct {
	timer *time.Timer
	at    int64
}

func (r *reminder) stop() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

// remindAt makes sure of a turn by a time, given as the node's uptime. That turn asks again for any later one.
func (q *Queue) remindAt(at int64) {
	r, now := &q.reminder, q.node.uptime()
	if q.ended != nil || r.at > now && r.at <= at {
		return
	}
	r.at = at
	wait := time.Duration(at-now) * time.Millisecond
	if r.timer == nil {
		r.timer = time.AfterFunc(wait, q.Wake)
	} else {
		r.timer.Reset(wait)
	}
}
