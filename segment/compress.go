package segment

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// The constructors fail only on bad options, and these are constant.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(MaxRecordBytes), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxRecordBytes), zstd.WithDecoderLowmem(true))
		return d
	})
)

// pays reports whether a saving is worth decompressing for: a quarter or more.
func pays(before, after int) bool { return after <= before-before/4 }

// compress replaces what follows the first keep bytes of r's payload, if that
// pays. The new payload is built in scratch, which is returned for reuse.
func (r *Record) compress(keep int, scratch []byte) []byte {
	scratch = encoder().EncodeAll(r.Payload[keep:], append(scratch[:0], r.Payload[:keep]...))
	if pays(len(r.Payload), len(scratch)) {
		r.Flags |= FlagCompressed
		r.Payload = scratch
	}
	return scratch
}

func (r *Record) expand(stored, scratch []byte) ([]byte, error) {
	if r.Flags&FlagCompressed == 0 {
		return stored, nil
	}
	plain, err := decoder().DecodeAll(stored, scratch[:0])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return plain, nil
}

// Compressible samples a file of the given size at a few places, and reports
// whether compressing it would pay.
func (f *File) Compressible(size int64) (bool, error) {
	const samples, sampleBytes = 4, 32 << 10
	sample := make([]byte, min(size/samples, sampleBytes))
	var packed []byte
	for i := range int64(samples) {
		if _, err := f.ReadAt(sample, size/samples*i); err != nil {
			return false, err
		}
		packed = encoder().EncodeAll(sample, packed)
	}
	return pays(samples*len(sample), len(packed)), nil
}
