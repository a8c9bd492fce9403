package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/vfs"
)

// QuarantineDir is where damaged bytes are kept for the operator.
func (s *Store) QuarantineDir() string { return filepath.Join(s.dir, quarantineDir) }

// Keep durably writes a file in the quarantine, and returns its path. If other bytes have that
// name, as after a mend that was interrupted, they stay and these have their checksum added to it.
func (s *Store) Keep(name string, src io.Reader) (string, error) {
	if err := vfs.MkdirAll(s.fs, s.QuarantineDir()); err != nil {
		return "", err
	}
	path := filepath.Join(s.QuarantineDir(), name)
	temporary, digest := path+".tmp", xxhash.New()
	if err := s.writeWhole(temporary, io.TeeReader(src, digest)); err != nil {
		return "", err
	}
	earlier, err := checksumOf(s.fs, path)
	if !errors.Is(err, fs.ErrNotExist) && earlier != digest.Sum64() {
		extension := filepath.Ext(path)
		path = fmt.Sprintf("%s-%016x%s", strings.TrimSuffix(path, extension), digest.Sum64(), extension)
	}
	if err = s.fs.Rename(temporary, path); err != nil {
		return "", err
	}
	return path, s.fs.SyncDir(s.QuarantineDir())
}

// writeWhole writes and syncs a file, in place of any that an interrupted run began.
func (s *Store) writeWhole(path string, src io.Reader) error {
	if err := vfs.IgnoreMissing(s.fs.Remove(path)); err != nil {
		return err
	}
	file, err := s.fs.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, 0), src)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, s.fs.Remove(path))
	}
	return nil
}

func checksumOf(fsys vfs.FS, path string) (uint64, error) {
	file, err := fsys.OpenReadOnly(path)
	if err != nil {
		return 0, err
	}
	digest := xxhash.New()
	_, err = io.Copy(digest, io.NewSectionReader(file, 0, math.MaxInt64))
	return digest.Sum64(), errors.Join(err, file.Close())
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
