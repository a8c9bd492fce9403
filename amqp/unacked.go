package amqp

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/queue"
)

// delivered is a delivery that awaits its verdict.
type delivered struct {
	tag uint64
	queue.Held
	// consumer is nil once it has one.
	consumer *consumer
	// deadline is when its consumer times out, in Unix milliseconds, or zero.
	deadline int64
}

// settlement is a delivery and its outcome.
type settlement struct {
	delivered
	outcome queue.Outcome
}

// unacked is a channel's deliveries in order of tag, guarded by the output's lock.
type unacked struct {
	lastTag uint64
	// entries before head, and holes of those after it, have been taken.
	entries     []delivered
	head, holes int

	timer   *time.Timer
	timerAt int64
}

// issue gives a delivery its tag, and remembers it if it needs an ack.
func (u *unacked) issue(c *consumer, d *queue.Delivery, deadline int64) uint64 {
	if u.lastTag++; !c.noAck {
		u.entries = append(u.entries, delivered{u.lastTag, d.Held(), c, deadline})
	}
	return u.lastTag
}

// take moves the deliveries that a verdict names to dst, or reports that its tag is unknown.
func (u *unacked) take(dst []settlement, v verdict) ([]settlement, bool) {
	last := u.head
	if v.multiple && v.tag == 0 {
		last = len(u.entries) - 1
	} else if last == len(u.entries) || u.entries[last].tag != v.tag {
		at, found := slices.BinarySearchFunc(u.entries[u.head:], v.tag, func(d delivered, tag uint64) int { return cmp.Compare(d.tag, tag) })
		if last += at; !found || u.entries[last].consumer == nil {
			return dst, false
		}
	}
	first := last
	if v.multiple {
		first = u.head
	}
	for i := first; i <= last; i++ {
		if entry := &u.entries[i]; entry.consumer != nil {
			dst, entry.consumer = append(dst, settlement{*entry, v.outcome}), nil
			u.holes++
		}
	}
	for ; u.head < len(u.entries) && u.entries[u.head].consumer == nil; u.head++ {
		u.holes--
	}
	return dst, true
}

// tidy closes the gaps once they are half of the list, so that one stuck delivery holds no others' memory.
func (u *unacked) tidy() {
	const keptEntries = 8 << 10
	if taken := u.head + u.holes; taken > 0 && 2*taken >= len(u.entries) {
		u.compact()
	}
	if cap(u.entries) > keptEntries && len(u.entries) < cap(u.entries)/8 {
		u.entries = slices.Clone(u.entries)
	}
}

func (u *unacked) compact() {
	kept := u.entries[:0]
	for _, entry := range u.entries[u.head:] {
		if entry.consumer != nil {
			kept = append(kept, entry)
		}
	}
	clear(u.entries[len(kept):])
	u.entries, u.head, u.holes = kept, 0, 0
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
