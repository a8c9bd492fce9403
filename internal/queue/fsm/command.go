package fsm

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// opcode is a command's first byte. Then come two numbers, and a set of messages.
type opcode uint8

const (
	// opSettle ends the messages' lives. The first number is their bodies' size. The second,
	// unless it is zero, puts them in the history: it is the time, shifted left, and the Ending.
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
	// opForwarded settles doomed messages. The first number is their bodies' size, and the second the time if they go in the history.
	opForwarded opcode = 7
	// opRevive gives doomed messages back to the consumers. The first number is their bodies' size.
	opRevive opcode = 8
	// opCopied says that a target has the messages. The two numbers are its log ID.
	opCopied opcode = 9
	// opForget takes messages out of the history, or forgets keys. If the second number is 1, their bytes are destroyed.
	opForget opcode = 10
	// opSegmentSize makes the log a stream's, whose segments have the size in the first number.
	opSegmentSize opcode = 11
	// opSkip gives out no ID below the first number.
	opSkip opcode = 12
	// opPosition has a reader's name in place of the set. It stores the first number for it or, if the second is 0, deletes that.
	opPosition opcode = 13
	// opPostpone has the messages back off from the time in the second number until that in the first or, if that is 0, no longer.
	opPostpone opcode = 14
	// opReplace has the next record of messages settle these delayed ones. The first number is their bodies' size.
	opReplace opcode = 15
	// opCancel says that no record of messages follows an opReplace, or some keys.
	opCancel opcode = 16

	// opProduce has a producer's name in place of the set. The next record of messages gives it the mark in the two numbers.
	opProduce opcode = 17
	// opAnnotate has annotations in place of the set, for the message in the first number.
	opAnnotate opcode = 18

	lastOpcode = opAnnotate
)

const endingBits = 4

// maxCommandBytes leaves a record room for one more piece of a set.
const maxCommandBytes = segment.MaxPayloadBytes - index.MaxPieceBytes

var errMalformedCommand = errors.New("malformed command")

// command is an entry, less its messages.
type command struct {
	op            opcode
	first, second uint64
}

func settled(bytes int64) command { return command{op: opSettle, first: uint64(bytes)} }

func kept(bytes int64, how Ending, at Time) command {
	if how == NotKept {
		return settled(bytes)
	}
	return command{opSettle, uint64(bytes), uint64(at)<<endingBits | uint64(how)}
}

// departure undoes kept.
func (c command) departure() (Ending, Time) {
	return Ending(c.second % (1 << endingBits)), Time(c.second >> endingBits)
}

func doomed(bytes int64, reason Reason) command {
	return command{opDoom, uint64(bytes), uint64(reason)}
}

func marked(id segment.MessageID) command { return command{op: opMark, first: uint64(id)} }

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

// decodeCommand returns a command and any text that it has, and adds its messages to a set.
func decodeCommand(raw []byte, ids *index.Set) (c command, name string, err error) {
	if len(raw) == 0 {
		return command{}, "", errMalformedCommand
	}
	d := field.Reader{Rest: raw[1:]}
	c = command{opcode(raw[0]), d.Number(), d.Number()}
	how, _ := c.departure()
	switch {
	case c.op < opSettle || c.op > lastOpcode:
		return c, "", fmt.Errorf("unknown command %d", c.op)
	case c.op == opDoom && c.second >= uint64(reasons):
		return c, "", fmt.Errorf("unknown reason %d for a dead letter", c.second)
	case c.op == opSettle && how >= endings:
		return c, "", fmt.Errorf("unknown ending %d of a message", how)
	case d.Err() == nil && (c.op == opPosition || c.op == opProduce || c.op == opAnnotate):
		return c, string(d.Rest), nil
	case d.Err() != nil || ids.Decode(d.Rest) != nil:
		return c, "", errMalformedCommand
	}
	return c, "", nil
}

