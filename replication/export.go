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

// A parcel is pairs of a first ID and a batch. It travels after the ID at which the
// sender stopped, its checksum, and whether it is compressed.

func sealParcel(parcel []byte, next segment.MessageID) []byte {
	sealed := field.AppendNumbers(nil, uint64(next), xxhash.Sum64(parcel))
	const sampleBytes = 32 << 10
	if sample := parcel[max(0, len(parcel)-sampleBytes):]; minlz.TryEncode(nil, sample, minlz.LevelFastest) != nil {
		// It fails for a parcel over 8 MiB, which so bounds what a peer can make another expand.
		if packed, err := minlz.Encode(nil, parcel, minlz.LevelFastest); err == nil {
			return append(append(sealed, 1), packed...)
		}
	}
	return bytes.Join([][]byte{sealed, {0}, parcel}, nil) // It does not clear the memory first.
}

func openParcel(sealed []byte) (parcel []byte, next segment.MessageID, err error) {
	d := field.Reader{Rest: sealed}
	next, sum, compressed := segment.MessageID(d.Number()), d.Number(), d.Flag()
	if parcel = d.Rest; compressed {
		if size, err := minlz.DecodedLen(parcel); err != nil || size > minlz.MaxBlockSize {
			return nil, 0, field.ErrMalformed
		}
		parcel, err = minlz.Decode(nil, parcel)
	}
	if err != nil || d.Err() != nil || xxhash.Sum64(parcel) != sum {
		return nil, 0, fmt.Errorf("a batch from a peer: %w", segment.ErrCorrupt)
	}
	return parcel, next, nil
}

// export answers a fetch, beside the queue and under none of its locks.
func (r *Replica) export(d *field.Reader) ([]byte, error) {
	asOf, limit := d.Number(), min(d.Number(), maxFetchBytes)
	var wanted index.Set
	if err := errors.Join(d.Err(), index.DecodeRuns(d.Rest, wanted.Add)); err != nil {
		return nil, err
	}
	ledger, err := r.open()
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	_, whole := r.member()
	// An entry that is not committed may have given the same IDs to other messages.
	if r.mu.Unlock(); !whole || ledger == nil || !ledger.awaitCommitted(asOf, 2*tendInterval) {
		return nil, errors.New("the replica has not got that far")
	}
	buffer := appendBuffers.Get().(*[]byte)
	parcel := (*buffer)[:0]
	next, err := r.machine.Export(new(wanted.Take(0, maxBatchSize)), func(first segment.MessageID, batch *segment.Batch) bool {
		parcel = batch.AppendTo(field.AppendNumbers(parcel, uint64(first), uint64(batch.EncodedSize())))
		return uint64(len(parcel)) < limit
	})
	if cap(parcel) <= 2*maxFetchBytes {
		*buffer = parcel
	}
	defer appendBuffers.Put(buffer)
	return sealParcel(parcel, next), err
}
