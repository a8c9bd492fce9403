package segment

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// FormatVersion is the newest file format that this code reads, and the one it writes.
const FormatVersion = 2

// ErrNewerFormat reports a file that a later release wrote.
var ErrNewerFormat = errors.New("written in a newer format than this release reads")

const (
	headerMagic      = "WARRENSG"
	headerFixedBytes = 52
	flagIndependent  = 1
	flagRecycled     = 2
	// Extension ends the name of every segment file.
	Extension = ".seg"
)

// Name is a file's name within its log. It holds the checksum seed, so reusing
// a file changes the seed in one atomic rename, and no damage inside loses it.
type Name struct {
	Number uint64
	// Generation counts how often the file has been rewritten.
	Generation uint32
	Seed       uint64
}

func newName(number uint64, generation uint32) Name {
	var seed [8]byte
	_, _ = rand.Read(seed[:]) // It never fails.
	return Name{Number: number, Generation: generation, Seed: le.Uint64(seed[:])}
}

// stem is the name without an extension.
func (n Name) stem() string { return strings.TrimSuffix(n.String(), Extension) }

func (n Name) String() string {
	var buffer [64]byte
	text := append(appendPadded(buffer[:0], n.Number, 10, 12), '-')
	text = append(appendPadded(text, uint64(n.Generation), 10, 4), '-')
	return string(append(appendPadded(text, n.Seed, 16, 16), Extension...))
}

func appendPadded(dst []byte, value uint64, base, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], value, base)
	return append(append(dst, "0000000000000000"[:max(0, width-len(digits))]...), digits...)
}

// ParseName reads what String wrote.
func ParseName(text string) (n Name, ok bool) {
	number, rest, _ := strings.Cut(strings.TrimSuffix(text, Extension), "-")
	generation, seed, _ := strings.Cut(rest, "-")
	// Whatever is malformed fails the comparison.
	n.Number, _ = strconv.ParseUint(number, 10, 64)
	n.Seed, _ = strconv.ParseUint(seed, 16, 64)
	rewrites, _ := strconv.ParseUint(generation, 10, 32)
	n.Generation = uint32(rewrites)
	return n, n.String() == text
}

// Header opens every file, twice.
type Header struct {
	Log  LogID
	Name Name
	// Independent says that recovery must not replay the previous file in order
	// to reach this one, as that file ended in a crash or a fault.
	Independent bool
	// recycled says that the file may have had another use, whose bytes follow its records.
	recycled bool
	// Descriptor says whose log this is, so that repair needs no metadata.
	Descriptor []byte
	// version is the format of a header that has been read.
	version uint32
}

// appendTo starts a file. Of stamp, the index, term, synced index and time count.
func (h Header) appendTo(dst []byte, stamp Record) []byte {
	payload := le.AppendUint32([]byte(headerMagic), FormatVersion)
	payload = append(payload, h.Log[:]...)
	payload = le.AppendUint64(payload, h.Name.Number)
	payload = le.AppendUint64(payload, h.Name.Seed)
	payload = le.AppendUint32(payload, h.Name.Generation)
	payload = append(payload, 0, 0, 0, 0)
	if h.Independent {
		payload[48] |= flagIndependent
	}
	if h.recycled {
		payload[48] |= flagRecycled
	}
	stamp.Kind, stamp.Payload = KindHeader, append(payload, h.Descriptor...)
	return appendRecord(appendRecord(dst, stamp, h.Name.Seed, 0), stamp, h.Name.Seed, 0)
}

// decodeHeader reads a header record's payload. The descriptor aliases it.
func decodeHeader(payload []byte) (Header, error) {
	if len(payload) < len(headerMagic)+4 || string(payload[:len(headerMagic)]) != headerMagic {
		return Header{}, ErrCorrupt
	}
	version := le.Uint32(payload[8:])
	if version > FormatVersion {
		return Header{}, fmt.Errorf("%w: version %d, not %d", ErrNewerFormat, version, FormatVersion)
	}
	if len(payload) < headerFixedBytes {
		return Header{}, ErrCorrupt
	}
	return Header{
		Log:         LogID(payload[12:28]),
		Name:        Name{Number: le.Uint64(payload[28:]), Seed: le.Uint64(payload[36:]), Generation: le.Uint32(payload[44:])},
		Independent: payload[48]&flagIndependent != 0,
		recycled:    payload[48]&flagRecycled != 0 || version == 1,
		Descriptor:  payload[headerFixedBytes:],
		version:     version,
	}, nil
}
