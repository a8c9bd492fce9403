package wire

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxBatchBytes bounds a sub-batch once it is decompressed.
const MaxBatchBytes = 32 << 20

// The ways in which a sub-batch is compressed.
const (
	uncompressed = iota
	withGzip
	withSnappy
	withLZ4
	withZstd
)

// Entry is one of a publish: a message, or a sub-batch of them under one ID.
type Entry struct {
	ID uint64
	// Filter is nil if it has no filter value.
	Filter []byte
	Data   []byte

	// The rest is for a sub-batch. Size is that of its messages with their sizes.
	IsBatch     bool
	Count, Size int
	compression uint8
}

// Read replaces the entry with the next of a publish of some version.
func (e *Entry) Read(r *Reader, version uint16) {
	*e = Entry{ID: r.U64()}
	if version > 1 {
		if size := int16(r.U16()); size >= 0 {
			e.Filter = r.Take(int(size))
		}
	}
	const batchBit = 0x80
	if e.IsBatch = len(r.Rest) > 0 && r.Rest[0]&batchBit != 0; e.IsBatch {
		e.compression, e.Count, e.Size = r.U8()&^batchBit>>4, int(r.U16()), int(r.U32())
	}
	e.Data = r.Take(int(r.U32()))
}

// Messages returns a sub-batch's, or an error if they are not what it says. It takes memory as bytes come out, never on its word.
func (e *Entry) Messages() ([][]byte, error) {
	if e.Size > MaxBatchBytes || e.Size < 0 || e.Count == 0 {
		return nil, Errorf(FrameTooLarge, "a sub-batch has %d messages of %d bytes, and needs at least one, of at most %d in all", e.Count, e.Size, MaxBatchBytes)
	}
	plain, err := e.decompress()
	if err != nil {
		return nil, Errorf(UnknownFrame, "decompressing a sub-batch: %v", err)
	}
	r, messages := Reader{Rest: plain}, make([][]byte, 0, min(e.Count, len(plain)))
	for len(r.Rest) > 0 && len(messages) < e.Count {
		messages = append(messages, r.Take(int(r.U32())))
	}
	if r.short || len(r.Rest) > 0 || len(messages) != e.Count {
		return nil, Errorf(UnknownFrame, "a sub-batch does not have the %d messages of %d bytes that it says", e.Count, e.Size)
	}
	return messages, nil
}

// Decoders have large buffers, so they are used again.
var (
	gzipReaders   = sync.Pool{New: func() any { return new(gzip.Reader) }}
	snappyReaders = sync.Pool{New: func() any { return snappy.NewReader(nil) }}
	lz4Readers    = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	zstdReaders   = sync.Pool{New: func() any {
		// It fails only for bad options. With a concurrency of 1 it has no goroutine, and needs no Close.
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxBatchBytes))
		return decoder
	}}
)

func (e *Entry) decompress() (plain []byte, err error) {
	var decoder io.Reader
	switch src := bytes.NewReader(e.Data); e.compression {
	case uncompressed:
		return e.Data, nil
	case withGzip:
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		decoder, err = r, r.Reset(src)
	case withSnappy:
		r := snappyReaders.Get().(*snappy.Reader)
		defer snappyReaders.Put(r)
		r.Reset(src)
		decoder = r
	case withLZ4:
		r := lz4Readers.Get().(*lz4.Reader)
		defer lz4Readers.Put(r)
		r.Reset(src)
		decoder = r
	case withZstd:
		r := zstdReaders.Get().(*zstd.Decoder)
		defer zstdReaders.Put(r)
		decoder, err = r, r.Reset(src)
	default:
		err = fmt.Errorf("compression %d is none of gzip, snappy, lz4 and zstd", e.compression)
	}
	if err != nil {
		return nil, err
	}
	plain, err = io.ReadAll(io.LimitReader(decoder, int64(e.Size)+1))
	if len(plain) > e.Size {
		return nil, fmt.Errorf("it has more than the %d bytes that it says", e.Size)
	}
	return plain, err
}
