package index

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"sort"

	"github.com/warrenmq/warren/segment"
)

// Run is the IDs from First up to, but not including, Next.
type Run struct{ First, Next segment.MessageID }

// One is the run of a single ID.
func One(id segment.MessageID) Run { return Run{id, id + 1} }

// Len is the number of IDs.
func (r Run) Len() uint64 { return uint64(r.Next - r.First) }

// Contains reports whether id is in the run.
func (r Run) Contains(id segment.MessageID) bool { return r.First <= id && id < r.Next }

func (r Run) String() string {
	if r.Len() == 1 {
		return r.First.String()
	}
	return r.First.String() + " to " + (r.Next - 1).String()
}

// blockRuns bounds what one insertion has to move.
const blockRuns = 256

// Set is a run-length set of IDs. The zero value is empty.
type Set struct {
	// blocks are in order and not empty; their runs are in order and do not touch.
	blocks [][]Run
	count  uint64
	// spare saves a queue that keeps emptying an allocation each time.
	spare []Run
}

// Len is the number of IDs.
func (s *Set) Len() uint64 { return s.count }

// find returns the place of the first run that ends after id. The block is
// len(s.blocks) if there is none.
func (s *Set) find(id segment.MessageID) (block, at int) {
	if len(s.blocks) > 0 && s.blocks[0][0].Next > id {
		return 0, 0
	}
	block = sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i][len(s.blocks[i])-1].Next > id })
	if block < len(s.blocks) {
		runs := s.blocks[block]
		at = sort.Search(len(runs), func(i int) bool { return runs[i].Next > id })
	}
	return block, at
}

// Seek returns the first run of members at or after id.
func (s *Set) Seek(id segment.MessageID) (Run, bool) {
	block, at := s.find(id)
	if block == len(s.blocks) {
		return Run{}, false
	}
	run := s.blocks[block][at]
	return Run{max(run.First, id), run.Next}, true
}

// Last returns the highest member.
func (s *Set) Last() (segment.MessageID, bool) {
	if len(s.blocks) == 0 {
		return 0, false
	}
	runs := s.blocks[len(s.blocks)-1]
	return runs[len(runs)-1].Next - 1, true
}

// Contains reports whether id is a member.
func (s *Set) Contains(id segment.MessageID) bool {
	run, ok := s.Seek(id)
	return ok && run.First == id
}

// Add makes every ID of a run a member.
func (s *Set) Add(run Run) {
	if run.First >= run.Next {
		return
	}
	s.Remove(run)
	s.count += run.Len()
	block, at := s.find(max(run.First, 1) - 1)
	if block == len(s.blocks) {
		s.insert(block, 0, run)
		return
	}
	switch neighbour := &s.blocks[block][at]; {
	case neighbour.First == run.Next:
		neighbour.First = run.First
	case neighbour.Next != run.First:
		s.insert(block, at, run)
	default:
		neighbour.Next = run.Next
		if b, i := s.find(run.Next); b < len(s.blocks) && s.blocks[b][i].First == run.Next {
			neighbour.Next = s.blocks[b][i].Next
			s.delete(b, i)
		}
	}
}

// Remove takes a run's IDs out, and returns how many were members.
func (s *Set) Remove(run Run) (removed uint64) {
	for run.First < run.Next {
		block, at := s.find(run.First)
		if block == len(s.blocks) || s.blocks[block][at].First >= run.Next {
			break
		}
		found := &s.blocks[block][at]
		left, right := Run{found.First, max(found.First, run.First)}, Run{min(found.Next, run.Next), found.Next}
		removed += uint64(right.First - left.Next)
		run.First = found.Next
		switch {
		case left.Len() == 0 && right.Len() == 0:
			s.delete(block, at)
		case left.Len() == 0:
			*found = right
		default:
			*found = left
			if right.Len() > 0 {
				s.insert(block, at+1, right)
			}
		}
	}
	s.count -= removed
	return removed
}

