package segment

import (
	"errors"
	"path/filepath"

	"github.com/warrenmq/warren/internal/vfs"
)

// ErrFull reports that the store takes no new messages until there is space.
var ErrFull = errors.New("the disk is full")

// Deleting a drained segment first takes a checkpoint, which takes space. So the
// store holds a reserve file, and gives it up when the disk fills.
func (s *Store) reservePath() string { return filepath.Join(s.dir, poolDir, "reserve.free") }

// Full reports whether a write ran out of space, and none has been freed since.
func (s *Store) Full() bool { return s.full.Load() }

// noteFailure looks at why a write or sync failed.
func (s *Store) noteFailure(err error) {
	if vfs.IsFull(err) && s.full.CompareAndSwap(false, true) {
		s.options.Logger.Error("the disk is full: refusing publishes until space is freed", "dir", s.dir)
		s.emptyPool(0)
		s.warn("releasing the reserve", vfs.IgnoreMissing(s.fs.Remove(s.reservePath())))
	}
}

func (s *Store) makeReserve() error {
	if err := vfs.IgnoreMissing(s.fs.Remove(s.reservePath())); err != nil {
		return err
	}
	file, err := s.fs.Create(s.reservePath())
	if err != nil {
		return err
	}
	zeros := make([]byte, min(s.options.ReserveBytes, 64<<10))
	for at := int64(0); at < s.options.ReserveBytes && err == nil; at += int64(len(zeros)) {
		_, err = file.WriteAt(zeros, at)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, s.fs.Remove(s.reservePath()))
	}
	return nil
}

// checkSpace ends the full state once the reserve fits twice over.
func (s *Store) checkSpace() {
	if !s.Full() {
		return
	}
	free, err := s.FreeBytes()
	// A boot on a full disk may have had no room for the directories either.
	if err == nil && free >= 2*s.options.ReserveBytes && s.makeDirectories() == nil && s.makeReserve() == nil {
		s.full.Store(false)
		s.options.Logger.Info("the disk has space again", "dir", s.dir)
	}
}

// FreeBytes is the space left on the store's volume.
func (s *Store) FreeBytes() (int64, error) { return s.fs.FreeBytes(s.dir) }
