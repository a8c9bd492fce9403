package segment

import "encoding/binary"

// These share a byte with a record's flags.
const (
	transferMustFit       = 1 << 7
	transferLostIfRefused = 1 << 6
)

// AppendTo encodes the batch for another node: its flags, the size of its
// messages, the messages as a record has them, and any spilled body.
func (b *Batch) AppendTo(dst []byte) []byte {
	messages := b.raw[min(len(b.raw), batchPrefixBytes):]
	flags := byte(b.flags & FlagSpilled)
	if b.MustFit {
		flags |= transferMustFit
	}
	if b.LostIfRefused {
		flags |= transferLostIfRefused
	}
	dst = binary.AppendUvarint(append(dst, flags), uint64(len(messages)))
	return append(append(dst, messages...), b.spill...)
}

// Decode replaces the batch with one that AppendTo encoded, and checks every
// message. A spilled body aliases encoded. Nothing can be added afterwards.
func (b *Batch) Decode(encoded []byte) error {
	b.Reset()
	if len(encoded) == 0 {
		return ErrCorrupt
	}
	outer := Messages{rest: encoded[1:]}
	messages := outer.field()
	b.flags, b.spill = Flags(encoded[0])&FlagSpilled, outer.rest
	b.MustFit = encoded[0]&transferMustFit != 0
	b.LostIfRefused = encoded[0]&transferLostIfRefused != 0
	if outer.err != nil || len(messages) > MaxRecordBytes-batchPrefixBytes {
		return ErrCorrupt
	}
	b.raw = append(append(b.raw, make([]byte, batchPrefixBytes)...), messages...)
	walk := Messages{rest: messages}
	for ; walk.Next(); b.count++ {
		if walk.HasTTL {
			b.flags |= FlagExpiring
		}
		b.BodyBytes, b.topPriority = b.BodyBytes+int64(len(walk.Body)), max(b.topPriority, walk.Priority)
	}
	if walk.err != nil {
		b.Reset()
		return walk.err
	}
	if b.Spilled() != (len(b.spill) > 0) || b.Spilled() && (b.count != 1 || b.BodyBytes != 0) {
		b.Reset()
		return ErrCorrupt
	}
	b.BodyBytes += int64(len(b.spill))
	b.previous.Time = walk.Time
	return nil
}

// EncodedSize is how much AppendTo appends.
func (b *Batch) EncodedSize() int {
	messages := max(0, len(b.raw)-batchPrefixBytes)
	return 1 + len(binary.AppendUvarint(nil, uint64(messages))) + messages + len(b.spill)
}
