// Package frame is AMQP 1.0's frames and performatives, for either end of a connection.
//
// What is decoded aliases the frame. No input causes a panic, and every error is an *Error.
package frame

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/field"
)

// The protocol headers.
const (
	AMQPHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader = "AMQP\x03\x01\x00\x00"
)

const (
	// HeadBytes is the size of a frame with no body, which is a heartbeat.
	HeadBytes = 8
	// MinMaxBytes is the lowest limit that a peer may put on frames.
	MinMaxBytes = 512
	// Heartbeat is one.
	Heartbeat = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

// The numbers of the performatives, and of the other described types here.
const (
	CodeOpen = 0x10 + iota
	CodeBegin
	CodeAttach
	CodeFlow
	CodeTransfer
	CodeDisposition
	CodeDetach
	CodeEnd
	CodeClose

	codeError = 0x1d

	Received = 0x23
	Accepted = 0x24
	Rejected = 0x25
	Released = 0x26
	Modified = 0x27

	CodeSource      = 0x28
	CodeTarget      = 0x29
	CodeCoordinator = 0x30

	CodeSASLMechanisms = 0x40
	CodeSASLInit       = 0x41
	CodeSASLOutcome    = 0x44
)

var descriptors = amqptype.Descriptors{
	"amqp:open:list": CodeOpen, "amqp:begin:list": CodeBegin, "amqp:attach:list": CodeAttach, "amqp:flow:list": CodeFlow,
	"amqp:transfer:list": CodeTransfer, "amqp:disposition:list": CodeDisposition, "amqp:detach:list": CodeDetach,
	"amqp:end:list": CodeEnd, "amqp:close:list": CodeClose, "amqp:error:list": codeError,
	"amqp:received:list": Received, "amqp:accepted:list": Accepted, "amqp:rejected:list": Rejected,
	"amqp:released:list": Released, "amqp:modified:list": Modified,
	"amqp:source:list": CodeSource, "amqp:target:list": CodeTarget, "amqp:coordinator:list": CodeCoordinator,
	"amqp:sasl-mechanisms:list": CodeSASLMechanisms, "amqp:sasl-init:list": CodeSASLInit, "amqp:sasl-outcome:list": CodeSASLOutcome,
}

// Frame is one that has been read.
type Frame struct {
	Channel uint16
	// Code is the performative's, or zero for a heartbeat. Fields is its list.
	Code    uint64
	Fields  amqptype.Value
	Payload []byte
}

// Parse reads the frame at the start of src, and returns its size. That is zero if it is not all there yet.
func (f *Frame) Parse(src []byte, maxBytes int) (size int, err error) {
	if len(src) < HeadBytes {
		return 0, nil
	}
	claimed, bodyAt, isSASL := binary.BigEndian.Uint32(src), 4*int(src[4]), src[5] == 1
	switch size = int(claimed); {
	case int64(claimed) > int64(maxBytes):
		return 0, Errorf(FramingError, "frame size (%d bytes) > maximum frame size (%d bytes)", claimed, maxBytes)
	case bodyAt < HeadBytes || bodyAt > size || src[5] > 1:
		return 0, Errorf(FramingError, "a frame's header is malformed: %x", src[:HeadBytes])
	case len(src) < size:
		return 0, nil
	case bodyAt == size:
		*f = Frame{}
		return size, nil
	}
	performative, payload, err := amqptype.Check(src[bodyAt:size])
	if err != nil {
		return 0, Errorf(DecodeError, "a frame is malformed: %v", err)
	}
	f.Channel, f.Payload = binary.BigEndian.Uint16(src[6:]), payload
	f.Code, f.Fields = Composite(performative)
	if f.Code == 0 || f.Fields.Kind() != amqptype.KindList || isSASL != (f.Code >= CodeSASLMechanisms) {
		return 0, Errorf(DecodeError, "a frame has no performative of its type")
	}
	return size, nil
}

// Composite returns the number and the fields of one of the protocol's own types. The number of null is zero.
func Composite(v amqptype.Value) (code uint64, fields amqptype.Value) {
	if v.IsNull() {
		return 0, nil
	}
	descriptor, fields := v.Described()
	return descriptors.Code(descriptor), fields
}

// Append appends a frame that has no payload.
func Append(dst []byte, channel uint16, performative amqptype.Value) []byte {
	code, _ := Composite(performative)
	dst = binary.BigEndian.AppendUint32(dst, uint32(HeadBytes+len(performative)))
	dst = append(dst, HeadBytes/4, byte(field.Flag(code >= CodeSASLMechanisms)))
	return append(binary.BigEndian.AppendUint16(dst, channel), performative...)
}

// fieldReader reads a performative's fields in order, and remembers the first that is missing or of the wrong type.
type fieldReader struct {
	items amqptype.Items
	place int
	wrong int
}

func readerOf(fields amqptype.Value) fieldReader { return fieldReader{items: fields.Items()} }

func (r *fieldReader) next() amqptype.Value {
	r.place++
	return r.items.Next()
}

func (r *fieldReader) require(holds bool) {
	if !holds && r.wrong == 0 {
		r.wrong = r.place
	}
}

// value reads one of a kind, or null.
func (r *fieldReader) value(kind amqptype.Kind) amqptype.Value {
	v := r.next()
	r.require(v.IsNull() || v.Kind() == kind)
	return v
}

func (r *fieldReader) flag() bool { return r.value(amqptype.KindBool).IsTrue() }

func (r *fieldReader) text() string {
	v := r.next()
	text, isText := v.AsText()
	r.require(isText || v.IsNull())
	return string(text)
}

func (r *fieldReader) optional() (n uint32, present bool) {
	v := r.next()
	wide, present := v.AsUint()
	r.require(present && wide <= math.MaxUint32 || v.IsNull())
	return uint32(wide), present
}

func (r *fieldReader) number() uint32 {
	n, present := r.optional()
	r.require(present)
	return n
}

func (r *fieldReader) numberOr(usual uint32) uint32 {
	if n, present := r.optional(); present {
		return n
	}
	return usual
}

func (r *fieldReader) skip(count int) {
	for range count {
		r.next()
	}
}

func (r *fieldReader) err(performative string) error {
	if r.wrong == 0 {
		return nil
	}
	return Errorf(InvalidField, "field %d of %s is missing, or of the wrong type", r.wrong, performative)
}
