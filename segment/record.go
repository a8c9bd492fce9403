package segment

import (
	"encoding/binary"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/body"
)

const (
	// FramingBytes is the size of a record without its payload.
	FramingBytes = 64
	// MaxRecordBytes bounds a record, framing included.
	MaxRecordBytes = FramingBytes + MaxPayloadBytes
	// MaxPayloadBytes bounds a record's payload.
	MaxPayloadBytes = body.PieceBytes

	checksummedFrom = 16
)

// ErrCorrupt reports bytes that are not what was written.
var ErrCorrupt = body.ErrCorrupt

var le = binary.LittleEndian

// Kind says what a record holds.
type Kind uint8

// Kinds from KindPublish up are entries: each takes the next log index, and is
// the same on every replica. The others describe one file.
const (
	KindGap        Kind = 0 // Never stored: a Scanner's report of bad bytes.
	KindHeader     Kind = 1
	KindCheckpoint Kind = 2
	KindSeal       Kind = 3
	KindEnd        Kind = 4
	KindJournal    Kind = 5
	KindPublish    Kind = 16
	KindChunk      Kind = 17
	KindCommand    Kind = 18
	KindNoop       Kind = 19 // It only takes an index, as Raft needs.
	KindMembership Kind = 20 // The members of a replicated log.
)

// IsEntry reports whether records of this kind take a log index.
func (k Kind) IsEntry() bool { return k >= KindPublish }

var kindNames = map[Kind]string{
	KindGap: "gap", KindHeader: "header", KindCheckpoint: "checkpoint", KindSeal: "seal", KindEnd: "end",
	KindJournal: "journal", KindPublish: "publish", KindChunk: "chunk", KindCommand: "command", KindNoop: "noop", KindMembership: "roster",
}

func (k Kind) String() string {
	if name, known := kindNames[k]; known {
		return name
	}
	return "unknown"
}

// Flags qualify a record.
type Flags uint8

const (
	// FlagCompressed marks messages or a chunk stored as a zstd frame.
	FlagCompressed Flags = 1 << iota
	// FlagSpilled marks one message whose body is in the chunks before it.
	FlagSpilled
	// FlagExpiring marks a publish in which some message has its own time to live.
	FlagExpiring
	// FlagFiled marks one message whose body has a file of its own. In its place the record has that file's ID.
	FlagFiled
	// FlagFiltered marks a publish in which some message has a filter value.
	FlagFiltered
	// FlagGrouped marks a publish in which some message has a group.
	FlagGrouped
)

// Record is a decoded record. Its payload aliases the bytes it was read from.
type Record struct {
	Kind  Kind
	Flags Flags
	// Count is a publish's messages, a chunk's position or a checkpoint's parts.
	Count uint32
	// Index is an entry's log index; other kinds repeat the last entry's.
	Index uint64
	// Term is the Raft term, zero in a log that is not replicated.
	Term uint64
	// Synced is the last index known durable when the record was written.
	Synced uint64
	// Committed is an index that this node then knew to be committed, or zero. Only a replicated log has one.
	Committed uint64
	// Time is in Unix milliseconds.
	Time int64
	// First is a publish's or chunk's first message, or a checkpoint part's position.
	First   MessageID
	Payload []byte

	// Offset and End place the record in its file.
	Offset, End int64
}

func marker(seed uint64) uint32 { return uint32(seed>>32) | 1 }

// checksum is that of a record whose bytes are raw and then rest.
func checksum(raw, rest []byte, seed uint64, offset int64) uint64 {
	var digest xxhash.Digest
	digest.ResetWithSeed(seed ^ uint64(offset))
	_, _ = digest.Write(raw[checksummedFrom:]) // It never fails.
	if len(rest) > 0 {
		_, _ = digest.Write(rest)
	}
	return digest.Sum64()
}

// frame fills the first FramingBytes of raw, whose rest is the payload, and
// points r at it.
func (r *Record) frame(raw []byte, seed uint64, offset int64) {
	r.Payload = raw[FramingBytes:]
	r.putFraming(raw, nil, seed, offset)
}

// putFraming fills the first FramingBytes of a record whose bytes are raw and then rest.
func (r *Record) putFraming(raw, rest []byte, seed uint64, offset int64) {
	r.Offset, r.End = offset, offset+FramingBytes+int64(len(r.Payload))
	le.PutUint32(raw, marker(seed))
	le.PutUint32(raw[4:], uint32(len(r.Payload)))
	raw[16], raw[17] = byte(r.Kind), byte(r.Flags)
	le.PutUint16(raw[18:], r.commitLag())
	le.PutUint32(raw[20:], r.Count)
	le.PutUint64(raw[24:], r.Index)
	le.PutUint64(raw[32:], r.Term)
	le.PutUint64(raw[40:], r.Synced)
	le.PutUint64(raw[48:], uint64(r.Time))
	le.PutUint64(raw[56:], uint64(r.First))
	le.PutUint64(raw[8:], checksum(raw, rest, seed, offset))
}

// commitLag is how Committed is stored: one more than its distance from Index, or zero.
func (r *Record) commitLag() uint16 {
	if r.Committed == 0 || r.Committed > r.Index || r.Index-r.Committed >= math.MaxUint16 {
		return 0
	}
	return uint16(r.Index-r.Committed) + 1
}

// appendRecord frames r after dst, whose first byte goes at the file offset base.
func appendRecord(dst []byte, r Record, seed uint64, base int64) []byte {
	start := len(dst)
	dst = append(append(dst, make([]byte, FramingBytes)...), r.Payload...)
	r.frame(dst[start:], seed, base+int64(start))
	return dst
}

// PeekRecord decodes the framing at the start of raw, and verifies nothing but
// its marker and length. The record has no payload.
func PeekRecord(raw []byte, seed uint64, offset int64) (Record, error) {
	if len(raw) < FramingBytes || le.Uint32(raw) != marker(seed) || le.Uint32(raw[4:]) > MaxPayloadBytes {
		return Record{}, ErrCorrupt
	}
	r := Record{
		Kind: Kind(raw[16]), Flags: Flags(raw[17]), Count: le.Uint32(raw[20:]),
		Index: le.Uint64(raw[24:]), Term: le.Uint64(raw[32:]), Synced: le.Uint64(raw[40:]),
		Time: int64(le.Uint64(raw[48:])), First: MessageID(le.Uint64(raw[56:])),
		Offset: offset, End: offset + FramingBytes + int64(le.Uint32(raw[4:])),
	}
	if lag := uint64(le.Uint16(raw[18:])); lag > 0 && lag <= r.Index {
		r.Committed = r.Index - lag + 1
	}
	return r, nil
}

// DecodeRecord verifies and decodes the record at the start of raw, which was
// read from the given offset of the file with the given seed.
func DecodeRecord(raw []byte, seed uint64, offset int64) (Record, error) {
	r, err := PeekRecord(raw, seed, offset)
	size := int(r.End - r.Offset)
	if err != nil || r.Kind == KindGap || size > len(raw) || le.Uint64(raw[8:]) != checksum(raw[:size], nil, seed, offset) {
		return Record{}, ErrCorrupt
	}
	r.Payload = raw[FramingBytes:size]
	return r, nil
}
