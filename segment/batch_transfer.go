package segment

import (
	"encoding/binary"
	"errors"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/field"
)

// These share a byte with a record's flags.
const (
	transferMustFit       = 1 << 7
	transferLostIfRefused = 1 << 6
	transferSkipsDedup    = 1 << 5
	transferProducer      = 1 << 4
)

// AppendTo encodes the batch for another node: its flags, the size of its large body, its
// messages as a record has them, and any spilled body. A filed body travels on its own.
func (b *Batch) AppendTo(dst []byte) []byte {
	flags := byte(b.flags & (FlagSpilled | FlagFiled))
	if b.MustFit {
		flags |= transferMustFit
	}
	if b.LostIfRefused {
		flags |= transferLostIfRefused
	}
	if b.SkipsDedup {
		flags |= transferSkipsDedup
	}
	if b.Producer.Name != "" {
		flags |= transferProducer
	}
	dst = binary.AppendUvarint(b.Producer.appendTo(append(dst, flags)), b.largeBytes())
	dst = field.AppendBytes(dst, b.messages())
	// A piece that cannot be read leaves the body short, which Decode refuses.
	_ = b.eachChunk(0, func(chunk Record) error {
		dst = append(dst, chunk.Payload...)
		return nil
	})
	return dst
}

func (b *Batch) messages() []byte { return b.raw[min(len(b.raw), batchPrefixBytes):] }

func (b *Batch) largeBytes() uint64 {
	if b.large == nil {
		return 0
	}
	return uint64(b.large.Size)
}

// EncodedSize is how much AppendTo appends.
func (b *Batch) EncodedSize() int {
	sizes := field.AppendNumbers(nil, b.largeBytes(), uint64(len(b.messages())))
	return 1 + len(b.Producer.appendTo(nil)) + len(sizes) + len(b.messages()) + b.spilledBytes()
}

// Decode replaces the batch with one that AppendTo encoded, and checks every message. A spilled
// body aliases encoded, and a filed one needs Attach. Nothing can be added afterwards.
func (b *Batch) Decode(encoded []byte) error {
	b.Reset()
	err := b.decode(encoded)
	if err != nil {
		b.Reset()
	}
	return err
}

func (b *Batch) decode(encoded []byte) error {
	if len(encoded) == 0 {
		return ErrCorrupt
	}
	r := field.Reader{Rest: encoded[1:]}
	if encoded[0]&transferProducer != 0 {
		b.Producer = readProducer(&r)
	}
	largeBytes, messages := int64(r.Number()), r.Bytes()
	if r.Err() != nil || len(messages) > MaxRecordBytes-batchPrefixBytes {
		return ErrCorrupt
	}
	b.flags = Flags(encoded[0]) & (FlagSpilled | FlagFiled)
	b.MustFit = encoded[0]&transferMustFit != 0
	b.LostIfRefused = encoded[0]&transferLostIfRefused != 0
	b.SkipsDedup = encoded[0]&transferSkipsDedup != 0
	b.raw = append(append(b.raw, make([]byte, batchPrefixBytes)...), messages...)
	walk := Messages{rest: messages}
	for ; walk.Next(); b.count++ {
		if walk.HasTTL {
			b.flags |= FlagExpiring
		}
		if walk.FilterHash != 0 {
			b.flags |= FlagFiltered
		}
		if walk.Group != 0 {
			b.flags |= FlagGrouped
		}
		b.BodyBytes += int64(len(walk.Body))
		b.latest = max(b.latest, walk.Time)
		b.prioritised, b.delayed = b.prioritised || walk.HasPriority(), b.delayed || walk.DueAt != 0
	}
	if walk.err != nil {
		return walk.err
	}
	if encoded[0]&transferProducer != 0 && (b.Producer.Name == "" || len(b.Producer.Marks) != b.count) {
		return ErrCorrupt
	}
	b.previous.Time = walk.Time
	return b.decodeLarge(body.Reference{Size: largeBytes}, walk.Body, r.Rest)
}

// decodeLarge takes what the last message has for its body, and the bytes that follow it.
func (b *Batch) decodeLarge(reference body.Reference, stored, rest []byte) error {
	kind := b.flags & (FlagSpilled | FlagFiled)
	switch {
	case kind == 0 && len(rest) == 0:
		return nil
	case b.count != 1 || !reference.Valid():
		return ErrCorrupt
	case kind == FlagSpilled && len(stored) == 0 && int64(len(rest)) == reference.Size:
		b.large = body.Of(rest)
	case kind == FlagFiled && len(stored) == len(reference.ID) && len(rest) == 0:
		reference.ID = body.ID(stored)
		b.large = body.Unreadable(reference, errNotAttached)
	default:
		return ErrCorrupt
	}
	b.BodyBytes = reference.Size
	return nil
}

var errNotAttached = errors.New("the body has yet to be fetched")
