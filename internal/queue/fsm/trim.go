package fsm

import "github.com/warrenmq/warren/segment"

// trimmer removes the messages at the head that have expired or are over the length limit.
type trimmer struct {
	// busy says that it has begun and not finished, and dropping that it has got to the length limit.
	busy, dropping bool
	// nextExpiry is the earliest deadline among the heads, or zero if that is not known.
	nextExpiry Time
}

// trim reports false if it had to ask first. Messages that were alive when the
// work arrived overflow before they expire, even with a TTL of 0.
func (t *trimmer) trim(now, arrived Time, c *contents, out *Effects) (done bool) {
	if !t.dropping && overflows(c) {
		if _, done := expire(arrived-1, c, out); !done {
			return false
		}
	}
	t.dropping = true
	if !dropExcess(c, out) {
		return false
	}
	t.dropping = false
	next, done := expire(now, c, out)
	if done {
		t.nextExpiry = next
		out.wakeBy(next)
	}
	return done
}

func overflows(c *contents) bool {
	return c.config.Overflow == DropHead && c.queued() > 0 && c.config.Exceeded(c.queued(), c.queuedBytes())
}

// dropExcess drops the oldest messages while there are too many. It reports false if it had to ask first.
func dropExcess(c *contents, out *Effects) (done bool) {
	for overflows(c) {
		run, retrying := c.retries.waiting.Seek(0)
		if !retrying {
			run, retrying = c.backingOff.Seek(0)
		}
		if !retrying {
			run, _ = c.highest()
		}
		head, known := c.headOf(run.First)
		if !known {
			out.inspect(run, min(RoundMessages, excess(c)), Never)
			return false
		}
		c.kill(head.held(), Overflowed)
	}
	return true
}

// excess estimates how many messages have to go, and is at least one.
func excess(c *contents) uint64 {
	count := uint64(1)
	if limit := c.config.MaxLength; limit.Set && c.queued() > uint64(limit.Value) {
		count = c.queued() - uint64(limit.Value)
	}
	if limit, bytes := c.config.MaxBytes, c.queuedBytes(); limit.Set && bytes > limit.Value {
		averageSize := bytes/int64(c.queued()) + 1
		count = max(count, uint64((bytes-limit.Value)/averageSize))
	}
	return count
}

// expire kills each lane's first messages while their deadlines are no later than now,
// and returns the earliest deadline that is left. It reports false if it had to ask first.
func expire(now Time, c *contents, out *Effects) (next Time, done bool) {
	next = Never
	if !c.state.expiring && !c.config.InheritedTTL.Set {
		return next, true
	}
	for from := segment.MessageID(0); ; {
		run, found := c.ready.Seek(from)
		if !found {
			return next, true
		}
		head, known := c.headOf(run.First)
		switch {
		case !known:
			out.inspect(run, RoundMessages, now)
			return 0, false
		case head.Deadline <= now:
			c.kill(head.held(), Expired)
		default:
			next = min(next, head.Deadline)
			from = run.First.Lane().Limit()
		}
	}
}
