package parity

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/reedsolomon"
)

const (
	shardBytes = 1 << 10
	parityRows = 2
	// blockBytes is the unit in which file systems give out space.
	blockBytes = 4 << 10

	magic   = "WARRENPR"
	version = 1
	// HeaderBytes is the size of the part that is written last, as it vouches for the rest.
	HeaderBytes = 36
	sumBytes    = 4
	// maxRows is the most that a code over bytes can have, besides its parity.
	maxRows = 256 - parityRows
)

var (
	// ErrMalformed reports a parity file that is damaged, or another file's.
	ErrMalformed = errors.New("the parity is damaged")
	// ErrUnfinished is the ErrMalformed of one that has yet to get its header.
	ErrUnfinished = fmt.Errorf("%w: it was never finished", ErrMalformed)
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func sum(raw []byte) uint32 { return crc32.Checksum(raw, castagnoli) }

// layout is the shape of the code for some number of bytes.
type layout struct {
	length        int64
	rows, columns int
}

func layoutFor(length int64) layout {
	shards := divideUp(int(length), shardBytes)
	budget := max(2*blockBytes, int(length*3/100)/blockBytes*blockBytes)
	// The last row may be short by a shard for each column, and those have checksums too.
	columnBytes := parityRows*(shardBytes+sumBytes) + sumBytes
	columns := (budget - HeaderBytes - sumBytes - shards*sumBytes) / columnBytes
	columns = min(columns, divideUp(shards, parityRows))
	return layout{length: length, rows: divideUp(shards, columns), columns: columns}
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func (l layout) rowBytes() int { return l.columns * shardBytes }

// tableBytes is the size of every shard's checksum, and of one over those.
func (l layout) tableBytes() int { return ((l.rows+parityRows)*l.columns + 1) * sumBytes }

func (l layout) fileBytes() int { return HeaderBytes + l.tableBytes() + parityRows*l.rowBytes() }

// extent returns where a shard starts in the protected file, and how many of its bytes are not padding.
func (l layout) extent(row, column int) (offset int64, size int) {
	offset = int64(row*l.columns+column) * shardBytes
	return offset, int(min(shardBytes, max(0, l.length-offset)))
}

func (l layout) newCode() (reedsolomon.Encoder, error) {
	return reedsolomon.New(l.rows, parityRows,
		reedsolomon.WithCauchyMatrix(), reedsolomon.WithMaxGoroutines(1), reedsolomon.WithInversionCache(false))
}

func (l layout) appendHeader(dst []byte, seed uint64) []byte {
	dst = le.AppendUint32(append(dst, magic...), version)
	dst = le.AppendUint32(dst, uint32(l.columns))
	dst = le.AppendUint64(dst, seed)
	dst = le.AppendUint64(dst, uint64(l.length))
	return le.AppendUint32(dst, sum(dst))
}

// stopsShort reports whether a header was never written, or only up to some byte, as by a write that failed.
func stopsShort(header []byte) bool {
	const summedBytes = HeaderBytes - sumBytes
	written, whole := bytes.TrimRight(header[summedBytes:], "\x00"), le.AppendUint32(nil, sum(header[:summedBytes]))
	return bytes.HasPrefix(whole, written) && !bytes.Equal(whole, header[summedBytes:])
}

// decodeHeader also checks the size of the parity file, which bounds what is allocated for it.
func decodeHeader(raw []byte, seed uint64, fileBytes int64) (layout, error) {
	intact := string(raw[:8]) == magic && le.Uint32(raw[32:]) == sum(raw[:32])
	if !intact || le.Uint32(raw[8:]) != version || le.Uint64(raw[16:]) != seed {
		return layout{}, ErrMalformed
	}
	columns, length := int64(le.Uint32(raw[12:])), int64(le.Uint64(raw[24:]))
	if columns == 0 || columns > fileBytes/shardBytes || length <= 0 || length > maxRows*columns*shardBytes {
		return layout{}, ErrMalformed
	}
	l := layout{length: length, columns: int(columns)}
	l.rows = divideUp(int(length), l.rowBytes())
	if int64(l.fileBytes()) != fileBytes {
		return layout{}, ErrMalformed
	}
	return l, nil
}
