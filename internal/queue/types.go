package queue

import (
	"errors"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Errors from a queue's calls.
var (
	ErrDeleted = msglog.ErrDeleted
	ErrClosed  = msglog.ErrClosed
	// ErrMoved reports that another node serves the queue now, or none does.
	ErrMoved     = msglog.ErrMoved
	ErrInUse     = errors.New("in use")
	ErrNotEmpty  = errors.New("not empty")
	ErrExclusive = errors.New("in exclusive use")
	// ErrRefused reports that a target's length limit kept a message out.
	ErrRefused = errors.New("the queue is at its length limit")

	// ErrTooManyReaders reports a new name in a stream that has MaxPositions.
	ErrTooManyReaders = errors.New("has too many named readers")

	errUncertain = errors.New("the answer to a resent batch was lost, and some of it may have been refused")
)

// These are the machine's words that every client of a queue uses.
type (
	Held    = fsm.Held
	Outcome = fsm.Outcome
	Status  = fsm.Status
)

// The outcomes of a delivery.
const (
	Ack     = fsm.Ack
	Requeue = fsm.Requeue
	Reject  = fsm.Reject
	Release = fsm.Release
	Nack    = fsm.Nack
)

// Receipt learns what became of a batch.
type Receipt interface {
	// Refused names a message that a length limit kept out, by its position in
	// the batch. It is called before Publish returns.
	Refused(position int)
	// Synced is called once, with nil if the other messages are safe. ErrDeleted
	// says that the queue is shut, though its deletion may not be durable yet.
	segment.Waiter
}

// Delivery is a message on its way to a consumer.
type Delivery struct {
	message.Message
	ID          segment.MessageID
	Redelivered bool
	// Returns is how often it has come back, in a queue that counts.
	Returns uint32
	// Route is for the layer above, to tell which leader the ID is from.
	Route uint32
}

// Held returns what settles the delivery.
func (d *Delivery) Held() Held { return Held{ID: d.ID, Size: d.BodySize(), Route: d.Route} }

// Sink is where a consumer's messages go. It is called under the queue's lock,
// and must neither block nor call the queue.
type Sink interface {
	// Ready reports whether there is room for a message. After false, the sink
	// calls Queue.Wake once there is.
	Ready() bool
	// Take claims that room. It may fail as Ready does, if the room is shared.
	Take() bool
	// Deliver hands over messages, whose bytes last until it returns. A large body has been verified, and may be held.
	Deliver(deliveries []Delivery)
	// Cancelled says that the queue has been deleted, or is no longer served from here.
	Cancelled()
}

// SharedSink is a sink whose room other consumers draw on too. A queue on
// another node cannot ask it as it delivers, and so reserves room ahead.
type SharedSink interface {
	Sink
	// Shared reports whether such a limit is in force.
	Shared() bool
	// Claim takes room whether or not there is any, or gives it back if count is negative.
	Claim(count int)
}

// ConsumerOptions are fixed when a consumer starts.
type ConsumerOptions struct {
	Priority         int64
	NoAck, Exclusive bool
	// CancelOnFailover is for the layer above, which otherwise moves the consumer to the next leader.
	CancelOnFailover bool
	// Stream is for the layer above too. It is set for a stream's reader, which the queue knows nothing of.
	Stream *StreamOptions
}

// StreamOptions say what a reader is to get of a stream.
type StreamOptions struct {
	// Name tells an operator who it is.
	Name string
	From segment.MessageID
	// Resumes says that From was in the stream, so a reader that finds it gone has missed messages.
	Resumes bool
	Filter  message.Filter
	// Bulk asks for large rounds. Only this node's copy hears of it.
	Bulk bool
}

// Consumer is a subscription to a queue.
type Consumer struct {
	ConsumerOptions
	// inner is the machine's side of it.
	inner fsm.Consumer
	sink  Sink
	// gathered is what the present round gives it.
	gathered *[]Delivery
}
