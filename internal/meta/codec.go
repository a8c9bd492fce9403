package meta

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

var errMalformed = errors.New("malformed metadata")

// errUnknown describes something in the metadata that a later version may have written.
func errUnknown(format string, args ...any) error {
	return fmt.Errorf("%s, which this version of Warren does not know: run the version that wrote it", fmt.Sprintf(format, args...))
}

// codec writes or reads a series of fields, each a length and that many bytes.
// Fields missing at the end read as empty, so a later release can add some. It must
// leave them empty below their feature level, as an earlier one refuses any that is not.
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
	c.raw = r.Rest
	c.bad = c.bad || r.Err() != nil
	return value
}

func (c *codec) text(values ...*string) {
	for _, value := range values {
		read := c.field([]byte(*value))
		if c.decoding {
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
	read := codec{raw: c.field(inner.raw), decoding: true} // It is empty when encoding.
	for len(read.raw) > 0 {
		*values = append(*values, string(read.field(nil)))
	}
	c.bad = c.bad || read.bad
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
	if len(raw) == 0 {
		return nil, errMalformed
	}
	entity := newEntity(Kind(raw[0]))
	if entity == nil {
		return nil, errUnknown("an entity of kind %d", raw[0])
	}
	c := codec{raw: raw[1:], decoding: true}
	entity.fields(&c)
	for len(c.raw) > 0 {
		if len(c.field(nil)) > 0 {
			return nil, errUnknown("a further field in an entity of kind %d", raw[0])
		}
	}
	if c.bad {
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

// DecodeChanges reads what EncodeChanges wrote, or several such commands joined. It reads all of it or nothing.
func DecodeChanges(raw []byte) (changes []Change, err error) {
	c := codec{raw: raw, decoding: true}
	for len(c.raw) > 0 {
		change, err := decodeChange(c.field(nil))
		if err != nil {
			return nil, err
		}
		// A snapshot has its level near the start, which explains more than the first unknown entity would.
		if level, is := change.Entity.(*FeatureLevel); is && change.Op != Advance && level.Level > MaxFeatureLevel {
			return nil, errNewerLevel(level.Level)
		}
		changes = append(changes, change)
	}
	return changes, nil
}

func decodeChange(raw []byte) (Change, error) {
	if len(raw) == 0 {
		return Change{}, errMalformed
	}
	op := Op(raw[0])
	if op < Put || op > Once {
		return Change{}, errUnknown("the operation %d", op)
	}
	entity, err := Decode(raw[1:])
	if err != nil {
		return Change{}, err
	}
	if kind := KindOf(entity); !op.appliesTo(kind) {
		return Change{}, errUnknown("the operation %d on an entity of kind %d", op, kind)
	}
	return Change{op, entity}, nil
}

// optionalNumber is a number that an earlier release did not have. Zero is an empty field.
func (c *codec) optionalNumber(value *uint64) {
	var digits string
	if *value != 0 {
		digits = strconv.FormatUint(*value, 10)
	}
	c.text(&digits)
	if c.decoding && digits != "" {
		var err error
		*value, err = strconv.ParseUint(digits, 10, 64)
		c.bad = c.bad || err != nil
	}
}

func (c *codec) number(value *uint64) {
	digits := strconv.FormatUint(*value, 10)
	c.text(&digits)
	if c.decoding {
		var err error
		*value, err = strconv.ParseUint(digits, 10, 64)
		c.bad = c.bad || err != nil
	}
}
