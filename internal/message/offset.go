package message

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// OffsetHeader tells a stream's reader where a message is. As a consumer's argument, it says where to start.
const OffsetHeader = "x-stream-offset"

// OffsetStamper adds the offset header to one message after another. It allocates
// nothing, and for properties like the last ones it only changes the number.
type OffsetStamper struct {
	original, stamped, headers []byte
	// numberAt is where stamped has the offset.
	numberAt int
}

// Stamp returns properties with the header, which last until the next call.
func (s *OffsetStamper) Stamp(properties []byte, offset uint64) []byte {
	if s.numberAt == 0 || !bytes.Equal(properties, s.original) {
		var parsed Properties
		if parsed.Parse(properties) != nil {
			return properties
		}
		s.original = append(s.original[:0], properties...)
		s.prepare(parsed)
	}
	binary.BigEndian.PutUint64(s.stamped[s.numberAt:], offset)
	return s.stamped
}

func (s *OffsetStamper) prepare(p Properties) {
	s.headers = append(s.headers[:0], p.Headers...)
	if _, cameFromAStream := FindField(p.Headers, OffsetHeader); cameFromAStream {
		headers, _ := DecodeTable(p.Headers) // Parsing the properties checked them.
		s.headers = AppendTable(s.headers[:0], headers.Without(OffsetHeader))
	}
	s.headers = AppendTable(s.headers, Table{{OffsetHeader, Int64(0)}})
	p.Flags, p.Headers = p.Flags|FlagHeaders, s.headers
	s.stamped = p.Append(s.stamped[:0])

	// Only two short strings can come before the headers, whose last bytes are the number.
	const tableLengthBytes, numberBytes = 4, 8
	before := bits.OnesCount16(p.Flags&(FlagContentType|FlagContentEncoding)) + len(p.ContentType) + len(p.ContentEncoding)
	s.numberAt = propertyFlagsBytes + before + tableLengthBytes + len(s.headers) - numberBytes
}

// Offset returns the one that a stream has given a delivery.
func (m *Message) Offset() (offset int64, found bool) {
	value, _ := FindField(m.View().Headers, OffsetHeader)
	return value.AsInt()
}
