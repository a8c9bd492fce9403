package index

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// These bound the tables in memory, besides the active segment's. A table with many holes has a span for each, but those of a few readers always stay.
const (
	cachedTables    = 16
	cachedSpans     = 64 << 10
	minCachedTables = 4
)

// Segment is one file of a log. All but File is guarded by its catalog's lock.
type Segment struct {
	File    *segment.File
	table   *Table
	summary Summary
	reads   uint64
}

// Summary is what stays in memory of a segment once its table has gone.
type Summary struct {
	// Known is false, and the rest empty, until the table has been loaded once.
	Known bool
	// Hulls has, for each lane, the run from its first message here to its last.
	Hulls      []Run
	End        int64
	Damaged    bool
	Compressed bool
	// Saved says that the index file is there and final.
	Saved bool
	// Reads counts look-ups, so that a keeper can tell a segment in use.
	Reads uint64

	digest   Digest
	hasHoles bool
}

// LiveCount is the number of live messages that are, or should be, in the segment.
func (s Summary) LiveCount(live *Set) (count uint64) {
	for _, hull := range s.Hulls {
		count += live.CountWithin(hull)
	}
	return count
}

// Catalog is one log's segments, oldest first. The last is the active one.
type Catalog struct {
	fs vfs.FS
	// onDamage is called with no lock held.
	onDamage func(*segment.File, []Gap)

	mu       sync.Mutex
	segments []*Segment
	cached   []*Segment // Least recently used first.
	lastHit  *Segment
	// overlapping says that a message may be in a segment other than the one its ID points to.
	overlapping bool
}

// NewCatalog returns an empty catalog, which reports the damage that it finds.
func NewCatalog(fsys vfs.FS, onDamage func(*segment.File, []Gap)) *Catalog {
	return &Catalog{fs: fsys, onDamage: onDamage}
}

// AddFile adds the log's next file. If followed, Note will see all its records.
func (c *Catalog) AddFile(file *segment.File, followed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous, added := c.active(), &Segment{File: file}
	c.overlapping = c.overlapping || file.Fetched()
	if followed {
		added.table = new(Table)
	}
	c.segments = append(c.segments, added)
	if previous != nil && previous.table != nil {
		c.install(previous, previous.table)
	}
}

// AddFetched adds a file of messages from a peer, before the log's own, and writes its index.
func (c *Catalog) AddFetched(file *segment.File, table *Table) {
	// The index comes first, or the file could be removed in between and leave that behind. Save tries again.
	saved := WriteFile(c.fs, file, Stored{table, true}.Encode(file.Seed)) == nil
	c.mu.Lock()
	defer c.mu.Unlock()
	added, at := &Segment{File: file, summary: Summary{Saved: saved}}, 0
	for at < len(c.segments) && c.segments[at].File.Fetched() {
		at++
	}
	c.segments, c.overlapping = slices.Insert(c.segments, at, added), true
	c.install(added, table)
}

// AllowOverlap is for a replica's log, which may be sent again messages that it has.
func (c *Catalog) AllowOverlap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overlapping = true
}

// Note takes the active segment's next record.
func (c *Catalog) Note(r *segment.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active().table.Note(r)
}

func (c *Catalog) active() *Segment {
	if len(c.segments) == 0 {
		return nil
	}
	return c.segments[len(c.segments)-1]
}

// install gives a segment its table.
func (c *Catalog) install(s *Segment, table *Table) {
	s.table, s.summary = table, summarise(table, s.summary.Saved)
	if s != c.active() {
		c.touch(s)
		c.trimSpans()
	}
}

func summarise(t *Table, saved bool) Summary {
	summary := Summary{Known: true, End: t.End, Damaged: len(t.Gaps) > 0, Compressed: t.Compressed, Saved: saved}
	summary.digest, summary.hasHoles = t.digest, t.hasHoles
	for _, lane := range t.lanes {
		summary.Hulls = append(summary.Hulls, lane.hull())
	}
	return summary
}

func (c *Catalog) touch(s *Segment) {
	if len(c.cached) > 0 && c.cached[len(c.cached)-1] == s {
		return
	}
	c.forget(s)
	c.cached = append(c.cached, s)
	for len(c.cached) > cachedTables {
		c.evict()
	}
}

func (c *Catalog) evict() {
	c.cached[0].table = nil
	c.forget(c.cached[0])
}

// trimSpans follows the arrival of a table.
func (c *Catalog) trimSpans() {
	spans := 0
	for _, s := range c.cached {
		spans += s.table.spanCount()
	}
	for len(c.cached) > minCachedTables && spans > cachedSpans {
		spans -= c.cached[0].table.spanCount()
		c.evict()
	}
}

func (c *Catalog) forget(s *Segment) {
	c.cached = slices.DeleteFunc(c.cached, func(other *Segment) bool { return other == s })
}

// Segments returns the present list.
func (c *Catalog) Segments() []*Segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.segments)
}

// Summary describes a segment as it is now.
func (c *Catalog) Summary(s *Segment) Summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	summary := s.summary
	if s == c.active() && s.table != nil {
		summary = summarise(s.table, false)
	}
	summary.Reads = s.reads
	return summary
}

// Replace puts a rewritten file in a segment's place.
func (c *Catalog) Replace(old *Segment, file *segment.File, table *Table) *Segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Segment{File: file}
	c.segments[slices.Index(c.segments, old)] = s
	c.forget(old)
	c.install(s, table)
	c.lastHit = nil
	return s
}

// Remove takes segments other than the active one off the list.
func (c *Catalog) Remove(gone []*Segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set := make(map[*Segment]bool, len(gone))
	for _, s := range gone {
		set[s] = true
		c.forget(s)
	}
	c.segments = slices.DeleteFunc(c.segments, func(s *Segment) bool { return set[s] })
	c.lastHit = nil
}

// Rest drops the cached tables and every descriptor.
func (c *Catalog) Rest() {
	c.mu.Lock()
	for _, s := range c.cached {
		s.table = nil
	}
	c.cached = nil
	c.mu.Unlock()
	for _, s := range c.Segments() {
		s.File.Rest()
	}
}
