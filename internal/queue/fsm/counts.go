package fsm

import (
	"math/bits"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const countBits = 32

// counts has a number for each message, as one set for each of the numbers' bits.
// So a million neighbours with the same number cost what one does.
type counts []index.Set

func (c counts) of(id segment.MessageID) (count uint32) {
	for bit := range c {
		if c[bit].Contains(id) {
			count |= 1 << bit
		}
	}
	return count
}

// withBit returns the messages whose numbers have a bit.
func (c *counts) withBit(bit int) *index.Set {
	for len(*c) <= bit {
		*c = append(*c, index.Set{})
	}
	return &(*c)[bit]
}

// put gives a number to a message that has none.
func (c *counts) put(id segment.MessageID, count uint32) {
	for bit := range bits.Len32(count) {
		if count&(1<<bit) != 0 {
			c.withBit(bit).Add(index.One(id))
		}
	}
}

// increment is long addition, for many messages at once.
func (c *counts) increment(ids index.Set) {
	for bit := 0; ids.Len() > 0 && bit < countBits; bit++ {
		set := c.withBit(bit)
		carry := ids.Common(set)
		set.AddSet(&ids)
		set.RemoveSet(&carry)
		ids = carry
	}
}

func (c counts) forget(ids *index.Set) {
	for bit := range c {
		c[bit].RemoveSet(ids)
	}
}

// above returns those of some messages whose numbers are above a limit.
func (c counts) above(limit uint64, ids *index.Set) (above index.Set) {
	if bits.Len64(limit) > len(c) {
		return above
	}
	// These have the limit's bits so far, from the highest down.
	tied := ids.Clone()
	for bit := len(c) - 1; bit >= 0; bit-- {
		withBit := tied.Common(&c[bit])
		if limit&(1<<bit) != 0 {
			tied = withBit
			continue
		}
		above.AddSet(&withBit)
		tied.RemoveSet(&withBit)
	}
	return above
}
