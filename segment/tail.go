package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/warrenmq/warren/internal/vfs"
)

// sectorBytes is the unit in which a power cut keeps or loses what was not synced.
const sectorBytes = 512

// Cut is bytes that recovery dropped from a log's end. A crash can explain them, but
// so can damage in the moment before the witness recorded their sync.
type Cut struct {
	File        *File
	Offset, End int64
	// Kept is their copy in the quarantine, or empty if the disk had no room for one.
	Kept string
}

// verdict is what a gap's own bytes say of it, when nothing proves that they were synced.
type verdict int

const (
	// unwritten is zeros, or what an earlier use of the file left: the log just ends there.
	unwritten verdict = iota
	// doubtful is a record that may be torn or damaged.
	doubtful
	// damaged is a record that reached the disk whole, which no crash explains.
	damaged
)

// judgeGap reads the record that should have begun at an offset.
func (f *File) judgeGap(offset int64, recycled bool) (verdict, error) {
	buffer := scanBuffers.Get().(*[scanBufferBytes]byte)
	defer scanBuffers.Put(buffer)
	n, err := f.ReadAt(buffer[:MaxRecordBytes], offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return unwritten, err
	}
	raw := buffer[:n]
	switch {
	case bytes.Count(raw, []byte{0}) == len(raw):
		return unwritten, nil
	case recycled && !f.beginsRecord(raw, offset):
		return unwritten, nil
	case recycled:
		return doubtful, nil // A sector that was never written has old bytes, which look like any others.
	}
	size := FramingBytes
	if r, err := PeekRecord(raw, f.Seed, offset); err == nil {
		size = int(r.End - r.Offset)
	}
	if size > len(raw) || mayBeTorn(raw[:size], offset) {
		return doubtful, nil
	}
	return damaged, nil
}

// beginsRecord reports whether bytes have the file's marker, or would verify with it. It may change them.
func (f *File) beginsRecord(raw []byte, offset int64) bool {
	if len(raw) < FramingBytes {
		return false
	}
	if le.Uint32(raw) == marker(f.Seed) {
		return true
	}
	le.PutUint32(raw, marker(f.Seed))
	_, err := DecodeRecord(raw, f.Seed, offset)
	return err == nil
}

// mayBeTorn is for a record in a new file, where what a write did not reach is zero to the end of its sector.
func mayBeTorn(record []byte, offset int64) bool {
	for end := sectorBytes - int(offset%sectorBytes); end < len(record); end += sectorBytes {
		if record[end-1] == 0 {
			return true
		}
	}
	return record[len(record)-1] == 0
}

// keepTail copies a file's bytes from an offset to the quarantine, leaving out most of what was never written.
func (s *Store) keepTail(file *File, offset int64) (Cut, error) {
	lastIntact := offset
	for r, err := range file.RecordsFrom(offset) {
		if err != nil {
			return Cut{}, err
		}
		if r.Kind != KindGap {
			lastIntact = r.End
		}
	}
	size, err := file.Size()
	if err != nil {
		return Cut{}, err
	}
	cut := Cut{File: file, Offset: offset, End: min(size, lastIntact+MaxRecordBytes)}
	if cut.End <= offset {
		return cut, nil
	}
	name := fmt.Sprintf("%s-%d.cut", file.quarantineStem(), offset)
	cut.Kept, err = s.Keep(name, io.NewSectionReader(file, offset, cut.End-offset))
	if vfs.IsFull(err) {
		return cut, nil // The log must open, for consumers to free space.
	}
	return cut, err
}
