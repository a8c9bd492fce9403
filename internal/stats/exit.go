package stats

import "sync/atomic"

// Exit is a reason, other than an ack, for which a message leaves its queue.
type Exit uint8

// The exits that destroy a message come first.
const (
	Rejected Exit = iota
	Expired
	Overflowed
	DeliveryLimit
	// A dead letter that is not at-least-once goes if it has no route, would go round for ever, or is refused.
	DeadLetterUnroutable
	DeadLetterCycle
	DeadLetterRefused
	// Unroutable is a message that was not mandatory, and had no route when it was published or fell due.
	Unroutable
	Purged
	// Removed is a message that an operator picked out.
	Removed
	// Duplicate is a publish whose key a queue or an exchange has seen.
	Duplicate
	QueueDeleted
	QueueExpired
	Damaged

	DeadLetteredRejected
	DeadLetteredExpired
	DeadLetteredOverflowed
	DeadLetteredDeliveryLimit
	Moved

	exitCount
)

var exitNames = [exitCount]string{
	Rejected: "rejected", Expired: "expired", Overflowed: "maxlen", DeliveryLimit: "delivery_limit",
	DeadLetterUnroutable: "dead_letter_unroutable", DeadLetterCycle: "dead_letter_cycle", DeadLetterRefused: "dead_letter_refused",
	Unroutable: "unroutable", Purged: "purged", Removed: "removed", Duplicate: "duplicate",
	QueueDeleted: "queue_deleted", QueueExpired: "queue_expired", Damaged: "damaged",
	DeadLetteredRejected: "rejected", DeadLetteredExpired: "expired", DeadLetteredOverflowed: "maxlen",
	DeadLetteredDeliveryLimit: "delivery_limit", Moved: "moved",
}

// String is the reason's name in the API, the metrics and the log. A reason
// has the same name whether it drops a message or dead-letters it.
func (e Exit) String() string { return exitNames[e] }

// Drops reports whether the message is destroyed, and not passed on to another queue.
func (e Exit) Drops() bool { return e <= Damaged }

// Exits counts messages by their exit.
type Exits [exitCount]uint64

// Add adds another's counts.
func (e *Exits) Add(other *Exits) {
	for exit, count := range other {
		e[exit] += count
	}
}

// ExitTally counts exits. Any goroutine may use it, and it is one word until the first.
type ExitTally struct {
	counts atomic.Pointer[[exitCount]atomic.Uint64]
}

// Add counts messages that have left.
func (t *ExitTally) Add(exit Exit, count uint64) {
	if t.counts.Load() == nil {
		t.counts.CompareAndSwap(nil, new([exitCount]atomic.Uint64))
	}
	t.counts.Load()[exit].Add(count)
}

// Read returns the counts so far.
func (t *ExitTally) Read() (exits Exits) {
	if counts := t.counts.Load(); counts != nil {
		for exit := range counts {
			exits[exit] = counts[exit].Load()
		}
	}
	return exits
}
