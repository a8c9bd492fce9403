package fsm

import (
	"math"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// Time is in Unix milliseconds.
type Time = int64

// Never is later than any time.
const Never Time = math.MaxInt64

// Limit is a number that may be unset.
type Limit struct {
	Value int64
	Set   bool
}

// Lower returns the stricter of two limits.
func (l Limit) Lower(other Limit) Limit {
	if !l.Set || other.Set && other.Value < l.Value {
		return other
	}
	return l
}

// Bound lowers a message's time to live to this one, and makes it final.
func (l Limit) Bound(m *message.Message) {
	ttl := l.Lower(Limit{m.TTL, m.HasTTL})
	m.TTL, m.HasTTL, m.InheritsTTL = ttl.Value, ttl.Set, false
}

// Overflow is what a queue at its length limit does.
type Overflow uint8

// The overflow modes.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDLX
)

// Config is a queue's behaviour. All but the priorities, Transient and Scheduled may change while it serves.
type Config struct {
	// InheritedTTL is the time to live, in milliseconds, of the messages that format 1 stored. Later ones carry theirs.
	InheritedTTL Limit

	MaxLength, MaxBytes Limit
	Overflow            Overflow
	// LooseLimit lets two kinds of message past a limit that refuses publishes, as a RabbitMQ quorum
	// queue does: one that goes straight to a consumer, and one that would be lost if it were refused.
	LooseLimit bool

	DeliveryLimit Limit
	// DefaultLimit says that no user chose the DeliveryLimit. A message past it is
	// dead-lettered if that leads somewhere, and is otherwise retried slowly.
	DefaultLimit bool
	// CountsDeliveries counts each message's returns even with no DeliveryLimit.
	CountsDeliveries bool

	// DeadLetters forwards dead messages, where the default is to drop them.
	DeadLetters bool
	// AtLeastOnce counts all dead letters against the length limit, and not only those that are held up.
	AtLeastOnce bool

	MaxPriority uint8
	// FixedPriorities is a RabbitMQ 4.3 quorum queue's order, for a queue with no
	// MaxPriority: it has 32 priorities, and a message with none counts as 4.
	FixedPriorities      bool
	SingleActiveConsumer bool

	// Transient says that the queue does not outlive its process, and so needs no delivery marks.
	Transient bool
	// Lazy asks that no more of the queue stay in memory than is being delivered.
	Lazy bool
	// Scheduled makes a queue without consumers, in which a message's time to
	// live is a delay. Each is forwarded when it is due, earliest first.
	Scheduled bool

	// SegmentBytes, unless zero, makes a stream: its messages stay until Keep drops them, in steps of this size.
	// The machine gives them to no consumer, as readers take them from any copy of the log.
	SegmentBytes int64
	// Keep is a stream's retention, or else that of the queue's history.
	Keep Retention

	Backoff Backoff
	Keys    Keys
}

// Keys is what a queue does by its messages' keys.
type Keys struct {
	// Group, if set, has keys take turns. Concurrency bounds the messages that one has in flight, unless it is zero.
	Group       message.KeySource
	Concurrency int

	// Dedup, if set, has a publish dropped if its key has been seen.
	Dedup message.KeySource
	// TTL is for how many milliseconds after its message's arrival a key counts. Without one it counts while that is live.
	TTL Limit
	// Size bounds how many keys count. The oldest go first.
	Size Limit
}

// IsStream reports whether it is a stream's, which never changes.
func (c *Config) IsStream() bool { return c.SegmentBytes > 0 }

// KeepsHistory reports whether the messages that leave the queue are kept.
func (c *Config) KeepsHistory() bool { return c.Keep.IsSet() && !c.IsStream() }

// With FixedPriorities, lane 0 has the default priority, and those below it start at firstLowLane.
// Lane 1 must outrank lane 0, as storage format 1 keeps all priorities from 5 up there.
const (
	defaultPriority, topFixedPriority = 4, 31
	firstLowLane                      = topFixedPriority + 1
)

// Lane is where a message goes. One with a group has no priority, as that would break its key's order.
func (c *Config) Lane(m *message.Message) segment.Lane {
	switch {
	case c.Scheduled || c.IsStream():
		return 0
	case m.DueAt != 0:
		return DelayLane
	case m.Group != 0:
		return 0
	case !c.FixedPriorities:
		return segment.Lane(min(m.Priority, c.MaxPriority))
	case !m.HasPriority() || m.Priority == defaultPriority:
		return 0
	case m.Priority < defaultPriority:
		return firstLowLane + segment.Lane(m.Priority)
	}
	return segment.Lane(min(m.Priority, topFixedPriority))
}

func (c *Config) isLowLane(lane segment.Lane) bool {
	return c.FixedPriorities && lane >= firstLowLane && lane < firstLowLane+defaultPriority
}

// Rank orders the lanes as they are delivered: the highest first.
func (c *Config) Rank(lane segment.Lane) int {
	switch {
	case c.isDelayLane(lane):
		return -int(lane)
	case c.isLowLane(lane):
		return int(lane) - firstLowLane - defaultPriority
	}
	return int(lane)
}

// splits reports whether some of a batch may belong in another lane than 0.
func (c *Config) splits(batch *segment.Batch) bool {
	ranks := c.MaxPriority > 0 || c.FixedPriorities
	return ranks && batch.HasPriorities() || batch.HasDelays() && !c.Scheduled && !c.IsStream()
}

// Stamp gives a message that is entering the queue its group.
func (c *Config) Stamp(m *message.Message) {
	m.Group = c.Keys.Group.Group(m)
	if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		m.Group = 0 // Only a dead letter can have grown so, and it must still fit in a record.
	}
}

// Deadline is when a message expires or, in a scheduled queue, is due.
func (c *Config) Deadline(m *message.Message) Time {
	ttl := Limit{m.TTL, m.HasTTL}
	if m.InheritsTTL {
		ttl = ttl.Lower(c.InheritedTTL)
	}
	switch {
	case !ttl.Set && c.Scheduled:
		return m.Time
	case !ttl.Set || ttl.Value > Never-m.Time:
		return Never
	}
	return m.Time + ttl.Value
}

// Exceeded reports whether so many messages, or so many bytes of bodies, are over the length limit.
func (c *Config) Exceeded(count uint64, bytes int64) bool {
	return c.MaxLength.Set && count > uint64(c.MaxLength.Value) || c.MaxBytes.Set && bytes > c.MaxBytes.Value
}

// refuses reports whether a batch's messages that are over the limit are kept out.
func (c *Config) refuses(batch *segment.Batch) bool {
	switch {
	case !c.MaxLength.Set && !c.MaxBytes.Set:
		return false
	case c.LooseLimit && c.Overflow == RejectPublish && batch.LostIfRefused:
		return false
	}
	return c.Overflow != DropHead || batch.MustFit
}
