package message

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// Value is a field value of any kind. It is immutable, and the zero Value is
// void. Compare with [Value.Equal]; == tells whether the encodings are the same.
type Value struct {
	kind     Kind   // Zero for void.
	bits     uint64 // The bytes of a fixed-width kind.
	contents string // The bytes of any other; arrays and tables stay encoded.
}

// Bool returns a boolean value.
func Bool(b bool) Value { return Value{kind: KindBool, bits: field.Flag(b)} }

// Int32 returns a signed 32-bit value.
func Int32(n int32) Value { return Value{kind: KindInt32, bits: uint64(uint32(n))} }

// Int64 returns a signed 64-bit value.
func Int64(n int64) Value { return Value{kind: KindInt64, bits: uint64(n)} }

// Float64 returns a double-precision value.
func Float64(f float64) Value { return Value{kind: KindFloat64, bits: math.Float64bits(f)} }

// String returns a long string value.
func String(s string) Value { return Value{kind: KindString, contents: s} }

// Bytes returns a byte array value that holds a copy of b.
func Bytes(b []byte) Value { return Value{kind: KindBytes, contents: string(b)} }

// Timestamp returns a time, in seconds since the Unix epoch.
func Timestamp(seconds uint64) Value { return Value{kind: KindTimestamp, bits: seconds} }

// Array returns an array of the items.
func Array(items ...Value) Value {
	var encoded []byte
	for _, item := range items {
		encoded = appendValue(encoded, item)
	}
	return Value{kind: KindArray, contents: string(encoded)}
}

// Nested returns a table as a value.
func Nested(t Table) Value { return Value{kind: KindTable, contents: string(AppendTable(nil, t))} }

// Void returns the value that stands for none.
func Void() Value { return Value{} }

// Kind returns the value's type byte.
func (v Value) Kind() Kind {
	if v.kind == 0 {
		return KindVoid
	}
	return v.kind
}

// TypeName returns RabbitMQ's name for the value's type, such as "signedint".
func (v Value) TypeName() string { return kinds[v.Kind()].name }

// AsBool returns a boolean.
func (v Value) AsBool() (b, ok bool) {
	ok = v.kind == KindBool
	return ok && v.bits != 0, ok
}

// AsInt returns an integer of any width.
func (v Value) AsInt() (int64, bool) {
	switch v.kind {
	case KindInt8:
		return int64(int8(v.bits)), true
	case KindInt16:
		return int64(int16(v.bits)), true
	case KindInt32:
		return int64(int32(v.bits)), true
	case KindUint8, KindUint16, KindUint32, KindInt64, KindSpecInt64:
		return int64(v.bits), true
	}
	return 0, false
}

// AsFloat returns a floating-point number of either width.
func (v Value) AsFloat() (float64, bool) {
	switch v.kind {
	case KindFloat32:
		return float64(math.Float32frombits(uint32(v.bits))), true
	case KindFloat64:
		return math.Float64frombits(v.bits), true
	}
	return 0, false
}

// AsString returns the contents of a long string or a byte array.
func (v Value) AsString() (string, bool) {
	if v.kind != KindString && v.kind != KindBytes {
		return "", false
	}
	return v.contents, true
}

// AsTimestamp returns a time, in seconds since the Unix epoch.
func (v Value) AsTimestamp() (uint64, bool) {
	if v.kind != KindTimestamp {
		return 0, false
	}
	return v.bits, true
}

// AsArray returns an array's items in a new slice.
func (v Value) AsArray() ([]Value, bool) {
	if v.kind != KindArray {
		return nil, false
	}
	return splitArray(v.contents), true
}

// AsTable returns a nested table's fields in a new Table.
func (v Value) AsTable() (Table, bool) {
	if v.kind != KindTable {
		return nil, false
	}
	return splitTable(v.contents), true
}

