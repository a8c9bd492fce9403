package segment

import (
	"errors"
	"path/filepath"

	"github.com/warrenmq/warren/internal/vfs"
)

// Scratch is a file for bytes that would otherwise wait in memory. It is never synced, and a boot deletes it.
type Scratch struct {
	vfs.File
	fs   vfs.FS
	path string
}

// NewScratch creates an empty one.
func (s *Store) NewScratch() (*Scratch, error) {
	if s.Full() {
		return nil, ErrFull
	}
	path := filepath.Join(s.dir, poolDir, NewLogID().String()+".scratch")
	file, err := s.fs.Create(path)
	if err != nil {
		return nil, err
	}
	return &Scratch{File: file, fs: s.fs, path: path}, nil
}

// Close deletes the file.
func (s *Scratch) Close() error { return errors.Join(s.File.Close(), s.fs.Remove(s.path)) }
