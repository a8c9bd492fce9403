// Package wire is the frames of RabbitMQ's stream protocol, for either end of a connection.
//
//	size u32 | key u16 | version u16 | [correlation ID u32] | [code u16] | fields
//
// Numbers are big-endian. A string has a 16-bit length, and a list a 32-bit count. No input causes a panic.
package wire

import (
	"encoding/binary"
	"fmt"
	"math"
)

// The keys of the commands. A response has its request's, with the Response bit.
const (
	DeclarePublisher uint16 = iota + 1
	Publish
	PublishConfirm
	PublishError
	QuerySequence
	DeletePublisher
	Subscribe
	Deliver
	Credit
	StoreOffset
	QueryOffset
	Unsubscribe
	CreateStream
	DeleteStream
	Metadata
	MetadataUpdate
	PeerProperties
	SASLHandshake
	SASLAuthenticate
	Tune
	Open
	Close
	Heartbeat
	Route
	Partitions
	ConsumerUpdate
	ExchangeVersions
	StreamStats
	CreateSuperStream
	DeleteSuperStream

	Response = 0x8000
)

// The codes of responses.
const (
	OK                  uint16 = 1
	NoStream            uint16 = 2
	SubscriptionExists  uint16 = 3
	NoSubscription      uint16 = 4
	StreamExists        uint16 = 5
	NotAvailable        uint16 = 6
	UnknownMechanism    uint16 = 7
	LoginRefused        uint16 = 8
	VHostRefused        uint16 = 12
	UnknownFrame        uint16 = 13
	FrameTooLarge       uint16 = 14
	InternalError       uint16 = 15
	AccessRefused       uint16 = 16
	PreconditionFailed  uint16 = 17
	NoPublisher         uint16 = 18
	NoOffset            uint16 = 19
	MechanismHasChanged uint16 = 20
	UserHasChanged      uint16 = 21
)

// The ways to say where a subscription starts. The last two have a number.
const (
	AtNone uint16 = iota
	AtFirst
	AtLast
	AtNext
	AtOffset
	AtTime
)

// Error is a refusal. The reason reaches the client only if it closes the connection.
type Error struct {
	Code   uint16
	Reason string
}

// Errorf returns one with a formatted reason.
func Errorf(code uint16, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Reason }

// SizeBytes come before each frame.
const SizeBytes = 4

// Reader takes a frame's fields in order. Past the end it gives zeros, and Err says so.
type Reader struct {
	Rest  []byte
	short bool
}

// Take returns so many bytes, or nil.
func (r *Reader) Take(count int) []byte {
	if count < 0 || count > len(r.Rest) {
		r.Rest, r.short = nil, true
		return nil
	}
	taken := r.Rest[:count:count]
	r.Rest = r.Rest[count:]
	return taken
}

var zeros [8]byte

func (r *Reader) fixed(count int) []byte {
	if taken := r.Take(count); taken != nil {
		return taken
	}
	return zeros[:]
}

// U8 reads a number of that width, as U16, U32 and U64 do.
func (r *Reader) U8() uint8   { return r.fixed(1)[0] }
func (r *Reader) U16() uint16 { return binary.BigEndian.Uint16(r.fixed(2)) }
func (r *Reader) U32() uint32 { return binary.BigEndian.Uint32(r.fixed(4)) }
func (r *Reader) U64() uint64 { return binary.BigEndian.Uint64(r.fixed(8)) }

// Text reads a string. A null one, whose length is -1, is empty.
func (r *Reader) Text() string { return string(r.Take(max(int(int16(r.U16())), 0))) }

// Texts reads a list of strings.
func (r *Reader) Texts() (texts []string) {
	for count := r.U32(); count > 0 && !r.short; count-- {
		texts = append(texts, r.Text())
	}
	return texts
}

// Pairs reads a map of strings, as each key and then its value. One that is left out at a frame's end is empty.
func (r *Reader) Pairs() (pairs []string) {
	if len(r.Rest) == 0 {
		return nil
	}
	for count := r.U32(); count > 0 && !r.short; count-- {
		pairs = append(pairs, r.Text(), r.Text())
	}
	return pairs
}

// Err reports whether a field has gone past the end.
func (r *Reader) Err() error {
	if r.short {
		return Errorf(UnknownFrame, "a frame is cut short")
	}
	return nil
}

// Fields is a frame's, as they are built.
type Fields []byte

// U8 appends a number of that width, as U16, U32 and U64 do.
func (f Fields) U8(n uint8) Fields   { return append(f, n) }
func (f Fields) U16(n uint16) Fields { return binary.BigEndian.AppendUint16(f, n) }
func (f Fields) U32(n uint32) Fields { return binary.BigEndian.AppendUint32(f, n) }
func (f Fields) U64(n uint64) Fields { return binary.BigEndian.AppendUint64(f, n) }

// Text appends a string, or as much of it as fits.
func (f Fields) Text(text string) Fields {
	text = text[:min(len(text), math.MaxInt16)]
	return append(f.U16(uint16(len(text))), text...)
}

// Texts appends a list of strings.
func (f Fields) Texts(texts ...string) Fields { return f.U32(uint32(len(texts))).each(texts) }

// Pairs appends a map of strings, given each key and then its value.
func (f Fields) Pairs(pairs ...string) Fields { return f.U32(uint32(len(pairs) / 2)).each(pairs) }

func (f Fields) each(texts []string) Fields {
	for _, text := range texts {
		f = f.Text(text)
	}
	return f
}

// AppendHead appends the start of a frame of version 1, whose fields have some size.
func AppendHead(dst []byte, key uint16, fieldBytes int) Fields {
	return Fields(dst).U32(uint32(4 + fieldBytes)).U16(key).U16(1)
}

// Append appends a whole one.
func Append(dst []byte, key uint16, fields Fields) []byte {
	return append(AppendHead(dst, key, len(fields)), fields...)
}

// Chunk describes the messages of a delivery, whose offsets are consecutive. Each follows as its 32-bit size and its bytes.
type Chunk struct {
	Subscription uint8
	Count        uint16
	// Time is in Unix milliseconds.
	Time        int64
	FirstOffset uint64
	// CRC and Size are those of the messages with their sizes.
	CRC, Size uint32
}

// ChunkHeadBytes is the size of a delivery up to its messages.
const ChunkHeadBytes = 57

// AppendHead appends that much.
func (c *Chunk) AppendHead(dst []byte) []byte {
	const magic, userChunk, epoch = 0x50, 0, 1
	f := AppendHead(dst, Deliver, ChunkHeadBytes-8+int(c.Size)).U8(c.Subscription).U8(magic).U8(userChunk)
	f = f.U16(c.Count).U32(uint32(c.Count)).U64(uint64(c.Time)).U64(epoch).U64(c.FirstOffset)
	return f.U32(c.CRC).U32(c.Size).U64(0) // It has neither a trailer nor a Bloom filter.
}
