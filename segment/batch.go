package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/message"
)

const (
	batchPrefixBytes = FramingBytes + publishPrefixBytes
	// messageOverheadBytes bounds a message's flags, numbers and lengths.
	messageOverheadBytes = 40
	// MaxEnvelopeBytes bounds a message's exchange, routing key and properties together.
	MaxEnvelopeBytes = MaxRecordBytes - batchPrefixBytes - messageOverheadBytes
)

// ErrEnvelopeTooLarge reports a message past MaxEnvelopeBytes.
var ErrEnvelopeTooLarge = errors.New("message properties do not fit in a record")

// Batch builds one publish record in place. The zero value is empty.
type Batch struct {
	Publish
	// MustFit asks a queue to refuse the messages that are over its length limit, and to drop or
	// dead-letter nothing for them. It is for messages that are safe where they are. It is not stored.
	MustFit bool
	// LostIfRefused marks dead letters that their source will not send again. It is not stored.
	LostIfRefused bool

	raw         []byte
	count       int
	flags       Flags
	spill       []byte
	previous    message.Message
	topPriority uint8
}

// Len is the number of messages.
func (b *Batch) Len() int { return b.count }

// Size is the size of the record so far.
func (b *Batch) Size() int { return len(b.raw) }

// Spilled reports whether the batch is one message too large for a record. Its
// body is not copied, and must stay unchanged until the batch is appended.
func (b *Batch) Spilled() bool { return b.flags&FlagSpilled != 0 }

// Time is when the last message arrived.
func (b *Batch) Time() int64 { return b.previous.Time }

// TopPriority is the highest of its messages' priorities.
func (b *Batch) TopPriority() uint8 { return b.topPriority }

// Reset empties the batch and keeps its buffer.
func (b *Batch) Reset() { *b = Batch{raw: b.raw[:0]} }

// CopyFrom makes the batch a copy of another that shares no bytes with it. Nothing can be added afterwards.
func (b *Batch) CopyFrom(other *Batch) {
	raw := append(b.raw[:0], other.raw...)
	*b = *other
	b.raw, b.spill, b.previous = raw, bytes.Clone(other.spill), message.Message{Time: other.Time()}
}

// Add copies a message in, or returns false if it belongs in the next batch.
// An empty batch takes any message within MaxEnvelopeBytes.
func (b *Batch) Add(m *message.Message) bool {
	if b.count == 0 {
		b.raw = append(b.raw[:0], make([]byte, batchPrefixBytes)...)
	}
	body := m.Body
	need := messageOverheadBytes + m.EnvelopeBytes()
	if len(b.raw)+need+len(body) > MaxRecordBytes || b.Spilled() {
		if b.count > 0 || m.EnvelopeBytes() > MaxEnvelopeBytes {
			return false
		}
		b.flags |= FlagSpilled
		b.spill, body = body, nil
	}
	b.raw = slices.Grow(b.raw, need+len(body))
	b.appendEnvelope(m)
	b.appendField(body)
	b.count++
	b.BodyBytes += int64(len(m.Body))
	return true
}

func (b *Batch) appendEnvelope(m *message.Message) {
	first, previous, at := b.count == 0, &b.previous, len(b.raw)
	b.raw = append(b.raw, 0)
	var present byte
	if first || m.Time != previous.Time {
		present |= hasTime
		previous.Time = m.Time
		b.raw = binary.AppendUvarint(b.raw, uint64(m.Time))
	}
	if m.HasTTL {
		present |= hasTTL
		b.flags |= FlagExpiring
		b.raw = binary.AppendUvarint(b.raw, uint64(m.TTL))
	}
	if m.Priority != 0 {
		present |= hasPriority
		b.topPriority = max(b.topPriority, m.Priority)
		b.raw = binary.AppendUvarint(b.raw, uint64(m.Priority))
	}
	if !m.InheritsTTL {
		present |= hasFinalTTL
	}
	if m.RecentDeaths != 0 {
		present |= hasDeaths
		b.raw = binary.AppendUvarint(b.raw, uint64(m.RecentDeaths))
	}
	if flags := storedFlags(m); flags != 0 {
		present |= hasFlags
		b.raw = binary.AppendUvarint(b.raw, flags)
	}
	if len(m.Hidden) > 0 {
		b.appendField(m.Hidden)
	}
	if first || !bytes.Equal(m.RoutingKey, previous.RoutingKey) || !bytes.Equal(m.Exchange, previous.Exchange) {
		present |= hasRoute
		previous.Exchange, previous.RoutingKey = b.appendField(m.Exchange), b.appendField(m.RoutingKey)
	}
	if first || !bytes.Equal(m.Properties, previous.Properties) {
		present |= hasProperties
		previous.Properties = b.appendField(m.Properties)
	}
	b.raw[at] = present
}

// appendField returns the batch's own copy of the field.
func (b *Batch) appendField(field []byte) []byte {
	b.raw = append(binary.AppendUvarint(b.raw, uint64(len(field))), field...)
	return b.raw[len(b.raw)-len(field):]
}

// Each calls visit with each message, in order. The message is reused.
func (b *Batch) Each(visit func(position int, m *message.Message)) {
	if b.count == 0 {
		return
	}
	walk := Messages{rest: b.raw[batchPrefixBytes:]}
	for position := 0; walk.Next(); position++ {
		if b.Spilled() {
			walk.Body = b.spill
		}
		visit(position, &walk.Message)
	}
}

// record returns the batch's record, whose bytes are b.raw, ready for framing.
func (b *Batch) record(first MessageID) Record {
	b.put(b.raw[FramingBytes:])
	return Record{
		Kind: KindPublish, Flags: b.flags, Count: uint32(b.count), First: first, Time: b.Time(),
		Payload: b.raw[FramingBytes:],
	}
}

// chunks yields the records of a spilled body.
func (b *Batch) chunks(id MessageID) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for position, rest := uint32(0), b.spill; len(rest) > 0; position++ {
			piece := rest[:min(len(rest), MaxPayloadBytes)]
			if rest = rest[len(piece):]; !yield(Record{Kind: KindChunk, Count: position, First: id, Time: b.Time(), Payload: piece}) {
				return
			}
		}
	}
}