// Equal reports whether two values mean the same. It ignores the width of
// numbers and the order of fields, but an integer never equals a float.
func (v Value) Equal(other Value) bool {
	if v == other {
		return true
	}
	if a, ok := v.AsInt(); ok {
		b, ok := other.AsInt()
		return ok && a == b
	}
	if a, ok := v.AsFloat(); ok {
		b, ok := other.AsFloat()
		return ok && a == b
	}
	if v.kind != other.kind {
		return false
	}
	switch v.kind {
	case KindBool:
		return (v.bits != 0) == (other.bits != 0)
	case KindArray:
		return slices.EqualFunc(splitArray(v.contents), splitArray(other.contents), Value.Equal)
	case KindTable:
		return splitTable(v.contents).Equal(splitTable(other.contents))
	}
	return false
}

// String renders the value for an error text, with no quotes and no type.
func (v Value) String() string {
	if n, ok := v.AsInt(); ok {
		return strconv.FormatInt(n, 10)
	}
	if f, ok := v.AsFloat(); ok {
		return strconv.FormatFloat(f, 'g', -1, 8*kinds[v.kind].width)
	}
	switch v.kind {
	case KindBool:
		return strconv.FormatBool(v.bits != 0)
	case KindTimestamp:
		return strconv.FormatUint(v.bits, 10)
	case KindDecimal:
		scale, unscaled := v.bits>>32, uint32(v.bits)
		return strconv.FormatUint(uint64(unscaled), 10) + "e-" + strconv.FormatUint(scale, 10)
	case KindString, KindBytes:
		return v.contents
	case KindArray:
		return "[" + join(splitArray(v.contents), Value.String) + "]"
	case KindTable:
		return "{" + join(splitTable(v.contents), func(f Field) string { return f.Name + "=" + f.Value.String() }) + "}"
	}
	return "void"
}

func join[T Value | Field](items []T, render func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = render(item)
	}
	return strings.Join(parts, ",")
}

// Fixed returns a value of a fixed-width kind from its bytes, as a big-endian number.
func Fixed(kind Kind, bits uint64) Value { return Value{kind: kind, bits: bits} }

// Strings returns an array of them.
func Strings(texts []string) Value {
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = String(text)
	}
	return Array(items...)
}

// Texts returns a table of strings, given each one's name and then its value.
func Texts(pairs ...string) (t Table) {
	for i := 1; i < len(pairs); i += 2 {
		t = append(t, Field{Name: pairs[i-1], Value: String(pairs[i])})
	}
	return t
}

// As returns the same value as the type with a name, if that can hold it. A float is the nearest of its width.
func (v Value) As(typeName string) (converted Value, fits bool) {
	if v.TypeName() == typeName {
		return v, true
	}
	whole, isWhole := v.AsInt()
	if seconds, isTime := v.AsTimestamp(); isTime {
		whole, isWhole = int64(seconds), seconds <= math.MaxInt64
	}
	number, isNumber := v.AsFloat()
	if isWhole {
		number, isNumber = float64(whole), int64(float64(whole)) == whole
	}
	_, isText := v.AsString()
	switch kind := kindNamed(typeName); kind {
	case KindString, KindBytes:
		return Value{kind: kind, contents: v.contents}, isText
	case KindFloat32:
		return Fixed(kind, uint64(math.Float32bits(float32(number)))), isNumber && math.Abs(number) <= math.MaxFloat32
	case KindFloat64:
		return Float64(number), isNumber
	case KindTimestamp:
		return Timestamp(uint64(whole)), isWhole && whole >= 0
	default:
		converted = Fixed(kind, uint64(whole)&(math.MaxUint64>>(64-8*max(kinds[kind].width, 0))))
		again, isInt := converted.AsInt()
		return converted, isWhole && isInt && again == whole
	}
}

// kindNamed returns zero for an unknown name.
func kindNamed(name string) Kind {
	for kind := len(kinds) - 1; kind > 0; kind-- { // Of the two letters for a long, RabbitMQ's is the later.
		if kinds[kind].name == name {
			return Kind(kind)
		}
	}
	return 0
}
