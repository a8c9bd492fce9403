package queue

import (
	"errors"

	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// ErrRefused reports that a target's length limit kept a message out.
var ErrRefused = errors.New("the queue is at its length limit")

// Outlet is where messages go that leave a queue other than by an ack.
type Outlet interface {
	// Route fills in each letter from its reason and message. It is called without the queue's lock.
	Route(letters []Letter)
	// RoutesVersion changes whenever Route might answer otherwise. It does not block.
	RoutesVersion() uint64
	// Count hears of messages that have left. It is called under the queue's lock.
	Count(exit stats.Exit, messages uint64)
}

// Letter is a message on its way from one queue to others.
type Letter struct {
	// Message is at first the stored one, and then what the targets get.
	segment.Message
	Reason  Reason
	Targets []Target
	// Delay and DelayedProperties are for a target that holds a delaying exchange's messages.
	Delay             int64
	DelayedProperties []byte
	// MustArrive has it wait for a target that refuses it.
	MustArrive bool
	// Verdict is about the targets that it lacks, and Exit the reason if that is Drop.
	Verdict Verdict
	Exit    stats.Exit
}

// Verdict says what becomes of a letter apart from going to its targets.
type Verdict uint8

// The verdicts.
const (
	// Send needs no more than the letter's targets.
	Send Verdict = iota
	// Drop gives up a letter with no targets.
	Drop
	// Keep gives a letter with no targets back to its queue's consumers.
	Keep
	// AwaitRoute keeps it until the routes change, though any targets that it has get it now.
	AwaitRoute
	// AskAgain is AwaitRoute for a node that may not know the latest routes.
	AskAgain
)

// Target is a queue that takes letters.
type Target interface {
	ID() segment.LogID
	// Accept returns once each letter is safe in the queue or is not going to be,
	// with nil, ErrRefused or another error for each. It does not change them.
	Accept(letters []*Letter) []error
}
