package dedup

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/index"
)

// mergedFiles is about how many files of one size become one, so a look-up reads few, and an entry is rewritten few times.
const mergedFiles = 4

// Flush writes the recent entries to a file, if there are enough. It waits for the disk.
func (x *Index) Flush(v View) error {
	x.following.Lock()
	defer x.following.Unlock()
	if x.closed.Load() {
		return nil
	}
	return x.flush(v)
}

func (x *Index) flush(v View) error {
	x.mu.Lock()
	if len(x.flushing.entries) == 0 && len(x.recent.entries) >= x.flushAt {
		x.flushing, x.recent = x.recent, recent{}
	}
	entries, nonce := slices.Clone(x.flushing.entries), x.flushing.nonce
	x.mu.Unlock()
	if len(entries) == 0 {
		return nil
	}
	last := entries[len(entries)-1].ID
	described := footer{covers: index.Run{First: entries[0].ID, Next: last + 1}, last: last, nonce: nonce}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return !v.mayCount(&e) })
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Digest.high, b.Digest.high) })
	written, err := writeFile(x.fs, x.dir, described, uint64(len(entries)), func(w *writer) error {
		for i := range entries {
			w.add(&entries[i])
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = x.replace(nil, written)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.flushing = recent{}
	x.generation++
	return err
}

// Merge joins the newest files while they are many for their size, unless another goroutine is at it. It waits for the disk.
func (x *Index) Merge(v View) error {
	locked := x.merging.TryLock()
	if !locked {
		return nil
	}
	defer x.merging.Unlock()
	for sources := x.mergeable(); len(sources) > 0 && !x.closed.Load(); sources = x.mergeable() {
		newest := sources[len(sources)-1]
		described := footer{covers: index.Run{First: sources[0].covers.First, Next: newest.covers.Next}, last: newest.last, nonce: newest.nonce}
		var most uint64
		for _, f := range sources {
			most += f.entries
		}
		merged, err := writeFile(x.fs, x.dir, described, most, func(w *writer) error { return x.interleave(sources, v, w) })
		if errors.Is(err, ErrDamaged) {
			x.damaged.Store(true)
		}
		if err == nil {
			err = x.replace(sources, merged)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mergeable returns the most of the newest files of which the oldest is no more than its share.
func (x *Index) mergeable() (sources []*file) {
	files := x.listFiles()
	var later uint64
	for i, f := range slices.Backward(files) {
		// Files differ a little in size, and the smallest hold few entries that still count.
		size := max(f.entries, uint64(x.flushAt))
		if 2*later >= (2*mergedFiles-3)*size {
			sources = files[i:]
		}
		later += size
	}
	return sources
}

func (x *Index) interleave(sources []*file, v View, w *writer) error {
	var cursors []*cursor
	for _, f := range sources {
		c := &cursor{file: f, buffer: make([]byte, bufferBytes/mergedFiles)}
		if c.next() {
			cursors = append(cursors, c)
		} else if c.err != nil {
			return c.err
		}
	}
	for len(cursors) > 0 && !x.closed.Load() {
		least := 0
		for i, c := range cursors {
			if c.entry.Digest.high < cursors[least].entry.Digest.high {
				least = i
			}
		}
		c := cursors[least]
		if v.mayCount(&c.entry) {
			w.add(&c.entry)
		}
		if !c.next() {
			cursors = slices.Delete(cursors, least, least+1)
		}
		if c.err != nil {
			return c.err
		}
	}
	if len(cursors) > 0 {
		return ErrClosed
	}
	return nil
}
