package broker

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

// StreamVerb is what a StreamCall does.
type StreamVerb uint8

// The verbs.
const (
	// Locate finds the Offset at which a reader begins.
	Locate StreamVerb = iota + 1
	StorePosition
	// ForgetPosition counts the reader as Done, if there was one.
	ForgetPosition
	// DescribeStream finds the Positions, and the next message's Offset.
	DescribeStream
	// StartAt gives an empty stream's first message an offset, and SkipTo any stream's next one.
	StartAt
	SkipTo
	// FindPosition finds a reader's Offset, and FindMark a named producer's Mark.
	FindPosition
	FindMark
	// FindOffsets finds the First message's offset, and the next one's.
	FindOffsets
	// AwaitTurn takes a Member's report, and counts that as Done if it is to read.
	AwaitTurn
)

// StreamCall is a call to a stream's leader.
type StreamCall struct {
	Verb  StreamVerb
	Start stream.Start
	// Position has a reader's or a producer's name, and any offset.
	Position fsm.Position
	Member   stream.Report
}

func (c *StreamCall) run(leader *queue.Queue) (found Findings, err error) {
	switch s := leader.Stream(); c.Verb {
	case Locate:
		found.Offset, err = stream.Locate(leader, c.Start, c.Position.Name)
	case StorePosition:
		err = s.StorePosition(c.Position)
	case ForgetPosition:
		var existed bool
		if existed, err = s.ForgetPosition(c.Position.Name); existed {
			found.Done = 1
		}
	case DescribeStream:
		if found.Offset, err = stream.Locate(leader, stream.Start{Kind: stream.AtNext}, ""); err == nil {
			found.Positions, err = s.Positions()
		}
	case FindPosition:
		found.Offset, _, err = s.Position(c.Position.Name)
	case FindMark:
		found.Mark, err = s.LastMark(c.Position.Name)
	case FindOffsets:
		var offsets index.Run
		offsets, err = s.Offsets()
		found.First, found.Offset = offsets.First, offsets.Next
	case StartAt, SkipTo:
		err = s.SkipTo(c.Position.Next, c.Verb == StartAt)
	}
	return found, err
}

// awaitTurn first makes sure that this node leads, as a deposed leader must not prolong a turn.
func awaitTurn(readers *stream.Readers, leader *queue.Queue, r stream.Report) (holds int, err error) {
	if _, err = leader.Stream().Offsets(); err != nil {
		return 0, err
	}
	return int(field.Flag(readers.Groups.Await(leader.LeaderEpoch(), r))), nil
}

// streamHandle is a stream as this node's clients reach it, and implements stream.Stream.
type streamHandle struct {
	queue  *Queue
	copies *localCopies
}

func (h streamHandle) subscribe(request *SubscribeRequest, sink queue.Sink) (feed, error) {
	r := h.queue.resource
	reader, err := policy.ParseReader(r, request.Tag, request.Arguments, time.Now())
	switch {
	case err != nil:
		return nil, invalid(err)
	case request.Prefetch == 0:
		return nil, Errorf(Invalid, "consumer prefetch count is not set for stream %s", r)
	case request.NoAck:
		return nil, Errorf(Unsupported, "automatic acknowledgement not supported by stream %s", r)
	}
	if request.Start != nil {
		reader.Start = *request.Start
	}
	reader.Name, reader.Bulk = cmp.Or(reader.Name, unnamedReader), request.Bulk
	return stream.Subscribe(h, reader, sink)
}

// unnamedReader stands for all whose tags the broker has chosen, which would make a new series of metrics each.
const unnamedReader = "amq.ctag"

func (h streamHandle) Local() stream.Copy {
	c := h.queue.copy.Load()
	if c == nil {
		return nil
	}
	if !c.current().Stream().CanBeRead() {
		return nil
	}
	local, _ := h.copies.handleOf(c)
	return local
}

func (h streamHandle) Leader() stream.Copy { return h.queue.handle }

func (h streamHandle) Locate(start stream.Start, name string) (segment.MessageID, error) {
	found, err := h.queue.handle.Inspect(Inspection{Stream: StreamCall{Verb: Locate, Start: start, Position: fsm.Position{Name: name}}})
	return found.Offset, err
}

func (h streamHandle) StorePosition(name string, next segment.MessageID) error {
	_, err := h.queue.handle.Inspect(Inspection{Stream: StreamCall{Verb: StorePosition, Position: fsm.Position{Name: name, Next: next}}})
	return err
}

// localStream is the QueueHandle of a stream's copy, whose consumers are readers.
type localStream struct{ *localQueue }

func (l localStream) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	return l.copy.readers.Add(l.use().Stream(), cmp.Or(options.Stream, new(queue.StreamOptions)), sink)
}

func (l localStream) Start(c *queue.Consumer, _ int) { l.copy.readers.Wake(c) }

func (l localStream) Unsubscribe(c *queue.Consumer) { <-l.copy.readers.Remove(c) }

// Delete knows only of the readers that this copy serves.
func (l localStream) Delete(ifUnused, ifEmpty bool) (int, error) {
	if ifUnused && len(l.copy.readers.Progress()) > 0 {
		return 0, queue.ErrInUse
	}
	return l.localQueue.Delete(false, ifEmpty)
}
