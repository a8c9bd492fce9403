package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Event is something that has happened to a queue. The machine keeps none of an event's slices or sets.
type Event interface{ apply(m *Machine) }

// These events come from clients.
type (
	// Published offers a batch. The effects say how it is admitted, perhaps after
	// some Claims. It is the last event of its step.
	Published struct {
		Batch *segment.Batch
		// Repeats is nil unless some message has a key that has been seen. It then has an entry for each: NoRepeat,
		// the position of the first with its key in the batch, or its own position if the queue has that key already.
		Repeats []int
	}
	// Subscribed adds a consumer, which gets nothing until it is Started. CanSubscribe has allowed it.
	Subscribed struct{ Consumer *Consumer }
	// Started lets a consumer receive messages, or changes its prefetch. Zero is no limit.
	Started struct {
		Consumer *Consumer
		Prefetch int
	}
	// Cancelled removes a consumer. What it holds stays held until it is Settled.
	Cancelled struct{ Consumer *Consumer }
	// Requested asks for one message at once, as basic.get does. It is offered to no Consumer.
	Requested struct{ NoAck bool }
	// Settled ends deliveries. The consumer is nil for those that were Requested.
	Settled struct {
		Consumer *Consumer
		Held     []Held
		Outcome  Outcome
	}
)

// These come from operators.
type (
	// Configured changes the queue's behaviour.
	Configured struct{ Config Config }
	// Hastened ends the wait of those of some messages that are delayed or retrying.
	Hastened struct{ IDs *index.Set }
	// Purged drops the messages that are ready, retrying, delayed, or held up on their way to another queue.
	Purged struct{}
	// Borrowed takes queued messages from anywhere in the queue. They count as unacked until they are Repaid.
	Borrowed struct{ Held []Held }
	// Repaid ends a loan. The messages that are Done leave by Exit, and the others go back in their places.
	Repaid struct {
		Held []Held
		Done *index.Set
		Exit stats.Exit
		// Taken has the messages that each target of a move has stored.
		Taken map[segment.LogID]*index.Set
	}
)

// These come from the log.
type (
	// Resumed is the first event. The log's last entry has this index.
	Resumed struct{ LastIndex uint64 }
	// Appended reports a record of admitted messages.
	Appended struct {
		Run   index.Run
		Bytes int64
		Index uint64
	}
	// AppendFailed reports that some of a batch is not in the log.
	AppendFailed struct {
		Publish segment.Publish
		// Spent has the IDs that may have reached the disk all the same.
		Spent index.Run
	}
	// Committed says that the entries up to an index may be shown to clients.
	Committed struct{ Index uint64 }
	// MarkSynced answers Effects.SyncMarks.
	MarkSynced struct{ Mark Mark }
	// Recorded answers Effects.AwaitRecorded.
	Recorded struct{ Turn uint64 }
	// KeysExpired has deduplication keys that no longer count.
	KeysExpired struct{ IDs *index.Set }
	// Lost gives up messages that no copy of the log can read. Unheld has picked them.
	Lost struct{ IDs *index.Set }
	// Woken says that a consumer which had no room may have some now.
	Woken struct{}
	// Pausing says that a checkpoint is about to be the last for a while.
	Pausing struct{}
	// Stopped says that the queue serves no more. Only the answers of targets still count.
	Stopped struct{}
)

// These answer questions.
type (
	// Claimed says how many of the Claims succeeded. The next one, if any, found no room.
	Claimed struct{ Asked, Succeeded int }
	// Offered says how far the driver got with the Offers, whose Taken and Bytes it has filled in.
	Offered struct {
		Offers []Offer
		Halt   Halt
		// Stale is the message that it halted at, for HaltStale.
		Stale Held
	}
	// Surveyed has the groups of a Survey's messages up to Next, in order.
	Surveyed struct {
		Runs []GroupRun
		Next segment.MessageID
		Halt Halt
	}
	// Inspected has the messages that the driver could read of an Inspection, in order.
	Inspected struct {
		Heads []Head
		Halt  Halt
	}
)

// These come from the driver's background work.
type (
	// RoutesChanged says that letters might be routed otherwise than before. A version is never zero.
	RoutesChanged struct{ Version uint64 }
	// Routed answers Effects.Route, for the messages that could be read. It is the last event of its step.
	Routed struct {
		Letters []RoutedLetter
		// Failed says that reading or routing stopped for a reason that may last.
		Failed bool
	}
	// Answered has a target's result for each letter of a Send.
	Answered struct {
		Target  segment.LogID
		Results []Result
	}
	// Replaced says that delayed messages have left for copies, which an Appended reports.
	Replaced struct{ Originals *index.Set }
	// Released answers an Effects.Sort that releases. IsShort says that it did not get to them all.
	Released struct{ Failed, IsShort bool }
	// Sorted answers Effects.Sort. The Originals have Copies, unless it Failed.
	Sorted struct {
		Lane      segment.Lane
		Originals *index.Set
		Copies    index.Run
		Failed    bool
	}
)

// Held is a message that a consumer or an operator has.
type Held struct {
	ID segment.MessageID
	// Size is the body's.
	Size int
	// Route is for the layer above, to tell which leader the ID is from.
	Route uint32
}

// Outcome is a consumer's word on a message.
type Outcome uint8

// The outcomes.
const (
	Ack Outcome = iota
	Requeue
	Reject
	// Release is a Requeue that is not the consumer's doing, and so counts towards no delivery limit.
	Release
	// Nack is a Requeue that back-off does not take for a failure.
	Nack
)

// IsReturn reports whether it is a consumer's own requeue of either kind.
func (o Outcome) IsReturn() bool { return o == Requeue || o == Nack }

// NoRepeat marks a message whose key is new, or that has none.
const NoRepeat = -1

// Halt is why the driver stopped short of all that it was asked to read or deliver.
type Halt uint8

// The halts.
const (
	// HaltNone is also for a message that turned out to be lost.
	HaltNone Halt = iota
	// HaltNoRoom is a consumer that cannot take a message until it is Woken.
	HaltNoRoom
	// HaltStale is a message whose deadline is before Effects.Cutoff.
	HaltStale
	// HaltRoundFull is a driver that lets others have the lock, and then steps again.
	HaltRoundFull
	// HaltPending is a message that is on its way from the disk or from a peer. A step follows its arrival.
	HaltPending
	// HaltFailed is a read that is worth trying again later.
	HaltFailed
)

// Head is what the machine needs to know of a message.
type Head struct {
	ID segment.MessageID
	// Size is the body's, and Weight that of all its bytes.
	Size, Weight      int
	Arrived, Deadline Time
}

// HeadOf describes a message that has been read.
func (c *Config) HeadOf(id segment.MessageID, m *message.Message) Head {
	head := Head{ID: id, Size: m.BodySize(), Weight: m.BodySize() + m.EnvelopeBytes(), Arrived: m.Time, Deadline: c.Deadline(m)}
	if c.isDelayLane(id.Lane()) {
		head.Deadline = m.DueAt
	}
	return head
}
