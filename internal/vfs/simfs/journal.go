package simfs

import "slices"

// nameChange is an unsynced move of a node. A creation has no from, and a
// removal has no to.
type nameChange struct {
	stamp    uint64
	node     *node
	from, to slot
	// route names the directories above a rename's destination, if that is
	// another directory. Without them the node would be left with no name.
	route []slot
}

// move changes a node's visible name, and logs the change.
func (s *FS) move(n *node, to slot) {
	change := nameChange{stamp: s.tick(), node: n, from: n.at, to: to}
	if n.at.dir != nil {
		delete(n.at.dir.children, n.at.name)
		if to.dir != n.at.dir {
			for dir := to.dir; dir != nil; dir = dir.at.dir {
				change.route = append(change.route, dir.at)
			}
		}
	}
	if to.dir != nil {
		to.dir.children[to.name], n.at = n, to
	}
	s.pending = append(s.pending, change)
}

// surviving marks the pending changes that chosen picks, and the earlier ones
// that those imply: changes to the same names, to a rename's route, and within
// a removed directory. So no choice loses a file halfway through a rename.
func (s *FS) surviving(chosen func(nameChange) bool) []bool {
	survives := make([]bool, len(s.pending))
	names, emptied := map[slot]bool{}, map[*node]bool{}
	implied := func(at slot) bool { return at.dir != nil && (names[at] || emptied[at.dir]) }
	for i, change := range slices.Backward(s.pending) {
		if !implied(change.from) && !implied(change.to) && !chosen(change) {
			continue
		}
		survives[i] = true
		names[change.from], names[change.to] = true, true
		for _, at := range change.route {
			names[at] = true
		}
		if change.to.dir == nil {
			emptied[change.node] = true
		}
	}
	return survives
}

// applyTo replays the change on the entries that childrenOf gives for a directory.
func (c nameChange) applyTo(childrenOf func(*node) map[string]*node) {
	if c.from.dir != nil {
		delete(childrenOf(c.from.dir), c.from.name)
	}
	if c.to.dir != nil {
		childrenOf(c.to.dir)[c.to.name] = c.node
	}
}

func (s *FS) syncNames(dir *node, began uint64) {
	synced := s.surviving(func(c nameChange) bool {
		return c.stamp <= began && (c.from.dir == dir || c.to.dir == dir)
	})
	var rest []nameChange
	for i, change := range s.pending {
		if synced[i] {
			change.applyTo(func(n *node) map[string]*node { return n.durableChildren })
		} else {
			rest = append(rest, change)
		}
	}
	s.pending = rest
}
