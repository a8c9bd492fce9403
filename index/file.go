package index

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

const (
	// Extension ends the name of every file that can be rebuilt.
	Extension = ".idx"

	fileMagic    = "WARRENIX"
	fixedBytes   = 40
	gapBytes     = 16
	maxFileBytes = 64 << 20

	flagFinal      = 1
	flagCompressed = 2
	spilledBit     = 1 << 63
	filedBit       = 1 << 62
)

// Version 1 of the file has no digests.
const undigestedVersion, fileVersion = 1, 2

var spanBytes = map[uint32]int64{undigestedVersion: 40, fileVersion: 64}

var le = binary.LittleEndian

// Stored is a table as its file has it.
type Stored struct {
	*Table
	// Final is false if the segment was still the active one, and may have grown.
	Final bool
}

// Encode returns the bytes of the index file for the segment with the given seed.
func (s Stored) Encode(seed uint64) []byte {
	var flags uint32
	if s.Final {
		flags |= flagFinal
	}
	if s.Compressed {
		flags |= flagCompressed
	}
	spans, version := s.Spans(), uint32(fileVersion)
	if s.Undigested {
		version = undigestedVersion
	}
	raw := le.AppendUint32(le.AppendUint32([]byte(fileMagic), version), flags)
	raw = le.AppendUint64(le.AppendUint64(raw, seed), uint64(s.End))
	raw = le.AppendUint32(le.AppendUint32(raw, uint32(len(spans))), uint32(len(s.Gaps)))
	for _, span := range spans {
		bytes := uint64(span.Bytes)
		if span.Spilled {
			bytes |= spilledBit
		}
		if span.Filed {
			bytes |= filedBit
		}
		for _, word := range [...]uint64{uint64(span.First), uint64(span.Next), uint64(span.Offset), uint64(span.End), bytes} {
			raw = le.AppendUint64(raw, word)
		}
		if !s.Undigested {
			raw = le.AppendUint64(le.AppendUint64(raw, uint64(span.Digest.Latest)), uint64(span.Digest.Filters))
			raw = le.AppendUint64(raw, span.Digest.Group)
		}
	}
	for _, gap := range s.Gaps {
		raw = le.AppendUint64(le.AppendUint64(raw, uint64(gap.Offset)), uint64(gap.End))
	}
	return le.AppendUint64(raw, xxhash.Sum64(raw))
}

func decode(raw []byte, seed uint64) (Stored, error) {
	body := len(raw) - 8
	if body < fixedBytes || le.Uint64(raw[body:]) != xxhash.Sum64(raw[:body]) ||
		string(raw[:8]) != fileMagic || spanBytes[le.Uint32(raw[8:])] == 0 || le.Uint64(raw[16:]) != seed {
		return Stored{}, ErrMalformed
	}
	version := le.Uint32(raw[8:])
	flags, spans, gaps := le.Uint32(raw[12:]), int64(le.Uint32(raw[32:])), int64(le.Uint32(raw[36:]))
	if int64(body) != fixedBytes+spans*spanBytes[version]+gaps*gapBytes {
		return Stored{}, ErrMalformed
	}
	t := &Table{End: int64(le.Uint64(raw[24:])), Compressed: flags&flagCompressed != 0, Undigested: version == undigestedVersion}
	for raw = raw[fixedBytes:]; spans > 0; spans, raw = spans-1, raw[spanBytes[version]:] {
		span := Span{
			Run:    Run{segment.MessageID(le.Uint64(raw)), segment.MessageID(le.Uint64(raw[8:]))},
			Offset: int64(le.Uint64(raw[16:])), End: int64(le.Uint64(raw[24:])),
			Bytes:   int64(le.Uint64(raw[32:]) &^ (spilledBit | filedBit)),
			Spilled: le.Uint64(raw[32:])&spilledBit != 0, Filed: le.Uint64(raw[32:])&filedBit != 0,
			Digest: noDigest,
		}
		if !t.Undigested {
			span.Digest = Digest{int64(le.Uint64(raw[40:])), message.FilterBits(le.Uint64(raw[48:])), le.Uint64(raw[56:])}
		}
		if span.First >= span.Next || span.Next > span.First.Lane().Limit() || span.Offset < 0 ||
			span.End <= span.Offset || span.End > t.End || span.Bytes > span.End-span.Offset ||
			!span.Spilled && span.End-span.Offset > MaxSpanBytes {
			return Stored{}, ErrMalformed
		}
		t.add(span, false)
	}
	for ; gaps > 0; gaps, raw = gaps-1, raw[gapBytes:] {
		t.Gaps = append(t.Gaps, Gap{int64(le.Uint64(raw)), int64(le.Uint64(raw[8:]))})
	}
	return Stored{t, flags&flagFinal != 0}, nil
}

// ReadFile reads a segment's index file.
func ReadFile(fsys vfs.FS, file *segment.File) (stored Stored, err error) {
	handle, err := fsys.OpenReadOnly(file.SidePath(Extension))
	if err != nil {
		return Stored{}, err
	}
	defer func() { err = errors.Join(err, handle.Close()) }()
	size, err := handle.Size()
	if err != nil {
		return Stored{}, err
	}
	if size < fixedBytes || size > maxFileBytes {
		return Stored{}, ErrMalformed
	}
	raw := make([]byte, size)
	if _, err = handle.ReadAt(raw, 0); err != nil {
		return Stored{}, err
	}
	return decode(raw, file.Seed)
}

// WriteFile replaces a segment's index file with what Encode returned.
func WriteFile(fsys vfs.FS, file *segment.File, encoded []byte) error {
	if err := RemoveFile(fsys, file); err != nil {
		return err
	}
	handle, err := fsys.Create(file.SidePath(Extension))
	if err != nil {
		return err
	}
	_, err = handle.WriteAt(encoded, 0)
	return errors.Join(err, handle.Close())
}

// RemoveFile deletes a segment's index file, if it has one.
func RemoveFile(fsys vfs.FS, file *segment.File) error {
	return vfs.IgnoreMissing(fsys.Remove(file.SidePath(Extension)))
}
