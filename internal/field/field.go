// Package field writes and reads series of numbers and length-prefixed bytes.
package field

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that end inside a field.
var ErrMalformed = errors.New("malformed fields")

// AppendNumbers appends each as an unsigned varint.
func AppendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

// AppendBytes appends each with its length.
func AppendBytes[T ~string | ~[]byte](dst []byte, values ...T) []byte {
	for _, value := range values {
		dst = append(binary.AppendUvarint(dst, uint64(len(value))), value...)
	}
	return dst
}

// Flag is a boolean as a number.
func Flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// Reader reads fields in turn. After a malformed one all are zero, and Err says so.
type Reader struct {
	Rest []byte
	bad  bool
}

// Number reads an unsigned varint.
func (r *Reader) Number() uint64 {
	value, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Rest, r.bad = nil, true
		return 0
	}
	r.Rest = r.Rest[size:]
	return value
}

// Flag reads what Flag gave.
func (r *Reader) Flag() bool { return r.Number() != 0 }

// Bytes reads a field, which aliases the input.
func (r *Reader) Bytes() []byte {
	size := r.Number()
	if size > uint64(len(r.Rest)) {
		r.Rest, r.bad = nil, true
		return nil
	}
	value := r.Rest[:size:size]
	r.Rest = r.Rest[size:]
	return value
}

// Text reads a field as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// More reports whether there is another field.
func (r *Reader) More() bool { return len(r.Rest) > 0 }

// Err is ErrMalformed if any field so far was.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// AppendSection appends a tag and a field. A series of sections is how a snapshot is stored.
func AppendSection(dst []byte, tag uint64, content []byte) []byte {
	return AppendBytes(AppendNumbers(dst, tag), content)
}
