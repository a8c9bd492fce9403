package simfs

import "slices"

// Files returns the sorted paths of all files. No hook sees an inspection.
func (s *FS) Files() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	paths := appendFiles(nil, s.root)
	slices.Sort(paths)
	return paths
}

func appendFiles(paths []string, n *node) []string {
	if !n.isDir() {
		return append(paths, n.path())
	}
	for _, child := range n.children {
		paths = appendFiles(paths, child)
	}
	return paths
}

// Size returns a file's visible size.
func (s *FS) Size(path string) (size int64, err error) {
	err = s.withFile("stat", path, func(n *node) error {
		size = n.visible.size
		return nil
	})
	return size, err
}

// Bytes returns a copy of a file's visible contents.
func (s *FS) Bytes(path string) (data []byte, err error) {
	err = s.withFile("read", path, func(n *node) error {
		data = make([]byte, n.visible.size)
		n.visible.read(data, 0)
		return nil
	})
	return data, err
}

// UsedBytes is the sum of the sizes of files that are named, open or mapped.
func (s *FS) UsedBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// OpenFiles counts the files and locks that are not yet closed.
func (s *FS) OpenFiles() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.openFiles
}

// Mappings counts the mappings that are not yet closed.
func (s *FS) Mappings() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mappings
}

func (s *FS) withFile(op, path string, run func(*node) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := s.findFile(path)
	if err == nil {
		err = run(found)
	}
	return pathError(op, path, err)
}
