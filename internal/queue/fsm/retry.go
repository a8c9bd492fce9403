package fsm

import (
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
	// notBefore is when the next trial may begin.
	notBefore Time
	// ahead counts the deliveries that go before this lap: those of the messages that were ready as it began.
	ahead uint64
}

// park has messages wait.
func (r *retries) park(ids *index.Set) {
	if r.waiting.Len() == 0 {
		r.cursor = ^segment.MessageID(0) // The next look begins a lap.
	}
	r.waiting.AddSet(ids)
	r.trial.RemoveSet(ids)
}

// pause follows a message's failure. It had failed that often past the limit before.
func (r *retries) pause(now Time, earlierFailures int64) {
	doublings := min(max(earlierFailures, 0), 16)
	lap := min(int64(firstRetryMillis)<<doublings, maxRetryMillis)
	r.notBefore = now + max(lap/int64(r.waiting.Len()), minRetryGapMillis)
	r.successes = 0
}

// noteGone counts the trials of messages that have left the queue.
func (r *retries) noteGone(ids *index.Set) {
	before := r.trial.Len()
	r.trial.RemoveSet(ids)
	r.successes += before - r.trial.Len()
}

func (r *retries) noteDelivered(count uint64) { r.ahead -= min(r.ahead, count) }

// release makes the messages ready whose turn it is, and reports whether there were any.
func (r *retries) release(now Time, c *contents, out *Effects) bool {
	ready := &c.ready
	if r.waiting.Len() == 0 {
		return false
	}
	if _, more := r.waiting.Seek(r.cursor); !more {
		r.cursor, r.ahead = 0, ready.Len()
	}
	if c.gate != nil {
		r.ahead = 0 // The ready messages may be waiting for these, by their keys.
	}
	if now < r.notBefore {
		out.wakeBy(r.notBefore)
		return false
	}
	window := min(1+r.successes, maxRetryWindow)
	if r.trial.Len() >= window || r.ahead > 0 && ready.Len() > 0 {
		return false
	}
	next := r.waiting.Take(r.cursor, window-r.trial.Len())
	last, _ := next.Last()
	r.cursor, r.ahead = last+1, 0
	r.waiting.RemoveSet(&next)
	r.trial.AddSet(&next)
	c.makeReady(&next)
	return true
}

func (r *retries) releaseAll(c *contents) {
	c.makeReady(&r.waiting)
	*r = retries{}
}

// retryLater counts a return of messages that are past the default limit, and has them wait.
func (c *contents) retryLater(now Time, ids *index.Set, out *Effects) {
	last, found := ids.Last()
	if !found {
		return
	}
	out.Commands.add(command{op: opReturn}, ids)
	if !c.config.DefaultLimit {
		c.makeReady(ids) // The limit was changed while they were being routed.
		return
	}
	if c.config.Backoff.IsSet() {
		c.postpone(ids, out)
		return
	}
	c.retries.park(ids)
	c.retries.pause(now, int64(c.state.Returns(last))-c.config.DeliveryLimit.Value)
}

// parkPastLimit finds the messages that were retrying when the log was last served.
func (c *contents) parkPastLimit() {
	if c.config.Backoff.IsSet() {
		return
	}
	past := c.state.returns.above(uint64(c.config.DeliveryLimit.Value), &c.ready)
	c.ready.RemoveSet(&past)
	c.retries.park(&past)
}
