package amqptype

import (
	"iter"
	"math"

	"github.com/warrenmq/warren/internal/field"
)

// Value is one encoded value. An empty one stands for null.
type Value []byte

// Kind returns its type.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return KindNull
	}
	return kinds[v[0]]
}

// IsNull reports whether it is null, or absent.
func (v Value) IsNull() bool { return v.Kind() == KindNull }

// Contents is its bytes without its constructor and size: those of a string, say, or a number's.
func (v Value) Contents() []byte {
	if len(v) == 0 {
		return nil
	}
	return v[min(1+sizeWidths[v[0]>>4], len(v)):]
}

// Bits is the contents of a number, in big-endian order.
func (v Value) Bits() uint64 { return field.BigEndian(v.Contents()) }

// IsTrue reports whether it is the boolean true.
func (v Value) IsTrue() bool { return v.Kind() == KindBool && (v[0] == codeTrue || v.Bits() != 0) }

// AsUint returns an unsigned integer of any width.
func (v Value) AsUint() (uint64, bool) {
	if kind := v.Kind(); kind < KindUbyte || kind > KindUlong {
		return 0, false
	}
	return v.Bits(), true
}

// AsInt returns an integer of any kind that fits, or a timestamp's Unix milliseconds.
func (v Value) AsInt() (int64, bool) {
	switch v.Kind() {
	case KindByte, KindShort, KindInt, KindLong, KindTimestamp:
		unused := 64 - 8*min(len(v.Contents()), 8)
		return int64(v.Bits()) << unused >> unused, true
	}
	n, isUnsigned := v.AsUint()
	return int64(n), isUnsigned && n <= math.MaxInt64
}

// AsFloat returns a floating-point number of either width.
func (v Value) AsFloat() (float64, bool) {
	switch v.Kind() {
	case KindFloat:
		return float64(math.Float32frombits(uint32(v.Bits()))), true
	case KindDouble:
		return math.Float64frombits(v.Bits()), true
	}
	return 0, false
}

// AsText returns the bytes of a string, a symbol or a binary.
func (v Value) AsText() ([]byte, bool) {
	if kind := v.Kind(); kind < KindBinary || kind > KindSymbol {
		return nil, false
	}
	return v.Contents(), true
}

// Text is AsText as a string, which is empty for any other kind.
func (v Value) Text() string {
	text, _ := v.AsText()
	return string(text)
}

// Described returns a described value's two parts. Any other has no descriptor.
func (v Value) Described() (descriptor, inner Value) {
	descriptor, inner, _ = SplitDescriptor(v) // Both are nil if it is malformed.
	return descriptor, inner
}

// Items reads a list's or a map's values in turn.
type Items struct{ rest []byte }

// Items returns those of a list or a map. Any other value has none.
func (v Value) Items() Items {
	if kind := v.Kind(); kind != KindList && kind != KindMap {
		return Items{}
	}
	_, items, _ := splitCount(v[0], v.Contents())
	return Items{items}
}

// Next returns nil after the last.
func (it *Items) Next() (v Value) {
	if len(it.rest) > 0 {
		v, it.rest, _ = Split(it.rest) // Both are nil if it is malformed.
	}
	return v
}

// Pairs yields a map's keys and values.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		items := v.Items()
		for key := items.Next(); key != nil && yield(key, items.Next()); {
			key = items.Next()
		}
	}
}

// Get returns what a map has for a key that is text, or nil.
func (v Value) Get(name string) Value {
	for key, value := range v.Pairs() {
		if text, isText := key.AsText(); isText && string(text) == name {
			return value
		}
	}
	return nil
}

// Elements returns the values of a list or an array. Any other value but null stands for a list of itself.
func (v Value) Elements() (elements []Value) {
	switch v.Kind() {
	case KindNull:
	case KindList:
		items := v.Items()
		for item := items.Next(); item != nil; item = items.Next() {
			elements = append(elements, item)
		}
	case KindArray:
		return v.arrayElements()
	default:
		return []Value{v}
	}
	return elements
}

// arrayElements gives each a copy of the constructor that they share, but not of any descriptor, which could be large.
func (v Value) arrayElements() (elements []Value) {
	count, items, _ := splitCount(v[0], v.Contents())
	code, items, err := splitConstructor(items)
	for count = min(count, max(uint64(len(items)), maxEmptyElements)); err == nil && count > 0; count-- {
		var rest []byte
		if _, rest, err = splitContents(code, items); err == nil {
			elements = append(elements, append(Value{code}, items[:len(items)-len(rest)]...))
		}
		items = rest
	}
	return elements
}

// Descriptors gives the numbers of the descriptors that a peer may send by name.
type Descriptors map[string]uint64

// Unknown is the number of no descriptor.
const Unknown = math.MaxUint64

// Code returns a descriptor's number, or Unknown.
func (d Descriptors) Code(descriptor Value) uint64 {
	if descriptor.Kind() == KindUlong {
		return descriptor.Bits()
	}
	if code, known := d[string(descriptor.Contents())]; known && descriptor.Kind() == KindSymbol {
		return code
	}
	return Unknown
}
