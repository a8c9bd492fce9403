package amqp

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/queue"
)

// keptUnacked bounds the list that a channel keeps once it is mostly empty.
const keptUnacked = 8 << 10

var processStart = time.Now()

// uptime is what deadlines count in, as setting the wall clock must not time a consumer out.
func uptime() time.Duration { return time.Since(processStart) }

// delivered is a delivery that awaits its acknowledgement.
type delivered struct {
	tag uint64
	queue.Held
	// consumer is nil once it has been taken.
	consumer *consumer
	// deadline is the uptime at which its consumer times out, or zero.
	deadline time.Duration
}

// settlement is a delivery and its outcome.
type settlement struct {
	delivered
	outcome queue.Outcome
}

// unacked is a channel's deliveries in order of tag. The output's lock guards it.
type unacked struct {
	lastTag uint64
	// The entries before head have been taken, and so have holes of those after it.
	entries     []delivered
	head, holes int

	// onTimer is called, without the lock, when findOverdue may have something to find.
	onTimer func()
	timer   *time.Timer
	// timerAt is zero while the timer is not set.
	timerAt time.Duration
}

func (u *unacked) count() int { return len(u.entries) - u.head - u.holes }

// issue gives a delivery its tag, and remembers it if it needs an ack.
func (u *unacked) issue(c *consumer, d *queue.Delivery, deadline time.Duration) uint64 {
	u.lastTag++
	if !c.noAck {
		u.entries = append(u.entries, delivered{tag: u.lastTag, Held: d.Held(), consumer: c, deadline: deadline})
	}
	return u.lastTag
}

// find returns the position of a delivery that has yet to be taken.
func (u *unacked) find(tag uint64) (position int, found bool) {
	if u.head < len(u.entries) && u.entries[u.head].tag == tag {
		return u.head, true // Most clients ack in order.
	}
	at, found := slices.BinarySearchFunc(u.entries[u.head:], tag, func(d delivered, tag uint64) int { return cmp.Compare(d.tag, tag) })
	return u.head + at, found && u.entries[u.head+at].consumer != nil
}

// take moves the deliveries that an acknowledgement names to dst, or reports that its tag is unknown.
func (u *unacked) take(dst []settlement, ack acknowledgement) (_ []settlement, known bool) {
	last := len(u.entries) - 1
	if namesAll := ack.multiple && ack.tag == 0; !namesAll {
		last, known = u.find(ack.tag)
		if !known {
			return dst, false
		}
	}
	first := last
	if ack.multiple {
		first = u.head
	}
	for i := first; i <= last; i++ {
		if entry := &u.entries[i]; entry.consumer != nil {
			dst = append(dst, settlement{*entry, ack.outcome})
			entry.consumer = nil
			u.holes++
		}
	}
	for u.head < len(u.entries) && u.entries[u.head].consumer == nil {
		u.head++
		u.holes--
	}
	return dst, true
}

// tidy closes the gaps once they are half of the list, so that one stuck delivery holds no others' memory.
func (u *unacked) tidy() {
	if taken := u.head + u.holes; taken > 0 && 2*taken >= len(u.entries) {
		u.compact()
	}
	if cap(u.entries) > keptUnacked && len(u.entries) < cap(u.entries)/8 {
		u.entries = slices.Clone(u.entries)
	}
}

func (u *unacked) compact() {
	u.entries = slices.DeleteFunc(u.entries, func(d delivered) bool { return d.consumer == nil })
	u.head, u.holes = 0, 0
}

// restore undoes take.
func (u *unacked) restore(taken []settlement) {
	if len(taken) == 0 {
		return
	}
	u.compact()
	for _, s := range taken {
		u.entries = append(u.entries, s.delivered)
	}
	slices.SortFunc(u.entries, func(a, b delivered) int { return cmp.Compare(a.tag, b.tag) })
}

// deadlineFor returns that of a consumer's delivery now, and sees that the timer is set for it.
func (u *unacked) deadlineFor(c *consumer) time.Duration {
	if c.timeout == 0 || c.noAck {
		return 0
	}
	deadline := uptime() + c.timeout
	u.setTimerBy(deadline)
	return deadline
}

func (u *unacked) setTimerBy(at time.Duration) {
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

func (u *unacked) stopTimer() {
	if u.timer != nil {
		u.timer.Stop()
		u.timerAt = 0
	}
}

// findOverdue returns the timeout that a delivery has passed. If none has, it returns zero and sets the timer for the next.
func (u *unacked) findOverdue() time.Duration {
	now := uptime()
	u.timerAt = 0
	for _, entry := range u.entries[u.head:] {
		switch {
		case entry.consumer == nil || entry.deadline == 0:
		case entry.deadline <= now:
			return max(entry.consumer.timeout, time.Millisecond)
		default:
			u.setTimerBy(entry.deadline)
		}
	}
	return 0
}
