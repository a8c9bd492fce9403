package segment

import (
	"fmt"
	"slices"
)

// writeCheckpoint frames two copies of a state, each in as many parts as it needs, after some bytes that go
// at an offset. It passes them all to write: at once if they are few, and otherwise about a record at a time.
func writeCheckpoint(before, state []byte, stamp Record, seed uint64, offset int64, write func(raw []byte, offset int64) error) (end int64, err error) {
	raw := before
	stamp.Kind = KindCheckpoint
	stamp.Count = uint32(len(state)/MaxPayloadBytes + 1)
	for i := range 2 * int(stamp.Count) {
		part := i % int(stamp.Count)
		stamp.First = MessageID(part)
		stamp.Payload = state[part*MaxPayloadBytes : min(len(state), (part+1)*MaxPayloadBytes)]
		raw = appendRecord(raw, stamp, seed, offset)
		if isLast := i == 2*int(stamp.Count)-1; !isLast && len(raw) < MaxRecordBytes {
			continue
		}
		if err = write(raw, offset); err != nil {
			return 0, err
		}
		raw, offset = raw[:0], offset+int64(len(raw))
	}
	return offset, nil
}

// checkpointReader joins the parts of a checkpoint.
type checkpointReader struct {
	state    []byte
	nextPart MessageID
	end      int64
	// skims says that only whether the checkpoint is whole matters, so state stays empty.
	skims bool
}

// add takes the next checkpoint record, and reports whether state is now a whole copy.
func (c *checkpointReader) add(r Record) bool {
	if r.First == 0 {
		c.state, c.nextPart = c.state[:0], 0
	} else if r.First != c.nextPart || r.Offset != c.end {
		c.nextPart = 0
		return false
	}
	if !c.skims {
		const maxPartsAhead = 1024 // The count has only its record's checksum to vouch for it.
		c.state = slices.Grow(c.state, len(r.Payload)*int(min(r.Count-uint32(r.First), maxPartsAhead)))
		c.state = append(c.state, r.Payload...)
	}
	c.end = r.End
	c.nextPart++
	return c.nextPart == MessageID(r.Count)
}

// Checkpoint returns the state that the file starts with, and the index that it is as of.
func (f *File) Checkpoint() (state []byte, index uint64, err error) {
	return new(checkpointReader).first(f)
}

// CheckpointIndex is Checkpoint without the state, which it only checks.
func (f *File) CheckpointIndex() (uint64, error) {
	_, index, err := (&checkpointReader{skims: true}).first(f)
	return index, err
}

// first reads the checkpoint that a file starts with.
func (c *checkpointReader) first(f *File) (state []byte, index uint64, err error) {
	for r, err := range f.Records() {
		if err != nil {
			return nil, 0, err
		} else if r.Kind.IsEntry() {
			break
		} else if r.Kind == KindCheckpoint && c.add(r) {
			return c.state, r.Index, nil
		}
	}
	return nil, 0, fmt.Errorf("checkpoint of %s: %w", f.Path(), ErrCorrupt)
}
