package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/body"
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
	// SkipsDedup marks messages that have been in a queue before, and so are not repeats of themselves. It is not stored.
	SkipsDedup bool
	// Producer is not stored in the record either.
	Producer Producer

	raw   []byte
	count int
	flags Flags
	// large is the body of its one message, if that is too large for a record. Holding says that Reset releases it.
	large    *body.Body
	holding  bool
	previous message.Message
	// prioritised says that some message has a priority, and delayed that some has a due time.
	prioritised, delayed bool
	// latest is the latest arrival among its messages.
	latest int64
}

// Len is the number of messages.
func (b *Batch) Len() int { return b.count }

// Size is the size of the record so far.
func (b *Batch) Size() int { return len(b.raw) }

// Large returns the body of a batch that is one message too large for a record, or
// nil. That is not copied, and must last until the batch has been appended.
func (b *Batch) Large() *body.Body { return b.large }

// Filed reports whether the batch is one message whose body has a file of its own.
func (b *Batch) Filed() bool { return b.flags&FlagFiled != 0 }

// Attach gives a batch the large body that it names, and the caller's hold on that. A log can link only to an incoming one.
func (b *Batch) Attach(incoming *body.Body) { b.large, b.holding = incoming, true }

// spilledBytes is the size of the chunks that go before its record.
func (b *Batch) spilledBytes() int {
	if b.flags&FlagSpilled == 0 {
		return 0
	}
	return int(b.large.Size)
}

// Time is when the last message arrived.
func (b *Batch) Time() int64 { return b.previous.Time }

// HasPriorities reports whether some message has one.
func (b *Batch) HasPriorities() bool { return b.prioritised }

// HasDelays reports whether some message has a due time.
func (b *Batch) HasDelays() bool { return b.delayed }

// Reset empties the batch and keeps its buffer.
func (b *Batch) Reset() {
	if b.holding {
		b.large.Release()
	}
	*b = Batch{raw: b.raw[:0]}
}

// CopyFrom makes an empty batch a copy of another, which lasts until Reset. Nothing can be added afterwards.
func (b *Batch) CopyFrom(other *Batch) {
	raw := append(b.raw[:0], other.raw...)
	*b = *other
	b.raw, b.previous = raw, message.Message{Time: other.Time()}
	b.large, b.holding = other.large.Hold(), true
}

// Add copies a message in, or returns false if it belongs in the next batch.
// An empty batch takes any message within MaxEnvelopeBytes.
func (b *Batch) Add(m *message.Message) bool {
	if b.count == 0 {
		b.raw = append(b.raw[:0], make([]byte, batchPrefixBytes)...)
	}
	stored := m.Body
	need := messageOverheadBytes + m.EnvelopeBytes()
	if len(b.raw)+need+len(stored) > MaxRecordBytes || m.Large != nil || b.large != nil {
		if b.count > 0 || m.EnvelopeBytes() > MaxEnvelopeBytes {
			return false
		}
		stored = b.setLarge(m)
	}
	b.raw = slices.Grow(b.raw, need+len(stored))
	b.appendEnvelope(m)
	b.appendField(stored)
	b.count++
	b.BodyBytes += int64(m.BodySize())
	return true
}

// setLarge takes the body of the batch's one message, and returns what its record has in its place.
func (b *Batch) setLarge(m *message.Message) []byte {
	b.large = m.Large
	if b.large == nil {
		b.large = body.Of(m.Body)
	}
	// The ID has to fit beside the largest envelope.
	if b.large.HasFile() && m.EnvelopeBytes() <= MaxEnvelopeBytes-len(b.large.ID) {
		b.flags |= FlagFiled
		return b.large.ID[:]
	}
	b.flags |= FlagSpilled
	return nil
}

func (b *Batch) appendEnvelope(m *message.Message) {
	first, previous, at := b.count == 0, &b.previous, len(b.raw)
	b.raw = append(b.raw, 0)
	var present byte
	if first || m.Time != previous.Time {
		present |= hasTime
		previous.Time, b.latest = m.Time, max(b.latest, m.Time)
		b.raw = binary.AppendUvarint(b.raw, uint64(m.Time))
	}
	if m.HasTTL {
		present |= hasTTL
		b.flags |= FlagExpiring
		b.raw = binary.AppendUvarint(b.raw, uint64(m.TTL))
	}
	if m.Priority != 0 {
		present |= hasPriority
		b.prioritised = true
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
	if m.FilterHash != 0 {
		b.flags |= FlagFiltered
		b.raw = binary.AppendUvarint(b.raw, uint64(m.FilterHash))
	}
	if m.Group != 0 {
		b.flags |= FlagGrouped
		b.raw = le.AppendUint64(b.raw, m.Group)
	}
	if m.DueAt != 0 {
		b.delayed = true
		b.raw = binary.AppendUvarint(b.raw, uint64(m.DueAt))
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
		b.prioritised = b.prioritised || m.HasPriority()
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
		if b.large != nil {
			walk.Body, walk.Large = nil, b.large
		}
		visit(position, &walk.Message)
	}
}

// record returns the batch's record, whose bytes are b.raw, ready for framing.
func (b *Batch) record(first MessageID) Record {
	b.put(b.raw[FramingBytes:])
	return Record{
		Kind: KindPublish, Flags: b.flags, Count: uint32(b.count), First: first, Time: b.latest,
		Payload: b.raw[FramingBytes:],
	}
}

// eachChunk visits the records of a spilled body, until reading it or visit fails.
func (b *Batch) eachChunk(id MessageID, visit func(Record) error) error {
	if b.flags&FlagSpilled == 0 {
		return nil
	}
	chunk := Record{Kind: KindChunk, First: id, Time: b.Time()}
	for piece, err := range b.large.All() {
		if err != nil {
			return err
		}
		chunk.Payload = piece
		if err = visit(chunk); err != nil {
			return err
		}
		chunk.Count++
	}
	return nil
}
