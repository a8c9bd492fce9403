package field

import (
	"encoding/binary"
	"unicode/utf8"
)

// This file has the fixed-width fields that frames, field tables and message
// properties are made of: big-endian numbers, and strings that follow their length.

// maxShortString is the longest string that a one-byte length can announce.
const maxShortString = 255

// Octets lets one decoder serve both a frame's bytes and a string that holds a copy of them.
type Octets interface{ string | []byte }

// CutShort cuts s to fit a short string. It keeps a UTF-8 character whole,
// because some clients fail on a reply text that they cannot decode.
func CutShort[T Octets](s T) T {
	if len(s) <= maxShortString {
		return s
	}
	n := maxShortString
	for n > maxShortString-utf8.UTFMax+1 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// AppendShortString appends s, cut to fit, after a one-byte length.
func AppendShortString[T Octets](dst []byte, s T) []byte {
	s = CutShort(s)
	return append(append(dst, byte(len(s))), s...)
}

// AppendLongString appends s after a four-byte length.
func AppendLongString[T Octets](dst []byte, s T) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

// SplitString splits off a string whose length is in the first lengthBytes of src.
func SplitString[T Octets](src T, lengthBytes int) (s, rest T, ok bool) {
	if len(src) < lengthBytes {
		return s, rest, false
	}
	n := BigEndian(src[:lengthBytes])
	src = src[lengthBytes:]
	if n > uint64(len(src)) {
		return s, rest, false
	}
	return src[:n], src[n:], true
}

// BigEndian reads all of src as one number.
func BigEndian[T Octets](src T) (n uint64) {
	for i := range len(src) {
		n = n<<8 | uint64(src[i])
	}
	return n
}

// AppendBigEndian appends the low width bytes of n.
func AppendBigEndian(dst []byte, n uint64, width int) []byte {
	for i := width - 1; i >= 0; i-- {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}
