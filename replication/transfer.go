package replication

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

const (
	// defaultBatchSize is how many messages one fetch asks for, unless the plan says. maxBatchSize bounds that.
	defaultBatchSize = 4096
	maxBatchSize     = 1 << 16
	// maxFetchBytes ends a block early, though one larger message may pass it. A link reuses buffers of up to 1 MiB.
	maxFetchBytes = 768 << 10
	// blocksAhead keeps the network busy while a file is synced and the next begun.
	blocksAhead = 8

	fetchTimeout = time.Minute
	// maxFileTime ends a file early, so that a slow catch-up shows progress and keeps it.
	maxFileTime = 500 * time.Millisecond
)

// transfer fetches from one node all that it has of some missing messages, and takes those out of the set.
type transfer struct {
	env       *env
	limits    *limits
	stats     *syncStats
	state     *LogState
	source    string
	batchSize int
	// asOf is an index that the source must have committed, for the IDs to mean the same messages there.
	asOf    uint64
	missing *index.Set
	// wanted reports whether to go on.
	wanted func(*position) bool

	started time.Time
	count   uint64
}

// run keeps a block on the network while the one before is written.
func (t *transfer) run() error {
	if !t.env.peers.inContact(t.source) {
		return errors.New("a member is not in contact")
	}
	t.started = time.Now()
	select {
	case t.limits.fetches <- struct{}{}:
		defer func() { <-t.limits.fetches }()
	case <-t.env.ctx.Done():
		return t.env.ctx.Err()
	}
	group, ctx := errgroup.WithContext(t.env.ctx)
	blocks, wanted := make(chan []byte, blocksAhead), t.missing.Clone()
	var requestErr error
	group.Go(func() error {
		defer close(blocks)
		requestErr = t.request(ctx, &wanted, blocks)
		return nil // What has arrived is still written.
	})
	group.Go(func() error {
		for block := range blocks {
			if err := t.storeFile(block, blocks); err != nil {
				return err
			}
		}
		return nil
	})
	storeErr := group.Wait()
	return errors.Join(storeErr, requestErr)
}

func (t *transfer) request(ctx context.Context, wanted *index.Set, blocks chan<- []byte) error {
	size := uint64(min(cmp.Or(t.batchSize, defaultBatchSize), maxBatchSize))
	var from segment.MessageID
	for {
		batch, at := wanted.Take(from, size), t.state.position()
		if batch.Len() == 0 || at.missing == 0 {
			return nil
		}
		if t.state.Err() != nil || !t.wanted(&at) {
			return errors.New("it was cancelled")
		}
		block, next, err := t.fetch(ctx, &batch)
		if err != nil {
			return err
		}
		if next <= from {
			return field.ErrMalformed
		}
		from = next
		if len(block) == 0 {
			continue
		}
		select {
		case blocks <- block:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fetch returns a block with some of a batch's messages, and the ID at which the source stopped.
func (t *transfer) fetch(ctx context.Context, batch *index.Set) (block []byte, next segment.MessageID, err error) {
	limiter, maxBytes := t.limits.fetchRate, maxFetchBytes
	if limiter != nil {
		maxBytes = limiter.Burst()
	}
	calling, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	reply, err := t.env.peers.to(t.source).Call(calling, fetchCall, func(dst []byte) []byte {
		dst = field.AppendBytes(dst, t.env.id[:])
		dst = field.AppendNumbers(dst, t.asOf, uint64(maxBytes))
		return batch.AppendTo(dst)
	})
	if err != nil {
		return nil, 0, err
	}
	if err = t.countReceived(ctx, len(reply)); err != nil {
		return nil, 0, err
	}
	return unpackBlock(reply)
}

// storeFile writes blocks into one file, until it is full or has taken a while. A crash loses only that file.
func (t *transfer) storeFile(block []byte, more <-chan []byte) error {
	var stored index.Set
	var failure error
	var batch segment.Batch
	defer batch.Reset()
	err := t.env.storage.Import(func(yield func(segment.MessageID, *segment.Batch) bool) {
		size, begun := 0, time.Now()
		for open := true; open; block, open = <-more {
			r := field.Reader{Rest: block}
			for r.More() {
				var run index.Run
				run, failure = t.readBatch(&r, &batch, &stored)
				if failure == nil && batch.Filed() {
					failure = t.attachBody(&batch, run.First)
					size += int(batch.BodyBytes)
				}
				if errors.Is(failure, bodytransfer.ErrUnavailable) {
					failure = nil
					continue // It stays missing, and another member may have it.
				}
				if failure != nil || !yield(run.First, &batch) {
					return
				}
				stored.Add(run)
				t.count += run.Len()
			}
			t.stats.rate.Store(math.Float64bits(float64(t.count) / time.Since(t.started).Seconds()))
			size += len(block)
			if int64(size) >= t.limits.fileBytes || time.Since(begun) > maxFileTime {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	t.missing.RemoveSet(&stored)
	t.stats.fetched.Add(stored.Len())
	return failure
}

// attachBody pulls the body that a filed batch names.
func (t *transfer) attachBody(batch *segment.Batch, id segment.MessageID) error {
	if err := t.countReceived(t.env.ctx, int(batch.BodyBytes)); err != nil {
		return err
	}
	incoming, err := t.env.obtainBody(t.source, id, batch.Large().Reference)
	if err == nil {
		batch.Attach(incoming)
	}
	return err
}

// countReceived waits for as long as the limit on the rate asks.
func (t *transfer) countReceived(ctx context.Context, bytes int) error {
	t.stats.receivedBytes.Add(uint64(bytes))
	limiter := t.limits.fetchRate
	for ; limiter != nil && bytes > 0; bytes -= limiter.Burst() {
		if err := limiter.WaitN(ctx, min(bytes, limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}

// readBatch reads a block's next batch, whose messages must be missing and come after those stored so far.
func (t *transfer) readBatch(r *field.Reader, batch *segment.Batch, stored *index.Set) (index.Run, error) {
	first := segment.MessageID(r.Number())
	if err := batch.Decode(r.Bytes()); err != nil {
		return index.Run{}, err
	}
	run := index.Run{First: first, Next: first + segment.MessageID(batch.Len())}
	last, some := stored.Last()
	if run.Len() == 0 || some && first <= last || t.missing.CountWithin(run) != run.Len() {
		return run, errors.New("a peer sent messages that were not asked for")
	}
	return run, nil
}
