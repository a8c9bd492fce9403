package wire

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"
)

const maxShortString = 255

var errTruncated = errors.New("truncated")

// octets lets one decoder serve both a frame's bytes and a Value's copy of them.
type octets interface{ string | []byte }

// cutShort cuts s to fit a short string. It keeps a UTF-8 character whole,
// because some clients fail on a reply text that they cannot decode.
func cutShort[T octets](s T) T {
	if len(s) <= maxShortString {
		return s
	}
	n := maxShortString
	for n > maxShortString-utf8.UTFMax+1 && s[n]&0xC0 == 0x80 {
		n--
	}
	return s[:n]
}

func appendShortString[T octets](dst []byte, s T) []byte {
	s = cutShort(s)
	return append(append(dst, byte(len(s))), s...)
}

func appendLongString[T octets](dst []byte, s T) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

// splitString splits off a string whose length is in the first lengthBytes of src.
func splitString[T octets](src T, lengthBytes int) (s, rest T, ok bool) {
	if len(src) < lengthBytes {
		return s, rest, false
	}
	n := bigEndian(src[:lengthBytes])
	src = src[lengthBytes:]
	if n > uint64(len(src)) {
		return s, rest, false
	}
	return src[:n], src[n:], true
}

func bigEndian[T octets](src T) (n uint64) {
	for i := range len(src) {
		n = n<<8 | uint64(src[i])
	}
	return n
}

func appendBigEndian(dst []byte, n uint64, width int) []byte {
	for i := width - 1; i >= 0; i-- {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

// patchLength writes, into the four bytes before start, the length of dst[start:].
func patchLength(dst []byte, start int) {
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
}

func boolByte(b bool) byte {
	if b {
		return 1
	}
	return 0
}
