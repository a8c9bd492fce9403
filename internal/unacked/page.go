package unacked

import (
	"bytes"
	"encoding/binary"
	"sort"
	"time"

	"github.com/minio/minlz"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// page is some neighbouring deliveries, either open as entries or packed.
type page[Holder comparable] struct {
	lastTag uint64
	// earliest is no later than any deadline, or zero if there is none.
	earliest time.Duration

	// The entries before head have been taken, and so may some after it. They are emptied once all have.
	entries []Delivery[Holder]
	head    int

	packed  []byte
	holders []Holder
}

func (p *page[Holder]) isFull() bool { return p.packed != nil || len(p.entries) == pageDeliveries }

func (p *page[Holder]) add(d *Delivery[Holder]) {
	p.entries = append(p.entries, *d)
	p.lastTag, p.earliest = d.Tag, earlier(p.earliest, d.Deadline)
}

func (p *page[Holder]) find(tag uint64) (place int, found bool) {
	if p.head < len(p.entries) && p.entries[p.head].Tag == tag {
		return p.head, true // Most clients ack in order.
	}
	place = sort.Search(len(p.entries), func(i int) bool { return p.entries[i].Tag >= tag })
	return place, place < len(p.entries) && p.entries[place].Tag == tag && !p.entries[place].isTaken()
}

func (p *page[Holder]) drop(place int) {
	var nobody Holder
	p.entries[place].Holder = nobody
	p.skipTaken()
}

// takeOldest is List.TakeOldest within the page, and returns how many it took.
func (p *page[Holder]) takeOldest(through uint64, most int, visit func(*Delivery[Holder])) (taken int) {
	var nobody Holder
	for ; p.head < len(p.entries) && p.entries[p.head].Tag <= through && taken < most; p.head++ {
		if d := &p.entries[p.head]; d.Holder != nobody {
			visit(d)
			d.Holder = nobody
			taken++
		}
	}
	p.skipTaken()
	return taken
}

func (p *page[Holder]) skipTaken() {
	for p.head < len(p.entries) && p.entries[p.head].isTaken() {
		p.head++
	}
	if p.head == len(p.entries) {
		p.entries, p.head, p.earliest = p.entries[:0], 0, 0
	}
}

// findEarliest returns the delivery with the first deadline, if any has one, and makes earliest exact.
func (p *page[Holder]) findEarliest() (first Delivery[Holder]) {
	for _, d := range p.entries[p.head:] {
		if !d.isTaken() && earlier(first.Deadline, d.Deadline) != first.Deadline {
			first = d
		}
	}
	p.earliest = first.Deadline
	return first
}

// row is a delivery as numbers. A packed page has each one's difference from the row before, compressed.
type row [6]int64

func (p *page[Holder]) pack() {
	var previous row
	raw, places := make([]byte, 0, pageDeliveries*2*len(previous)), map[Holder]int{}
	for _, d := range p.entries[p.head:] {
		if d.isTaken() {
			continue
		}
		place, known := places[d.Holder]
		if !known {
			place = len(p.holders)
			places[d.Holder], p.holders = place, append(p.holders, d.Holder)
		}
		r := row{int64(d.Tag), int64(d.ID), int64(d.Size), int64(d.Route), int64(place), int64(d.Deadline)}
		for i := range r {
			raw = binary.AppendVarint(raw, r[i]-previous[i])
		}
		previous = r
	}
	packed, _ := minlz.Encode(nil, raw, minlz.LevelFastest) // It fails only for megabytes.
	clear(p.entries)
	p.packed, p.entries, p.head = bytes.Clone(packed), nil, 0
}

// unpack takes room for the entries. A page that was never packed gets none.
func (p *page[Holder]) unpack(room []Delivery[Holder]) {
	p.entries = room[:0]
	if p.packed == nil {
		return
	}
	raw, _ := minlz.Decode(nil, p.packed) // It was encoded here.
	for r := (row{}); len(raw) > 0; {
		for i := range r {
			difference, size := binary.Varint(raw)
			r[i], raw = r[i]+difference, raw[size:]
		}
		held := queue.Held{ID: segment.MessageID(r[1]), Size: int(r[2]), Route: uint32(r[3])}
		p.entries = append(p.entries, Delivery[Holder]{Tag: uint64(r[0]), Held: held, Holder: p.holders[r[4]], Deadline: time.Duration(r[5])})
	}
	p.packed, p.holders = nil, nil
}
