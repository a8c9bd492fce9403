package simfs

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// node is a directory, or one name of a file.
type node struct {
	*inode
	children, durableChildren map[string]*node // Nil for a file.

	at     slot // Its latest name; zero for the root.
	locked bool
}

// inode is what a file's names share.
type inode struct {
	contents
	names int
	users int // Open files, mappings and locks.
}

func newFileNode() *node { return &node{inode: &inode{names: 1}} }

// slot is a name in a directory.
type slot struct {
	dir  *node
	name string
}

func newDir() *node {
	return &node{inode: &inode{names: 1}, children: map[string]*node{}, durableChildren: map[string]*node{}}
}

func (n *node) isDir() bool { return n.children != nil }

func (n *node) path() string {
	if n.at.dir == nil {
		return "/"
	}
	var buffer [160]byte
	return string(n.appendPath(buffer[:0]))
}

func (n *node) appendPath(dst []byte) []byte {
	if n.at.dir == nil {
		return dst
	}
	return append(append(n.at.dir.appendPath(dst), '/'), n.at.name...)
}

func (n *node) isWithin(dir *node) bool {
	for n != nil && n != dir {
		n = n.at.dir
	}
	return n != nil
}

func sortedNames(children map[string]*node) []string { return slices.Sorted(maps.Keys(children)) }

func clean(name string) string {
	if name = filepath.ToSlash(name); !path.IsAbs(name) {
		name = "/" + name
	}
	return path.Clean(name)
}

// resolve returns a path's slot and the node in it, which is nil if the name is free.
func (s *FS) resolve(name string) (slot, *node, error) {
	at, found := slot{}, s.root
	for part := range strings.SplitSeq(clean(name), "/") {
		if part == "" {
			continue
		}
		if found == nil {
			return slot{}, nil, syscall.ENOENT
		}
		if !found.isDir() {
			return slot{}, nil, syscall.ENOTDIR
		}
		at, found = slot{found, part}, found.children[part]
	}
	return at, found, nil
}

func (s *FS) find(name string) (*node, error) {
	_, found, err := s.resolve(name)
	if err == nil && found == nil {
		err = syscall.ENOENT
	}
	return found, err
}

func (s *FS) findFile(name string) (*node, error) {
	found, err := s.find(name)
	if err == nil && found.isDir() {
		err = syscall.EISDIR
	}
	return found, err
}

func (s *FS) findDir(name string) (*node, error) {
	found, err := s.find(name)
	if err == nil && !found.isDir() {
		err = syscall.ENOTDIR
	}
	return found, err
}
