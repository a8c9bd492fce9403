package dedup

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// Index finds one copy's keys. It is safe for concurrent use. The methods that may wait for the disk say so.
type Index struct {
	fs  vfs.FS
	dir string
	// flushAt is how many recent entries make a file.
	flushAt int

	// These each let one goroutine do that work.
	following, merging sync.Mutex
	damaged, closed    atomic.Bool

	// reading guards the files, oldest first, and keeps their mappings.
	reading sync.RWMutex
	files   []*file

	mu sync.Mutex
	// flushing has the entries that are on their way to a file.
	recent, flushing recent
	// next is the first key that it lacks, or zero until it has been loaded.
	next segment.MessageID
	// generation changes when entries move to a file, or are all dropped.
	generation uint64
}

// New returns an index that has yet to Follow its log, with its files in a directory.
func New(fsys vfs.FS, dir string, flushAt int) *Index {
	return &Index{fs: fsys, dir: dir, flushAt: flushAt}
}

// Probe is what the files have of some digests.
type Probe struct {
	Digests    []Digest
	generation uint64
	// found is in order of position.
	found []sighting
}

type sighting struct {
	position int
	entry    Entry
}

// Probe looks up a probe's digests in the files. It may wait for the disk.
func (x *Index) Probe(p *Probe) {
	x.mu.Lock()
	p.generation, p.found = x.generation, p.found[:0]
	x.mu.Unlock()
	x.reading.RLock()
	defer x.reading.RUnlock()
	scratch := make([]byte, blockBytes)
	for position, d := range p.Digests {
		for i := 0; i < len(x.files) && !d.IsZero(); i++ {
			if x.files[i].find(d, scratch, func(e Entry) { p.found = append(p.found, sighting{position, e}) }) != nil {
				x.damaged.Store(true)
				return
			}
		}
	}
}

// IsCurrent reports whether it has every key before an ID.
func (x *Index) IsCurrent(end segment.MessageID) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.next >= end && !x.damaged.Load()
}

// Visit visits the entries that have a probe's digests. It reports false, and visits none, if the probe
// is stale or the index lacks some key before an ID. Follow and Probe then come first.
func (x *Index) Visit(p *Probe, end segment.MessageID, visit func(position int, e *Entry)) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if p.generation != x.generation || x.next < end || x.damaged.Load() {
		return false
	}
	for i := range p.found {
		visit(p.found[i].position, &p.found[i].entry)
	}
	for _, r := range [...]*recent{&x.flushing, &x.recent} {
		for position := 0; position < len(p.Digests) && len(r.entries) > 0; position++ {
			if e := r.find(p.Digests[position]); e != nil {
				visit(position, e)
			}
		}
	}
	return true
}

// Add takes the entries of a record that has just been appended, unless it lacks earlier ones.
// It reports whether Flush has work to do.
func (x *Index) Add(entries []Entry, nonce uint64) (isFull bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(entries) > 0 && entries[0].ID == x.next {
		for _, e := range entries {
			x.recent.add(e, nonce)
		}
		x.next += segment.MessageID(len(entries))
	}
	return len(x.recent.entries) >= x.flushAt
}

// Expire drops the files and the first recent entries in which no key counts any more, and returns their IDs.
// The queue's leader then forgets those, and only a leader gives a time other than zero. It may wait for the disk.
func (x *Index) Expire(v View, now int64) (expired index.Set, err error) {
	x.mu.Lock()
	expired.Add(x.recent.dropWhile(func(e *Entry) bool { return e.ID < v.End && !v.Counts(e, now) }))
	x.mu.Unlock()
	locked := x.merging.TryLock()
	if !locked {
		return expired, nil
	}
	defer x.merging.Unlock()
	for _, f := range x.listFiles() {
		isRetained := v.Keys.CountWithin(f.covers) > 0
		isInUse := f.until > now || new(f.messages.Common(v.Live)).Len() > 0
		if f.covers.Next <= v.End && (!isRetained || !isInUse && now != 0) {
			expired.Add(f.covers)
			err = errors.Join(err, x.replace([]*file{f}, nil))
		}
	}
	return expired, err
}

func (x *Index) listFiles() []*file {
	x.reading.RLock()
	defer x.reading.RUnlock()
	return slices.Clone(x.files)
}

// replace deletes some files, and adds another unless that is nil.
func (x *Index) replace(old []*file, added *file) (err error) {
	x.reading.Lock()
	x.files = slices.DeleteFunc(x.files, func(f *file) bool { return slices.Contains(old, f) })
	if added != nil {
		x.files = append(x.files, added)
		slices.SortFunc(x.files, func(a, b *file) int { return cmp.Compare(a.covers.First, b.covers.First) })
	}
	x.reading.Unlock()
	for _, f := range old {
		err = errors.Join(err, f.mapping.Close(), vfs.IgnoreMissing(x.fs.Remove(f.path)))
	}
	return err
}

// Close stops its work, waits for that, and gives up its mappings.
func (x *Index) Close() {
	x.closed.Store(true)
	x.following.Lock()
	defer x.following.Unlock()
	x.merging.Lock()
	defer x.merging.Unlock()
	x.reading.Lock()
	defer x.reading.Unlock()
	x.damaged.Store(true) // It must not vouch for a key any more.
	for _, f := range x.files {
		_ = f.mapping.Close() // It was only read.
	}
	x.files = nil
}
