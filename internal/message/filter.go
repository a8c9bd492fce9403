package message

import (
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/field"
)

// filterHeader has the value by which a stream's readers pick messages.
const filterHeader = "x-stream-filter-value"

func filterValueIn(table []byte) (string, bool) {
	value, _ := FindField(table, filterHeader)
	return value.AsString()
}

func filterHashIn(table []byte) uint16 {
	if len(table) == 0 {
		return 0
	}
	value, present := filterValueIn(table)
	if !present {
		return 0
	}
	return hashOfFilterValue(value)
}

// filterTable returns the table that has a message's filter value, if it has one.
func (m *Message) filterTable() []byte {
	if _, _, isHidden := findEncoded(m.Hidden, filterHeader); isHidden {
		return m.Hidden
	}
	return m.View().Headers
}

// FindFilterHash sets FilterHash on a message from another store.
func (m *Message) FindFilterHash() { m.FilterHash = filterHashIn(m.filterTable()) }

// SetFilterValue gives a message one that is not among its properties. It reuses the space of the last.
func (m *Message) SetFilterValue(value []byte) {
	m.Hidden = field.AppendShortString(m.Hidden[:0], filterHeader)
	m.Hidden = field.AppendLongString(append(m.Hidden, byte(KindString)), value)
	m.FilterHash = hashOfFilterValue(string(value))
}

// hashOfFilterValue is stored, and is never zero.
func hashOfFilterValue(value string) uint16 {
	return uint16(xxhash.Sum64String(value)%math.MaxUint16) + 1
}

// FilterBits is a Bloom filter of some messages' filter hashes. Its top bit stands for those that have none.
type FilterBits uint64

const valueBits = 63

// BitsOf returns those of one message.
func BitsOf(filterHash uint16) FilterBits {
	if filterHash == 0 {
		return 1 << valueBits
	}
	return 1<<(filterHash%valueBits) | 1<<(filterHash/valueBits%valueBits)
}

// Filter picks the messages that have one of some filter values. With no values, it picks all.
type Filter struct {
	Values []string
	// Unfiltered also picks the messages that have no filter value.
	Unfiltered bool
}

// Matcher is a Filter that is ready for use.
type Matcher struct {
	values map[string]bool
	// wanted has the bits of each kind of message that it picks.
	wanted []FilterBits
}

// Compile returns nil for a filter that picks all.
func (f Filter) Compile() *Matcher {
	if len(f.Values) == 0 {
		return nil
	}
	m := &Matcher{values: map[string]bool{}}
	for _, value := range f.Values {
		m.values[value] = true
		m.wanted = append(m.wanted, BitsOf(hashOfFilterValue(value)))
	}
	if f.Unfiltered {
		m.wanted = append(m.wanted, BitsOf(0))
	}
	return m
}

// MayMatch is false only if it picks none of the messages that some bits stand for.
func (m *Matcher) MayMatch(bits FilterBits) bool {
	return slices.ContainsFunc(m.wanted, func(wanted FilterBits) bool { return bits&wanted == wanted })
}

// Matches is exact.
func (m *Matcher) Matches(stored *Message) bool {
	if !m.MayMatch(BitsOf(stored.FilterHash)) {
		return false
	}
	if stored.FilterHash == 0 {
		return true
	}
	value, _ := filterValueIn(stored.filterTable())
	return m.values[value]
}
