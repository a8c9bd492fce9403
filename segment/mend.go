package segment

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
)

// maxMendAttempts is how often a log tries to save its old files before it goes on without.
const maxMendAttempts = 3

// mending is a log's tries at saving its old files.
type mending struct {
	attempts int
	since    time.Time
}

// Heal makes a broken log usable again, by a checkpoint in a new file. It waits
// for the disk if the old files have unsynced bytes.
func (l *Log) Heal() error {
	if l.Broken() == nil {
		return nil
	}
	if l.mending.attempts++; l.mending.attempts == 1 {
		l.mending.since = time.Now()
	}
	err := l.mend()
	if err != nil && (l.mending.attempts < maxMendAttempts || l.config.MayHole != nil && !l.config.MayHole(time.Since(l.mending.since))) {
		return l.failed(err)
	}
	// A bad sector must not stop the queue for good. None of those bytes was confirmed.
	l.store.warn("saving a segment's last bytes", err)
	l.mending.attempts = 0
	return l.startFile(true, false)
}

// mend makes the files durable as the machine knows them. The next checkpoint
// lists their messages, and may reach the disk at any time once it is written.
func (l *Log) mend() error {
	l.mu.Lock()
	durable, ends := l.commit.durable, append(slices.Clone(l.commit.trail), l.written)
	l.mu.Unlock()
	if l.config.Class == Transient {
		l.unfinished = nil
		if l.written.file == nil {
			return nil
		}
		return vfs.IgnoreMissing(l.written.file.Trim(l.written.offset))
	}
	for _, end := range ends {
		var from int64
		if end.file == durable.file {
			from = durable.offset
		}
		if end.file != nil {
			if err := end.file.secure(from, end.offset); err != nil {
				return err
			}
		}
	}
	if err := l.links.Sync(); err != nil {
		return err
	}
	if durable.file != l.written.file || len(l.unfinished) > 0 {
		if err := l.removeUnfinished(); err != nil {
			return err
		}
		if err := l.store.fs.SyncDir(l.dir); err != nil {
			return err
		}
	}
	// A missing number says that the next file was synced, so theirs are used again.
	if len(l.unfinished) > 0 && (l.written.file == nil || l.written.file.Number < l.unfinished[0].Number) {
		l.nextNumber = l.unfinished[0].Number
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unfinished, l.commit.trail, l.commit.durable = nil, nil, l.written
	if file := l.written.file; file != nil && file.failed() != nil && len(l.commit.waiters) == 0 {
		l.commit.failedFile = file // Nobody is left to be told.
	}
	return nil
}

func (l *Log) removeUnfinished() error {
	for _, file := range l.unfinished {
		if err := vfs.IgnoreMissing(l.store.fs.Remove(file.Path())); err != nil {
			return err
		}
	}
	return nil
}

// secure makes the bytes from one offset to end durable, and the file's last.
// No end record will hide what a failed write or an earlier use left after them.
func (f *File) secure(from, end int64) error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	err := f.use(func(handle vfs.File) error {
		size, err := handle.Size()
		if err != nil || size <= end && from == end && f.failed() == nil {
			return err
		}
		if size > end {
			err = handle.Truncate(end)
		}
		if err == nil && f.failed() != nil {
			// The kernel has forgotten that these pages are dirty, until they are written again.
			_, err = io.Copy(io.NewOffsetWriter(handle, from), io.NewSectionReader(handle, from, end-from))
		}
		if err == nil {
			if err = handle.Sync(); err != nil {
				f.fail(err)
			}
		}
		return err
	})
	if errors.Is(err, ErrRetired) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Detach lets go of a broken log's only file, so that it too can be removed,
// and reports whether it did. It is for a log with nothing live, on a disk with
// no room for a checkpoint.
func (l *Log) Detach() bool {
	// An earlier file must be durably gone, or it could outlive the entries that settled its messages.
	if files, _, err := l.store.listFiles(l.dir); err != nil || len(files) != 1 || l.Remove() != nil {
		return false
	}
	if l.Broken() == nil || l.store.witness.forget(l.key()) != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.commit
	if l.broken == nil || c.scheduled {
		return false
	}
	l.written = position{index: l.written.index}
	c.durable, c.trail, c.leftBehind, c.failedFile = l.written, nil, nil, nil
	return true
}
