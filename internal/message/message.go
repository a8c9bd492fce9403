// Package message is a message as the broker stores and routes it, whichever
// protocol brought it: the envelope, the properties and the field tables that
// headers and arguments are made of.
//
// A message's properties stay as the bytes that its publisher sent, and its
// [Format] says how to read them. What the broker decides by (the time, the
// priority, the route) is copied into the envelope once, on arrival, so a queue
// reads neither the properties nor the body. It is converted only for a consumer of
// another protocol, by a [Converter] or an [Encoder]. Its body is the same for all.
//
// No input causes a panic, and only Load waits for a disk.
package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/body"
)

// Format says how a message's properties and body are encoded. It is stored with the message.
type Format uint8

// The formats.
const (
	// FormatAMQP091 has properties that [Properties.Parse] reads, and an opaque body.
	FormatAMQP091 Format = iota
	// FormatAMQP10 has properties that [SectionsOf] reads.
	FormatAMQP10
	// FormatStream is FormatAMQP10 that came over the stream protocol, whose readers get it unchanged.
	FormatStream
	// FormatOpaque came over the stream protocol and is no AMQP 1.0 message. It has no properties.
	FormatOpaque
)

// Known reports whether this release can read the format.
func (f Format) Known() bool { return f <= FormatOpaque }

// ReplayedHeader marks a delivery of a message that is Replayed.
const ReplayedHeader = "x-replayed"

// ErrUnknownFormat reports a stored message that only a newer release can read. It is not damage.
var ErrUnknownFormat = errors.New("a message is in a format that only a newer release reads")

// Message is one message. All but the body is its envelope.
type Message struct {
	// Time is when it arrived, in Unix milliseconds.
	Time int64
	// TTL is its time to live in milliseconds, if HasTTL. That of its queue is included.
	TTL    int64
	HasTTL bool
	// InheritsTTL marks a message of storage format 1, whose TTL leaves out its queue's.
	InheritsTTL bool
	// Mandatory is kept for a delayed message, whose publisher asked that it not be dropped for want of a route.
	Mandatory bool
	Priority  uint8
	// RecentDeaths is how many of the first entries of its x-death header were
	// written since a client last published or rejected it. Only those can make a cycle.
	RecentDeaths uint16
	// KeyReplaced marks a dead letter that was given a new routing key, so its CC header no longer routes.
	KeyReplaced bool
	// Rejoined marks a message that was put back at its queue's end after a node was restored. It may have been delivered before.
	Rejoined bool
	// Replayed marks a copy of a message that an operator has brought back from a queue's history.
	Replayed bool
	// FilterHash is that of the value by which a stream's readers pick messages, or zero if it has none.
	FilterHash uint16
	// Group is the hash of the key by which its queue orders it, or zero if it has none.
	Group uint64
	// DueAt, unless zero, is when its queue lets consumers have it.
	DueAt  int64
	Format Format

	Exchange, RoutingKey []byte
	// Hidden is the contents of a table that consumers do not see: its BCC header, which routes
	// its dead letters, or the filter value that the stream protocol sent beside it.
	Hidden     []byte
	Properties []byte
	// Body is nil if Large is set.
	Body  []byte
	Large *body.Body
}

// BodySize is the size of its body, large or not.
func (m *Message) BodySize() int {
	if m.Large != nil {
		return int(m.Large.Size)
	}
	return len(m.Body)
}

// Load reads a large body into memory, for a user that needs it whole. It leaves the hold on it to the caller.
func (m *Message) Load() error {
	if m.Large == nil {
		return nil
	}
	whole, err := m.Large.Prefix(m.Large.Size)
	if err == nil {
		m.Body, m.Large = whole, nil
	}
	return err
}

// EnvelopeBytes is the size of all but the body.
func (m *Message) EnvelopeBytes() int {
	size := len(m.Exchange) + len(m.RoutingKey) + len(m.Hidden) + len(m.Properties)
	if m.Group != 0 || m.DueAt != 0 {
		size += groupAndDueBytes
	}
	return size
}

// groupAndDueBytes bounds what those two take when they are stored.
const groupAndDueBytes = 20

// HasPriority reports whether its publisher gave it one, be that zero.
func (m *Message) HasPriority() bool {
	switch {
	case m.Priority != 0:
		return true
	case m.Format == FormatAMQP091:
		return len(m.Properties) >= propertyFlagsBytes && binary.BigEndian.Uint16(m.Properties)&FlagPriority != 0
	}
	code, rest := splitSection(m.Properties)
	header, _, _ := amqptype.Split(rest) // It is nil if there is none.
	return code == sectionHeader && !FieldAt(header, HeaderPriority).IsNull()
}

// Check refuses a message from another store whose properties cannot be read.
func (m *Message) Check() error {
	if _, err := DecodeTable(m.Hidden); err != nil {
		return err
	}
	switch m.Format {
	case FormatAMQP091:
		return new(Properties).Parse(m.Properties)
	case FormatAMQP10, FormatStream:
		if err := checkSections(m.Properties, m.BodySize()); err != nil {
			return &MalformedError{Part: "properties", Cause: err}
		}
	case FormatOpaque:
	default:
		return ErrUnknownFormat
	}
	return nil
}

// Clone returns a copy that shares no bytes with m. It has a hold on any large body, which the caller releases.
func (m *Message) Clone() Message {
	clone := *m
	raw := make([]byte, 0, m.EnvelopeBytes()+len(m.Body))
	for _, field := range [...]*[]byte{&clone.Exchange, &clone.RoutingKey, &clone.Properties, &clone.Body} {
		raw = append(raw, *field...)
		*field = raw[len(raw)-len(*field):]
	}
	clone.Hidden, clone.Large = bytes.Clone(m.Hidden), m.Large.Hold()
	return clone
}

// MalformedError reports bytes that are not the properties or the table that they should be.
type MalformedError struct {
	// Part is "properties" or "table".
	Part  string
	Cause error
}

func (e *MalformedError) Error() string { return fmt.Sprintf("cannot decode %s: %v", e.Part, e.Cause) }

// Unwrap returns the cause.
func (e *MalformedError) Unwrap() error { return e.Cause }

func malformedProperties(format string, args ...any) error {
	return &MalformedError{Part: "properties", Cause: fmt.Errorf(format, args...)}
}
