package simfs

import (
	"maps"
	"math/rand/v2"
)

// PowerCut returns the disk as a power cut at this instant may leave it. The
// receiver runs on. The new disk has its capacity, but no hook, lock or open file.
//
// A quarter of the cuts drop all that is unsynced, and a quarter keep it all.
// In the others:
//   - Each 512-byte sector holds its synced content or any version since.
//   - A file has its synced size or any since; a truncate may not have happened.
//   - Each change of a name survives or not. One that does implies the earlier
//     changes to the names it touches.
//   - A rename leaves exactly one of its two names, so one between directories
//     implies that the destination exists. Syncing either directory settles it.
//   - A directory whose name is lost takes its contents with it.
func (s *FS) PowerCut() *FS {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := newCut(s.rng)
	survives := s.surviving(func(nameChange) bool { return c.keeps(2) })
	for i, change := range s.pending {
		if survives[i] {
			change.applyTo(c.childrenOf)
		}
	}
	image := s.successor()
	c.rebuild(s.root, image.root)
	image.used = c.used
	return image
}

func (s *FS) successor() *FS {
	next := New(s.rng.Uint64())
	next.capacity = s.capacity
	return next
}

// cut decides what one power cut keeps.
type cut struct {
	rng      *rand.Rand
	dropsAll bool
	// eagerness is the chance that a change is kept without a draw. High values
	// give a nearly whole file with one hole, which even odds almost never do.
	eagerness float64
	children  map[*node]map[string]*node
	// files has what is left of each, for all its names.
	files map[*inode]*inode
	used  int64
}

func newCut(rng *rand.Rand) *cut {
	c := &cut{rng: rng, children: map[*node]map[string]*node{}, files: map[*inode]*inode{}}
	switch rng.IntN(4) {
	case 0:
		c.dropsAll = true
	case 1:
		c.eagerness = 1
	default:
		c.eagerness = [...]float64{0, 0, 0.5, 0.9}[rng.IntN(4)]
	}
	return c
}

// keeps reports whether the nth state of something replaces the one picked from
// those before it. Odds of one in n make every state equally likely.
func (c *cut) keeps(nth int) bool {
	return !c.dropsAll && (c.rng.Float64() < c.eagerness || c.rng.IntN(nth) == 0)
}

func (c *cut) childrenOf(dir *node) map[string]*node {
	if c.children[dir] == nil {
		c.children[dir] = maps.Clone(dir.durableChildren)
	}
	return c.children[dir]
}

func (c *cut) rebuild(old, dir *node) {
	children := c.childrenOf(old)
	for _, name := range sortedNames(children) {
		var child *node
		if source := children[name]; source.isDir() {
			child = newDir()
			c.rebuild(source, child)
		} else {
			child = &node{inode: c.file(source.inode)}
			child.names++
		}
		child.at = slot{dir, name}
		dir.children[name], dir.durableChildren[name] = child, child
	}
}

func (c *cut) file(old *inode) *inode {
	if c.files[old] == nil {
		left := c.remains(&old.contents)
		c.files[old] = &inode{contents: contents{visible: left, durable: left.clone()}}
		c.used += left.size
	}
	return c.files[old]
}

// remains is what the cut leaves of a file.
func (c *cut) remains(file *contents) table {
	left := file.durable.clone()
	if len(file.edits) == 0 {
		return left
	}
	size, sizedBy := c.pickSize(file)
	versions := map[int]int{}
	for i, e := range file.edits {
		switch e.kind {
		case dirtySector:
			versions[e.index]++
			if c.keeps(versions[e.index] + 1) {
				e.applyTo(&left)
			}
		case landedSector:
			e.applyTo(&left)
		case truncated:
			if i <= sizedBy && c.keeps(2) {
				e.applyTo(&left)
			}
		case grown: // Settled by pickSize.
		}
	}
	left.truncate(size)
	return left
}

// pickSize returns a size and the edit that set it, or -1 for the synced size.
func (c *cut) pickSize(file *contents) (size int64, sizedBy int) {
	size, sizedBy = file.durable.size, -1
	states := 1
	for i, e := range file.edits {
		if !e.resizes() {
			continue
		}
		if states++; c.keeps(states) {
			size, sizedBy = e.size, i
		}
	}
	return size, sizedBy
}