func (s *Set) insert(block, at int, run Run) {
	if len(s.blocks) == 0 {
		s.blocks = append(s.blocks, s.spare)
		s.spare = nil
	} else if block == len(s.blocks) {
		block, at = block-1, len(s.blocks[block-1])
	}
	runs := slices.Insert(s.blocks[block], at, run)
	s.blocks[block] = runs
	if len(runs) > blockRuns {
		s.blocks[block] = runs[:blockRuns/2]
		s.blocks = slices.Insert(s.blocks, block+1, slices.Clone(runs[blockRuns/2:]))
	}
}

func (s *Set) delete(block, at int) {
	s.blocks[block] = slices.Delete(s.blocks[block], at, at+1)
	if len(s.blocks[block]) == 0 {
		s.spare = s.blocks[block]
		s.blocks = slices.Delete(s.blocks, block, block+1)
	}
}

// Within yields the members inside a run, as runs. The set may change between steps.
func (s *Set) Within(bounds Run) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for at := bounds.First; at < bounds.Next; {
			run, ok := s.Seek(at)
			if !ok || run.First >= bounds.Next || !yield(Run{run.First, min(run.Next, bounds.Next)}) {
				return
			}
			at = run.Next
		}
	}
}

// Runs yields all members.
func (s *Set) Runs() iter.Seq[Run] { return s.Within(Run{0, ^segment.MessageID(0)}) }

// CountWithin is the number of members inside a run.
func (s *Set) CountWithin(bounds Run) (count uint64) {
	for run := range s.Within(bounds) {
		count += run.Len()
	}
	return count
}

// Clone returns an independent copy.
func (s *Set) Clone() Set {
	blocks := make([][]Run, len(s.blocks))
	for i, runs := range s.blocks {
		blocks[i] = slices.Clone(runs)
	}
	return Set{blocks: blocks, count: s.count}
}

// Clear empties the set.
func (s *Set) Clear() {
	if len(s.blocks) > 0 {
		s.spare = s.blocks[0][:0]
	}
	clear(s.blocks)
	s.blocks, s.count = s.blocks[:0], 0
}

// AppendRun encodes a run that starts at or after the end of the previous one.
func AppendRun(dst []byte, run Run, previousEnd segment.MessageID) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(run.First-previousEnd)), run.Len())
}

// AppendTo encodes the set.
func (s *Set) AppendTo(dst []byte) []byte {
	var end segment.MessageID
	for run := range s.Runs() {
		dst, end = AppendRun(dst, run, end), run.Next
	}
	return dst
}

// ErrMalformed reports bytes that are not an encoded set or table.
var ErrMalformed = errors.New("malformed index data")

// DecodeRuns calls visit with each run that AppendRun or AppendTo wrote.
func DecodeRuns(raw []byte, visit func(Run)) error {
	for end := segment.MessageID(0); len(raw) > 0; {
		skip, n := binary.Uvarint(raw)
		length, m := binary.Uvarint(raw[max(n, 0):])
		run := Run{end + segment.MessageID(skip), end + segment.MessageID(skip+length)}
		if n <= 0 || m <= 0 || run.First < end || run.Next <= run.First {
			return ErrMalformed
		}
		visit(run)
		raw, end = raw[n+m:], run.Next
	}
	return nil
}

// Common returns the IDs that are in both sets.
func (s *Set) Common(other *Set) (both Set) {
	for run := range s.Runs() {
		for shared := range other.Within(run) {
			both.Add(shared)
		}
	}
	return both
}

// Take returns the first members at or after an ID: at most limit of them.
func (s *Set) Take(from segment.MessageID, limit uint64) (first Set) {
	for run := range s.Within(Run{from, ^segment.MessageID(0)}) {
		if first.Len() >= limit {
			break
		}
		first.Add(Run{run.First, run.First + segment.MessageID(min(run.Len(), limit-first.Len()))})
	}
	return first
}

// AddSet makes every member of another set a member.
func (s *Set) AddSet(other *Set) {
	for run := range other.Runs() {
		s.Add(run)
	}
}

// RemoveSet takes another set's members out.
func (s *Set) RemoveSet(other *Set) {
	if s.Len() == 0 {
		return
	}
	for run := range other.Runs() {
		s.Remove(run)
	}
}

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
