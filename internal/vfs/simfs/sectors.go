package simfs

import "slices"

const sectorBytes = 512

// A sector never changes once it is in a table, so tables and disks share it.
// Nil reads as zeros.
type sector [sectorBytes]byte

func (s *sector) clone() *sector {
	fresh := new(sector)
	if s != nil {
		*fresh = *s
	}
	return fresh
}

// upTo returns the sector with zeros from length on.
func (s *sector) upTo(length int64) *sector {
	if s == nil || length >= sectorBytes {
		return s
	}
	if length <= 0 {
		return nil
	}
	fresh := new(sector)
	copy(fresh[:length], s[:])
	return fresh
}

// table is one state of a file's contents. Missing sectors read as zeros.
type table struct {
	sectors []*sector
	size    int64
}

func (t *table) clone() table { return table{slices.Clone(t.sectors), t.size} }

func (t *table) get(index int) *sector {
	if index >= len(t.sectors) {
		return nil
	}
	return t.sectors[index]
}

func (t *table) put(index int, data *sector) {
	if missing := index + 1 - len(t.sectors); missing > 0 {
		t.sectors = append(t.sectors, make([]*sector, missing)...)
	}
	t.sectors[index] = data
}

// discardFrom forgets the bytes from offset on, and leaves the size alone.
func (t *table) discardFrom(offset int64) {
	last := int(offset / sectorBytes)
	if last < len(t.sectors) {
		t.sectors = slices.Delete(t.sectors, last+1, len(t.sectors))
		t.sectors[last] = t.sectors[last].upTo(offset % sectorBytes)
	}
}

func (t *table) truncate(size int64) {
	t.discardFrom(size)
	t.size = size
}

// read copies what the file has at offset, and returns how much that was.
func (t *table) read(dst []byte, offset int64) int {
	dst = dst[:max(0, min(int64(len(dst)), t.size-offset))]
	var zeros sector
	for done := 0; done < len(dst); {
		at := offset + int64(done)
		data := t.get(int(at / sectorBytes))
		if data == nil {
			data = &zeros
		}
		done += copy(dst[done:], data[at%sectorBytes:])
	}
	return len(dst)
}
