package segment

import (
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	poolFiles    = 4
	poolIdleTime = 5 * time.Second
)

// pool keeps a few used files for reuse: a sync over blocks that were already
// written updates no metadata, and runs at about twice the rate.
type pool struct {
	mu       sync.Mutex
	paths    []string
	lastUsed time.Time
}

func (p *pool) take() (path string, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastUsed = time.Now()
	if len(p.paths) == 0 {
		return "", false
	}
	path, p.paths = p.paths[0], p.paths[1:]
	return path, true
}

// room is how many more files are wanted: none, unless files are being taken.
func (p *pool) room() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastUsed) > poolIdleTime {
		return 0
	}
	return poolFiles - len(p.paths)
}

func (p *pool) add(paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paths = append(p.paths, paths...)
}

// drain gives up the files, if none has been taken for the given time.
func (p *pool) drain(unusedFor time.Duration) (paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastUsed) >= unusedFor {
		paths, p.paths = p.paths, nil
	}
	return paths
}

func (s *Store) emptyPool(unusedFor time.Duration) {
	for _, path := range s.pool.drain(unusedFor) {
		s.warn("removing a spare file", s.fs.Remove(path))
	}
}

// createFile makes a file in dir, from a spare one if reuse is set. The caller syncs dir.
func (s *Store) createFile(dir string, name Name, reuse bool) (file *File, recycled bool, err error) {
	file = s.file(dir, name)
	if reuse {
		if spare, ok := s.pool.take(); ok {
			if s.fs.Rename(spare, file.Path()) == nil {
				return file, true, nil
			}
			s.warn("removing a spare file", s.fs.Remove(spare))
		}
	}
	handle, err := s.fs.Create(file.Path())
	if err != nil {
		return nil, false, err
	}
	return file, false, handle.Close()
}

// dispose deletes files of one directory, or keeps up to room of them for reuse.
func (s *Store) dispose(dir string, files []*File, durable bool, room int) error {
	var spares []string
	var failures error
	for _, file := range files {
		file.awaitUnused()
		if file.onMended != nil {
			failures = errors.Join(failures, file.removeParity())
		}
		spare := filepath.Join(s.dir, poolDir, file.stem()+".free")
		if len(spares) < room && s.reusable(file) && s.fs.Rename(file.Path(), spare) == nil {
			spares = append(spares, spare)
		} else {
			failures = errors.Join(failures, vfs.IgnoreMissing(s.fs.Remove(file.Path())))
		}
	}
	// Until this sync a power cut may bring a file back, so it must not change yet.
	if durable {
		if err := s.fs.SyncDir(dir); err != nil {
			for _, spare := range spares {
				s.warn("removing a spare file", s.fs.Remove(spare))
			}
			return errors.Join(failures, err)
		}
	}
	s.pool.add(spares)
	return failures
}

func (s *Store) reusable(file *File) bool {
	if file.Generation > 0 || file.failed() != nil || LargeIn(file).isLent() || s.Full() {
		return false
	}
	handle, err := s.fs.OpenReadOnly(file.Path())
	if err != nil {
		return false
	}
	size, err := handle.Size()
	return errors.Join(err, handle.Close()) == nil && size >= s.options.SegmentBytes/2 && size <= 2*s.options.SegmentBytes
}
