package replication

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/minio/minlz"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// exporter answers another replica's fetches, beside the queue and under none of its locks.
type exporter struct{ core *core }

func (e exporter) handleFetch(r *field.Reader) ([]byte, error) {
	asOf, maxBytes := r.Number(), min(r.Number(), maxFetchBytes)
	var wanted index.Set
	if err := errors.Join(r.Err(), wanted.Decode(r.Rest)); err != nil {
		return nil, err
	}
	state, err := e.core.open()
	if err != nil {
		return nil, err
	}
	// An entry that is not committed may have given the same IDs to other messages.
	if state == nil || !e.core.view().intact || !state.awaitCommitted(asOf, 2*stepInterval) {
		return nil, errors.New("the replica has not got that far")
	}
	buffer := sendBuffers.Get().(*[]byte)
	defer sendBuffers.Put(buffer)
	block := (*buffer)[:0]
	wanted = wanted.Take(0, maxBatchSize)
	var filedBytes uint64
	next, err := e.core.env.storage.Export(&wanted, func(first segment.MessageID, batch *segment.Batch) bool {
		block = field.AppendNumbers(block, uint64(first), uint64(batch.EncodedSize()))
		block = batch.AppendTo(block)
		if batch.Filed() {
			filedBytes += uint64(batch.BodyBytes)
		}
		return uint64(len(block))+filedBytes < maxBytes
	})
	if cap(block) <= 2*maxFetchBytes {
		*buffer = block
	}
	return packBlock(block, next), err
}

// A block is pairs of a first ID and a batch. It travels after the ID at which the
// source stopped, its checksum, and whether it is compressed.

func packBlock(block []byte, next segment.MessageID) []byte {
	payload, compressed := compressIfItPays(block)
	header := field.AppendNumbers(nil, uint64(next), xxhash.Sum64(block), field.Flag(compressed))
	return bytes.Join([][]byte{header, payload}, nil) // Unlike append, it does not clear the memory first.
}

func compressIfItPays(block []byte) (payload []byte, compressed bool) {
	const sampleBytes = 32 << 10
	sample := block[max(0, len(block)-sampleBytes):]
	if minlz.TryEncode(nil, sample, minlz.LevelFastest) == nil {
		return block, false
	}
	// It fails for a block over 8 MiB, which so bounds what a peer can make another expand.
	payload, err := minlz.Encode(nil, block, minlz.LevelFastest)
	if err != nil {
		return block, false
	}
	return payload, true
}

func unpackBlock(packed []byte) (block []byte, next segment.MessageID, err error) {
	r := field.Reader{Rest: packed}
	next, sum, compressed := segment.MessageID(r.Number()), r.Number(), r.Flag()
	block = r.Rest
	if compressed {
		if size, err := minlz.DecodedLen(block); err != nil || size > minlz.MaxBlockSize {
			return nil, 0, field.ErrMalformed
		}
		block, err = minlz.Decode(nil, block)
	}
	if err != nil || r.Err() != nil || xxhash.Sum64(block) != sum {
		return nil, 0, fmt.Errorf("a batch from a peer: %w", segment.ErrCorrupt)
	}
	return block, next, nil
}
