package queue

import (
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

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
func (l Limit) Bound(m *segment.Message) {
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

// Config is a queue's behaviour. All but the priorities and Scheduled may change while it serves.
type Config struct {
	// InheritedTTL is the time to live, in milliseconds, of the messages that format 1 stored. Later ones carry theirs.
	InheritedTTL        Limit
	MaxLength, MaxBytes Limit
	DeliveryLimit       Limit
	// DefaultLimit says that no user chose the DeliveryLimit. A message past it is
	// dead-lettered if that leads somewhere, and is otherwise retried slowly.
	DefaultLimit bool
	Mode         pager.Mode
	Overflow     Overflow
	MaxPriority  uint8
	// FavoursUrgent is a RabbitMQ 4 quorum queue's order, for a queue with no
	// MaxPriority: two messages of priority 5 or more go, and then the oldest of any priority.
	FavoursUrgent bool
	// DeadLetters sends dead messages to the Outlet, where the default is to drop them.
	DeadLetters bool
	// AtLeastOnce counts all dead letters against the length limit, and not only those that are held up.
	AtLeastOnce bool
	// LooseLimit lets two kinds of message past a limit that refuses publishes, as a RabbitMQ quorum
	// queue does: one that goes straight to a consumer, and one that would be lost if it were refused.
	LooseLimit bool
	// CountsDeliveries keeps Delivery.Returns even with no DeliveryLimit.
	CountsDeliveries     bool
	SingleActiveConsumer bool
	// Scheduled makes a queue without consumers, in which a message's time to
	// live is a delay. The Outlet gets each when it is due, earliest first.
	Scheduled bool
}

const (
	urgentPriority = 5
	urgentInARow   = 2
)

// Lane is where the messages of a priority go.
func (c *Config) Lane(priority uint8) segment.Lane {
	if c.FavoursUrgent && priority >= urgentPriority {
		return 1
	}
	return segment.Lane(min(priority, c.MaxPriority))
}

func (c *Config) limited() bool { return c.MaxLength.Set || c.MaxBytes.Set }

// refuses reports whether a batch's messages that are over the limit are kept out.
func (c *Config) refuses(batch *segment.Batch) bool {
	if c.LooseLimit && c.Overflow == RejectPublish && batch.LostIfRefused {
		return false
	}
	return c.limited() && (c.Overflow != DropHead || batch.MustFit)
}

func (c *Config) exceeded(count uint64, bytes int64) bool {
	return c.MaxLength.Set && count > uint64(c.MaxLength.Value) || c.MaxBytes.Set && bytes > c.MaxBytes.Value
}

func (c *Config) alarmTTL() int64 {
	if !c.InheritedTTL.Set {
		return 0
	}
	return c.InheritedTTL.Value + 1
}
