package proxy

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// maxKeptBytes bounds the unconfirmed batches that a node keeps for one queue, and so slows their publishers.
const maxKeptBytes = 8 << 20

// keptBatch is a copy of a batch, kept until its outcome is known.
type keptBatch struct {
	batch      segment.Batch
	persistent bool
	receipt    queue.Receipt
	since      time.Time
	// finished is guarded by its buffer's lock.
	finished bool
	// holds counts its users. It is reused once it has none.
	holds atomic.Int32
}

var keptBatches = sync.Pool{New: func() any { return new(keptBatch) }}

// size counts a filed body, which takes no memory, as one piece.
func (b *keptBatch) size() int64 {
	if b.batch.Filed() {
		return body.PieceBytes
	}
	return max(int64(b.batch.Size()), b.batch.BodyBytes)
}

func (b *keptBatch) hold() { b.holds.Add(1) }

func (b *keptBatch) release() {
	if b.holds.Add(-1) == 0 {
		b.batch.Reset()
		b.receipt = nil
		keptBatches.Put(b)
	}
}

// resendBuffer has the batches that a new leader would have to be sent, in order. The zero value is empty.
type resendBuffer struct {
	// drained is raised when a batch is finished.
	drained wake.Signal

	mu sync.Mutex
	// source is random, and names this buffer in the log.
	source, sequence uint64
	batches          []*keptBatch
	bytes            int64
}

// add numbers a copy of a batch, and returns it with a hold for the caller. Full says that the publisher should wait.
func (rb *resendBuffer) add(batch *segment.Batch, persistent bool, receipt queue.Receipt) (b *keptBatch, full bool) {
	b = keptBatches.Get().(*keptBatch)
	b.batch.CopyFrom(batch)
	b.persistent, b.receipt, b.since, b.finished = persistent, receipt, time.Now(), false
	b.holds.Store(2) // The other is the buffer's.

	rb.mu.Lock()
	defer rb.mu.Unlock()
	if rb.source == 0 {
		rb.source = rand.Uint64() | 1
	}
	rb.sequence += fsm.SequenceStep
	b.batch.Source, b.batch.Sequence = rb.source, rb.sequence
	rb.batches = append(rb.batches, b)
	rb.bytes += b.size()
	return b, rb.bytes > maxKeptBytes
}

func (rb *resendBuffer) isWaiting() bool {
	rb.mu.Lock()
	defer rb.mu.Unlock()
	return len(rb.batches) > 0
}

func (rb *resendBuffer) hasRoom() bool {
	rb.mu.Lock()
	defer rb.mu.Unlock()
	return rb.bytes <= maxKeptBytes
}

func (rb *resendBuffer) awaitRoom(ctx context.Context) {
	for drained := rb.drained.Next(); !rb.hasRoom(); drained = rb.drained.Next() {
		select {
		case <-drained:
		case <-ctx.Done():
			return
		}
	}
}

// holdAll returns the batches that have no outcome yet, each with a hold for the caller.
func (rb *resendBuffer) holdAll() (open []*keptBatch) {
	rb.mu.Lock()
	defer rb.mu.Unlock()
	for _, b := range rb.batches {
		if !b.finished {
			b.hold()
			open = append(open, b)
		}
	}
	return open
}

// finish reports a batch's outcome, unless that has been done. The caller has a hold on it.
func (rb *resendBuffer) finish(b *keptBatch, refused []int, err error) {
	if rb.remove(b) {
		rb.drained.Raise()
		report(b.receipt, refused, err)
	}
}

func (rb *resendBuffer) remove(b *keptBatch) (wasOpen bool) {
	rb.mu.Lock()
	defer rb.mu.Unlock()
	if b.finished {
		return false
	}
	b.finished = true
	rb.bytes -= b.size()
	for len(rb.batches) > 0 && rb.batches[0].finished {
		rb.batches[0].release()
		rb.batches[0] = nil
		rb.batches = rb.batches[1:]
	}
	return true
}

// abandon fails the batches that were published by a time.
func (rb *resendBuffer) abandon(publishedBy time.Time, err error) {
	for _, b := range rb.holdAll() {
		if !b.since.After(publishedBy) {
			rb.finish(b, nil, err)
		}
		b.release()
	}
}
