package amqp

import (
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

var started = time.Now()

// uptime is what deadlines count in, as setting the wall clock must not time a consumer out.
func uptime() time.Duration { return time.Since(started) }

// armTimeout returns the deadline of a delivery made now. The caller holds the output's lock.
func (c *consumer) armTimeout() int64 {
	if c.timeout == 0 || c.noAck {
		return 0
	}
	deadline := (uptime() + c.timeout).Milliseconds()
	c.channel.checkTimeoutsAt(deadline)
	return deadline
}

func (ch *channel) checkTimeoutsAt(at int64) {
	u := &ch.unacked
	if u.timerAt != 0 && u.timerAt <= at {
		return
	}
	u.timerAt = at
	if wait := time.Duration(at)*time.Millisecond - uptime(); u.timer == nil {
		u.timer = time.AfterFunc(wait, func() { ch.post(ch.checkTimeouts) })
	} else {
		u.timer.Reset(wait)
	}
}

// checkTimeouts closes the channel if it has held a delivery for too long.
func (ch *channel) checkTimeouts() error {
	if late := ch.overdue(); late != 0 {
		ch.fail(wire.Errorf(wire.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, late.Milliseconds()), 0)
	}
	return nil
}

// overdue returns the timeout that a delivery has passed, or else sets the next check.
func (ch *channel) overdue() time.Duration {
	ch.out.Lock()
	defer ch.out.Unlock()
	u, now := &ch.unacked, uptime().Milliseconds()
	u.timerAt = 0
	for _, entry := range u.entries[u.head:] {
		switch {
		case entry.consumer == nil || entry.deadline == 0:
		case entry.deadline <= now:
			return max(entry.consumer.timeout, time.Millisecond)
		default:
			ch.checkTimeoutsAt(entry.deadline)
		}
	}
	return 0
}
