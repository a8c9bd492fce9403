package segment

import (
	"io"
	"sync"

	"github.com/warrenmq/warren/internal/vfs"
)

// blockBytes is the unit in which file systems give out space.
const blockBytes = 4 << 10

// heldTail is a file's last few records, which it has yet to be sent. With
// many busy logs, a system call for each small record would cost more than all
// else, and it is the journal's copy that makes them durable anyway.
//
// They end within the block that the file ends in, so writing them needs no more space.
// They are written before any other use of the file but a read, and kept until that succeeds.
type heldTail struct {
	mu    sync.Mutex
	at    int64
	bytes []byte
}

// append adds a record, whose bytes are raw and then rest, at the file's end. It may hold them back if allowed to.
func (f *File) append(raw, rest []byte, offset int64, mayHold bool) error {
	t := &f.held
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.bytes) == 0 {
		t.at = offset
	}
	if mayHold && (t.at-1)/blockBytes == (offset+int64(len(raw)+len(rest))-1)/blockBytes {
		if t.bytes == nil {
			t.bytes = make([]byte, 0, blockBytes)
		}
		t.bytes = append(append(t.bytes, raw...), rest...)
		return nil
	}
	return f.withHandle(func(handle vfs.File) error { return t.write(handle, raw, rest, mayHold) })
}

// write writes what is held, and then raw and rest. The caller has the lock.
func (t *heldTail) write(handle vfs.File, raw, rest []byte, keepBuffer bool) (err error) {
	parts, at := [...][]byte{t.bytes, raw, rest}, t.at
	if len(raw)+len(rest) <= blockBytes {
		parts = [...][]byte{append(append(t.bytes, raw...), rest...), nil, nil}
	}
	for _, part := range parts {
		if len(part) > 0 && err == nil {
			_, err = handle.WriteAt(part, at)
			at += int64(len(part))
		}
	}
	if err == nil && keepBuffer {
		t.bytes = t.bytes[:0]
	} else if err == nil {
		t.bytes = nil
	}
	return err
}

func (t *heldTail) flush(handle vfs.File) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.write(handle, nil, nil, false)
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
