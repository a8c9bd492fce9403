package simfs

import (
	"cmp"
	"errors"
	"io"
	"syscall"

	"github.com/warrenmq/warren/internal/vfs"
)

const mapAlignment = 64 << 10

// handle keeps a node alive for an open file or a mapping. Its methods need the lock.
type handle struct {
	disk   *FS
	node   *node
	closed bool
}

func (s *FS) newHandle(n *node) handle {
	n.users++
	return handle{disk: s, node: n}
}

func (h *handle) fail(op string, err error) error {
	if err == nil {
		return nil
	}
	return pathError(op, h.node.path(), err)
}

// begin consults the hook, during which the handle may be closed.
func (h *handle) begin(kind OpKind) error {
	err := h.disk.consultHook(kind, h.node.path)
	if h.closed {
		err = syscall.EBADF
	}
	return h.fail(kind.String(), err)
}

func (h *handle) release(count *int) error {
	if h.closed {
		return h.fail("close", syscall.EBADF)
	}
	h.closed = true
	*count--
	h.node.users--
	h.disk.reclaim(h.node)
	return nil
}

type file struct {
	handle
	writable, holdsLock bool
}

func (s *FS) newFile(n *node, writable bool) *file {
	s.openFiles++
	return &file{handle: s.newHandle(n), writable: writable}
}

func (f *file) ReadAt(dst []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := f.begin(OpRead); err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, f.fail("read", syscall.EINVAL)
	}
	if n := f.node.visible.read(dst, offset); n < len(dst) {
		return n, io.EOF
	}
	return len(dst), nil
}

// checkChange refuses to change length bytes at offset if Linux would.
func (f *file) checkChange(offset int64, length int) error {
	switch {
	case f.closed || !f.writable:
		return syscall.EBADF
	case offset < 0:
		return syscall.EINVAL
	case offset > maxFileBytes-int64(length):
		return syscall.EFBIG
	}
	return nil
}

func (f *file) WriteAt(src []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	failure := f.begin(OpWrite)
	if err := f.checkChange(offset, len(src)); err != nil {
		return 0, f.fail("write", err)
	}
	if failure != nil {
		src = src[:f.disk.tornLength(len(src))]
	}
	before := f.node.visible.size
	if room := max(before+min(f.disk.free(), maxFileBytes)-offset, 0); int64(len(src)) > room {
		src, failure = src[:room], cmp.Or(failure, f.fail("write", errFull()))
	}
	f.node.write(src, offset, f.disk.tick())
	f.disk.used += f.node.visible.size - before
	return len(src), failure
}

// tornLength is how much a failed write stores. It favours none and all, which
// an even draw would rarely give.
func (s *FS) tornLength(length int) int {
	return [...]int{0, length, s.rng.IntN(length + 1), s.rng.IntN(length + 1)}[s.rng.IntN(4)]
}

func (f *file) Truncate(size int64) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := cmp.Or(f.begin(OpTruncate), f.fail("truncate", f.checkChange(size, 0))); err != nil {
		return err
	}
	growth := size - f.node.visible.size
	if growth > f.disk.free() {
		return f.fail("truncate", errFull())
	}
	f.node.record(edit{kind: truncated, stamp: f.disk.tick(), size: size})
	f.disk.used += growth
	return nil
}

func (f *file) Sync() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	began := f.disk.clock
	err := f.begin(OpSync)
	switch {
	case err == nil:
		f.node.sync(began)
	case errors.Is(err, ErrSkip):
		return nil
	case !f.closed:
		f.node.failSync(began, f.disk.rng)
	}
	return err
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return 0, f.fail("stat", syscall.EBADF)
	}
	return f.node.visible.size, nil
}

func (f *file) Map(offset int64, length int) (vfs.Mapping, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := f.begin(OpMap); err != nil {
		return nil, err
	}
	if offset < 0 || offset%mapAlignment != 0 || length <= 0 {
		return nil, f.fail("map", syscall.EINVAL)
	}
	f.disk.mappings++
	return &mapping{handle: f.disk.newHandle(f.node), start: offset, length: int64(length)}, nil
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.holdsLock {
		f.holdsLock, f.node.locked = false, false
	}
	return f.release(&f.disk.openFiles)
}

// Extend counts as a write of zeros.
func (f *file) Extend(size, more int64) error {
	_, err := f.WriteAt(make([]byte, more), size)
	return err
}
