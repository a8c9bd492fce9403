package broker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/segment"
)

const (
	// smallBodyBytes is how much of any body may wait in memory.
	smallBodyBytes = segment.MaxRecordBytes
	// keptBodyBytes bounds the buffers that are reused.
	keptBodyBytes = 4 << 20
	// Larger bodies share maxBodyBudget, or a share of the memory limit if that is less.
	maxBodyBudget   = 128 << 20
	bodyBudgetShare = 8
	// readBackPatience keeps a publish to a queue that is slow from holding up those to other queues for long.
	readBackPatience = time.Second
)

var bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// bodyBudget bounds the memory of the bodies that a node is receiving. Were they to raise
// the memory alarm, it would stop the very reads that could end it.
type bodyBudget struct {
	disk   *segment.Store
	logger *slog.Logger
	bytes  int64
	// arriving is for those that are gathered in memory, and readBack for those that have come whole from a file.
	arriving, readBack *semaphore.Weighted
}

func newBodyBudget(options *Options, disk *segment.Store) *bodyBudget {
	bytes := int64(maxBodyBudget)
	if options.MemoryLimit > 0 {
		bytes = min(bytes, options.MemoryLimit/bodyBudgetShare)
	}
	return &bodyBudget{disk: disk, logger: options.Logger, bytes: bytes, arriving: semaphore.NewWeighted(bytes), readBack: semaphore.NewWeighted(bytes)}
}

// Body gathers one that arrives in parts: in memory while the node's budget has room, and otherwise in a file.
type Body struct {
	budget *bodyBudget
	size   int64
	// The file has the first bytes, whose checksum is in digest, and the buffer those after them.
	file      *segment.Scratch
	fileBytes int64
	digest    *xxhash.Digest
	buffer    *[]byte
	// staysInMemory says that it has room in the budget, or that the disk takes no more.
	staysInMemory bool
	// reserved is what it has of reservedIn.
	reserved   int64
	reservedIn *semaphore.Weighted
}

// NewBody returns an empty body, which is to have a size. Close follows.
func (b *Broker) NewBody(size int64) *Body {
	return &Body{budget: b.bodies, size: size, buffer: bodyBuffers.Get().(*[]byte)}
}

// Len is how much has arrived.
func (b *Body) Len() int64 { return b.fileBytes + int64(len(*b.buffer)) }

// Add takes the next part. Memory is taken as bytes arrive, never on the size's word alone.
func (b *Body) Add(part []byte) {
	if !b.staysInMemory && len(*b.buffer)+len(part) > smallBodyBytes {
		b.makeRoom()
	}
	gathered := *b.buffer
	if needed := int64(len(gathered) + len(part)); needed > int64(cap(gathered)) {
		gathered = append(make([]byte, 0, min(b.size, 4*needed)), gathered...)
	}
	*b.buffer = append(gathered, part...)
}

func (b *Body) makeRoom() {
	if b.file == nil && b.budget.arriving.TryAcquire(b.size) {
		b.staysInMemory, b.reserved, b.reservedIn = true, b.size, b.budget.arriving
		return
	}
	// A failing disk is the queue's to report, with a nack.
	b.staysInMemory = b.moveToFile() != nil
}

func (b *Body) moveToFile() (err error) {
	if b.file == nil {
		if b.file, err = b.budget.disk.NewScratch(); err != nil {
			return err
		}
		b.digest = xxhash.New()
	}
	if _, err = b.file.WriteAt(*b.buffer, b.fileBytes); err != nil {
		return err
	}
	_, _ = b.digest.Write(*b.buffer) // It never fails.
	b.fileBytes += int64(len(*b.buffer))
	*b.buffer = (*b.buffer)[:0]
	return nil
}

// Bytes returns the whole body, which lasts until Close.
func (b *Body) Bytes() ([]byte, error) {
	if b.fileBytes == 0 {
		return *b.buffer, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), readBackPatience)
	defer cancel()
	if share := min(b.size, b.budget.bytes); b.budget.readBack.Acquire(ctx, share) == nil {
		b.reserved, b.reservedIn = share, b.budget.readBack
	}
	whole := make([]byte, b.fileBytes, b.size)
	if _, err := b.file.ReadAt(whole, 0); err != nil {
		return nil, fmt.Errorf("reading a message back from the disk: %w", err)
	}
	if xxhash.Sum64(whole) != b.digest.Sum64() {
		return nil, fmt.Errorf("reading a message back from the disk: %w", segment.ErrCorrupt)
	}
	return append(whole, *b.buffer...), nil
}

// Close gives back its memory and its file.
func (b *Body) Close() {
	if b.reservedIn != nil {
		b.reservedIn.Release(b.reserved)
	}
	if b.file != nil {
		if err := b.file.Close(); err != nil {
			b.budget.logger.Warn("deleting a message's scratch file", "error", err)
		}
	}
	*b.buffer = (*b.buffer)[:0]
	if cap(*b.buffer) <= keptBodyBytes {
		bodyBuffers.Put(b.buffer)
	}
}
