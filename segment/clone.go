package segment

// Clone returns a copy that shares no bytes with m.
func (m *Message) Clone() Message {
	clone := *m
	raw := make([]byte, 0, m.EnvelopeBytes()+len(m.Body))
	for _, field := range [...]*[]byte{&clone.Exchange, &clone.RoutingKey, &clone.Properties, &clone.Body} {
		raw = append(raw, *field...)
		*field = raw[len(raw)-len(*field):]
	}
	return clone
}
