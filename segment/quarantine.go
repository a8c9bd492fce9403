package segment

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/warrenmq/warren/internal/vfs"
)

// QuarantineDir is where damaged bytes are kept for the operator.
func (s *Store) QuarantineDir() string { return filepath.Join(s.dir, quarantineDir) }

// Keep durably writes a file in the quarantine, over any that an interrupted run began, and returns its path.
func (s *Store) Keep(name string, src io.Reader) (string, error) {
	if err := vfs.MkdirAll(s.fs, s.QuarantineDir()); err != nil {
		return "", err
	}
	path := filepath.Join(s.QuarantineDir(), name)
	file, err := s.fs.Create(path)
	if errors.Is(err, fs.ErrExist) {
		file, err = s.fs.Open(path)
	}
	if err != nil {
		return "", err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, 0), src)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, s.fs.Remove(path))
	}
	return path, s.fs.SyncDir(s.QuarantineDir())
}

// Quarantine is Remove for a damaged file, whose bytes are kept.
func (l *Log) Quarantine(file *File) error { return l.store.quarantine(file) }

func (s *Store) quarantine(file *File) error {
	file.awaitUnused()
	if err := errors.Join(file.removeParity(), vfs.MkdirAll(s.fs, s.QuarantineDir())); err != nil {
		return err
	}
	kept := filepath.Join(s.QuarantineDir(), file.quarantineStem()+".bad")
	return vfs.IgnoreMissing(s.fs.Rename(file.Path(), kept))
}

// quarantineStem is its log's directory's name and its own.
func (f *File) quarantineStem() string { return filepath.Base(f.dir) + "-" + f.stem() }

// QuarantineLog takes all the files from a log that cannot be opened, which then opens as a new one.
func (s *Store) QuarantineLog(class Class, id LogID) error {
	files, err := s.Files(class, id)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err = s.quarantine(file); err != nil {
			return err
		}
	}
	return nil
}
