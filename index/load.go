package index

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// Load returns the table of a segment other than the active one: from memory,
// its index file or a scan. The caller must not change it.
func (c *Catalog) Load(s *Segment) (*Table, error) {
	c.mu.Lock()
	table, before := s.table, s.summary
	c.mu.Unlock()
	if table != nil {
		return table, nil
	}
	stored, err := ReadFile(c.fs, s.File)
	// A rescan that has not been saved yet knows better than the file.
	saved := err == nil && stored.Final && (before.Saved || !before.Known)
	table = stored.Table
	if !saved {
		if table, err = scan(s, before); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	if s.table != nil {
		table = s.table
	} else if slices.Contains(c.segments, s) {
		s.summary.Saved = saved
		c.install(s, table)
	}
	c.mu.Unlock()
	if len(table.Gaps) > 0 && !before.Damaged {
		c.onDamage(s.File, table.Gaps)
	}
	return table, nil
}

// scan builds a table, after mending what parity can.
func scan(s *Segment, known Summary) (*Table, error) {
	return Mending(s.File, func() (*Table, error) { return scanAsItIs(s, known) })
}

// Mending runs a scan of a file, and again if that met damage which parity may have mended.
func Mending(file *segment.File, scan func() (*Table, error)) (*Table, error) {
	table, err := scan()
	var firstBad int64
	switch {
	case err == nil && len(table.Gaps) > 0:
		firstBad = table.Gaps[0].Offset
	case err == nil:
		firstBad = table.End // It may have been cut short.
	}
	retry, mendErr := file.Mend(firstBad)
	if retry {
		return scan()
	}
	return table, cmp.Or(err, mendErr)
}

// scanAsItIs reads the segment once. What is known of its end keeps stale bytes
// out of the table, and shows a truncation.
func scanAsItIs(s *Segment, known Summary) (*Table, error) {
	var src io.ReaderAt = s.File
	if known.Known {
		src = io.NewSectionReader(s.File, 0, known.End)
	}
	table, err := Build(src, s.File.Seed)
	if errors.Is(err, fs.ErrNotExist) {
		return &Table{End: known.End, Gaps: []Gap{{0, known.End}}}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("indexing %s: %w", s.File.Path(), err)
	}
	if table.End < known.End {
		table.Gaps = append(table.Gaps, Gap{table.End, known.End})
		table.End = known.End
	}
	return table, nil
}

// Rescan checks every record of a segment, and drops from its table the
// messages that are no longer intact.
func (c *Catalog) Rescan(s *Segment) error {
	c.mu.Lock()
	before, knownGaps := s.summary, -1
	if s.table != nil {
		before, knownGaps = summarise(s.table, s.summary.Saved), len(s.table.Gaps)
		if s == c.active() {
			s.table.barrier = before.End
		}
	}
	c.mu.Unlock()
	table, err := scan(s, before)
	if err != nil {
		return err
	}
	c.mu.Lock()
	listed := slices.Contains(c.segments, s)
	// A segment that grew meanwhile and then lost its table is scanned on its next load.
	if listed && (s.table != nil || s.summary.End <= table.End) {
		table.keepAppended(s.table)
		s.summary.Saved = s.summary.Saved && len(table.Gaps) == 0
		c.install(s, table)
	}
	gaps := slices.Clone(table.Gaps)
	c.mu.Unlock()
	if listed && len(gaps) > 0 && (!before.Damaged || knownGaps >= 0 && len(gaps) > knownGaps) {
		c.onDamage(s.File, gaps)
	}
	return nil
}

// keepAppended carries over what was appended to the segment while t was built.
func (t *Table) keepAppended(current *Table) {
	if current == nil {
		return
	}
	for _, span := range current.Spans() {
		if span.End > t.End {
			t.add(span, false)
		}
	}
	t.End, t.barrier, t.chunks = max(t.End, current.End), max(t.barrier, current.barrier), current.chunks
}

// Save writes a segment's index file. All of the segment must have been synced.
func (c *Catalog) Save(s *Segment) error {
	c.mu.Lock()
	active := s == c.active()
	var encoded []byte
	if active {
		encoded = Stored{Table: s.table}.Encode(s.File.Seed)
	}
	c.mu.Unlock()
	if active {
		return WriteFile(c.fs, s.File, encoded)
	}
	table, err := c.Load(s)
	if err != nil || c.Summary(s).Saved {
		return err
	}
	err = s.File.Trim(table.End)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = WriteFile(c.fs, s.File, Stored{table, true}.Encode(s.File.Seed))
	}
	s.File.Rest()
	c.mu.Lock()
	defer c.mu.Unlock()
	s.summary.Saved = err == nil && (s.table == table || s.table == nil)
	return err
}

// Subtract takes the messages that a segment holds out of a set.
func (c *Catalog) Subtract(s *Segment, set *Set) error {
	if summary := c.Summary(s); summary.Known && summary.LiveCount(set) == 0 {
		return nil
	}
	table, err := c.Load(s)
	if err != nil {
		return err
	}
	c.mu.Lock()
	spans := table.Spans()
	c.mu.Unlock()
	for _, span := range spans {
		if !span.Filed || set.Contains(span.First) && segment.LargeIn(s.File).HasBody(span.First) {
			set.Remove(span.Run)
		}
	}
	return nil
}
