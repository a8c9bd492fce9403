package fsm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// maxStreamSegments bounds a checkpoint. Beyond it the smallest neighbours are merged.
const maxStreamSegments = 1024

// stream is what a State has besides if it is a stream's. All its messages are in lane 0, and an offset is an ID.
type stream struct {
	segmentBytes int64
	// segments are the steps in which retention drops messages, oldest first. They are
	// the same on every copy, and have nothing to do with its files. Size is their sum.
	segments []streamSegment
	size     int64
	// positions has the next message of each named reader.
	positions map[string]segment.MessageID
	producers producers
}

type streamSegment struct {
	// next is the ID after its last message, and latest the latest of their arrivals.
	next   segment.MessageID
	latest Time
	// size is what its messages take in a log, and bodyBytes what their bodies do.
	size, bodyBytes int64
}

func (g *streamSegment) absorb(later streamSegment) {
	g.next, g.latest = later.next, max(g.latest, later.latest)
	g.size, g.bodyBytes = addBytes(g.size, uint64(later.size)), addBytes(g.bodyBytes, uint64(later.bodyBytes))
}

func (s *stream) noteRecord(r *segment.Record, bodyBytes int64) {
	size := int64(segment.FramingBytes + len(r.Payload))
	if r.Flags&(segment.FlagSpilled|segment.FlagFiled) != 0 {
		size = addBytes(size, uint64(bodyBytes))
	}
	if len(s.segments) == 0 || s.segments[len(s.segments)-1].size >= s.segmentBytes {
		if len(s.segments) == maxStreamSegments {
			s.mergeSmallest()
		}
		s.segments = append(s.segments, streamSegment{})
	}
	s.segments[len(s.segments)-1].absorb(streamSegment{r.First + segment.MessageID(r.Count), r.Time, size, bodyBytes})
	s.size = addBytes(s.size, uint64(size))
}

func (s *stream) mergeSmallest() {
	pairSize := func(i int) int64 { return s.segments[i].size + s.segments[i+1].size }
	best := 0
	for i := 1; i < len(s.segments)-1; i++ {
		if pairSize(i) < pairSize(best) {
			best = i
		}
	}
	s.segments[best].absorb(s.segments[best+1])
	s.segments = slices.Delete(s.segments, best+1, best+2)
}

// dropEmpty follows a settlement.
func (s *stream) dropEmpty(live *index.Set) {
	oldest := live.Hull()
	for len(s.segments) > 0 && (oldest.Len() == 0 || s.segments[0].next <= oldest.First) {
		s.size -= s.segments[0].size
		s.segments = s.segments[1:]
	}
}

// dueAt is when a retention drops the oldest segment. Zero is at once. As in RabbitMQ, the newest always stays.
func (s *stream) dueAt(keep *Retention) Time {
	switch {
	case len(s.segments) < 2:
		return Never
	case keep.exceeded(s.size):
		return 0
	}
	return keep.expiryOf(s.segments[0].latest)
}

func (s *State) asStream() *stream {
	if s.stream == nil {
		s.stream = &stream{positions: map[string]segment.MessageID{}, producers: producers{}}
	}
	return s.stream
}

// Position is the next message of a stream's named reader.
type Position struct {
	Name string
	Next segment.MessageID
}

// Positions returns them all, in order of name.
func (s *State) Positions() (positions []Position) {
	if s.stream != nil {
		for name, next := range s.stream.positions {
			positions = append(positions, Position{name, next})
		}
	}
	slices.SortFunc(positions, func(a, b Position) int { return cmp.Compare(a.Name, b.Name) })
	return positions
}

// Position returns one reader's, and how many readers have one.
func (s *State) Position(name string) (next segment.MessageID, found bool, readers int) {
	if s.stream == nil {
		return 0, false, 0
	}
	next, found = s.stream.positions[name]
	return next, found, len(s.stream.positions)
}

// Offsets returns the run from a stream's oldest message to the one that it will have next.
func (s *State) Offsets() index.Run {
	next := s.NextID(0)
	if s.live.Len() == 0 {
		return index.Run{First: next, Next: next}
	}
	return index.Run{First: s.live.Hull().First, Next: next}
}

func (s *stream) appendSections(raw []byte) []byte {
	content := field.AppendNumbers(nil, uint64(s.segmentBytes))
	for _, g := range s.segments {
		content = field.AppendNumbers(content, uint64(g.next), uint64(g.latest), uint64(g.size), uint64(g.bodyBytes))
	}
	raw = field.AppendSection(raw, tagStream, content)
	for _, name := range slices.Sorted(maps.Keys(s.positions)) {
		raw = field.AppendSection(raw, tagPosition, append(field.AppendNumbers(nil, uint64(s.positions[name])), name...))
	}
	for _, name := range slices.Sorted(maps.Keys(s.producers)) {
		raw = appendProducer(raw, tagProducer, name, s.producers[name])
	}
	return raw
}

func (s *stream) restoreSegments(d *field.Reader) error {
	s.segmentBytes = int64(d.Number())
	for d.More() {
		g := streamSegment{segment.MessageID(d.Number()), Time(d.Number()), max(0, int64(d.Number())), max(0, int64(d.Number()))}
		s.segments, s.size = append(s.segments, g), addBytes(s.size, uint64(g.size))
	}
	if len(s.segments) > maxStreamSegments {
		return field.ErrMalformed
	}
	return nil
}

// SegmentSizeCommands returns what makes a state a stream's with a configuration's size of segment, unless it is that already.
func (s *State) SegmentSizeCommands(config *Config) *Commands {
	cs := new(Commands)
	cs.addSegmentSize(s, config)
	return cs
}

func (cs *Commands) addSegmentSize(s *State, config *Config) {
	if config.IsStream() && (s.stream == nil || s.stream.segmentBytes != config.SegmentBytes) {
		cs.addRun(command{op: opSegmentSize, first: uint64(config.SegmentBytes)}, index.Run{})
	}
}

// SkipCommand has a stream's next message get an offset, unless it has passed that.
func SkipCommand(next segment.MessageID) []byte {
	return command{op: opSkip, first: uint64(next)}.appendTo(nil)
}

// PositionCommand stores a named reader's position or, unless keep is set, deletes it.
func PositionCommand(position Position, keep bool) []byte {
	return append(command{opPosition, uint64(position.Next), field.Flag(keep)}.appendTo(nil), position.Name...)
}
