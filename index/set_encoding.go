package index

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// An encoded set is a series of pieces. Each is two varints: its distance from the end of the one before, and
// its length. A length of zero stands for a chunk's IDs, and a bitmap of them follows.
const (
	bitmapBytes = chunkIDs / 8
	// minEncodedBitmapRuns is where a bitmap becomes the shorter, as a run takes two bytes at least.
	minEncodedBitmapRuns = bitmapBytes / 2
	// MaxPieceBytes is the most that one piece takes.
	MaxPieceBytes = 2*binary.MaxVarintLen64 + bitmapBytes
)

// ErrMalformed reports bytes that are not an encoded set or table.
var ErrMalformed = errors.New("malformed index data")

// AppendRun encodes a run that starts at or after the end of the previous one.
func AppendRun(dst []byte, run Run, previousEnd segment.MessageID) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(run.First-previousEnd)), run.Len())
}

// AppendTo encodes the set.
func (s *Set) AppendTo(dst []byte) []byte {
	// Growing to megabytes a step at a time would leave several times as much garbage.
	dst = slices.Grow(dst, s.BitmapBytes())
	dst, _ = s.AppendFrom(dst, 0, math.MaxInt)
	return dst
}

// BitmapBytes is the room that the set's bitmaps take when they are encoded. That is most of a large encoding.
func (s *Set) BitmapBytes() (size int) {
	for _, c := range s.chunks {
		if c.bits != nil {
			size += chunkIDs/8 + 2*binary.MaxVarintLen64
		}
	}
	return size
}

// AppendFrom encodes the members from an ID on as a set, and stops at the first piece that
// takes dst past a size. It returns the ID to go on from, or zero if no member is left.
func (s *Set) AppendFrom(dst []byte, from segment.MessageID, size int) (_ []byte, next segment.MessageID) {
	var end segment.MessageID
	for run, found := s.Seek(from); found; run, found = s.Seek(end) {
		if len(dst) > size && end > 0 {
			return dst, end
		}
		// A chunk is looked at when the first run reaches it.
		c := s.crowdedChunk(Run{max(run.First, chunkAt(max(from, end)+chunkIDs-1).First), run.Next})
		if c != nil && c.base <= run.First {
			dst = AppendRun(dst, Run{c.base, c.base}, end)
			dst, _ = binary.Append(dst, binary.LittleEndian, c.bits[:]) // Words always encode.
			end = c.bounds().Next
			continue
		}
		if c != nil {
			run.Next = c.base
		}
		dst, end = AppendRun(dst, run, end), run.Next
	}
	return dst, 0
}

// crowdedChunk returns the first chunk within a run that is best encoded as a bitmap, or nil.
func (s *Set) crowdedChunk(within Run) *chunk {
	for _, c := range s.chunksWithin(within) {
		if c.bits != nil && c.bits.runs() >= minEncodedBitmapRuns {
			return c
		}
	}
	return nil
}

// Decode adds the members of an encoded set. After an error it may have added some.
func (s *Set) Decode(raw []byte) error {
	for end := segment.MessageID(0); len(raw) > 0; {
		skip, n := binary.Uvarint(raw)
		length, m := binary.Uvarint(raw[max(n, 0):])
		isBitmap := length == 0
		if isBitmap {
			length = chunkIDs
		}
		run := Run{end + segment.MessageID(skip), end + segment.MessageID(skip+length)}
		if n <= 0 || m <= 0 || run.First < end || run.Next <= run.First {
			return ErrMalformed
		}
		raw, end = raw[n+m:], run.Next
		if !isBitmap {
			s.Add(run)
			continue
		}
		if err := s.decodeBitmap(run, raw); err != nil {
			return err
		}
		raw = raw[bitmapBytes:]
	}
	return nil
}

func (s *Set) decodeBitmap(bounds Run, raw []byte) error {
	var bits bitmap
	if _, err := binary.Decode(raw, binary.LittleEndian, bits[:]); err != nil || bounds != chunkAt(bounds.First) {
		return ErrMalformed
	}
	s.addChunk(newChunk(bounds.First, &bits))
	return nil
}
