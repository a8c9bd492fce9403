package segment

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/internal/message"
)

// A message leaves out the route, properties and time that it shares with the
// one before it in the record.
const (
	hasTime = 1 << iota
	hasTTL
	hasPriority
	hasRoute
	hasProperties
	hasFinalTTL
	hasDeaths
	hasFlags
)

// The bits of the number that hasFlags announces.
const (
	flagMandatory = 1 << iota
	flagKeyReplaced
	flagHidden
	flagRejoined
	flagReplayed
	flagFilterHash
	flagGroup
	flagDue
)

// The rest of that number, from this bit up, is the message's format tag.
const formatShift = 8

func storedFlags(m *message.Message) uint64 {
	flags := uint64(m.Format) << formatShift
	if m.Mandatory {
		flags |= flagMandatory
	}
	if m.KeyReplaced {
		flags |= flagKeyReplaced
	}
	if len(m.Hidden) > 0 {
		flags |= flagHidden
	}
	if m.Rejoined {
		flags |= flagRejoined
	}
	if m.Replayed {
		flags |= flagReplayed
	}
	if m.FilterHash != 0 {
		flags |= flagFilterHash
	}
	if m.Group != 0 {
		flags |= flagGroup
	}
	if m.DueAt != 0 {
		flags |= flagDue
	}
	return flags
}

// publishPrefixBytes precede the messages of a publish record, uncompressed.
const publishPrefixBytes = 24

// Publish is what a publish record says about its messages as a whole.
type Publish struct {
	// Source and Sequence identify a batch that may be sent again after a
	// failover. Source is zero for one that never is.
	Source, Sequence uint64
	BodyBytes        int64
}

func (p Publish) put(prefix []byte) {
	le.PutUint64(prefix, p.Source)
	le.PutUint64(prefix[8:], p.Sequence)
	le.PutUint64(prefix[16:], uint64(p.BodyBytes))
}

// Publish decodes the prefix of a publish record.
func (r *Record) Publish() (Publish, error) {
	if len(r.Payload) < publishPrefixBytes || r.Count == 0 || r.Count > MaxPayloadBytes ||
		r.First > r.First.Lane().Limit()-MessageID(r.Count) || int64(le.Uint64(r.Payload[16:])) < 0 {
		return Publish{}, ErrCorrupt
	}
	return Publish{le.Uint64(r.Payload), le.Uint64(r.Payload[8:]), int64(le.Uint64(r.Payload[16:]))}, nil
}

// Chunks is how many chunk records hold a spilled body of this size.
func Chunks(bodyBytes int64) int64 { return (bodyBytes + MaxPayloadBytes - 1) / MaxPayloadBytes }

// Messages walks the messages of one publish record.
type Messages struct {
	// Message is the current one. Its slices alias the record.
	message.Message
	rest []byte
	err  error
}

// Messages returns a walk over a publish record. A compressed one is expanded
// into scratch, which should have room for MaxPayloadBytes. A spilled message
// comes with an empty body.
func (r *Record) Messages(scratch []byte) (Messages, error) {
	if _, err := r.Publish(); err != nil {
		return Messages{}, err
	}
	entries, err := r.expand(r.Payload[publishPrefixBytes:], scratch)
	return Messages{rest: entries}, err
}

// FilterBits sums up the filter values of a publish record's messages. If it cannot read them, they may have any.
func (r *Record) FilterBits() (bits message.FilterBits) {
	if r.Flags&FlagFiltered == 0 {
		return message.BitsOf(0)
	}
	walk, err := r.walk()
	for err == nil && walk.Next() {
		bits |= message.BitsOf(walk.FilterHash)
	}
	if err != nil || walk.err != nil {
		return math.MaxUint64
	}
	return bits
}

// SharedGroup returns the group that all of a publish record's messages have, or else zero.
func (r *Record) SharedGroup() uint64 {
	if r.Flags&FlagGrouped == 0 {
		return 0
	}
	walk, err := r.walk()
	if err != nil || !walk.Next() {
		return 0
	}
	shared := walk.Group
	for walk.Next() && walk.Group == shared {
	}
	if walk.err != nil || walk.Group != shared {
		return 0
	}
	return shared
}

// walk is Messages with a scratch of its own.
func (r *Record) walk() (Messages, error) {
	if r.Flags&FlagCompressed != 0 {
		return r.Messages(make([]byte, MaxPayloadBytes))
	}
	return r.Messages(nil)
}

// Chunk returns a chunk record's part of a body, using scratch as Messages does.
func (r *Record) Chunk(scratch []byte) ([]byte, error) { return r.expand(r.Payload, scratch) }

// Next moves to the next message. It is false at the end, or at a message that it cannot read.
func (m *Messages) Next() bool {
	if len(m.rest) == 0 || m.err != nil {
		return false
	}
	present := m.rest[0]
	m.rest = m.rest[1:]
	if present&hasTime != 0 {
		m.Time = int64(m.number())
	}
	m.TTL, m.HasTTL, m.Priority = 0, present&hasTTL != 0, 0
	if m.HasTTL {
		m.TTL = int64(m.number())
	}
	if present&hasPriority != 0 {
		m.Priority = uint8(m.number())
	}
	m.InheritsTTL, m.RecentDeaths = present&hasFinalTTL == 0, 0
	if present&hasDeaths != 0 {
		m.RecentDeaths = uint16(m.number())
	}
	var flags uint64
	if present&hasFlags != 0 {
		flags = m.number()
	}
	format := flags >> formatShift
	if format > math.MaxUint8 || !message.Format(format).Known() {
		m.err = message.ErrUnknownFormat
		return false
	}
	m.Format = message.Format(format)
	m.Mandatory, m.KeyReplaced, m.Hidden = flags&flagMandatory != 0, flags&flagKeyReplaced != 0, nil
	m.Rejoined, m.Replayed, m.FilterHash = flags&flagRejoined != 0, flags&flagReplayed != 0, 0
	if flags&flagFilterHash != 0 {
		m.FilterHash = uint16(m.number())
	}
	m.Group, m.DueAt = 0, 0
	if flags&flagGroup != 0 {
		m.Group = m.word()
	}
	if flags&flagDue != 0 {
		m.DueAt = int64(m.number())
	}
	if flags&flagHidden != 0 {
		m.Hidden = m.field()
	}
	if present&hasRoute != 0 {
		m.Exchange, m.RoutingKey = m.field(), m.field()
	}
	if present&hasProperties != 0 {
		m.Properties = m.field()
	}
	m.Body = m.field()
	return m.err == nil
}

// Err says why Next was false before the last message: message.ErrUnknownFormat, or else ErrCorrupt.
func (m *Messages) Err() error { return m.err }

func (m *Messages) number() uint64 {
	if rest := m.rest; len(rest) > 0 && rest[0] < 0x80 { // Most take one byte.
		m.rest = rest[1:]
		return uint64(rest[0])
	}
	value, size := binary.Uvarint(m.rest)
	if size <= 0 {
		m.err = ErrCorrupt
		return 0
	}
	m.rest = m.rest[size:]
	return value
}

func (m *Messages) word() uint64 {
	const size = 8
	if len(m.rest) < size {
		m.err = ErrCorrupt
		return 0
	}
	value := le.Uint64(m.rest)
	m.rest = m.rest[size:]
	return value
}

func (m *Messages) field() []byte {
	size := m.number()
	if size > uint64(len(m.rest)) {
		m.err = ErrCorrupt
		return nil
	}
	field := m.rest[:size:size]
	m.rest = m.rest[size:]
	return field
}
