package message

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/amqptype"
)

// This file splits an AMQP 1.0 message into what is stored as its properties and as its body.
//
// The body is what an AMQP 0-9-1 consumer gets: the contents of the data sections or, if there are
// none, the encoded body and footer. The properties are all the other bytes, in their order:
//
//	header | annotations | properties | application properties | layout
//
// The layout is the head of each data section, and then any footer. A lone data
// section's head leaves out its size, so that messages of any size can share their properties.

// The numbers of the sections.
const (
	sectionHeader = 0x70 + iota
	sectionDeliveryAnnotations
	sectionAnnotations
	sectionProperties
	sectionApplication
	sectionData
	sectionSequence
	sectionValue
	sectionFooter
)

var sectionNames = amqptype.Descriptors{
	"amqp:header:list": sectionHeader, "amqp:delivery-annotations:map": sectionDeliveryAnnotations,
	"amqp:message-annotations:map": sectionAnnotations, "amqp:properties:list": sectionProperties,
	"amqp:application-properties:map": sectionApplication, "amqp:data:binary": sectionData,
	"amqp:amqp-sequence:list": sectionSequence, "amqp:amqp-value:*": sectionValue, "amqp:footer:map": sectionFooter,
}

// The places of the fields of a header.
const (
	HeaderDurable = iota
	HeaderPriority
	HeaderTTL
	headerFirstAcquirer
	headerDeliveryCount
	headerFields
)

// The places of the fields of the properties section.
const (
	PropertyMessageID = iota
	PropertyUserID
	PropertyTo
	PropertySubject
	PropertyReplyTo
	PropertyCorrelationID
	PropertyContentType
	PropertyContentEncoding
	PropertyExpiryTime
	PropertyCreationTime
	PropertyGroupID
	PropertyGroupSequence
	PropertyReplyToGroupID
	propertyFields
)

// MaxSectionBytes bounds all of an AMQP 1.0 message but its body.
const MaxSectionBytes = 128 << 10

// loneData is the layout of a body that is one data section.
var loneData = []byte{0x00, 0x53, sectionData, 0xa0}

var (
	// ErrNoBody reports an AMQP 1.0 message that has no body section.
	ErrNoBody       = errors.New("message has no body")
	errSectionOrder = errors.New("a section is unknown, out of order or of the wrong type")
	errSectionBytes = fmt.Errorf("the sections other than the body take more than %d bytes", MaxSectionBytes)
)

// Sections is the stored properties of an AMQP 1.0 message. The first four are lists and maps, or nil.
type Sections struct {
	Header, Annotations, Properties, Application amqptype.Value
	// bare is the last two as they were sent.
	bare, layout []byte
}

// SectionsOf splits properties that have been checked.
func SectionsOf(stored []byte) (s Sections) {
	bareAt := 0
	for rest := stored; len(rest) > 0; {
		code, value := splitSection(rest)
		if code > sectionApplication {
			s.layout = rest
			break
		}
		var content amqptype.Value
		content, rest, _ = amqptype.Split(value)
		switch code {
		case sectionHeader:
			s.Header = content
		case sectionAnnotations:
			s.Annotations = content
		case sectionProperties:
			s.Properties = content
		case sectionApplication:
			s.Application = content
		}
		if code < sectionProperties {
			bareAt = len(stored) - len(rest)
		}
	}
	s.bare = stored[bareAt : len(stored)-len(s.layout)]
	return s
}

// Route returns the exchange and the routing key that a broker has annotated a delivery with, if it has and they are short enough.
func (s *Sections) Route() (exchange, key []byte) {
	exchange, _ = s.Annotations.Get(exchangeAnnotation).AsText()
	key, _ = s.Annotations.Get(routingKeyAnnotation).AsText()
	if max(len(exchange), len(key)) > maxShortText {
		return nil, nil
	}
	return exchange, key
}

// splitSection returns the number of the section at the start of src, and the bytes from its value on.
func splitSection(src []byte) (code uint64, value []byte) {
	if len(src) > 2 && src[0] == loneData[0] && src[1] == loneData[1] {
		return uint64(src[2]), src[3:] // Nearly every client writes a descriptor so.
	}
	descriptor, value, _ := amqptype.SplitDescriptor(src)
	return sectionNames.Code(descriptor), value
}

// FieldAt returns a list's, or nil.
func FieldAt(list amqptype.Value, place int) amqptype.Value {
	items := list.Items()
	for range place {
		items.Next()
	}
	return items.Next()
}

func readFields(list amqptype.Value, fields []amqptype.Value) {
	items := list.Items()
	for i := range fields {
		fields[i] = items.Next()
	}
}

// checkLeading checks the sections before the body, and returns what follows them.
func checkLeading(encoded []byte) (rest []byte, err error) {
	rest = encoded
	for least := uint64(sectionHeader); len(rest) > 0; {
		code, value := splitSection(rest)
		if code >= sectionData && code <= sectionValue {
			break
		}
		var content amqptype.Value
		if content, rest, err = amqptype.Check(value); err != nil {
			return nil, err
		}
		wanted := amqptype.KindMap
		if code == sectionHeader || code == sectionProperties {
			wanted = amqptype.KindList
		}
		if code < least || code > sectionApplication || content.Kind() != wanted && !content.IsNull() {
			return nil, errSectionOrder
		}
		least = code + 1
	}
	return rest, nil
}

