package index

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// Outcome is how a look-up ended.
type Outcome uint8

const (
	// Found comes with the segment and the span.
	Found Outcome = iota
	// Unloaded comes with a segment to Load before asking again.
	Unloaded
	// Absent comes with a span whose run is all absent.
	Absent
)

// Location is the answer to a look-up.
type Location struct {
	Outcome Outcome
	Segment *Segment
	Span    Span
	// End is where the segment's records stop, and Active says that it may grow.
	End    int64
	Active bool
}

// Locate finds a message without touching the disk.
func (c *Catalog) Locate(id segment.MessageID) Location {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, likely := range [...]*Segment{c.lastHit, c.active()} {
		if likely != nil {
			if hull, ok := likely.hull(id.Lane()); ok && hull.Contains(id) {
				if at := c.locateIn(likely, id); at.Outcome != Absent || !c.overlapping {
					return at
				}
			}
		}
	}
	at := c.locateInOrder(id)
	if at.Outcome == Absent && c.overlapping {
		return c.locateAnywhere(id)
	}
	return at
}

// locateAnywhere asks every segment, as those fetched from a peer fill the others' holes in no order.
func (c *Catalog) locateAnywhere(id segment.MessageID) Location {
	none := Location{Outcome: Absent, Span: Span{Run: Run{id, id.Lane().Limit()}}}
	var unknown *Segment
	for _, s := range c.segments {
		switch hull, ok := s.hull(id.Lane()); {
		case s.table == nil && !s.summary.Known:
			unknown = cmp.Or(unknown, s)
		case ok && hull.Contains(id):
			at := c.locateIn(s, id)
			if at.Outcome != Absent {
				return at
			}
			none.Span.Next = min(none.Span.Next, at.Span.Next)
		case ok && hull.First > id:
			none.Span.Next = min(none.Span.Next, hull.First)
		}
	}
	if unknown != nil {
		return Location{Outcome: Unloaded, Segment: unknown}
	}
	return none
}

// locateInOrder relies on each lane's IDs rising from file to file, and so loads few tables.
func (c *Catalog) locateInOrder(id segment.MessageID) Location {
	absent := Run{id, id.Lane().Limit()}
	// These may have it, and have never been loaded.
	var unknown []*Segment
	followsKnown := false
	for _, s := range c.segments {
		hull, ok := s.hull(id.Lane())
		if s.table == nil && !s.summary.Known {
			unknown = append(unknown, s)
		}
		if ok && hull.Contains(id) {
			return c.locateIn(s, id)
		}
		if ok && hull.First > id {
			absent.Next = hull.First
			break
		}
		if ok {
			unknown, followsKnown = unknown[:0], true
		}
	}
	switch {
	case len(unknown) == 0:
		return Location{Outcome: Absent, Span: Span{Run: absent}}
	case followsKnown:
		return Location{Outcome: Unloaded, Segment: unknown[len(unknown)/2]}
	}
	return Location{Outcome: Unloaded, Segment: unknown[0]} // A queue's head is nearly always there.
}

func (s *Segment) hull(lane segment.Lane) (Run, bool) {
	if s.table != nil {
		if at, found := s.table.findLane(lane); found {
			return s.table.lanes[at].hull(), true
		}
		return Run{}, false
	}
	at := slices.IndexFunc(s.summary.Hulls, func(hull Run) bool { return hull.First.Lane() == lane })
	if at < 0 {
		return Run{}, false
	}
	return s.summary.Hulls[at], true
}

func (c *Catalog) locateIn(s *Segment, id segment.MessageID) Location {
	if s.table == nil {
		return Location{Outcome: Unloaded, Segment: s}
	}
	c.lastHit = s
	s.reads++
	if s != c.active() {
		c.touch(s)
	}
	span, _ := s.table.Seek(id) // The hull has id, so some span ends after it.
	if span.First > id {
		return Location{Outcome: Absent, Span: Span{Run: Run{id, span.First}}}
	}
	return Location{Outcome: Found, Segment: s, Span: span, End: s.table.End, Active: s == c.active()}
}

// After returns the segment that follows s, or nil.
func (c *Catalog) After(s *Segment) *Segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.Index(c.segments, s); at >= 0 && at+1 < len(c.segments) {
		return c.segments[at+1]
	}
	return nil
}

// InActive reports whether the active segment has a message.
func (c *Catalog) InActive(id segment.MessageID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	span, found := c.active().table.Seek(id)
	return found && span.Contains(id)
}
