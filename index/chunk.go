package index

import (
	"slices"
	"sort"
	"sync/atomic"

	"github.com/warrenmq/warren/segment"
)

const (
	chunkIDs = 1 << 16
	// A chunk begins with minChunkRuns, and ends once it is down to fewRuns.
	minChunkRuns = 16
	fewRuns      = 4
	// Beyond maxEdgeRuns it takes a bitmap, and gives that up when it has so few members, or holes, that it must be well below.
	maxEdgeRuns     = 1024
	minBitmapSpread = maxEdgeRuns / 2
)

// chunk has the members among chunkIDs IDs, where they have many holes: in four bytes for each run, or a bit for each ID.
type chunk struct {
	base  segment.MessageID
	count int
	// edges are the offsets at which runs begin and end, in turn, unless there are bits. An end at chunkIDs is left out.
	edges []uint16
	bits  *bitmap
	// shared says that several sets may have it, so it never changes again.
	shared atomic.Bool
}

// chunkAt returns the IDs of the chunk that an ID would be in.
func chunkAt(id segment.MessageID) Run {
	base := id - id%chunkIDs
	return Run{base, base + chunkIDs}
}

func newChunk(base segment.MessageID, bits *bitmap) *chunk {
	c := &chunk{base: base, count: bits.count(0, chunkIDs)}
	if bits.runs() > maxEdgeRuns {
		c.bits = new(*bits)
	} else {
		c.edges = bits.edges()
	}
	return c
}

func (c *chunk) bounds() Run { return Run{c.base, c.base + chunkIDs} }

// offsets returns those of the part of a run that is in the chunk.
func (c *chunk) offsets(run Run) (from, to int) {
	part := run.clip(c.bounds())
	return int(part.First - c.base), int(part.Next - c.base)
}

func (c *chunk) share() *chunk {
	c.shared.Store(true)
	return c
}

// own returns the chunk, or a copy of it, that the caller may change.
func (c *chunk) own() *chunk {
	if !c.shared.Load() {
		return c
	}
	own := &chunk{base: c.base, count: c.count, edges: slices.Clone(c.edges)}
	if c.bits != nil {
		own.bits = new(*c.bits)
	}
	return own
}

// edgesThrough counts the edges at or before an offset. That is odd if the offset is a member.
func (c *chunk) edgesThrough(offset int) int {
	return sort.Search(len(c.edges), func(i int) bool { return int(c.edges[i]) > offset })
}

func (c *chunk) edge(i int) int {
	if i >= len(c.edges) {
		return chunkIDs
	}
	return int(c.edges[i])
}

// seek returns the first run of members at or after id.
func (c *chunk) seek(id segment.MessageID) (Run, bool) {
	from := int(max(id, c.base) - c.base)
	var first, next int
	if c.bits != nil {
		first = c.bits.next(from, true)
		next = c.bits.next(first, false)
	} else {
		start := c.edgesThrough(from) &^ 1
		first, next = max(from, c.edge(start)), c.edge(start+1)
	}
	return Run{c.base + segment.MessageID(first), c.base + segment.MessageID(next)}, first < next
}

// end is the ID after the last member.
func (c *chunk) end() segment.MessageID {
	if c.bits != nil {
		return c.base + segment.MessageID(c.bits.end())
	}
	return c.base + segment.MessageID(c.edge((len(c.edges)-1)|1))
}

func (c *chunk) countWithin(run Run) (count int) {
	from, to := c.offsets(run)
	switch {
	case to-from == chunkIDs:
		return c.count
	case c.bits != nil:
		return c.bits.count(from, to)
	}
	for start := c.edgesThrough(from) &^ 1; c.edge(start) < to; start += 2 {
		count += min(to, c.edge(start+1)) - max(from, c.edge(start))
	}
	return count
}

// set adds or removes a run, which changes so many IDs.
func (c *chunk) set(run Run, member bool, changed int) {
	from, to := c.offsets(run)
	if member {
		c.count += changed
	} else {
		c.count -= changed
	}
	if c.bits != nil {
		c.bits.set(from, to, member)
	} else {
		c.setEdges(from, to, member)
	}
	switch {
	case c.bits != nil && min(c.count, chunkIDs-c.count) < minBitmapSpread:
		c.edges, c.bits = c.bits.edges(), nil
	case len(c.edges) > 2*maxEdgeRuns:
		c.edges, c.bits = nil, new(c.bitmap())
	}
}

func (c *chunk) setEdges(from, to int, member bool) {
	before, through := c.edgesThrough(from-1), c.edgesThrough(to)
	edges := make([]uint16, 0, 2)
	if wasMember := before%2 == 1; wasMember != member {
		edges = append(edges, uint16(from))
	}
	if staysMember := through%2 == 1; staysMember != member && to < chunkIDs {
		edges = append(edges, uint16(to))
	}
	c.edges = slices.Replace(c.edges, before, through, edges...)
}

func (c *chunk) bitmap() (bits bitmap) {
	if c.bits != nil {
		return *c.bits
	}
	for start := 0; start < len(c.edges); start += 2 {
		bits.set(c.edge(start), c.edge(start+1), true)
	}
	return bits
}

// isSimple reports whether its runs are better kept with the set's loose ones.
func (c *chunk) isSimple() bool { return c.bits == nil && len(c.edges) <= 2*fewRuns }
