package message

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// The flags that say which properties are present, in wire order.
const (
	FlagContentType uint16 = 1 << (15 - iota)
	FlagContentEncoding
	FlagHeaders
	FlagDeliveryMode
	FlagPriority
	FlagCorrelationID
	FlagReplyTo
	FlagExpiration
	FlagMessageID
	FlagTimestamp
	FlagType
	FlagUserID
	FlagAppID
	FlagClusterID
	flagUnused
	flagContinued // More flags follow; class basic has no use for them.
)

const propertyFlagsBytes = 2

// Persistent is the delivery mode of a message that must survive a restart.
const Persistent = 2

// Properties are a message's properties. A field counts only if its flag is set.
type Properties struct {
	Flags           uint16
	ContentType     []byte
	ContentEncoding []byte
	Headers         []byte // A table's contents: see FindField and DecodeTable.
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   []byte
	ReplyTo         []byte
	Expiration      []byte
	MessageID       []byte
	Timestamp       uint64
	Type            []byte
	UserID          []byte
	AppID           []byte
	ClusterID       []byte
}

// Has reports whether the property with that flag is present. Given several
// flags, it reports whether any is.
func (p *Properties) Has(flag uint16) bool { return p.Flags&flag != 0 }

// Parse replaces p with the properties in raw, which start with their flags.
// It checks the headers table, and leaves p's slices aliasing raw.
func (p *Properties) Parse(raw []byte) error {
	*p = Properties{}
	if len(raw) < propertyFlagsBytes {
		return malformedProperties("truncated flags")
	}
	p.Flags, raw = binary.BigEndian.Uint16(raw), raw[propertyFlagsBytes:]
	if p.Has(flagContinued) {
		return malformedProperties("more flags than class basic has")
	}
	for left := p.Flags &^ flagUnused; left != 0; left &^= firstFlag(left) {
		var ok bool
		raw, ok = p.parseOne(firstFlag(left), raw)
		if !ok {
			return malformedProperties("truncated at flag 0x%04x", firstFlag(left))
		}
	}
	if len(raw) > 0 {
		return malformedProperties("%d bytes follow the last", len(raw))
	}
	if len(p.Headers) == 0 {
		return nil
	}
	return validateTable(p.Headers)
}

func (p *Properties) parseOne(flag uint16, raw []byte) (rest []byte, ok bool) {
	switch flag {
	case FlagDeliveryMode, FlagPriority:
		if len(raw) < 1 {
			return nil, false
		}
		*p.octetField(flag) = raw[0]
		return raw[1:], true
	case FlagTimestamp:
		if len(raw) < 8 {
			return nil, false
		}
		p.Timestamp = binary.BigEndian.Uint64(raw)
		return raw[8:], true
	case FlagHeaders:
		p.Headers, rest, ok = field.SplitString(raw, 4)
	default:
		*p.stringField(flag), rest, ok = field.SplitString(raw, 1)
	}
	return rest, ok
}

// Append appends the flags and the properties that they name.
func (p *Properties) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, p.Flags&^flagContinued)
	for left := p.Flags &^ (flagUnused | flagContinued); left != 0; left &^= firstFlag(left) {
		switch flag := firstFlag(left); flag {
		case FlagDeliveryMode, FlagPriority:
			dst = append(dst, *p.octetField(flag))
		case FlagTimestamp:
			dst = binary.BigEndian.AppendUint64(dst, p.Timestamp)
		case FlagHeaders:
			dst = field.AppendLongString(dst, p.Headers)
		default:
			dst = field.AppendShortString(dst, *p.stringField(flag))
		}
	}
	return dst
}

func firstFlag(flags uint16) uint16 { return FlagContentType >> bits.LeadingZeros16(flags) }

func (p *Properties) octetField(flag uint16) *uint8 {
	if flag == FlagDeliveryMode {
		return &p.DeliveryMode
	}
	return &p.Priority
}

func (p *Properties) stringField(flag uint16) *[]byte {
	switch flag {
	case FlagContentType:
		return &p.ContentType
	case FlagContentEncoding:
		return &p.ContentEncoding
	case FlagCorrelationID:
		return &p.CorrelationID
	case FlagReplyTo:
		return &p.ReplyTo
	case FlagExpiration:
		return &p.Expiration
	case FlagMessageID:
		return &p.MessageID
	case FlagType:
		return &p.Type
	case FlagUserID:
		return &p.UserID
	case FlagAppID:
		return &p.AppID
	}
	return &p.ClusterID
}

// HasNumberLike reports whether some text is part of a number or a boolean in encoded properties, as those are shown. A search of the bytes misses them.
func HasNumberLike(raw, text []byte) bool {
	var p Properties
	couldBe := len(bytes.Trim(text, "0123456789-+.e")) == 0 || string(text) == "true" || string(text) == "false"
	if !couldBe || p.Parse(raw) != nil {
		return false
	}
	headers, _ := DecodeTable(p.Headers) // Parsing checked them.
	if p.Has(FlagTimestamp) {
		headers = append(headers, Field{Value: Timestamp(p.Timestamp)})
	}
	return strings.Contains(Nested(headers).String(), string(text))
}
