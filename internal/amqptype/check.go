package amqptype

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/field"
)

const (
	// MaxDepth is how deep lists, maps and arrays may nest, the outermost included.
	MaxDepth = 64
	// maxEmptyElements bounds an array whose elements take no bytes, such as one of nulls, and maxEmptyInAll those of all a value's arrays.
	maxEmptyElements, maxEmptyInAll = 255, 1024
)

var (
	// ErrTruncated reports bytes that end within a value.
	ErrTruncated    = errors.New("a value is cut short")
	errTooDeep      = fmt.Errorf("values are nested more than %d deep", MaxDepth)
	errCount        = errors.New("a list, a map or an array does not have the items that it counts")
	errTooManyEmpty = fmt.Errorf("arrays have more than %d elements that take no bytes", maxEmptyInAll)
)

// Measure reads the start of a value that is not described. It returns where the contents begin and end, which may be beyond src.
func Measure(src []byte) (start int, end int64, err error) {
	if len(src) == 0 {
		return 0, 0, ErrTruncated
	}
	start, end, err = measure(src[0], src[1:])
	return start + 1, end + 1, err
}

func measure(code byte, src []byte) (start int, end int64, err error) {
	switch width := sizeWidths[code>>4]; {
	case kinds[code] == KindUnknown || code == codeDescribed:
		return 0, 0, fmt.Errorf("no type has the constructor 0x%02x", code)
	case width == 0:
		return 0, int64(fixedWidths[code>>4]), nil
	case len(src) < width:
		return 0, 0, ErrTruncated
	case width == 1:
		return 1, 1 + int64(src[0]), nil
	}
	return 4, 4 + int64(binary.BigEndian.Uint32(src)), nil
}

// splitContents splits off what follows a constructor.
func splitContents(code byte, src []byte) (contents, rest []byte, err error) {
	start, end, err := measure(code, src)
	if err == nil && end > int64(len(src)) {
		err = ErrTruncated
	}
	if err != nil {
		return nil, nil, err
	}
	return src[start:end], src[end:], nil
}

// SplitDescriptor splits off the descriptor at the start of src. It is nil if the value there has none.
func SplitDescriptor(src []byte) (descriptor Value, rest []byte, err error) {
	if len(src) == 0 || src[0] != codeDescribed {
		return nil, src, nil
	}
	if len(src) == 1 {
		return nil, nil, ErrTruncated
	}
	if _, rest, err = splitContents(src[1], src[2:]); err != nil {
		return nil, nil, err
	}
	return src[1 : len(src)-len(rest)], rest, nil
}

// splitConstructor passes over any descriptors, and returns the constructor of the value that they describe.
func splitConstructor(src []byte) (code byte, rest []byte, err error) {
	for err == nil && len(src) > 0 && src[0] == codeDescribed {
		_, src, err = SplitDescriptor(src)
	}
	if err != nil || len(src) == 0 {
		return 0, nil, cmp.Or(err, ErrTruncated)
	}
	return src[0], src[1:], nil
}

// Split splits off the value at the start of src, without looking inside it.
func Split(src []byte) (v Value, rest []byte, err error) {
	code, rest, err := splitConstructor(src)
	if err == nil {
		_, rest, err = splitContents(code, rest)
	}
	if err != nil {
		return nil, nil, err
	}
	return src[:len(src)-len(rest)], rest, nil
}

// Check is Split that checks all that is inside the value.
func Check(src []byte) (v Value, rest []byte, err error) {
	code, rest, err := splitConstructor(src)
	if err == nil {
		rest, err = new(checker).checkContents(code, rest, 1)
	}
	if err != nil {
		return nil, nil, err
	}
	return src[:len(src)-len(rest)], rest, nil
}

// checker counts the elements so far that take no bytes. Whoever converts the value has work and memory for each.
type checker struct{ empty uint64 }

func (c *checker) checkContents(code byte, src []byte, depth int) (rest []byte, err error) {
	contents, rest, err := splitContents(code, src)
	kind := kinds[code]
	switch {
	case err != nil || kind < KindList || code == codeEmptyList:
		return rest, err
	case depth > MaxDepth:
		return nil, errTooDeep
	}
	count, items, counted := splitCount(code, contents)
	if !counted || kind == KindMap && count%2 != 0 {
		return nil, errCount
	}
	return rest, c.checkItems(items, count, kind == KindArray, depth+1)
}

func splitCount(code byte, contents []byte) (count uint64, items []byte, found bool) {
	width := sizeWidths[code>>4]
	if len(contents) < width {
		return 0, nil, false
	}
	return field.BigEndian(contents[:width]), contents[width:], true
}

// checkItems takes one constructor for all of an array's items, and one for each of a list's or a map's.
func (c *checker) checkItems(items []byte, count uint64, isArray bool, depth int) (err error) {
	var code byte
	if isArray && len(items) > 0 {
		code, items, err = splitConstructor(items)
	}
	if count > max(uint64(len(items)), maxEmptyElements) {
		return errCount
	}
	if isArray && len(items) == 0 {
		if c.empty += count; c.empty > maxEmptyInAll {
			return errTooManyEmpty
		}
	}
	for ; err == nil && count > 0; count-- {
		if !isArray {
			code, items, err = splitConstructor(items)
		}
		if err == nil {
			items, err = c.checkContents(code, items, depth)
		}
	}
	if err == nil && len(items) > 0 {
		return errCount
	}
	return err
}
