package pager

import (
	"errors"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// cursor is a reader's place in one lane.
type cursor struct {
	file *segment.File
	// copied holds the file's bytes from copiedAt, in which are the messages of holds.
	copied   *buffer
	copiedAt int64
	holds    index.Run
	expanded *buffer

	// The current record has the messages of record, and walk is on the one before next.
	record                index.Run
	recordAt, afterRecord int64
	next                  segment.MessageID
	walk                  segment.Messages

	window windowKey
}

// step returns a message of the current record, unless it is behind the cursor.
func (c *cursor) step(id segment.MessageID) (*message.Message, bool) {
	if c.copied == nil || !c.record.Contains(id) || id+1 < c.next {
		return nil, false
	}
	for ; c.next <= id; c.next++ {
		if !c.walk.Next() {
			c.record = index.Run{}
			return nil, false
		}
	}
	return &c.walk.Message, true
}

// resume returns the latest known place in a span from which id can be reached,
// and the first message at or after that place.
func (c *cursor) resume(file *segment.File, span index.Span, id segment.MessageID) (int64, segment.MessageID) {
	switch inSpan := c.file == file && c.record.Len() > 0 && span.Contains(c.record.First); {
	case inSpan && id >= c.record.Next:
		return c.afterRecord, c.record.Next
	case inSpan && id >= c.record.First:
		return c.recordAt, c.record.First
	}
	return span.Offset, span.First
}

// open verifies the copied record that holds id, and moves to that message.
func (r *Reader) open(c *cursor, id segment.MessageID) (*message.Message, error) {
	at, _ := c.resume(c.file, index.Span{Run: c.holds, Offset: c.copiedAt}, id)
	for c.record = (index.Run{}); at-c.copiedAt < int64(len(c.copied.bytes)); {
		raw := c.copied.bytes[at-c.copiedAt:]
		record, err := segment.PeekRecord(raw, c.file.Seed, at)
		if err != nil {
			break
		}
		run := index.Run{First: record.First, Next: record.First + segment.MessageID(record.Count)}
		at = record.End
		if record.Kind != segment.KindPublish || !run.Contains(id) {
			continue
		}
		if record, err = segment.DecodeRecord(raw, c.file.Seed, record.Offset); err != nil {
			break
		}
		var scratch []byte
		r.spend(&c.expanded)
		if record.Flags&segment.FlagCompressed != 0 {
			c.expanded = r.pager.newBuffer(segment.MaxPayloadBytes)
			scratch = c.expanded.bytes
		}
		c.record, c.next = run, run.First
		c.recordAt, c.afterRecord = record.Offset, record.End
		c.walk, err = record.Messages(scratch)
		if err == nil {
			if m, ok := c.step(id); ok {
				return m, nil
			}
		}
		if errors.Is(c.walk.Err(), message.ErrUnknownFormat) {
			r.empty(c)
			return nil, message.ErrUnknownFormat // It is whole, so it is kept for a release that reads it.
		}
		// The checksum holds, so reading it again would give the same malformed bytes.
		r.empty(c)
		return nil, &LostError{index.Run{First: id, Next: run.Next}}
	}
	r.empty(c)
	return nil, segment.ErrCorrupt
}

// spend sets a buffer aside until Release, as messages already returned may point into it.
func (r *Reader) spend(b **buffer) {
	if *b != nil {
		r.spentBytes += cap((*b).bytes)
		r.spent = append(r.spent, *b)
		*b = nil
	}
}

func (r *Reader) empty(c *cursor) {
	r.spend(&c.copied)
	r.spend(&c.expanded)
	c.holds, c.walk = index.Run{}, segment.Messages{}
}
