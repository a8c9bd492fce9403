package wire

import (
	"encoding/binary"
	"errors"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

var errTruncated = errors.New("truncated")

// codec moves a method's arguments to or from bytes, so that each method lists
// them once. Encoding only reads the arguments; decoding stops at its first error.
type codec struct {
	decoding bool
	buf      []byte // What is left to decode, or what has been encoded.
	err      error
}

func number[N uint8 | uint16 | uint32 | uint64](c *codec, n *N, width int) {
	switch {
	case !c.decoding:
		c.buf = field.AppendBigEndian(c.buf, uint64(*n), width)
	case c.err != nil:
	case len(c.buf) < width:
		c.err = errTruncated
	default:
		*n, c.buf = N(field.BigEndian(c.buf[:width])), c.buf[width:]
	}
}

func (c *codec) octet(n *uint8)     { number(c, n, 1) }
func (c *codec) short(n *uint16)    { number(c, n, 2) }
func (c *codec) long(n *uint32)     { number(c, n, 4) }
func (c *codec) longLong(n *uint64) { number(c, n, 8) }

// bits packs up to eight adjacent flags into an octet, lowest bit first.
func (c *codec) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		packed |= boolByte(*flag) << i
	}
	c.octet(&packed)
	if c.decoding {
		for i, flag := range flags {
			*flag = packed>>i&1 != 0
		}
	}
}

func (c *codec) shortString(s *string) {
	if c.decoding {
		*s = string(c.takeString(1))
	} else {
		c.buf = field.AppendShortString(c.buf, *s)
	}
}

func (c *codec) longString(s *string) {
	if c.decoding {
		*s = string(c.takeString(4))
	} else {
		c.buf = field.AppendLongString(c.buf, *s)
	}
}

func (c *codec) table(t *message.Table) {
	if !c.decoding {
		start := len(c.buf) + 4
		c.buf = message.AppendTable(append(c.buf, 0, 0, 0, 0), *t)
		patchLength(c.buf, start)
		return
	}
	raw := c.takeString(4)
	if c.err != nil {
		return
	}
	var err error
	*t, err = message.DecodeTable(raw)
	c.err = errors.Unwrap(err) // The caller names the method in place of the table.
}

func (c *codec) reservedShort()       { c.short(new(uint16)) }
func (c *codec) reservedShortString() { c.shortString(new(string)) }

func (c *codec) takeString(lengthBytes int) []byte {
	if c.err != nil {
		return nil
	}
	s, rest, ok := field.SplitString(c.buf, lengthBytes)
	if !ok {
		c.err = errTruncated
	}
	c.buf = rest
	return s
}

// patchLength writes, into the four bytes before start, the length of dst[start:].
func patchLength(dst []byte, start int) {
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
}

func boolByte(b bool) byte { return byte(field.Flag(b)) }
