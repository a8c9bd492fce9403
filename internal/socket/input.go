package socket

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	smallInputBytes = 2 << 10
	largeInputBytes = 256 << 10
	streamingBytes  = 32 << 10
)

var largeInputs = sync.Pool{New: func() any { return new([largeInputBytes]byte) }}

// Input is a read buffer that is small while the connection is quiet.
type Input struct {
	small      [smallInputBytes]byte
	large      *[largeInputBytes]byte
	start, end int
	// streaming says that the last read was so large that more is likely to follow.
	streaming bool
	// pinned keeps the buffer in place while a frame in it is half handled.
	pinned bool
	// grown tells other goroutines whether large is set.
	grown atomic.Bool
}

func (in *Input) buffer() []byte {
	if in.large != nil {
		return in.large[:]
	}
	return in.small[:]
}

// Unread returns the bytes not yet parsed. They stay in place until fill or shrink.
func (in *Input) Unread() []byte { return in.buffer()[in.start:in.end] }

// Skip drops bytes that have been parsed.
func (in *Input) Skip(n int) { in.start += n }

// fill reads once more, into the large buffer if the last read filled the small one.
func (in *Input) fill(src io.Reader) error {
	unread := in.Unread()
	if in.large == nil && in.end == smallInputBytes {
		in.large = largeInputs.Get().(*[largeInputBytes]byte)
		in.grown.Store(true)
	}
	in.start = 0
	in.end = copy(in.buffer(), unread)
	n, err := src.Read(in.buffer()[in.end:])
	in.end += n
	in.streaming = n >= streamingBytes
	if n > 0 {
		return nil
	}
	return err
}

// shrink gives up the large buffer, if what is unread fits in the small one.
func (in *Input) shrink() {
	unread := in.Unread()
	if in.large == nil || in.pinned || len(unread) >= smallInputBytes {
		return
	}
	in.start = 0
	in.end = copy(in.small[:], unread)
	largeInputs.Put(in.large)
	in.large = nil
	in.grown.Store(false)
}
