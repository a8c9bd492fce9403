package segment

import "fmt"

// appendCheckpoint frames two copies of a state, each in as many parts as it needs.
func appendCheckpoint(dst, state []byte, stamp Record, seed uint64, base int64) []byte {
	stamp.Kind = KindCheckpoint
	stamp.Count = uint32(len(state)/MaxPayloadBytes + 1)
	for range 2 {
		for part := range int(stamp.Count) {
			stamp.First = MessageID(part)
			stamp.Payload = state[part*MaxPayloadBytes : min(len(state), (part+1)*MaxPayloadBytes)]
			dst = appendRecord(dst, stamp, seed, base)
		}
	}
	return dst
}

// checkpointReader joins the parts of a checkpoint.
type checkpointReader struct {
	state    []byte
	nextPart MessageID
	end      int64
}

// add takes the next checkpoint record, and reports whether state is now a whole copy.
func (c *checkpointReader) add(r Record) bool {
	if r.First == 0 {
		c.state, c.nextPart = c.state[:0], 0
	} else if r.First != c.nextPart || r.Offset != c.end {
		c.nextPart = 0
		return false
	}
	c.state, c.end = append(c.state, r.Payload...), r.End
	c.nextPart++
	return c.nextPart == MessageID(r.Count)
}

// Checkpoint returns the state that the file starts with, and the index that it is as of.
func (f *File) Checkpoint() (state []byte, index uint64, err error) {
	var checkpoint checkpointReader
	for r, err := range f.Records() {
		if err != nil {
			return nil, 0, err
		} else if r.Kind.IsEntry() {
			break
		} else if r.Kind == KindCheckpoint && checkpoint.add(r) {
			return checkpoint.state, r.Index, nil
		}
	}
	return nil, 0, fmt.Errorf("checkpoint of %s: %w", f.Path(), ErrCorrupt)
}
