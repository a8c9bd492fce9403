package message

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/field"
)

// MaxTableDepth is how deep tables and arrays may nest, the outermost included.
const MaxTableDepth = 64

var (
	errTooDeep        = fmt.Errorf("tables and arrays are nested more than %d deep", MaxTableDepth)
	errTruncatedField = errors.New("truncated field")
)

// validateTable checks a table's contents, which exclude its 4-byte length.
func validateTable(raw []byte) error {
	if err := checkContents(raw, KindTable, 1); err != nil {
		return &MalformedError{Part: "table", Cause: err}
	}
	return nil
}

// DecodeTable decodes a table's contents. The result does not alias raw, and
// encodes to the same bytes.
func DecodeTable(raw []byte) (Table, error) {
	if err := validateTable(raw); err != nil {
		return nil, err
	}
	return splitTable(string(raw)), nil
}

// AppendTable appends a table's contents, without their length.
func AppendTable(dst []byte, t Table) []byte {
	for _, f := range t {
		dst = appendValue(field.AppendShortString(dst, f.Name), f.Value)
	}
	return dst
}

// FindField returns the first field of that name in a table's contents. It
// allocates only to copy a string, array or table that it found. A field that
// is malformed, or follows one that is, counts as absent.
func FindField(raw []byte, name string) (Value, bool) {
	kind, contents, found := findEncoded(raw, name)
	if !found || checkContents(contents, kind, 2) != nil {
		return Value{}, false
	}
	return newValue(kind, contents), true
}

// findEncoded is FindField that neither checks nor copies the value.
func findEncoded(raw []byte, name string) (kind Kind, contents []byte, found bool) {
	for len(raw) > 0 {
		fieldName, rest, _ := field.SplitString(raw, 1)
		kind, contents, rest, err := splitValue(rest)
		if err != nil {
			break
		}
		if string(fieldName) == name {
			return kind, contents, true
		}
		raw = rest
	}
	return 0, nil, false
}

func appendValue(dst []byte, v Value) []byte {
	dst = append(dst, byte(v.Kind()))
	if width := kinds[v.Kind()].width; width != lengthPrefixed {
		return field.AppendBigEndian(dst, v.bits, width)
	}
	return field.AppendLongString(dst, v.contents)
}

// splitValue splits off the value at the start of src without looking inside it.
func splitValue[T field.Octets](src T) (kind Kind, contents, rest T, err error) {
	if len(src) == 0 {
		return 0, contents, rest, errTruncatedField
	}
	kind, src = Kind(src[0]), src[1:]
	switch width := kinds[kind].width; {
	case kinds[kind].name == "":
		return 0, contents, rest, fmt.Errorf("unknown field type %q", byte(kind))
	case width == lengthPrefixed:
		if contents, rest, ok := field.SplitString(src, 4); ok {
			return kind, contents, rest, nil
		}
	case width <= len(src):
		return kind, src[:width], src[width:], nil
	}
	return 0, contents, rest, errTruncatedField
}

// checkContents checks everything inside a value that is depth levels down.
func checkContents(src []byte, container Kind, depth int) error {
	if container != KindTable && container != KindArray {
		return nil
	}
	if depth > MaxTableDepth {
		return errTooDeep
	}
	for len(src) > 0 {
		if container == KindTable {
			_, src, _ = field.SplitString(src, 1) // A truncated name leaves no value, which fails below.
		}
		kind, contents, rest, err := splitValue(src)
		if err == nil {
			err = checkContents(contents, kind, depth+1)
		}
		if err != nil {
			return err
		}
		src = rest
	}
	return nil
}

func newValue[T field.Octets](kind Kind, contents T) Value {
	switch {
	case kind == KindVoid:
		return Value{}
	case kinds[kind].width == lengthPrefixed:
		return Value{kind: kind, contents: string(contents)}
	}
	return Value{kind: kind, bits: field.BigEndian(contents)}
}

// splitTable decodes one level of contents that are known to be well formed.
func splitTable(src string) (t Table) {
	for len(src) > 0 {
		name, rest, _ := field.SplitString(src, 1)
		kind, contents, rest, _ := splitValue(rest)
		t, src = append(t, Field{name, newValue(kind, contents)}), rest
	}
	return t
}

// splitArray is splitTable for an array.
func splitArray(src string) (items []Value) {
	for len(src) > 0 {
		kind, contents, rest, _ := splitValue(src)
		items, src = append(items, newValue(kind, contents)), rest
	}
	return items
}
