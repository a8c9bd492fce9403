package segment

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	// blockBytes is the unit in which file systems give out space.
	blockBytes = 4 << 10
	// maxHeldBytes is where a system call costs little beside the copying.
	maxHeldBytes = 32 << 10
	// maxHeldBuffers bounds the files that hold more than a block.
	maxHeldBuffers = 1024
)

var heldBuffers = sync.Pool{New: func() any { return new([maxHeldBytes]byte) }}

// heldTail is a file's last few records, which it has yet to be sent. A system call for
// each small record would cost more than all else, so they wait for the next sync or,
// while the journal's copy is what makes them durable, for more of their kind.
//
// They end within space that the file has already, so writing them cannot fill the disk.
// They are written before any other use of the file but a read, and kept until that succeeds.
type heldTail struct {
	mu    sync.Mutex
	at    int64
	bytes []byte
	// large counts the store's tails that have a buffer of maxHeldBytes.
	large *atomic.Int32
}

// append adds a record, whose bytes are raw and then rest, at the file's end. It may hold them back if allowed to.
func (f *File) append(raw, rest []byte, offset int64, mayHold bool) error {
	t := &f.held
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.bytes) == 0 {
		t.at = offset
	}
	end := offset + int64(len(raw)+len(rest))
	inLastBlock := (t.at-1)/blockBytes == (end-1)/blockBytes
	hasSpace := inLastBlock || end <= f.extent.Load()
	if mayHold && hasSpace && t.reserve(end-t.at) {
		t.bytes = append(append(t.bytes, raw...), rest...)
		return nil
	}
	return f.withHandle(func(handle vfs.File) error {
		if !mayHold || end > f.extent.Load() || cap(t.bytes) < maxHeldBytes || end-offset > maxHeldBytes/2 {
			return t.write(handle, raw, rest)
		}
		// The buffer is full. The record starts the next, as it is about to be read.
		if _, err := handle.WriteAt(t.bytes, t.at); err != nil {
			return err
		}
		t.at, t.bytes = offset, append(append(t.bytes[:0], raw...), rest...)
		return nil
	})
}

// reserve makes room for so many bytes in all, and reports whether it could. The caller has the lock.
func (t *heldTail) reserve(size int64) bool {
	switch {
	case size <= int64(cap(t.bytes)):
	case size <= blockBytes:
		t.bytes = make([]byte, 0, blockBytes)
	case size > maxHeldBytes || t.large.Load() >= maxHeldBuffers:
		return false
	default:
		t.large.Add(1)
		t.bytes = append(heldBuffers.Get().(*[maxHeldBytes]byte)[:0], t.bytes...)
	}
	return true
}

// write writes what is held, and then raw and rest. The caller has the lock.
func (t *heldTail) write(handle vfs.File, raw, rest []byte) (err error) {
	const joinedBytes = maxHeldBytes / 2
	parts, at := [...][]byte{t.bytes, raw, rest}, t.at
	switch size := len(t.bytes) + len(raw) + len(rest); {
	case size <= cap(t.bytes):
		parts = [...][]byte{append(append(t.bytes, raw...), rest...), nil, nil}
	case len(rest) > 0 && len(raw)+len(rest) <= joinedBytes:
		joined := heldBuffers.Get().(*[maxHeldBytes]byte)
		defer heldBuffers.Put(joined)
		parts = [...][]byte{t.bytes, append(append(joined[:0], raw...), rest...), nil}
	}
	for _, part := range parts {
		if len(part) > 0 && err == nil {
			_, err = handle.WriteAt(part, at)
			at += int64(len(part))
		}
	}
	if err == nil {
		t.empty()
	}
	return err
}

// empty is called with the lock held.
func (t *heldTail) empty() {
	t.bytes = t.bytes[:0]
	if cap(t.bytes) == maxHeldBytes {
		t.large.Add(-1)
		heldBuffers.Put((*[maxHeldBytes]byte)(t.bytes[:maxHeldBytes]))
		t.bytes = nil
	}
}

// drop is for a file that is being deleted.
func (t *heldTail) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.empty()
}

func (t *heldTail) flush(handle vfs.File) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.write(handle, nil, nil)
}

// forgetBuffer gives up the memory of a file that holds nothing.
func (t *heldTail) forgetBuffer() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.bytes) == 0 {
		t.bytes = nil
	}
}

// copyTo fills as much of a read as it holds. It returns the length of the part before
// that, which the file has, and where in dst the held bytes end, or zero if it holds none of them.
func (t *heldTail) copyTo(dst []byte, offset int64) (before, end int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.bytes) == 0 || offset+int64(len(dst)) <= t.at || offset >= t.at+int64(len(t.bytes)) {
		return len(dst), 0
	}
	before = int(max(0, t.at-offset))
	return before, before + copy(dst[before:], t.bytes[max(0, offset-t.at):])
}

// ReadAt reads unverified bytes.
func (f *File) ReadAt(dst []byte, offset int64) (n int, err error) {
	before, end := f.held.copyTo(dst, offset)
	if before > 0 {
		err = f.withHandle(func(handle vfs.File) error {
			n, err = handle.ReadAt(dst[:before], offset)
			return err
		})
	}
	if n < before || end == 0 {
		return n, err
	} else if end < len(dst) {
		return end, io.EOF
	}
	return end, nil
}
