package queue

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Outlet is where messages go that leave a queue other than by an ack.
type Outlet interface {
	// Route fills in each letter from its reason and message. It is called without the queue's lock.
	Route(letters []Letter)
	// RoutesVersion changes whenever Route might answer otherwise, and is never zero. It does not block.
	RoutesVersion() uint64
	// Count hears of messages that have left. It is called under the queue's lock.
	Count(exit stats.Exit, messages uint64)
}

// Letter is a message on its way from one queue to others.
type Letter struct {
	// Message is at first the stored one, and then what the targets get. The letter has a hold on its large body.
	message.Message
	Reason  fsm.Reason
	Targets []Target
	// Delay and DelayedProperties are for a target that holds a delaying exchange's messages.
	Delay             int64
	DelayedProperties []byte
	// IsNew says that only an exchange has held it, so a target takes it as a publish, which may be a duplicate.
	IsNew bool
	// MustArrive has it wait for a target that refuses it.
	MustArrive bool
	// Verdict is about the targets that it lacks, and Exit the reason if that is Drop.
	Verdict fsm.Verdict
	Exit    stats.Exit
}

// Target is a queue that takes letters.
type Target interface {
	ID() segment.LogID
	// Accept returns once each letter is safe in the queue or is not going to be,
	// with nil, ErrRefused or another error for each. It does not change them.
	Accept(letters []*Letter) []error
}
