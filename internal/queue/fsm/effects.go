package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Effects is what a step asks of the driver, which performs it in the order of
// these fields, and passes the same Effects to the next step to be reused.
type Effects struct {
	// Commands go to the log, which applies them to the State.
	Commands Commands
	// SyncMarks are among those commands. Each is answered with MarkSynced once it is durable.
	SyncMarks []Mark
	// AwaitCommit, unless zero, asks for a step once that index is Committed.
	AwaitCommit uint64
	// AwaitRecorded, unless zero, is answered with Recorded once the commands so far will survive a crash.
	AwaitRecorded uint64
	// Exits count the messages that have left with no ack.
	Exits []Exit
	// Unclaim has a consumer for each unit of claimed room that goes unused.
	Unclaim []*Consumer

	// Send, Route and Sort start background work, which ends in Answered, Routed and Sorted.
	Send []Send
	// Route has doomed messages to read and route. The driver may stop after ParcelBytes.
	Route index.Set
	Sort  *Sort

	// A step asks at most one of the next five, and the next step answers it.

	// Claims are consumers to take one unit of room from, in order.
	Claims []*Consumer
	// Admission says what to append of a batch. The answer is an Appended for each record, or AppendFailed.
	Admission Admission
	// Offers are deliveries to make, in order, until one cannot be made.
	Offers []Offer
	// Cutoff is the earliest deadline that an offered message may have.
	Cutoff Time
	// Inspection asks about messages that the machine cannot decide on by their IDs.
	Inspection Inspection
	Survey     Survey

	// WakeAt is when to step again if nothing else happens, or Never. It counts if the step asks no question.
	WakeAt Time
}

// Exit counts messages that have left a queue.
type Exit struct {
	Reason stats.Exit
	Count  uint64
}

// Offer is consecutive messages for one consumer.
type Offer struct {
	// Consumer is nil for a message that was Requested.
	Consumer    *Consumer
	Run         index.Run
	Redelivered bool
	// Claimed says that the consumer's room has been taken already.
	Claimed bool

	// Taken counts the messages that the driver delivers, and Bytes their bodies.
	Taken int
	Bytes int64

	// turn undoes the consumer's place in the rotation if it takes none.
	turn turn
}

// Inspection is a run of messages to describe, unless it is empty.
type Inspection struct {
	Run index.Run
	// Until ends it after the first message whose deadline is later.
	Until Time
}

// Survey asks for the groups of a set's messages within a run, unless the set is nil. The driver may stop early.
type Survey struct {
	IDs    *index.Set
	Within index.Run
}

// GroupRun says that the surveyed messages within a run all have one group, which is zero for those with none.
type GroupRun struct {
	index.Run
	Group uint64
}

// AsksQuestion reports whether the next step must bring an answer.
func (e *Effects) AsksQuestion() bool {
	return len(e.Offers) > 0 || e.Inspection.Run.Len() > 0 || e.Survey.IDs != nil || len(e.Claims) > 0 || e.Admission.Verdict != Undecided
}

func (e *Effects) reset() {
	e.Commands.reset()
	e.SyncMarks, e.AwaitCommit, e.AwaitRecorded = e.SyncMarks[:0], 0, 0
	e.Exits, e.Unclaim = e.Exits[:0], e.Unclaim[:0]
	e.Send, e.Route, e.Sort = nil, index.Set{}, nil
	e.Claims, e.Offers = e.Claims[:0], e.Offers[:0]
	e.Admission = Admission{Lanes: e.Admission.Lanes[:0]}
	e.Inspection, e.Survey, e.WakeAt = Inspection{}, Survey{}, Never
}

func (e *Effects) count(reason stats.Exit, messages uint64) {
	if messages == 0 {
		return
	}
	if last := len(e.Exits) - 1; last >= 0 && e.Exits[last].Reason == reason {
		e.Exits[last].Count += messages
		return
	}
	e.Exits = append(e.Exits, Exit{reason, messages})
}

func (e *Effects) wakeBy(at Time) { e.WakeAt = min(e.WakeAt, at) }

// inspect asks about the first messages of a run.
func (e *Effects) inspect(run index.Run, most uint64, until Time) {
	e.Inspection = Inspection{firstOf(run, most), until}
}

func firstOf(run index.Run, most uint64) index.Run {
	return index.Run{First: run.First, Next: run.First + segment.MessageID(min(run.Len(), most))}
}
