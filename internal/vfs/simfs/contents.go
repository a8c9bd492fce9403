package simfs

import (
	"math/rand/v2"
	"slices"
)

type editKind uint8

const (
	dirtySector  editKind = iota
	landedSector          // A failed sync got it to the disk, so every cut keeps it.
	grown
	truncated
)

// edit is an unsynced change to one sector, or to the size.
type edit struct {
	kind  editKind
	stamp uint64
	index int
	data  *sector
	size  int64
}

func (e edit) resizes() bool { return e.kind == grown || e.kind == truncated }

func (e edit) applyTo(t *table) {
	switch e.kind {
	case dirtySector, landedSector:
		t.put(e.index, e.data)
	case grown:
		t.size = e.size
	case truncated:
		t.truncate(e.size)
	}
}

// contents is a file's bytes.
type contents struct {
	visible, durable table
	edits            []edit // Oldest first.
}

func (c *contents) clone() contents {
	return contents{c.visible.clone(), c.durable.clone(), slices.Clone(c.edits)}
}

func (c *contents) record(e edit) {
	e.applyTo(&c.visible)
	c.edits = append(c.edits, e)
}

func (c *contents) write(src []byte, offset int64, stamp uint64) {
	for len(src) > 0 {
		index := int(offset / sectorBytes)
		data := c.visible.get(index).clone()
		n := copy(data[offset%sectorBytes:], src)
		c.record(edit{kind: dirtySector, stamp: stamp, index: index, data: data})
		src, offset = src[n:], offset+int64(n)
		// Linux grows a file as it copies, so a cut may leave a size inside a write.
		if offset > c.visible.size {
			c.record(edit{kind: grown, stamp: stamp, size: offset})
		}
	}
}

func (c *contents) editsThrough(stamp uint64) []edit {
	count := len(c.edits)
	for count > 0 && c.edits[count-1].stamp > stamp {
		count--
	}
	return c.edits[:count]
}

func (c *contents) sync(began uint64) {
	covered := c.editsThrough(began)
	for _, e := range covered {
		e.applyTo(&c.durable)
	}
	c.edits = slices.Delete(c.edits, 0, len(covered))
}

// failSync lands some dirty sectors and forgets the rest. Sizes stay unsynced.
func (c *contents) failSync(began uint64, rng *rand.Rand) {
	share := float64(rng.IntN(5)) / 4
	lands := map[int]bool{}
	covered := c.editsThrough(began)
	for i, e := range covered {
		if e.kind != dirtySector {
			continue
		}
		if _, decided := lands[e.index]; !decided {
			lands[e.index] = rng.Float64() < share
		}
		if lands[e.index] {
			covered[i].kind = landedSector
		}
	}
	c.edits = slices.DeleteFunc(c.edits, func(e edit) bool { return e.kind == dirtySector && e.stamp <= began })
}
