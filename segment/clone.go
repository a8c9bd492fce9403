package segment

import "bytes"

// Clone returns a copy that shares no bytes with m.
func (m *Message) Clone() Message {
	clone := *m
	raw := make([]byte, 0, m.EnvelopeBytes()+len(m.Body))
	for _, field := range [...]*[]byte{&clone.Exchange, &clone.RoutingKey, &clone.Properties, &clone.Body} {
		raw = append(raw, *field...)
		*field = raw[len(raw)-len(*field):]
	}
	clone.Hidden = bytes.Clone(m.Hidden)
	return clone
}

// CopyFrom makes the batch a copy of another that shares no bytes with it. Nothing can be added afterwards.
func (b *Batch) CopyFrom(other *Batch) {
	raw := append(b.raw[:0], other.raw...)
	*b = *other
	b.raw, b.spill, b.previous = raw, bytes.Clone(other.spill), Message{Time: other.Time()}
}
