package simfs

// Kill returns the disk as a process finds it after kill -9: all that was
// written is visible, and what was unsynced is still unsynced. The receiver
// runs on. The new disk has its capacity, but no hook, lock or open file.
func (s *FS) Kill() *FS {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, copies := s.successor(), nodeCopies{nodes: map[*node]*node{}, inodes: map[*inode]*inode{}}
	next.root, next.clock = copies.node(s.root), s.clock
	for _, change := range s.pending {
		next.pending = append(next.pending, copies.change(change))
	}
	for _, n := range copies.inodes {
		if n.names > 0 {
			next.used += n.visible.size
		}
	}
	return next
}

// nodeCopies copies a graph of nodes, each of them once.
type nodeCopies struct {
	nodes  map[*node]*node
	inodes map[*inode]*inode
}

func (c nodeCopies) node(old *node) *node {
	if old == nil || c.nodes[old] != nil {
		return c.nodes[old]
	}
	if c.inodes[old.inode] == nil {
		c.inodes[old.inode] = &inode{contents: old.clone(), names: old.names}
	}
	fresh := &node{inode: c.inodes[old.inode]}
	c.nodes[old] = fresh
	fresh.at = c.slot(old.at)
	if old.isDir() {
		fresh.children, fresh.durableChildren = c.children(old.children), c.children(old.durableChildren)
	}
	return fresh
}

func (c nodeCopies) slot(old slot) slot { return slot{c.node(old.dir), old.name} }

func (c nodeCopies) children(old map[string]*node) map[string]*node {
	fresh := make(map[string]*node, len(old))
	for name, child := range old {
		fresh[name] = c.node(child)
	}
	return fresh
}

func (c nodeCopies) change(old nameChange) nameChange {
	fresh := nameChange{stamp: old.stamp, node: c.node(old.node), from: c.slot(old.from), to: c.slot(old.to)}
	for _, at := range old.route {
		fresh.route = append(fresh.route, c.slot(at))
	}
	return fresh
}
