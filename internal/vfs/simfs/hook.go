package simfs

import (
	"errors"
	"fmt"
)

// ErrSkip, returned by a hook for OpSync or OpSyncDir, makes the call report
// success and do nothing. It fails any other call, as every error does.
var ErrSkip = errors.New("skip this sync")

// OpKind is a kind of disk operation.
type OpKind int

// The operations that a hook sees. Lock counts as OpOpen, and a mapping's
// ReadAt and Load as OpRead.
const (
	OpCreate OpKind = iota
	OpOpen
	OpRead
	OpWrite
	OpTruncate
	OpSync
	OpSyncDir
	OpRemove
	OpRename
	OpMkdir
	OpList
	OpMap
	OpLink
)

var opNames = [...]string{
	"create", "open", "read", "write", "truncate", "sync",
	"syncdir", "remove", "rename", "mkdir", "list", "map", "link",
}

// String returns the kind's name in lower case.
func (k OpKind) String() string {
	if k < 0 || int(k) >= len(opNames) {
		return fmt.Sprintf("OpKind(%d)", int(k))
	}
	return opNames[k]
}

// Op is an operation that is about to happen.
type Op struct {
	Kind OpKind
	// Path is clean and absolute: an open file's latest name, a rename's source or a new link.
	Path string
	// Number counts this FS's operations from 1, with or without a hook.
	Number int
}

// SetHook has hook called before each operation; nil removes it. The hook runs
// outside the FS's lock, so it may block or use the FS, and it runs
// concurrently if the callers do. An error from it fails the call.
//
// A failed write stores a seeded prefix. A failed Sync leaves the dirty sectors
// readable but clean, and only a seeded share of them on the disk: a later Sync
// saves the others only if they are written again.
func (s *FS) SetHook(hook func(Op) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// consultHook is called with the lock held, and releases it while the hook runs.
func (s *FS) consultHook(kind OpKind, path func() string) error {
	s.operations++
	if s.hook == nil {
		return nil
	}
	hook, op := s.hook, Op{Kind: kind, Path: path(), Number: s.operations}
	s.mu.Unlock()
	defer s.mu.Lock()
	return hook(op)
}

// onPath runs an operation on a name under the lock, unless the hook fails it.
func (s *FS) onPath(kind OpKind, path string, run func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.consultHook(kind, func() string { return clean(path) })
	if err == nil {
		err = run()
	}
	return pathError(kind.String(), path, err)
}
