package meta

import (
	"errors"
	"strconv"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

var errMalformed = errors.New("malformed metadata")

// codec writes or reads a series of fields, each a length and that many bytes.
// Fields missing at the end read as empty, so a later release can add some.
type codec struct {
	raw      []byte
	decoding bool
	bad      bool
}

// field appends value when encoding, and returns the next field when decoding.
func (c *codec) field(value []byte) []byte {
	if !c.decoding {
		c.raw = field.AppendBytes(c.raw, value)
		return nil
	}
	if len(c.raw) == 0 {
		return nil
	}
	r := field.Reader{Rest: c.raw}
	value = r.Bytes()
	c.raw, c.bad = r.Rest, c.bad || r.Err() != nil
	return value
}

func (c *codec) text(values ...*string) {
	for _, value := range values {
		if read := c.field([]byte(*value)); c.decoding {
			*value = string(read)
		}
	}
}

func (c *codec) flags(values ...*bool) {
	var bits byte
	for i, value := range values {
		if *value {
			bits |= 1 << i
		}
	}
	if read := c.field([]byte{bits}); len(read) > 0 {
		for i, value := range values {
			*value = read[0]&(1<<i) != 0
		}
	}
}

func (c *codec) list(values *[]string) {
	var inner codec
	for i := range *values {
		inner.text(&(*values)[i])
	}
	for inner = (codec{raw: c.field(inner.raw), decoding: true}); len(inner.raw) > 0; {
		*values = append(*values, string(inner.field(nil)))
	}
	c.bad = c.bad || inner.bad
}

func (c *codec) table(value *message.Table) {
	if read := c.field(message.AppendTable(nil, *value)); len(read) > 0 {
		var err error
		*value, err = message.DecodeTable(append([]byte(nil), read...))
		c.bad = c.bad || err != nil
	}
}

func (c *codec) logID(id *segment.LogID) { copy(id[:], c.field(id[:])) }

// Encode returns an entity's stored form: its kind, and then its fields.
func Encode(entity Entity) []byte { return appendEntity(nil, entity) }

func appendEntity(dst []byte, entity Entity) []byte {
	c := codec{raw: append(dst, byte(KindOf(entity)))}
	entity.fields(&c)
	return c.raw
}

// Decode reads what Encode wrote.
func Decode(raw []byte) (Entity, error) {
	if len(raw) == 0 || newEntity(Kind(raw[0])) == nil {
		return nil, errMalformed
	}
	entity, c := newEntity(Kind(raw[0])), codec{raw: raw[1:], decoding: true}
	if entity.fields(&c); c.bad {
		return nil, errMalformed
	}
	return entity, nil
}

// EncodeChanges writes one field per change: its operation, and then its entity.
func EncodeChanges(changes []Change) []byte {
	var c codec
	var one []byte
	for _, change := range changes {
		one = appendEntity(append(one[:0], byte(change.Op)), change.Entity)
		c.field(one)
	}
	return c.raw
}

// DecodeChanges reads what EncodeChanges wrote, or several such commands joined.
func DecodeChanges(raw []byte) (changes []Change, err error) {
	for c := (codec{raw: raw, decoding: true}); len(c.raw) > 0; {
		one := c.field(nil)
		if len(one) == 0 || Op(one[0]) < Put || Op(one[0]) > Once {
			return nil, errMalformed
		}
		entity, err := Decode(one[1:])
		if err != nil {
			return nil, err
		}
		changes = append(changes, Change{Op(one[0]), entity})
	}
	return changes, nil
}

func (c *codec) number(value *uint64) {
	digits := strconv.FormatUint(*value, 10)
	if c.text(&digits); c.decoding {
		var err error
		*value, err = strconv.ParseUint(digits, 10, 64)
		c.bad = c.bad || err != nil
	}
}
