package wire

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
		c.buf = appendBigEndian(c.buf, uint64(*n), width)
	case c.err != nil:
	case len(c.buf) < width:
		c.err = errTruncated
	default:
		*n, c.buf = N(bigEndian(c.buf[:width])), c.buf[width:]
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
		c.buf = appendShortString(c.buf, *s)
	}
}

func (c *codec) longString(s *string) {
	if c.decoding {
		*s = string(c.takeString(4))
	} else {
		c.buf = appendLongString(c.buf, *s)
	}
}

func (c *codec) table(t *Table) {
	if !c.decoding {
		start := len(c.buf) + 4
		c.buf = AppendTable(append(c.buf, 0, 0, 0, 0), *t)
		patchLength(c.buf, start)
		return
	}
	raw := c.takeString(4)
	if c.err == nil {
		c.err = checkContents(raw, KindTable, 1)
	}
	if c.err == nil {
		*t = splitTable(string(raw))
	}
}

func (c *codec) reservedShort()       { c.short(new(uint16)) }
func (c *codec) reservedShortString() { c.shortString(new(string)) }

func (c *codec) takeString(lengthBytes int) []byte {
	if c.err != nil {
		return nil
	}
	s, rest, ok := splitString(c.buf, lengthBytes)
	if !ok {
		c.err = errTruncated
	}
	c.buf = rest
	return s
}
