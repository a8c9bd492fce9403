package queue

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// opcode is a command's first byte. Then come two numbers, and runs of messages.
type opcode uint8

const (
	// opSettle ends the messages' lives. The first number is their bodies' size.
	opSettle opcode = 1
	// opDoom sets messages aside for dead-lettering: their size, and the reason.
	opDoom opcode = 2
	// opReturn counts one more delivery of each message.
	opReturn opcode = 3
	// opMark moves a lane's delivery mark to the ID in the first number.
	opMark opcode = 4
	// opStage makes the first number the staging lane, and settles the messages.
	opStage opcode = 5
	// opRefuse says that a source's batch, with the sequence in the second number, was not taken whole.
	opRefuse opcode = 6
	// opForwarded settles doomed messages. The first number is their bodies' size.
	opForwarded opcode = 7
	// opRevive gives doomed messages back to the consumers. The first number is their bodies' size.
	opRevive opcode = 8
	// opCopied says that a target has the messages. The two numbers are its log ID.
	opCopied opcode = 9
)

// command is a decoded entry, less its runs.
type command struct {
	op            opcode
	first, second uint64
}

func copiedTo(target segment.LogID) command {
	return command{opCopied, binary.LittleEndian.Uint64(target[:8]), binary.LittleEndian.Uint64(target[8:])}
}

// target undoes copiedTo.
func (c command) target() (id segment.LogID) {
	binary.LittleEndian.PutUint64(id[:8], c.first)
	binary.LittleEndian.PutUint64(id[8:], c.second)
	return id
}

func (c command) appendTo(dst []byte) []byte {
	return field.AppendNumbers(append(dst, byte(c.op)), c.first, c.second)
}

func decodeCommand(raw []byte) (c command, runs []byte, ok bool) {
	if len(raw) == 0 {
		return command{}, nil, false
	}
	d := field.Reader{Rest: raw[1:]}
	c = command{opcode(raw[0]), d.Number(), d.Number()}
	return c, d.Rest, d.Err() == nil && index.DecodeRuns(d.Rest, func(index.Run) {}) == nil
}

func (s *state) applyCommand(raw []byte) {
	c, runs, ok := decodeCommand(raw)
	if !ok {
		return
	}
	each := func(visit func(index.Run)) { _ = index.DecodeRuns(runs, visit) } // They are checked.
	switch {
	case c.op == opSettle:
		each(s.settle)
		s.shrink(c.first)
	case c.op == opDoom && c.second < uint64(reasons):
		each(s.forgetCopies) // Those were a move's, and a dead letter is another message.
		each(func(run index.Run) { s.doom(run, Reason(c.second)) })
		s.doomedBytes = addBytes(s.doomedBytes, c.first)
		s.shrink(c.first)
	case c.op == opForwarded:
		each(s.settle)
		s.doomedBytes = subtractBytes(s.doomedBytes, c.first)
		s.shrink(0)
	case c.op == opRevive:
		each(s.revive)
		s.doomedBytes = subtractBytes(s.doomedBytes, c.first)
		s.bytes = addBytes(s.bytes, c.first)
		s.shrink(0)
	case c.op == opCopied:
		each(func(run index.Run) { s.noteCopies(c.target(), run) })
	case c.op == opReturn:
		each(s.countReturn)
	case c.op == opMark:
		mark := segment.MessageID(c.first)
		s.setLane(mark.Lane(), laneState{s.lane(mark.Lane()).next, mark})
	case c.op == opStage:
		each(s.settle)
		s.staging = segment.Lane(c.first)
	case c.op == opRefuse:
		source := s.sources[c.first]
		if source.refused = max(source.refused, c.second); source.index == 0 {
			source.index = math.MaxUint64 // It has no entry yet, and is not the oldest for that.
		}
		s.noteSource(c.first, source)
	}
}

func (s *state) doom(run index.Run, reason Reason) {
	for live := range s.live.Within(run) {
		for other := range s.doomed {
			s.doomed[other].Remove(live)
		}
		s.doomed[reason].Add(live)
	}
}

func (s *state) revive(run index.Run) {
	for reason := range s.doomed {
		s.doomed[reason].Remove(run)
	}
}

func (s *state) countReturn(run index.Run) {
	if s.returns == nil {
		s.returns = map[segment.MessageID]uint32{}
	}
	for live := range s.live.Within(run) {
		for id := live.First; id < live.Next; id++ {
			s.returns[id]++
		}
	}
}

// shrink takes settled bytes off the total. The size of a lost message is only
// an estimate, so an empty queue starts again from zero.
func (s *state) shrink(bytes uint64) {
	s.bytes = subtractBytes(s.bytes, bytes)
	doomed := s.doomedCount()
	if doomed == 0 {
		s.doomedBytes = 0
	}
	if s.live.Len() == doomed {
		s.bytes = 0
	}
	if s.live.Len() == 0 {
		s.returns, s.expiring = nil, false
	}
}

func addBytes(total int64, more uint64) int64 {
	return total + int64(min(more, uint64(math.MaxInt64-total)))
}

func subtractBytes(total int64, less uint64) int64 { return total - int64(min(less, uint64(total))) }
