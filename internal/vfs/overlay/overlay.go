// Package overlay is a file system that reads a real one and keeps every change
// in memory. On it, a tool can recover a store as a boot would, and write nothing.
package overlay

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/internal/vfs"
)

// FS implements vfs.FS. It suits few and small changes, and renames only the files that it has created.
type FS struct {
	base vfs.FS

	mu sync.Mutex
	// changed has the files and directories that differ from the base. Nil is a removed one.
	changed map[string]*content
}

// New returns a view of base, which it only ever reads.
func New(base vfs.FS) *FS { return &FS{base: base, changed: map[string]*content{}} }

// Create implements vfs.FS.
func (o *FS) Create(path string) (vfs.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed[path] = new(content)
	return &file{fs: o, path: path}, nil
}

// Open implements vfs.FS.
func (o *FS) Open(path string) (vfs.File, error) {
	o.mu.Lock()
	c, changed := o.changed[path]
	o.mu.Unlock()
	if changed && c == nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	} else if changed && !c.inBase {
		return &file{fs: o, path: path}, nil
	}
	basePath := path
	if changed && c.linkedTo != "" {
		basePath = c.linkedTo
	}
	base, err := o.base.OpenReadOnly(basePath)
	if err != nil {
		return nil, err
	}
	return &file{fs: o, path: path, base: base}, nil
}

// OpenReadOnly implements vfs.FS.
func (o *FS) OpenReadOnly(path string) (vfs.File, error) { return o.Open(path) }

// Remove implements vfs.FS.
func (o *FS) Remove(path string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed[path] = nil
	return nil
}

// Rename implements vfs.FS.
func (o *FS) Rename(oldPath, newPath string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := o.changed[oldPath]
	if c == nil || c.inBase || c.isDir {
		return &fs.PathError{Op: "rename", Path: oldPath, Err: errors.ErrUnsupported}
	}
	o.changed[oldPath], o.changed[newPath] = nil, c
	return nil
}

// Link implements vfs.FS, for a file of the base that has not been changed.
func (o *FS) Link(oldPath, newPath string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, changed := o.changed[oldPath]; changed {
		return &fs.PathError{Op: "link", Path: oldPath, Err: errors.ErrUnsupported}
	}
	base, err := o.base.OpenReadOnly(oldPath)
	if err != nil {
		return err
	}
	size, err := base.Size()
	if err = errors.Join(err, base.Close()); err == nil {
		o.changed[newPath] = &content{inBase: true, linkedTo: oldPath, baseBytes: size, size: size}
	}
	return err
}

// Mkdir implements vfs.FS.
func (o *FS) Mkdir(path string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed[path] = &content{isDir: true}
	return nil
}

// List implements vfs.FS.
func (o *FS) List(dir string) ([]vfs.Entry, error) {
	dir = filepath.Clean(dir)
	entries, err := o.base.List(dir)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed[dir] != nil {
		err = vfs.IgnoreMissing(err)
	}
	entries = slices.DeleteFunc(entries, func(e vfs.Entry) bool {
		_, changed := o.changed[filepath.Join(dir, e.Name)]
		return changed
	})
	for path, c := range o.changed {
		if c != nil && path != dir && filepath.Dir(path) == dir {
			entries = append(entries, vfs.Entry{Name: filepath.Base(path), IsDir: c.isDir})
		}
	}
	slices.SortFunc(entries, func(a, b vfs.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// Walk implements vfs.FS.
func (o *FS) Walk(dir string, visit func(name string)) error {
	entries, err := o.List(dir)
	for _, entry := range entries {
		visit(entry.Name)
	}
	return err
}

// SyncDir implements vfs.FS.
func (*FS) SyncDir(string) error { return nil }

// Lock implements vfs.FS. It locks nothing, as nothing is written.
func (*FS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// FreeBytes implements vfs.FS.
func (o *FS) FreeBytes(dir string) (int64, error) { return o.base.FreeBytes(dir) }
