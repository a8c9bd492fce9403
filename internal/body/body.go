package body

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// PieceBytes is the size of each piece but the last, and is the payload of a full record.
	PieceBytes = 256<<10 - 64
	// BufferBytes has room for a piece with its checksum and parity.
	BufferBytes = 264 << 10
	// InlineBytes is the largest body that is appended to a log, as that holds the queue's lock.
	InlineBytes = 2 << 20
)

// ErrCorrupt reports a piece that is not what was written.
var ErrCorrupt = errors.New("damaged record")

// Buffer holds a piece.
type Buffer [BufferBytes]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns a used one. Free follows.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Free has the buffer used again.
func (b *Buffer) Free() { buffers.Put(b) }

// Source is where a body's pieces are, when they are not in memory.
type Source interface {
	// Piece returns a verified piece of the given size. One from a disk is at the start of the buffer.
	Piece(number, size int, into *Buffer) ([]byte, error)
	Close()
}

// Body is a large body. Whoever is given one may use it for as long as the
// message that it came with, and calls Hold to keep it for longer.
type Body struct {
	Reference
	holds atomic.Int32
	// pieces has them all, or else is nil. Unless they are borrowed, they are buffers that the budget counts.
	pieces   [][]byte
	budget   *budget
	borrowed bool
	source   Source
}

// New returns a body that is read from a source, and closes that with its last hold. The caller has the first.
func New(reference Reference, source Source) *Body {
	b := &Body{Reference: reference, source: source}
	b.holds.Store(1)
	return b
}

// Of returns a body that borrows some bytes. It needs no Release.
func Of(whole []byte) *Body {
	b := New(Reference{Size: int64(len(whole))}, nil)
	b.pieces, b.borrowed = slices.Collect(slices.Chunk(whole, PieceBytes)), true
	return b
}

// Unreadable returns a body of which only the reference is known, and whose every piece fails for a reason. It needs no Release.
func Unreadable(reference Reference, reason error) *Body { return New(reference, failure{reason}) }

type failure struct{ reason error }

func (f failure) Piece(int, int, *Buffer) ([]byte, error) { return nil, f.reason }
func (failure) Close()                                    {}

// Err returns the reason of an Unreadable body.
func (b *Body) Err() error {
	unreadable, _ := b.source.(failure)
	return unreadable.reason
}

// InMemory reports whether reading it can neither wait nor fail.
func (b *Body) InMemory() bool { return b.pieces != nil }

// Hold returns the same body, or a copy if its bytes are borrowed, to last until Release. The body may be nil.
func (b *Body) Hold() *Body {
	switch {
	case b == nil:
	case b.borrowed:
		copied := Of(bytes.Join(b.pieces, nil))
		copied.borrowed = false
		return copied
	default:
		b.holds.Add(1)
	}
	return b
}

// TryHold is Hold for a body whose last hold may have been released, and reports whether it has not.
func (b *Body) TryHold() bool {
	for holds := b.holds.Load(); holds > 0; holds = b.holds.Load() {
		if b.holds.CompareAndSwap(holds, holds+1) {
			return true
		}
	}
	return false
}

// Release ends a hold. The body may be nil.
func (b *Body) Release() {
	if b == nil || b.holds.Add(-1) != 0 {
		return
	}
	if b.budget != nil {
		b.budget.free(b.pieces, b.Pieces())
	}
	if b.source != nil {
		b.source.Close()
	}
}

// Piece returns one, which is in the buffer unless the body is in memory.
func (b *Body) Piece(number int, into *Buffer) ([]byte, error) {
	if b.InMemory() {
		return b.pieces[number], nil
	}
	return b.source.Piece(number, b.PieceSize(number), into)
}

// All yields the pieces in order, and stops after an error. Each lasts until the next step.
func (b *Body) All() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var buffer *Buffer
		if !b.InMemory() {
			buffer = NewBuffer()
			defer buffer.Free()
		}
		for number := range b.Pieces() {
			piece, err := b.Piece(number, buffer)
			if !yield(piece, err) || err != nil {
				return
			}
		}
	}
}

// Prefix returns a copy of the body's first bytes, or of them all if it has fewer.
func (b *Body) Prefix(size int64) ([]byte, error) {
	prefix := make([]byte, 0, min(size, b.Size))
	for piece, err := range b.All() {
		if err != nil {
			return nil, err
		}
		prefix = append(prefix, piece[:min(len(piece), cap(prefix)-len(prefix))]...)
		if len(prefix) == cap(prefix) {
			break
		}
	}
	return prefix, nil
}

// Contains reports whether some text is in the body.
func (b *Body) Contains(text []byte) (bool, error) {
	var window []byte
	for piece, err := range b.All() {
		if err != nil {
			return false, err
		}
		window = append(window, piece...)
		if bytes.Contains(window, text) {
			return true, nil
		}
		// A match may begin in this piece and end in the next.
		window = append(window[:0], window[max(0, len(window)-len(text)):]...)
	}
	return false, nil
}
