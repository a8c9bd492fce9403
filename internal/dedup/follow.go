package dedup

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// ErrClosed reports work on an index after Close.
var ErrClosed = errors.New("the index of deduplication keys is closed")

// Source returns a key's entry and its record's nonce from the log. The entry has no digest if that is lost for good.
type Source func(id segment.MessageID) (e Entry, nonce uint64, err error)

// Follow loads the index if need be, and reads the keys of a view that it lacks. It waits for the disk.
func (x *Index) Follow(v View, read Source) error {
	x.following.Lock()
	defer x.following.Unlock()
	if x.closed.Load() {
		return ErrClosed
	}
	if x.damaged.Load() {
		if err := x.discard(); err != nil {
			return err
		}
	}
	if x.position() == 0 {
		if err := x.load(v, read); err != nil {
			return err
		}
	}
	for run := range v.Keys.Within(index.Run{First: min(x.position(), v.End), Next: v.End}) {
		for id := run.First; id < run.Next; id++ {
			e, nonce, err := read(id)
			if err == nil && x.take(id, e, nonce) {
				_ = x.flush(v) // On a disk that takes no file, they stay in memory.
			}
			if err != nil || x.closed.Load() {
				return cmp.Or(err, ErrClosed)
			}
		}
	}
	x.take(v.End-1, Entry{}, 0)
	return nil
}

func (x *Index) position() segment.MessageID {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.next
}

// take moves past a key, and reports whether it is time for a file. A rebuild makes larger ones, to have fewer to merge.
func (x *Index) take(id segment.MessageID, e Entry, nonce uint64) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if id < x.next {
		return false
	}
	if x.next = id + 1; e.Digest.IsZero() {
		return false
	}
	x.recent.add(e, nonce)
	return len(x.recent.entries)%(mergedFiles*x.flushAt) == 0
}

// discard drops all that a damaged index has.
func (x *Index) discard() error {
	x.merging.Lock()
	defer x.merging.Unlock()
	err := x.replace(x.listFiles(), nil)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.recent, x.flushing, x.next = recent{}, recent{}, 0
	x.generation++
	x.damaged.Store(err != nil)
	return err
}

// load keeps the files that cover the log's first keys with no gap, and deletes the rest.
func (x *Index) load(v View, read Source) error {
	found, err := x.openFiles()
	if err != nil {
		return err
	}
	// Where a merge has left its sources behind, the merged file comes first.
	slices.SortFunc(found, func(a, b *file) int {
		return cmp.Or(cmp.Compare(a.covers.First, b.covers.First), cmp.Compare(b.covers.Next, a.covers.Next))
	})
	next := segment.MessageID(1)
	for _, f := range found {
		follows := f.covers.First >= next && v.Keys.CountWithin(index.Run{First: next, Next: f.covers.First}) == 0
		if follows && f.isOf(v, read) {
			next = f.covers.Next
			_ = x.replace(nil, f) // It deletes nothing.
		} else {
			_ = x.replace([]*file{f}, nil) // If it stays, it is refused again.
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.next = next
	x.generation++
	return nil
}

// isOf reports whether the log has the very record that a file ends with, and so all the earlier ones too.
func (f *file) isOf(v View, read Source) bool {
	if f.covers.Next > v.End || !v.Keys.Contains(f.last) {
		return false
	}
	e, nonce, err := read(f.last)
	return err == nil && !e.Digest.IsZero() && nonce == f.nonce
}

func (x *Index) openFiles() (found []*file, err error) {
	entries, err := x.fs.List(x.dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, filePrefix) {
			continue
		}
		path := filepath.Join(x.dir, entry.Name)
		f, err := openFile(x.fs, path)
		if err == nil && f.name() == entry.Name {
			found = append(found, f)
			continue
		}
		if err == nil {
			_ = f.mapping.Close() // It was only read.
		}
		_ = x.fs.Remove(path) // If it stays, it is refused again.
	}
	return found, vfs.IgnoreMissing(err)
}
