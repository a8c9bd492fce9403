package index

import "github.com/warrenmq/warren/segment"

// These work a chunk at a time, so that holes cost them no more time than they cost space.

// AddSet makes every member of another set a member.
func (s *Set) AddSet(other *Set) {
	for run := range other.loose.within(everything) {
		s.Add(run)
	}
	for _, c := range other.chunks {
		s.addChunk(c)
	}
}

func (s *Set) addChunk(c *chunk) {
	if s.CountWithin(c.bounds()) == 0 {
		s.putChunk(c.share())
		return
	}
	s.putChunk(s.combine(c, func(own, other uint64) uint64 { return own | other }))
}

// combine returns a chunk made from another set's, and from this set's members within the same bounds.
// It shares the other set's if it can, as a queue's sets often have the same holes.
func (s *Set) combine(c *chunk, operation func(own, other uint64) uint64) *chunk {
	own, other := s.bitmapAt(c.bounds()), c.bitmap()
	for word := range own {
		own[word] = operation(own[word], other[word])
	}
	if own == other {
		return c.share()
	}
	return newChunk(c.base, &own)
}

// RemoveSet takes another set's members out.
func (s *Set) RemoveSet(other *Set) {
	if s.Len() == 0 {
		return
	}
	for run := range other.loose.within(everything) {
		s.Remove(run)
	}
	for _, c := range other.chunks {
		if s.CountWithin(c.bounds()) > 0 {
			s.putChunk(s.combine(c, func(own, other uint64) uint64 { return own &^ other }))
		}
	}
}

// Common returns the IDs that are in both sets.
func (s *Set) Common(other *Set) (both Set) {
	for run := range s.loose.within(everything) {
		for shared := range other.loose.within(run) {
			both.Add(shared)
		}
		for _, c := range other.chunksWithin(run) {
			both.addPart(c, run)
		}
	}
	for _, c := range s.chunks {
		if other.CountWithin(c.bounds()) > 0 {
			both.putChunk(other.combine(c, func(own, other uint64) uint64 { return own & other }))
		}
	}
	return both
}

// Part returns the members inside a run.
func (s *Set) Part(bounds Run) Set {
	part := s.Clone()
	part.Remove(Run{everything.First, bounds.First})
	part.Remove(Run{bounds.Next, everything.Next})
	return part
}

// Hull returns the shortest run that has every member.
func (s *Set) Hull() Run {
	last, found := s.Last()
	if !found {
		return Run{}
	}
	first, _ := s.seekPiece(0)
	return Run{first.First, last + 1}
}

// addPart adds those of a chunk's members that are inside a run.
func (s *Set) addPart(c *chunk, bounds Run) {
	bounds = bounds.clip(c.bounds())
	if bounds == c.bounds() {
		s.addChunk(c)
		return
	}
	for run, found := c.seek(bounds.First); found && run.First < bounds.Next; run, found = c.seek(run.Next) {
		s.Add(run.clip(bounds))
	}
}

// Take returns the first members at or after an ID: at most limit of them.
func (s *Set) Take(from segment.MessageID, limit uint64) (first Set) {
	for run := range s.Within(Run{from, everything.Next}) {
		if first.Len() >= limit {
			break
		}
		first.Add(Run{run.First, run.First + segment.MessageID(min(run.Len(), limit-first.Len()))})
	}
	return first
}

// Skip returns the ID inside a run that has so many members before it there. The run must have more.
func (s *Set) Skip(bounds Run, members uint64) segment.MessageID {
	low, high := bounds.First, bounds.Next
	for high-low > 1 {
		middle := low + (high-low)/2
		if before := s.CountWithin(Run{low, middle}); before <= members {
			low, members = middle, members-before
		} else {
			high = middle
		}
	}
	return low
}
