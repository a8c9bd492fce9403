package fsm

import "github.com/warrenmq/warren/internal/stats"

// Reason is why a message is dead-lettered. The values are stored.
type Reason uint8

// The reasons.
const (
	Rejected Reason = iota
	Expired
	Overflowed
	DeliveryLimit
	// DefaultLimit is a delivery limit that no user chose, and which so destroys nothing.
	DefaultLimit
	reasons
)

func (r Reason) String() string {
	return [reasons]string{"rejected", "expired", "maxlen", "delivery_limit", "default_delivery_limit"}[r]
}

// ParseReason reads what String wrote.
func ParseReason(name string) (Reason, bool) {
	for reason := range reasons {
		if reason.String() == name {
			return reason, true
		}
	}
	return 0, false
}

// Dropped is the exit of a message that dies for this reason, with no dead-letter exchange.
func (r Reason) Dropped() stats.Exit {
	return [reasons]stats.Exit{stats.Rejected, stats.Expired, stats.Overflowed, stats.DeliveryLimit, stats.DeliveryLimit}[r]
}

// DeadLettered is the exit of one that has reached its targets. Its name is the reason in an x-death header.
func (r Reason) DeadLettered() stats.Exit {
	return [reasons]stats.Exit{
		stats.DeadLetteredRejected, stats.DeadLetteredExpired, stats.DeadLetteredOverflowed,
		stats.DeadLetteredDeliveryLimit, stats.DeadLetteredDeliveryLimit,
	}[r]
}
