package index

import (
	"math"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// Digest is what an index knows of some messages, so that a search can pass over them unread.
type Digest struct {
	// Latest is the latest of their arrivals.
	Latest  int64
	Filters message.FilterBits
	// Group is the one that they all have, or else zero.
	Group uint64
}

// noDigest stands for messages of which nothing is known.
var noDigest = Digest{Latest: math.MaxInt64, Filters: math.MaxUint64}

func (d Digest) merge(other Digest) Digest {
	if d.Group != other.Group {
		d.Group = 0
	}
	return Digest{max(d.Latest, other.Latest), d.Filters | other.Filters, d.Group}
}

// Search is for the messages that arrived at or after Since, and that Filter picks unless it is nil.
type Search struct {
	Since  int64
	Filter *message.Matcher
}

func (s Search) mayFind(d Digest) bool {
	return d.Latest >= s.Since && (s.Filter == nil || s.Filter.MayMatch(d.Filters))
}

// Skip returns the first part of a run in which a search may find something, or in which messages
// are absent. That is empty if there is none. It waits for the disk, but reads only index files.
func (c *Catalog) Skip(within Run, search Search) (Run, error) {
	for id := within.First; id < within.Next; {
		at := c.Locate(id)
		if next, passed := c.passOver(at.Segment, id, search); passed {
			id = next
			continue
		}
		switch {
		case at.Outcome == Unloaded:
			if _, err := c.Load(at.Segment); err != nil {
				return Run{}, err
			}
		case at.Outcome == Absent || search.mayFind(at.Span.Digest):
			return Run{id, min(at.Span.Next, within.Next)}, nil
		default:
			id = at.Span.Next
		}
	}
	return Run{within.Next, within.Next}, nil
}

// passOver returns the ID after the rest of a segment, if its summary shows that a search finds nothing there.
func (c *Catalog) passOver(s *Segment, id segment.MessageID, search Search) (next segment.MessageID, passed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Another file may fill this one's holes.
	if s == nil || s == c.active() || !s.summary.Known || s.summary.hasHoles && c.overlapping || search.mayFind(s.summary.digest) {
		return 0, false
	}
	hull, found := s.hull(id.Lane())
	return hull.Next, found && hull.Contains(id)
}