func (s *State) applyCommand(raw []byte) error {
	ids := &s.named
	defer ids.Clear()
	c, name, err := decodeCommand(raw, ids)
	if err != nil {
		return err
	}
	switch c.op {
	case opSettle:
		how, at := c.departure()
		s.depart(ids, how, at, addBytes(0, c.first))
		if s.delayedBytes > 0 {
			s.delayedBytes -= share(s.delayedBytes, ids.CountWithin(delayLanes), s.live.CountWithin(delayLanes))
		}
		s.settle(ids)
		s.bytes = subtractBytes(s.bytes, c.first)
	case opDoom:
		s.sparse.copied.forget(ids) // Those were a move's, and a dead letter is another message.
		s.doom(ids, Reason(c.second))
		s.bytes = subtractBytes(s.bytes, c.first)
		s.doomedBytes = addBytes(s.doomedBytes, c.first)
	case opForwarded:
		s.departDoomed(ids, Time(c.second), addBytes(0, c.first))
		s.settle(ids)
		s.doomedBytes = subtractBytes(s.doomedBytes, c.first)
	case opRevive:
		s.doomed.remove(ids)
		s.doomedBytes = subtractBytes(s.doomedBytes, c.first)
		s.bytes = addBytes(s.bytes, c.first)
	case opCopied:
		s.sparse.copied.note(c.target(), ids.Common(&s.live))
	case opReturn:
		s.countReturn(ids)
	case opMark:
		mark := segment.MessageID(c.first)
		s.setLane(mark.Lane(), laneState{s.NextID(mark.Lane()), mark})
	case opStage:
		s.depart(ids, NotKept, 0, 0)
		s.settle(ids)
		s.staging = segment.Lane(c.first)
	case opRefuse:
		s.sources.noteRefusal(c.first, c.second)
	case opForget:
		s.forget(ids, c.second != 0)
	case opPostpone:
		if s.postponed.remove(ids); c.first != 0 {
			s.postponed.add(new(ids.Common(&s.live)), Time(c.first), Time(c.second))
		}
	case opReplace:
		s.tentative.originals, s.tentative.bytes = ids.Clone(), addBytes(0, c.first)
	case opCancel:
		s.forget(new(s.keys.ids.Part(s.tentative.keys)), false)
		s.tentative = tentative{}
	case opProduce:
		s.tentative.producer, s.tentative.mark = name, segment.Mark{ID: c.first, Part: uint32(c.second)}
	case opAnnotate:
		if id := segment.MessageID(c.first); s.live.Contains(id) {
			s.sparse.annotate(id, name)
		}
	case opSegmentSize:
		s.asStream().segmentBytes = addBytes(0, c.first)
	case opSkip:
		s.spend(segment.MessageID(c.first))
	case opPosition:
		delete(s.asStream().positions, name)
		if c.second != 0 {
			s.stream.positions[name] = segment.MessageID(c.first)
		}
	}
	s.resetEmptyTotals()
	return nil
}

// Commands are entries for the log, in order. The zero value has none.
type Commands struct {
	raw  []byte
	ends []int
}

// Len is their number.
func (cs *Commands) Len() int { return len(cs.ends) }

// At returns one, which lasts until the next step.
func (cs *Commands) At(i int) []byte {
	if i == 0 {
		return cs.raw[:cs.ends[0]]
	}
	return cs.raw[cs.ends[i-1]:cs.ends[i]]
}

func (cs *Commands) reset() { cs.raw, cs.ends = cs.raw[:0], cs.ends[:0] }

// add adds a command about a set of messages, in as many entries as it takes.
func (cs *Commands) add(c command, ids *index.Set) {
	for from, more := segment.MessageID(0), true; more; more = from != 0 {
		limit := len(cs.raw) + maxCommandBytes
		cs.raw, from = ids.AppendFrom(c.appendTo(cs.raw), from, limit)
		cs.ends = append(cs.ends, len(cs.raw))
		if c.op != opCopied && c.op != opPostpone {
			c.first = 0 // The first entry took all the bytes.
		}
	}
}

// addRun is add for one run, which may be empty.
func (cs *Commands) addRun(c command, run index.Run) {
	cs.raw = c.appendTo(cs.raw)
	if run.Len() > 0 {
		cs.raw = index.AppendRun(cs.raw, run, 0)
	}
	cs.ends = append(cs.ends, len(cs.raw))
}

// FateCommands returns the commands that give messages, which have just been appended, a fate from another store.
func FateCommands(run index.Run, bytes int64, fate Fate) *Commands {
	cs := new(Commands)
	if fate.Left.How != NotKept {
		cs.addRun(kept(bytes, fate.Left.How, fate.Left.By), run)
		return cs
	}
	if fate.Delivered {
		cs.addRun(marked(run.Next), index.Run{})
	}
	for range fate.Returns {
		cs.addRun(command{op: opReturn}, run)
	}
	if fate.Doomed {
		cs.addRun(doomed(bytes, fate.Reason), run)
	}
	return cs
}

// LossCommands returns the commands that settle unreadable messages of a queue that has no machine.
func (s *State) LossCommands(lost *index.Set) *Commands {
	cs := new(Commands)
	if live := lost.Common(&s.live); live.Len() > 0 {
		cs.add(settled(share(s.bytes, live.Len(), s.live.Len())), &live)
	}
	cs.forget(new(s.keptAmong(lost)), false)
	return cs
}

// share estimates the bytes of part of some messages.
func share(bytes int64, part, whole uint64) int64 {
	if part >= whole {
		return bytes
	}
	return int64(float64(bytes) * float64(part) / float64(whole))
}
