package index

import (
	"iter"
	"slices"
	"sort"

	"github.com/warrenmq/warren/segment"
)

// Set is a compressed set of IDs. A backlog of any depth is one run, and where there
// are many holes they cost bits. The zero value is empty.
type Set struct {
	// chunks are in order. Loose has the members outside their bounds.
	chunks []*chunk
	loose  runList
	count  uint64
	// leftLoose is how many runs the last look for chunks left.
	leftLoose int
}

// Len is the number of IDs.
func (s *Set) Len() uint64 { return s.count }

// chunkAfter returns the place of the first chunk whose bounds end after id.
func (s *Set) chunkAfter(id segment.MessageID) int {
	return sort.Search(len(s.chunks), func(i int) bool { return s.chunks[i].bounds().Next > id })
}

// chunksWithin returns those whose bounds overlap a run.
func (s *Set) chunksWithin(run Run) []*chunk {
	if len(s.chunks) == 0 || run.First >= run.Next {
		return nil
	}
	later := s.chunks[s.chunkAfter(run.First):]
	return later[:sort.Search(len(later), func(i int) bool { return later[i].base >= run.Next })]
}

// Seek returns the first run of members at or after id.
func (s *Set) Seek(id segment.MessageID) (Run, bool) {
	if len(s.chunks) == 0 {
		return s.loose.seek(id)
	}
	run, found := s.seekPiece(id)
	for found && run.Next%chunkIDs == 0 {
		more, _ := s.seekPiece(run.Next)
		if more.First != run.Next {
			break
		}
		run.Next = more.Next
	}
	return run, found
}

// seekPiece is Seek, except that the run ends at a chunk's bounds.
func (s *Set) seekPiece(id segment.MessageID) (Run, bool) {
	loose, found := s.loose.seek(id)
	for _, c := range s.chunks[s.chunkAfter(id):] {
		if found && loose.First < c.base {
			break
		}
		if run, inChunk := c.seek(id); inChunk {
			return run, true
		}
	}
	return loose, found
}

// Last returns the highest member.
func (s *Set) Last() (segment.MessageID, bool) {
	if s.count == 0 {
		return 0, false
	}
	end := s.loose.end()
	if len(s.chunks) > 0 {
		end = max(end, s.chunks[len(s.chunks)-1].end())
	}
	return end - 1, true
}

// Contains reports whether id is a member.
func (s *Set) Contains(id segment.MessageID) bool {
	if chunks := s.chunksWithin(One(id)); len(chunks) > 0 {
		return chunks[0].countWithin(One(id)) > 0
	}
	run, found := s.loose.seek(id)
	return found && run.First == id
}

// Add makes every ID of a run a member.
func (s *Set) Add(run Run) { s.count += s.set(run, true) }

// Remove takes a run's IDs out, and returns how many were members.
func (s *Set) Remove(run Run) (removed uint64) {
	removed = s.set(run, false)
	s.count -= removed
	return removed
}

// set returns how many IDs it changed, and leaves the count to its caller.
func (s *Set) set(run Run, member bool) (changed uint64) {
	for len(s.chunks) > 0 && run.First < run.Next {
		at := s.chunkAfter(run.First)
		if at == len(s.chunks) || s.chunks[at].base >= run.Next {
			break
		}
		inside := run.clip(s.chunks[at].bounds())
		if run.First < inside.First {
			changed += s.loose.set(Run{run.First, inside.First}, member)
		}
		changed += s.setInChunk(at, inside, member)
		run.First = inside.Next
	}
	if run.First < run.Next {
		changed += s.loose.set(run, member)
	}
	if s.loose.runs > max(blockRuns, 2*s.leftLoose) {
		s.packLoose()
	}
	return changed
}

func (s *Set) setInChunk(at int, run Run, member bool) uint64 {
	c := s.chunks[at]
	changed := c.countWithin(run)
	if member {
		changed = int(run.Len()) - changed
	}
	if changed > 0 {
		c = c.own()
		c.set(run, member, changed)
		s.replaceChunk(at, c)
	}
	return uint64(changed)
}

