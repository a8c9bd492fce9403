package simfs

import "syscall"

// Flip inverts the byte at offset. Like Zero and Cut, it changes the visible,
// the durable and every unsynced version, is hidden from the hook, and gives
// EINVAL for a range that is not inside the file.
func (s *FS) Flip(path string, offset int64) error {
	return s.damage("flip", path, offset, 1, func(b []byte) { b[0] ^= 0xff })
}

// Zero clears length bytes from offset.
func (s *FS) Zero(path string, offset, length int64) error {
	return s.damage("zero", path, offset, length, func(b []byte) { clear(b) })
}

// Cut shortens a file to size.
func (s *FS) Cut(path string, size int64) error {
	return s.withFile("cut", path, func(n *node) error {
		if size < 0 || size > n.visible.size {
			return syscall.EINVAL
		}
		s.used -= n.visible.size - size
		n.visible.truncate(size)
		n.durable.truncate(min(size, n.durable.size))
		for i, e := range n.edits {
			n.edits[i].size = min(e.size, size)
			n.edits[i].data = e.data.upTo(size - int64(e.index)*sectorBytes)
		}
		return nil
	})
}

func (s *FS) damage(op, path string, offset, length int64, spoil func([]byte)) error {
	return s.withFile(op, path, func(n *node) error {
		if offset < 0 || length < 0 || length > n.visible.size-offset {
			return syscall.EINVAL
		}
		harm := harm{offset, offset + length, spoil}
		harm.toTable(&n.visible)
		harm.toTable(&n.durable)
		for i, e := range n.edits {
			if !e.resizes() {
				n.edits[i].data = harm.toSector(e.index, e.data)
			}
		}
		return nil
	})
}

// harm is damage to a range of a file.
type harm struct {
	start, end int64
	spoil      func([]byte)
}

func (h harm) toTable(t *table) {
	h.end = min(h.end, t.size)
	for index := int(h.start / sectorBytes); int64(index)*sectorBytes < h.end; index++ {
		t.put(index, h.toSector(index, t.get(index)))
	}
}

func (h harm) toSector(index int, data *sector) *sector {
	base := int64(index) * sectorBytes
	from, to := max(h.start-base, 0), min(h.end-base, sectorBytes)
	if from < to {
		data = data.clone()
		h.spoil(data[from:to])
	}
	return data
}
