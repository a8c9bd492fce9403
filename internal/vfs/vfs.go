// Package vfs is the one seam between Warren and the disk. Tests replace it
// to fail calls, damage bytes and cut the power.
//
// Callers assume no more than this: written bytes and a file's size are
// durable after File.Sync, a name's appearance or removal is durable after
// SyncDir on its directory, and a rename is atomic.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"syscall"
)

// ErrLocked reports that another process holds a lock file.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. What it creates is readable by its owner alone.
type FS interface {
	// Create makes a new file, and fails with fs.ErrExist if there is one.
	Create(path string) (File, error)
	Open(path string) (File, error)
	OpenReadOnly(path string) (File, error)
	// Remove deletes a file or an empty directory.
	Remove(path string) error
	// Rename moves a file or directory, replacing a file at the new path.
	Rename(oldPath, newPath string) error
	// Link gives a file a second name, and fails with fs.ErrExist if that is taken.
	Link(oldPath, newPath string) error
	Mkdir(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	// Walk is List for a directory of any size. It visits the names in no order.
	Walk(dir string, visit func(name string)) error
	SyncDir(dir string) error
	// Lock takes an exclusive lock that ends with Close or with the process.
	Lock(path string) (io.Closer, error)
	// FreeBytes is the space left for this user on the volume that holds dir.
	FreeBytes(dir string) (int64, error)
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// File is an open file, safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Extend adds zeros after a file's present size, and takes the space for them. It fails
	// with errors.ErrUnsupported where that would mean writing them.
	Extend(size, more int64) error
	Sync() error
	// Map maps length bytes from offset, a multiple of 64 KiB, for reading.
	// The range may pass the end of the file. The mapping outlives Close.
	Map(offset int64, length int) (Mapping, error)
}

// Mapping is a read-only view of part of a file.
type Mapping interface {
	// ReadAt copies from the mapping, at an offset from its start. A page that
	// the file no longer has, or the disk cannot read, is an error, not a crash.
	io.ReaderAt
	// Load brings a range into memory, so that reading it waits for no disk.
	Load(offset, length int)
	io.Closer
}

// MkdirAll durably creates a directory and its missing parents.
func MkdirAll(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	if _, err := fsys.List(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		// The parent is durable before it has children, so no later call need look further up.
		if err = MkdirAll(fsys, parent); err != nil {
			return err
		}
		if err = fsys.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	} else if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// An existing directory may be one that a killed process never synced. Its
	// parent, though, need not be ours to open, nor on a volume that can be written.
	err := fsys.SyncDir(parent)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

// RemoveAll deletes a directory and all below it. A missing one is no error.
func RemoveAll(fsys FS, dir string) error {
	entries, err := fsys.List(dir)
	if err != nil {
		return IgnoreMissing(err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		if entry.IsDir {
			err = RemoveAll(fsys, path)
		} else {
			err = IgnoreMissing(fsys.Remove(path))
		}
		if err != nil {
			return err
		}
	}
	return IgnoreMissing(fsys.Remove(dir))
}

// CannotLink reports whether an error says that the file system has no hard links, or no more for a file.
func CannotLink(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EMLINK) || errors.Is(err, syscall.EXDEV)
}

// IgnoreMissing returns err unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Copy makes a new, synced file with another's bytes, or leaves none.
func Copy(to FS, toPath string, from FS, fromPath string) error {
	source, err := from.OpenReadOnly(fromPath)
	if err != nil {
		return err
	}
	target, err := to.Create(toPath)
	if err != nil {
		return errors.Join(err, source.Close())
	}
	_, err = io.Copy(io.NewOffsetWriter(target, 0), io.NewSectionReader(source, 0, math.MaxInt64))
	if err = errors.Join(err, target.Sync(), target.Close(), source.Close()); err != nil {
		return errors.Join(err, to.Remove(toPath))
	}
	return nil
}
