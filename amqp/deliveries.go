package amqp

import (
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/unacked"
)

var processStart = time.Now()

// uptime is what deadlines count in, as setting the wall clock must not time a consumer out.
func uptime() time.Duration { return time.Since(processStart) }

// delivered is a delivery that awaits its acknowledgement. Its deadline is the uptime at which its consumer times out.
type delivered = unacked.Delivery[*consumer]

// settlement is a delivery and its outcome.
type settlement struct {
	delivered
	outcome queue.Outcome
}

// deliveries numbers a channel's, and keeps those that await an ack. The output's lock guards it.
type deliveries struct {
	lastTag uint64
	list    unacked.List[*consumer]

	// onTimer is called, without the lock, when findOverdue may have something to find.
	onTimer func()
	timer   *time.Timer
	// timerAt is zero while the timer is not set.
	timerAt time.Duration
}

func (u *deliveries) count() int { return u.list.Len() }

// issue gives a delivery its tag, and remembers it if it needs an ack.
func (u *deliveries) issue(c *consumer, d *queue.Delivery, deadline time.Duration) uint64 {
	u.lastTag++
	if !c.noAck {
		c.unacked++
		u.list.Add(&delivered{Tag: u.lastTag, Held: d.Held(), Holder: c, Deadline: deadline})
	}
	return u.lastTag
}

// take moves the deliveries that an acknowledgement names to dst, or reports that its tag is unknown.
// Once dst has a whole batch it leaves the rest, for another call with the same acknowledgement.
func (u *deliveries) take(dst []settlement, ack *acknowledgement) (_ []settlement, known bool) {
	if !ack.multiple {
		d, known := u.list.Take(ack.tag)
		if known {
			d.Holder.unacked--
			dst = append(dst, settlement{d, ack.outcome})
		}
		return dst, known
	}
	if ack.tag == 0 {
		ack.tag, ack.checked = u.lastTag, true // What is delivered from now on is not meant.
	}
	if !ack.checked && !u.list.Contains(ack.tag) {
		return dst, false
	}
	ack.checked = true
	u.list.TakeOldest(ack.tag, unacked.Batch-len(dst), func(d *delivered) {
		d.Holder.unacked--
		dst = append(dst, settlement{*d, ack.outcome})
	})
	return dst, true
}

// restore undoes take.
func (u *deliveries) restore(taken []settlement) {
	back := make([]delivered, len(taken))
	for i, s := range taken {
		back[i] = s.delivered
		s.Holder.unacked++
	}
	u.list.Restore(back)
}

// deadlineFor returns that of a consumer's delivery now, and sees that the timer is set for it.
func (u *deliveries) deadlineFor(c *consumer) time.Duration {
	if c.timeout == 0 || c.noAck {
		return 0
	}
	deadline := uptime() + c.timeout
	u.setTimerBy(deadline)
	return deadline
}

func (u *deliveries) setTimerBy(at time.Duration) {
	if u.timerAt != 0 && u.timerAt <= at {
		return
	}
	u.timerAt = at
	if u.timer == nil {
		u.timer = time.AfterFunc(at-uptime(), u.onTimer)
	} else {
		u.timer.Reset(at - uptime())
	}
}

func (u *deliveries) stopTimer() {
	if u.timer != nil {
		u.timer.Stop()
		u.timerAt = 0
	}
}

// findOverdue returns the timeout that a delivery has passed. If none has, it returns zero and sets the timer for the next.
func (u *deliveries) findOverdue() time.Duration {
	u.timerAt = 0
	overdue, found, next := u.list.Overdue(uptime())
	if found {
		return max(overdue.Holder.timeout, time.Millisecond)
	}
	if next != 0 {
		u.setTimerBy(next)
	}
	return 0
}
