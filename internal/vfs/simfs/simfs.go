// Package simfs is a seeded in-memory disk for tests. It implements vfs.FS,
// promises no more than that interface does, and can fail calls, fill up,
// damage bytes and lose power.
//
// Contents and names are each kept three ways: what is visible, what is
// durable, and a log of the changes between the two. A sync moves part of a
// log to the durable side; a power cut replays a seeded part of it onto a copy.
//
// All methods are safe for concurrent use. One seed and one order of calls
// give one result. Relative paths start at the root, and a file holds at most
// 4 GiB. Errors are *fs.PathError and wrap the errno that Linux gives.
package simfs

import (
	"io/fs"
	"math/rand/v2"
	"runtime"
	"sync"
	"syscall"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	defaultCapacity = 1 << 40
	maxFileBytes    = 1 << 32
)

// FS is a simulated disk.
type FS struct {
	mu      sync.Mutex
	rng     *rand.Rand
	root    *node
	pending []nameChange // Unsynced, oldest first.
	clock   uint64       // Stamps changes, so that a sync knows which came before it.

	capacity, used      int64
	openFiles, mappings int

	hook       func(Op) error
	operations int
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty disk of 1 TiB on which only "/" exists.
func New(seed uint64) *FS {
	return &FS{rng: rand.New(rand.NewPCG(seed, 0)), root: newDir(), capacity: defaultCapacity}
}

// SetCapacity limits the sum of all files' sizes. Growth past it gives ENOSPC,
// after a write has stored what fits.
func (s *FS) SetCapacity(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacity = max(bytes, 0)
}

// FreeBytes implements vfs.FS.
func (s *FS) FreeBytes(dir string) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.find(dir); err != nil {
		return 0, pathError("statfs", dir, err)
	}
	return s.free(), nil
}

func (s *FS) free() int64 { return max(s.capacity-s.used, 0) }

func (s *FS) tick() uint64 {
	s.clock++
	return s.clock
}

// reclaim returns a file's space once it has no name and no user.
func (s *FS) reclaim(n *node) {
	if n.names == 0 && n.users == 0 {
		s.used -= n.visible.size
	}
}

// errFull is the error that vfs.IsFull knows on this platform.
func errFull() error {
	const windowsDiskFull = syscall.Errno(112)
	if runtime.GOOS == "windows" {
		return windowsDiskFull
	}
	return syscall.ENOSPC
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
