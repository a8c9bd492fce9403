package wire

import "encoding/binary"

const (
	classBasic         = 60
	contentHeaderBytes = 12 // Class, weight and body size.
	propertyFlagsBytes = 2
)

// ParseContentHeader splits the payload of a header frame. The properties start
// with their flags, alias payload, and are checked only by message.Properties.Parse.
func ParseContentHeader(payload []byte) (bodySize uint64, properties []byte, err error) {
	if len(payload) < contentHeaderBytes+propertyFlagsBytes {
		return 0, nil, Errorf(FrameError, "cannot decode content header: truncated at %d bytes", len(payload))
	}
	if class := binary.BigEndian.Uint16(payload); class != classBasic {
		return 0, nil, Errorf(UnexpectedFrame, "expected content header for class %d, got one for class %d instead", classBasic, class)
	}
	return binary.BigEndian.Uint64(payload[4:]), payload[contentHeaderBytes:], nil
}

// AppendContentHeader appends a header frame. The properties are in wire form,
// flags included; empty ones stand for a message that has none.
func AppendContentHeader(dst []byte, channel uint16, bodySize uint64, properties []byte) []byte {
	if len(properties) == 0 {
		properties = []byte{0, 0}
	}
	dst = AppendFrameStart(dst, FrameHeader, channel, contentHeaderBytes+len(properties))
	dst = binary.BigEndian.AppendUint32(dst, classBasic<<16)
	dst = binary.BigEndian.AppendUint64(dst, bodySize)
	return append(append(dst, properties...), FrameEnd)
}

// AppendBody appends body as frames of at most frameMax bytes, overhead
// included; zero means no limit. An empty body has no frame.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	room := max(frameLimit(frameMax)-FrameOverhead, 1)
	for len(body) > 0 {
		n := min(len(body), room)
		dst = AppendFrameStart(dst, FrameBody, channel, n)
		dst = append(append(dst, body[:n]...), FrameEnd)
		body = body[n:]
	}
	return dst
}
