package message

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/field"
)

// Stamp is what a delivery adds to a message.
type Stamp struct {
	Redelivered, Replayed bool
	// Returns is how often it has come back.
	Returns uint32
	// HasOffset makes room for its place in a stream.
	HasOffset bool
	// Unrouted leaves out its exchange and routing key.
	Unrouted bool
}

// Encoded is an AMQP 1.0 message but for its stored body.
type Encoded struct {
	// head is the header and the annotations.
	head, bare, layout []byte
}

// Encoder makes one message after another what an AMQP 1.0 consumer gets, and does little for one that is like the last. The zero value is ready.
type Encoder struct {
	// original is the last properties, and sections is those or their conversion, in parts.
	format   Format
	original []byte
	sections Sections
	// head is the last result's, and headFor has all that it was made from.
	head, headFor, scratch []byte
	stamp                  Stamp
}

// Sections is Message.Sections, whose result lasts until the next call.
func (e *Encoder) Sections(m *Message) *Sections {
	isSame := e.original != nil && m.Format == e.format && bytes.Equal(m.Properties, e.original)
	if isSame && (m.Format != FormatAMQP091 || !bytes.Contains(m.Properties, []byte(encodedBodyType))) {
		return &e.sections
	}
	e.format, e.original = m.Format, append(slices.Grow(e.original[:0], 1), m.Properties...)
	own := *m
	own.Properties = e.original
	e.sections = own.Sections()
	return &e.sections
}

// Encode returns a message's sections, which last until the next call.
func (e *Encoder) Encode(m *Message, stamp Stamp, offset uint64) Encoded {
	s := e.Sections(m)
	e.scratch = field.AppendBytes(e.scratch[:0], []byte(s.Header), s.Annotations, m.Exchange, m.RoutingKey)
	if stamp != e.stamp || !bytes.Equal(e.scratch, e.headFor) {
		e.stamp, e.headFor, e.scratch = stamp, e.scratch, e.headFor
		e.head = appendHead(e.head[:0], s, m, stamp)
	}
	if stamp.HasOffset {
		binary.BigEndian.PutUint64(e.head[len(e.head)-8:], offset)
	}
	return Encoded{e.head, s.bare, s.layout}
}

// Entry is Encode for a reader that speaks the stream protocol, which gets that protocol's messages as they came.
func (e *Encoder) Entry(m *Message) Encoded {
	switch m.Format {
	case FormatOpaque:
		return Encoded{}
	case FormatStream:
		layout := e.Sections(m).layout
		return Encoded{bare: m.Properties[:len(m.Properties)-len(layout)], layout: layout}
	}
	return e.Encode(m, Stamp{}, 0)
}

// AppendEntry appends what Entry returns, with the message's body.
func (e *Encoder) AppendEntry(dst []byte, m *Message) []byte {
	if m.Format != FormatStream || len(e.Sections(m).layout) != len(loneData) {
		return e.Entry(m).Append(dst, m.Body)
	}
	// Nearly every message of a stream is so: its properties end with the constructor of its one data section.
	last := len(m.Properties) - 1
	dst = amqptype.AppendSize(append(dst, m.Properties[:last]...), amqptype.KindBinary, len(m.Body), amqptype.IsLong(m.Properties[last]))
	return append(dst, m.Body...)
}

// appendHead ends with the offset's eight bytes, if there is one.
func appendHead(dst []byte, s *Sections, m *Message, stamp Stamp) []byte {
	var header [headerFields]amqptype.Value
	readFields(s.Header, header[:])
	header[HeaderDurable] = amqptype.Bool(header[HeaderDurable].IsTrue())
	header[headerFirstAcquirer] = amqptype.Bool(!stamp.Redelivered && stamp.Returns == 0 && s.Annotations.Get(deathsAnnotation) == nil)
	header[headerDeliveryCount] = amqptype.Uint(stamp.Returns)
	var added []amqptype.Value
	add := func(name string, value Value) { added = append(added, amqptype.Symbol(name), value.AMQP10()) }
	if !stamp.Unrouted {
		add(exchangeAnnotation, String(string(m.Exchange)))
		add(routingKeyAnnotation, String(string(m.RoutingKey)))
	}
	if stamp.Replayed {
		add(ReplayedHeader, Bool(true))
	}
	if stamp.HasOffset {
		add(OffsetHeader, Int64(0))
	}
	dst = append(dst, amqptype.Composite(sectionHeader, header[:]...)...)
	return append(dst, amqptype.Numbered(sectionAnnotations, MergeAnnotations(s.Annotations, amqptype.Map(added...), nil))...)
}

// Parts yields the message in order, for a body of some size: some bytes, which last until the next step, and how many of the body's follow them.
func (e Encoded) Parts(bodySize int) iter.Seq2[[]byte, int] {
	return func(yield func([]byte, int) bool) {
		if !yield(e.head, 0) || !yield(e.bare, 0) {
			return
		}
		if len(e.layout) == 0 || e.isLoneData() {
			yield(e.appendLoneHead(nil, bodySize), bodySize)
			return
		}
		for layout := e.layout; len(layout) > 0; {
			code, value := splitSection(layout)
			first, end, err := amqptype.Measure(value)
			if code != sectionData || err != nil {
				yield(layout, 0)
				return
			}
			size := min(int(end)-first, bodySize)
			if !yield(layout[:len(layout)-len(value)+first], size) {
				return
			}
			layout, bodySize = value[first:], bodySize-size
		}
	}
}

func (e Encoded) isLoneData() bool {
	_, value := splitSection(e.layout)
	return len(value) == 1
}

// appendLoneHead appends nothing for an encoded body.
func (e Encoded) appendLoneHead(dst []byte, bodySize int) []byte {
	last := len(e.layout) - 1
	if last < 0 {
		return dst
	}
	return amqptype.AppendSize(append(dst, e.layout[:last]...), amqptype.KindBinary, bodySize, amqptype.IsLong(e.layout[last]))
}

// Size is that of the whole message, with a body of some size.
func (e Encoded) Size(bodySize int) int {
	size := len(e.head) + len(e.bare) + len(e.layout) + bodySize
	switch {
	case !e.isLoneData():
		return size
	case bodySize > math.MaxUint8 || amqptype.IsLong(e.layout[len(e.layout)-1]):
		return size + 4
	}
	return size + 1
}

// Append appends the whole message.
func (e Encoded) Append(dst, contents []byte) []byte {
	if len(e.layout) == 0 || e.isLoneData() {
		dst = append(append(dst, e.head...), e.bare...)
		return append(e.appendLoneHead(dst, len(contents)), contents...)
	}
	return e.appendParts(dst, contents)
}

func (e Encoded) appendParts(dst, contents []byte) []byte {
	for part, size := range e.Parts(len(contents)) {
		dst, contents = append(append(dst, part...), contents[:size]...), contents[size:]
	}
	return dst
}
