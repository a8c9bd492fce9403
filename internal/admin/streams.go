package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

// Stream is what the API shows of a stream besides a queue's figures.
type Stream struct {
	FirstOffset uint64 `json:"first_offset"`
	NextOffset  uint64 `json:"next_offset"`
	Segments    int    `json:"segments"`
	Overtaken   uint64 `json:"messages_overtaken"`
	// Readers counts them by the node whose copy serves them.
	Readers map[string]int `json:"readers"`
	// ReaderDetails is left out of lists.
	ReaderDetails []Reader `json:"reader_details,omitzero"`
}

// Reader is a stream's consumer or, if Stored is set, the position that is kept under a name.
type Reader struct {
	Name   definitions.Text `json:"name"`
	Node   string           `json:"node"`
	Offset uint64           `json:"offset"`
	Lag    uint64           `json:"lag"`
	Stored bool             `json:"stored"`
}

func streamOf(q *stats.Queue, members []string) *Stream {
	s := &Stream{
		FirstOffset: q.Stream.First, NextOffset: q.Stream.Next, Segments: q.Stream.Segments, Overtaken: q.Stream.Overtaken,
		Readers: map[string]int{},
	}
	for _, node := range members {
		s.Readers[node] = 0
	}
	for _, r := range q.Readers {
		if !r.Stored {
			s.Readers[r.Node]++
		}
	}
	return s
}

func describeReaders(all []stats.Reader) []Reader {
	readers := make([]Reader, len(all))
	for i, r := range all {
		readers[i] = Reader{Name: definitions.Text(r.Name), Node: r.Node, Offset: r.Offset, Lag: r.Lag, Stored: r.Stored}
	}
	slices.SortStableFunc(readers, func(a, b Reader) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Offset, b.Offset)) })
	return readers
}

// StreamStart is the offset that an empty stream's first message is to have.
type StreamStart struct {
	Offset uint64 `json:"offset"`
}

func startStream(c *call) error {
	start, err := readObject[StreamStart](c, "offset")
	if err != nil {
		return err
	}
	if start.Offset > stream.MaxOffset/2 {
		return badRequest(fmt.Sprintf("offset is at most %d", stream.MaxOffset/2))
	}
	call := broker.StreamCall{Verb: broker.StartAt, Position: fsm.Position{Next: segment.MessageID(start.Offset)}}
	if _, err = inspectMessages(c, broker.Inspection{Stream: call}); err != nil {
		return err
	}
	return c.response.noContent()
}

func forgetReader(c *call) error {
	found, err := inspectMessages(c, broker.Inspection{Stream: broker.StreamCall{Verb: broker.ForgetPosition, Position: fsm.Position{Name: c.path.key}}})
	if err != nil {
		return err
	}
	if found.Done == 0 {
		return errNotFound
	}
	return c.response.noContent()
}