// Splitter makes stored messages of encoded ones. The zero value is ready, and each result lasts until the next.
type Splitter struct {
	// checked is the leading sections of the last message, which the next is likely to share.
	checked    []byte
	properties []byte
}

// findBody returns the bytes from the first body section on.
func (s *Splitter) findBody(encoded []byte) (rest []byte, err error) {
	if rest, shares := bytes.CutPrefix(encoded, s.checked); shares {
		if code, _ := splitSection(rest); code >= sectionData && code <= sectionValue {
			return rest, nil
		}
	}
	rest, err = checkLeading(encoded)
	switch size := len(encoded) - len(rest); {
	case err != nil:
		return nil, err
	case len(rest) == 0:
		return nil, ErrNoBody
	case size > MaxSectionBytes:
		return nil, errSectionBytes
	default:
		s.checked = append(s.checked[:0], encoded[:size]...)
	}
	return rest, nil
}

// Opening is the start of a message, up to the first bytes of its stored body.
type Opening struct {
	// Size is how long it is, and BodySize how much of the stored body its first body section gives.
	Size     int
	BodySize int64
	// sizeAt is where a data section's size is, and zero for a body of another kind.
	sizeAt int
}

// Open reads a message's opening, from bytes that go at least that far.
func (s *Splitter) Open(start []byte) (Opening, error) {
	rest, err := s.findBody(start)
	if err != nil {
		return Opening{}, err
	}
	code, value := splitSection(rest)
	for code != sectionData && err == nil && amqptype.Value(value).Kind() == amqptype.KindDescribed {
		_, value, err = amqptype.SplitDescriptor(value)
	}
	first, end, err := amqptype.Measure(value)
	valueAt := len(start) - len(value)
	switch {
	case err != nil:
		return Opening{}, err
	case code != sectionData:
		return Opening{Size: len(start) - len(rest), BodySize: int64(len(rest)-len(value)) + end}, nil
	case amqptype.Value(value).Kind() != amqptype.KindBinary:
		return Opening{}, errSectionOrder
	}
	return Opening{Size: valueAt + first, BodySize: end - int64(first), sizeAt: valueAt + 1}, nil
}

// Finish takes the bytes of an opening, and those after its first body section. It returns the properties, and the rest of the stored body.
func (s *Splitter) Finish(o Opening, opening, trailer []byte) (properties, moreBody []byte, err error) {
	switch {
	case o.sizeAt == 0:
		return opening, trailer, checkSequences(trailer)
	case len(trailer) == 0:
		return opening[:o.sizeAt], nil, nil
	}
	s.properties = append(s.properties[:0], opening...)
	for len(trailer) > 0 && len(s.properties) <= MaxSectionBytes {
		code, value := splitSection(trailer)
		content, rest, err := amqptype.Check(value)
		var data []byte
		switch {
		case err != nil:
			return nil, nil, err
		case code == sectionData && content.Kind() == amqptype.KindBinary:
			data = content.Contents()
		case code != sectionFooter || len(rest) > 0:
			return nil, nil, errSectionOrder
		}
		s.properties = append(s.properties, trailer[:len(trailer)-len(rest)-len(data)]...)
		moreBody, trailer = append(moreBody, data...), rest
	}
	if len(s.properties) > MaxSectionBytes {
		return nil, nil, errSectionBytes
	}
	return s.properties, moreBody, nil
}

// checkSequences checks that some bytes are whole sections that may follow a body which is not data. It does not look inside them.
func checkSequences(rest []byte) (err error) {
	for err == nil && len(rest) > 0 {
		code, value := splitSection(rest)
		if code != sectionSequence && code != sectionFooter {
			return errSectionOrder
		}
		_, rest, err = amqptype.Split(value)
	}
	return err
}

// Split sets a message's format, properties and body from a whole encoded one, which they may alias.
func (s *Splitter) Split(encoded []byte, m *Message) error {
	o, err := s.Open(encoded)
	if err != nil {
		return err
	}
	if o.BodySize > int64(len(encoded)-o.Size) {
		return amqptype.ErrTruncated
	}
	end := o.Size + int(o.BodySize)
	properties, more, err := s.Finish(o, encoded[:o.Size], encoded[end:])
	m.Format, m.Properties, m.Body = FormatAMQP10, properties, append(encoded[o.Size:end:end], more...)
	return err
}

// checkSections checks stored properties from outside, and that they fit a body of some size.
func checkSections(stored []byte, bodySize int) error {
	layout, err := checkLeading(stored)
	for err == nil && len(layout) > 0 {
		code, value := splitSection(layout)
		first, end, cut := amqptype.Measure(value)
		switch isData := code == sectionData && amqptype.Value(value).Kind() == amqptype.KindBinary; {
		case isData && len(value) == 1:
			return nil
		case isData && cut == nil:
			bodySize, layout = bodySize-(int(end)-first), value[first:]
		case code == sectionFooter:
			_, layout, err = amqptype.Check(value)
		default:
			return errSectionOrder
		}
		if len(layout) == 0 && bodySize != 0 {
			return errors.New("the data sections are not of the body's size")
		}
	}
	return err
}
