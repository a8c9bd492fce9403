package simfs

import (
	"errors"
	"io"
	"syscall"

	"github.com/warrenmq/warren/internal/vfs"
)

// Create implements vfs.FS.
func (s *FS) Create(path string) (opened vfs.File, err error) {
	err = s.onPath(OpCreate, path, func() error {
		created := newFileNode()
		if err := s.add(path, created); err != nil {
			return err
		}
		opened = s.newFile(created, true)
		return nil
	})
	return opened, err
}

// Link implements vfs.FS.
func (s *FS) Link(oldPath, newPath string) error {
	return s.onPath(OpLink, newPath, func() error {
		found, err := s.findFile(oldPath)
		if err != nil {
			return err
		}
		if err = s.add(newPath, &node{inode: found.inode}); err == nil {
			found.names++
		}
		return err
	})
}

// Mkdir implements vfs.FS.
func (s *FS) Mkdir(path string) error {
	return s.onPath(OpMkdir, path, func() error { return s.add(path, newDir()) })
}

func (s *FS) add(path string, n *node) error {
	at, existing, err := s.resolve(path)
	if err != nil {
		return err
	}
	if existing != nil {
		return syscall.EEXIST
	}
	s.move(n, at)
	return nil
}

// Open implements vfs.FS.
func (s *FS) Open(path string) (vfs.File, error) { return s.open(path, true) }

// OpenReadOnly implements vfs.FS.
func (s *FS) OpenReadOnly(path string) (vfs.File, error) { return s.open(path, false) }

func (s *FS) open(path string, writable bool) (opened vfs.File, err error) {
	err = s.onPath(OpOpen, path, func() error {
		found, err := s.findFile(path)
		if err == nil {
			opened = s.newFile(found, writable)
		}
		return err
	})
	return opened, err
}

// Lock implements vfs.FS. It creates a missing file, and counts as an open file.
func (s *FS) Lock(path string) (lock io.Closer, err error) {
	err = s.onPath(OpOpen, path, func() error {
		found, err := s.findFile(path)
		if errors.Is(err, syscall.ENOENT) {
			found = newFileNode()
			err = s.add(path, found)
		}
		if err != nil {
			return err
		}
		if found.locked {
			return vfs.ErrLocked
		}
		holder := s.newFile(found, false)
		found.locked, holder.holdsLock, lock = true, true, holder
		return nil
	})
	return lock, err
}

// Remove implements vfs.FS.
func (s *FS) Remove(path string) error {
	return s.onPath(OpRemove, path, func() error {
		found, err := s.find(path)
		switch {
		case err != nil:
			return err
		case found == s.root:
			return syscall.EBUSY
		case len(found.children) > 0:
			return syscall.ENOTEMPTY
		}
		s.move(found, slot{})
		found.names--
		s.reclaim(found)
		return nil
	})
}

// Rename implements vfs.FS. Like os.Rename, it replaces no directory.
func (s *FS) Rename(oldPath, newPath string) error {
	return s.onPath(OpRename, oldPath, func() error {
		moved, err := s.find(oldPath)
		if err != nil {
			return err
		}
		to, replaced, err := s.resolve(newPath)
		switch {
		case err != nil:
			return err
		case replaced != nil && replaced.isDir():
			return syscall.EEXIST
		case replaced == moved:
			return nil
		case to.dir.isWithin(moved):
			return syscall.EINVAL
		case replaced != nil && moved.isDir():
			return syscall.ENOTDIR
		case replaced != nil:
			replaced.names--
			s.reclaim(replaced)
		}
		s.move(moved, to)
		return nil
	})
}

// List implements vfs.FS.
func (s *FS) List(dir string) (entries []vfs.Entry, err error) {
	err = s.onPath(OpList, dir, func() error {
		found, err := s.findDir(dir)
		if err != nil {
			return err
		}
		for _, name := range sortedNames(found.children) {
			entries = append(entries, vfs.Entry{Name: name, IsDir: found.children[name].isDir()})
		}
		return nil
	})
	return entries, err
}

// Walk implements vfs.FS.
func (s *FS) Walk(dir string, visit func(name string)) error {
	entries, err := s.List(dir)
	for _, entry := range entries {
		visit(entry.Name)
	}
	return err
}

// SyncDir implements vfs.FS. It covers no change made while its hook runs.
func (s *FS) SyncDir(dir string) error {
	s.mu.Lock()
	began := s.clock
	s.mu.Unlock()
	err := s.onPath(OpSyncDir, dir, func() error {
		found, err := s.findDir(dir)
		if err == nil {
			s.syncNames(found, began)
		}
		return err
	})
	if errors.Is(err, ErrSkip) {
		return nil
	}
	return err
}
