package amqptype

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{codeTrue}
	}
	return Value{codeFalse}
}

// Fixed returns a number of any kind from its bits.
func Fixed(kind Kind, bits uint64) Value { return AppendFixed(make([]byte, 0, 9), kind, bits) }

// AppendFixed appends what Fixed returns.
func AppendFixed(dst []byte, kind Kind, bits uint64) []byte {
	code := fullCodes[kind]
	return field.AppendBigEndian(append(dst, code), bits, fixedWidths[code>>4])
}

// Uint returns one in its shortest form.
func Uint(n uint32) Value { return AppendUint(make([]byte, 0, 5), n) }

// AppendUint appends what Uint returns.
func AppendUint(dst []byte, n uint32) []byte {
	switch {
	case n == 0:
		return append(dst, codeUint0)
	case n <= math.MaxUint8:
		return append(dst, codeSmallUint, byte(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, fullCodes[KindUint]), n)
}

// Ulong returns an unsigned 64-bit integer.
func Ulong(n uint64) Value { return Fixed(KindUlong, n) }

// Timestamp returns a time in Unix milliseconds.
func Timestamp(millis int64) Value { return Fixed(KindTimestamp, uint64(millis)) }

// UUID returns one.
func UUID(id [16]byte) Value { return append(Value{fullCodes[KindUUID]}, id[:]...) }

// String returns one. Bytes that are not UTF-8, which would stop a peer's decoder, are replaced.
func String(text string) Value { return sized(KindString, strings.ToValidUTF8(text, "\uFFFD")) }

// Symbol returns one.
func Symbol(text string) Value { return sized(KindSymbol, strings.ToValidUTF8(text, "?")) }

// Binary returns one.
func Binary[T field.Octets](contents T) Value { return sized(KindBinary, contents) }

func sized[T field.Octets](kind Kind, contents T) Value {
	return append(AppendSize(make([]byte, 0, 5+len(contents)), kind, len(contents), false), contents...)
}

// AppendSize appends the constructor and the size of a value that has one. It takes the short form if it can, unless long is set.
func AppendSize(dst []byte, kind Kind, size int, long bool) []byte {
	if size <= math.MaxUint8 && !long {
		return append(dst, fullCodes[kind]-shortForm, byte(size))
	}
	return binary.BigEndian.AppendUint32(append(dst, fullCodes[kind]), uint32(size))
}

// IsLong reports whether a constructor's size takes four bytes.
func IsLong(constructor byte) bool { return sizeWidths[constructor>>4] == 4 }

// List returns one.
func List(items ...Value) Value { return compound(KindList, items) }

// Map returns one, given each key and then its value.
func Map(items ...Value) Value { return compound(KindMap, items) }

func compound(kind Kind, items []Value) Value {
	size := 0
	for _, item := range items {
		size += max(len(item), 1)
	}
	v := make([]byte, 0, 9+size)
	if size < math.MaxUint8 {
		v = append(AppendSize(v, kind, 1+size, false), byte(len(items)))
	} else {
		v = binary.BigEndian.AppendUint32(AppendSize(v, kind, 4+size, true), uint32(len(items)))
	}
	for _, item := range items {
		if len(item) == 0 {
			v = append(v, codeNull)
		}
		v = append(v, item...)
	}
	return v
}

// Array returns one of strings, of symbols or of maps.
func Array(kind Kind, elements ...Value) Value {
	contents := append(binary.BigEndian.AppendUint32(nil, uint32(len(elements))), fullCodes[kind])
	for _, element := range elements {
		own := element.Contents()
		if kind == KindMap {
			count, items, _ := splitCount(element[0], own)
			own = append(binary.BigEndian.AppendUint32(nil, uint32(count)), items...)
		}
		contents = field.AppendLongString(contents, own)
	}
	return append(AppendSize(nil, KindArray, len(contents), true), contents...)
}

// Symbols returns an array of them, or null for none.
func Symbols(names ...string) Value {
	if len(names) == 0 {
		return nil
	}
	symbols := make([]Value, len(names))
	for i, name := range names {
		symbols[i] = Symbol(name)
	}
	return Array(KindSymbol, symbols...)
}

// Describe gives a value a descriptor.
func Describe(descriptor, v Value) Value {
	if len(v) == 0 {
		v = Value{codeNull}
	}
	return slices.Concat(Value{codeDescribed}, descriptor, v)
}

// Numbered is Describe for one of the protocol's own types.
func Numbered(code uint8, v Value) Value { return Describe(Value{codeSmallUlong, code}, v) }

// Composite returns one of the protocol's own lists of fields, without the nulls at its end.
func Composite(code uint8, fields ...Value) Value {
	for len(fields) > 0 && fields[len(fields)-1].IsNull() {
		fields = fields[:len(fields)-1]
	}
	return Numbered(code, List(fields...))
}
