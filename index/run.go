package index

import (
	"iter"
	"slices"
	"sort"

	"github.com/warrenmq/warren/segment"
)

// Run is the IDs from First up to, but not including, Next.
type Run struct{ First, Next segment.MessageID }

// everything is every ID that a message can have.
var everything = Run{0, ^segment.MessageID(0)}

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

// clip returns the part of the run that is inside another, which it must overlap.
func (r Run) clip(bounds Run) Run { return Run{max(r.First, bounds.First), min(r.Next, bounds.Next)} }

// blockRuns bounds what one insertion has to move.
const blockRuns = 256

// runList is a sorted list of runs that do not touch.
type runList struct {
	// blocks are not empty.
	blocks [][]Run
	runs   int
	// spare saves a queue that keeps emptying an allocation each time.
	spare []Run
}

// find returns the place of the first run that ends after id. The block is
// len(l.blocks) if there is none.
func (l *runList) find(id segment.MessageID) (block, at int) {
	if len(l.blocks) > 0 && l.blocks[0][0].Next > id {
		return 0, 0
	}
	block = sort.Search(len(l.blocks), func(i int) bool { return l.blocks[i][len(l.blocks[i])-1].Next > id })
	if block < len(l.blocks) {
		runs := l.blocks[block]
		at = sort.Search(len(runs), func(i int) bool { return runs[i].Next > id })
	}
	return block, at
}

// seek returns the first run of members at or after id.
func (l *runList) seek(id segment.MessageID) (Run, bool) {
	block, at := l.find(id)
	if block == len(l.blocks) {
		return Run{}, false
	}
	run := l.blocks[block][at]
	return Run{max(run.First, id), run.Next}, true
}

// within yields the members inside a run. The list may change between steps.
func (l *runList) within(bounds Run) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for at := bounds.First; at < bounds.Next; {
			run, found := l.seek(at)
			if !found || run.First >= bounds.Next || !yield(run.clip(bounds)) {
				return
			}
			at = run.Next
		}
	}
}

// end is the ID after the last member, or zero.
func (l *runList) end() segment.MessageID {
	if len(l.blocks) == 0 {
		return 0
	}
	runs := l.blocks[len(l.blocks)-1]
	return runs[len(runs)-1].Next
}

// set adds or removes a run that is not empty, and returns how many IDs that changed.
func (l *runList) set(run Run, member bool) (changed uint64) {
	removed := l.remove(run)
	if !member {
		return removed
	}
	l.addAbsent(run)
	return run.Len() - removed
}

func (l *runList) addAbsent(run Run) {
	block, at := l.find(max(run.First, 1) - 1)
	if block == len(l.blocks) {
		l.insert(block, 0, run)
		return
	}
	switch neighbour := &l.blocks[block][at]; {
	case neighbour.First == run.Next:
		neighbour.First = run.First
	case neighbour.Next != run.First:
		l.insert(block, at, run)
	default:
		neighbour.Next = run.Next
		if b, i := l.find(run.Next); b < len(l.blocks) && l.blocks[b][i].First == run.Next {
			neighbour.Next = l.blocks[b][i].Next
			l.delete(b, i)
		}
	}
}

func (l *runList) remove(run Run) (removed uint64) {
	for run.First < run.Next {
		block, at := l.find(run.First)
		if block == len(l.blocks) || l.blocks[block][at].First >= run.Next {
			break
		}
		found := &l.blocks[block][at]
		left, right := Run{found.First, max(found.First, run.First)}, Run{min(found.Next, run.Next), found.Next}
		removed += uint64(right.First - left.Next)
		run.First = found.Next
		switch {
		case left.Len() == 0 && right.Len() == 0:
			l.delete(block, at)
		case left.Len() == 0:
			*found = right
		default:
			*found = left
			if right.Len() > 0 {
				l.insert(block, at+1, right)
			}
		}
	}
	return removed
}

func (l *runList) insert(block, at int, run Run) {
	if len(l.blocks) == 0 {
		l.blocks = append(l.blocks, l.spare)
		l.spare = nil
	} else if block == len(l.blocks) {
		block, at = block-1, len(l.blocks[block-1])
	}
	runs := slices.Insert(l.blocks[block], at, run)
	l.blocks[block] = runs
	l.runs++
	if len(runs) > blockRuns {
		l.blocks[block] = slices.Clone(runs[:blockRuns/2])
		l.blocks = slices.Insert(l.blocks, block+1, slices.Clone(runs[blockRuns/2:]))
	}
}

func (l *runList) delete(block, at int) {
	l.blocks[block] = slices.Delete(l.blocks[block], at, at+1)
	l.runs--
	if len(l.blocks[block]) == 0 {
		l.spare = l.blocks[block]
		l.blocks = slices.Delete(l.blocks, block, block+1)
	}
}

func (l *runList) clone() runList {
	blocks := make([][]Run, len(l.blocks))
	for i, runs := range l.blocks {
		blocks[i] = slices.Clone(runs)
	}
	return runList{blocks: blocks, runs: l.runs}
}

func (l *runList) clear() {
	if len(l.blocks) > 0 {
		l.spare = l.blocks[0][:0]
	}
	clear(l.blocks)
	l.blocks, l.runs = l.blocks[:0], 0
}