// replaceChunk puts a chunk in the place of one with the same bounds, or its runs among the loose ones if they are few.
func (s *Set) replaceChunk(at int, c *chunk) {
	if !c.isSimple() {
		s.chunks[at] = c
		return
	}
	if at == 0 {
		s.chunks[0] = nil
		s.chunks = s.chunks[1:] // A queue drains from here, and moving the others each time would add up.
	} else {
		s.chunks = slices.Delete(s.chunks, at, at+1)
	}
	for run, found := c.seek(c.base); found; run, found = c.seek(run.Next) {
		s.loose.addAbsent(run)
	}
}

// putChunk makes a chunk's members the only ones within its bounds.
func (s *Set) putChunk(c *chunk) {
	at := s.chunkAfter(c.base)
	if at < len(s.chunks) && s.chunks[at].base == c.base {
		s.count -= uint64(s.chunks[at].count)
	} else {
		s.count -= s.loose.remove(c.bounds())
		s.chunks = slices.Insert(s.chunks, at, c)
	}
	s.count += uint64(c.count)
	s.replaceChunk(at, c)
}

// bitmapAt returns the members within a chunk's bounds, whether or not the set has that chunk.
func (s *Set) bitmapAt(bounds Run) (bits bitmap) {
	if chunks := s.chunksWithin(bounds); len(chunks) > 0 {
		return chunks[0].bitmap()
	}
	for run := range s.loose.within(bounds) {
		bits.set(int(run.First-bounds.First), int(run.Next-bounds.First), true)
	}
	return bits
}

// packLoose makes a chunk wherever the loose runs are crowded.
func (s *Set) packLoose() {
	var crowded []Run
	var bounds Run
	var runs int
	for run := range s.loose.within(everything) {
		if at := chunkAt(run.First); at != bounds {
			bounds, runs = at, 0
		}
		runs++
		// The bounds of the very last chunk would overflow.
		if runs == minChunkRuns && bounds.First < bounds.Next {
			crowded = append(crowded, bounds)
		}
	}
	for _, bounds := range crowded {
		bits := s.bitmapAt(bounds)
		s.putChunk(newChunk(bounds.First, &bits))
	}
	s.leftLoose = s.loose.runs
}

// Within yields the members inside a run, as runs. The set may change between steps.
func (s *Set) Within(bounds Run) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for at := bounds.First; at < bounds.Next; {
			run, found := s.Seek(at)
			if !found || run.First >= bounds.Next || !yield(run.clip(bounds)) {
				return
			}
			at = run.Next
		}
	}
}

// Runs yields all members.
func (s *Set) Runs() iter.Seq[Run] { return s.Within(everything) }

// IDs yields each member.
func (s *Set) IDs() iter.Seq[segment.MessageID] {
	return func(yield func(segment.MessageID) bool) {
		for run := range s.Runs() {
			for id := run.First; id < run.Next; id++ {
				if !yield(id) {
					return
				}
			}
		}
	}
}

// CountWithin is the number of members inside a run.
func (s *Set) CountWithin(bounds Run) (count uint64) {
	for run := range s.loose.within(bounds) {
		count += run.Len()
	}
	for _, c := range s.chunksWithin(bounds) {
		count += uint64(c.countWithin(bounds))
	}
	return count
}

// Clone returns an independent copy. The two share their chunks until one changes them.
func (s *Set) Clone() Set {
	for _, c := range s.chunks {
		c.share()
	}
	return Set{chunks: slices.Clone(s.chunks), loose: s.loose.clone(), count: s.count, leftLoose: s.leftLoose}
}

// Clear empties the set.
func (s *Set) Clear() {
	s.loose.clear()
	s.chunks, s.count, s.leftLoose = nil, 0, 0
}
