package fsm

import "github.com/warrenmq/warren/internal/stats"

// Ending is how a message left its queue, as its history says. The values are stored.
type Ending uint8

// The endings. A dead message has the one for its reason, whether or not it was dead-lettered.
const (
	// NotKept is for a message that does not go into the history.
	NotKept Ending = iota
	EndAcked
	EndPurged
	EndRemoved
	EndMoved
	EndRejected
	EndExpired
	EndOverflowed
	EndDeliveryLimit
	endings
)

// EndingNames has the name of each, from EndAcked on.
var EndingNames = []string{"acked", "purged", "removed", "moved", "rejected", "expired", "maxlen", "delivery_limit"}

func (e Ending) String() string {
	if !e.IsKept() {
		return ""
	}
	return EndingNames[e-EndAcked]
}

// IsKept reports whether it is one of those that a history has.
func (e Ending) IsKept() bool { return NotKept < e && e < endings }

// ParseEnding reads what String wrote.
func ParseEnding(name string) (Ending, bool) {
	for ending := EndAcked; ending < endings; ending++ {
		if ending.String() == name {
			return ending, true
		}
	}
	return NotKept, false
}

func (r Reason) ending() Ending {
	return [reasons]Ending{EndRejected, EndExpired, EndOverflowed, EndDeliveryLimit, EndDeliveryLimit}[r]
}

// endingOfLoan is for the exit of a message that an operator has taken.
func endingOfLoan(exit stats.Exit) Ending {
	if exit == stats.Moved {
		return EndMoved
	}
	return EndRemoved
}

// Departure is how a message left, at some time from After to By. It is zero for one that is not in the history.
type Departure struct {
	How       Ending
	After, By Time
}

// IsValid reports whether one from another store can be logged.
func (d Departure) IsValid() bool { return d.How.IsKept() && d.By > 0 && d.By < Never>>endingBits }
