// Package unacked keeps deliveries by tag until they are settled. Beyond the few pages that
// are in use it packs them, so a consumer that holds millions costs a few bits for each.
package unacked

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/warrenmq/warren/internal/queue"
)

const (
	pageDeliveries = 256
	maxOpenPages   = 128
	maxSparePages  = 16
	// Batch is the most that a caller should take at once, as a queue is locked while it settles them.
	Batch = 2 << 10
)

// Delivery is a message that someone holds.
type Delivery[Holder comparable] struct {
	Tag uint64
	queue.Held
	// Holder is not the zero value.
	Holder Holder
	// Deadline is on a clock of the caller's, or zero.
	Deadline time.Duration
}

func (d *Delivery[Holder]) isTaken() bool {
	var nobody Holder
	return d.Holder == nobody
}

// List has deliveries in order of tag. The zero value is empty. It is not safe for concurrent use.
type List[Holder comparable] struct {
	// pages each have some delivery, unless there is only one.
	pages []*page[Holder]
	// open has those that are not packed, in the order that they were opened.
	open  []*page[Holder]
	count int
	// spares are the emptied entries of closed pages, which save the next ones their allocations.
	spares [][]Delivery[Holder]
}

// Len counts the deliveries.
func (l *List[Holder]) Len() int { return l.count }

// Add takes a delivery whose tag is higher than any other's.
func (l *List[Holder]) Add(d *Delivery[Holder]) {
	last := len(l.pages) - 1
	if last < 0 || l.pages[last].isFull() {
		l.pages = append(l.pages, new(page[Holder]))
		last++
		l.openPage(l.pages[last])
	}
	l.pages[last].add(d)
	l.count++
}

func (l *List[Holder]) openPage(p *page[Holder]) {
	if len(l.open) == maxOpenPages {
		oldest := l.open[0]
		l.closePage(oldest)
		oldest.pack()
	}
	var room []Delivery[Holder]
	if last := len(l.spares) - 1; last >= 0 {
		room, l.spares = l.spares[last], l.spares[:last]
	}
	p.unpack(room)
	l.open = append(l.open, p)
}

func (l *List[Holder]) closePage(p *page[Holder]) {
	at := slices.Index(l.open, p)
	l.open = slices.Delete(l.open, at, at+1)
	if len(l.spares) < maxSparePages {
		l.spares = append(l.spares, p.entries)
	}
}

// use returns a page, open.
func (l *List[Holder]) use(at int) *page[Holder] {
	p := l.pages[at]
	if p.packed != nil {
		l.openPage(p)
	}
	return p
}

// find returns a delivery's page, and its place there.
func (l *List[Holder]) find(tag uint64) (page, place int, found bool) {
	page = sort.Search(len(l.pages), func(i int) bool { return l.pages[i].lastTag >= tag })
	if page == len(l.pages) {
		return 0, 0, false
	}
	place, found = l.use(page).find(tag)
	return page, place, found
}

// Contains reports whether a tag's delivery has yet to be taken.
func (l *List[Holder]) Contains(tag uint64) bool {
	_, _, found := l.find(tag)
	return found
}

// Get returns a delivery that has yet to be taken.
func (l *List[Holder]) Get(tag uint64) (d Delivery[Holder], found bool) {
	page, place, found := l.find(tag)
	if found {
		d = l.pages[page].entries[place]
	}
	return d, found
}

// TakeRange removes at most so many deliveries, from one tag through another, and shows each to visit first.
func (l *List[Holder]) TakeRange(first, last uint64, most int, visit func(*Delivery[Holder])) {
	at, place, _ := l.find(first)
	for len(l.pages) > 0 && first <= l.pages[len(l.pages)-1].lastTag && first <= last && most > 0 {
		p := l.use(at)
		for ; place < len(p.entries) && p.entries[place].Tag <= last && most > 0; place++ {
			if d := &p.entries[place]; !d.isTaken() {
				visit(d)
				p.drop(place)
				l.count--
				most--
			}
		}
		first = p.lastTag + 1
		l.removeIfEmpty(at)
		at, place, _ = l.find(first)
	}
}

// Take removes one delivery.
func (l *List[Holder]) Take(tag uint64) (d Delivery[Holder], found bool) {
	page, place, found := l.find(tag)
	if found {
		d = l.pages[page].entries[place]
		l.pages[page].drop(place)
		l.count--
		l.removeIfEmpty(page)
	}
	return d, found
}

// TakeOldest removes at most so many deliveries, up to a tag, and shows each to visit first.
func (l *List[Holder]) TakeOldest(through uint64, most int, visit func(*Delivery[Holder])) {
	for most > 0 && l.count > 0 {
		p := l.use(0)
		if p.entries[p.head].Tag > through {
			return
		}
		taken := p.takeOldest(through, most, visit)
		l.count -= taken
		most -= taken
		l.removeIfEmpty(0)
	}
}

func (l *List[Holder]) removeIfEmpty(at int) {
	p := l.pages[at]
	if len(p.entries) > 0 || len(l.pages) == 1 {
		return
	}
	l.closePage(p)
	if at == 0 {
		l.pages[0] = nil
		l.pages = l.pages[1:] // Most go from here, and moving the others each time would add up.
	} else {
		l.pages = slices.Delete(l.pages, at, at+1)
	}
}

// Restore puts back deliveries that were taken.
func (l *List[Holder]) Restore(taken []Delivery[Holder]) {
	if len(taken) == 0 {
		return
	}
	slices.SortFunc(taken, func(a, b Delivery[Holder]) int { return cmp.Compare(a.Tag, b.Tag) })
	var merged List[Holder]
	for _, d := range taken {
		l.TakeOldest(d.Tag, math.MaxInt, merged.Add)
		merged.Add(&d)
	}
	l.TakeOldest(math.MaxUint64, math.MaxInt, merged.Add)
	*l = merged
}

// Forget removes all of one holder's deliveries, and returns them.
func (l *List[Holder]) Forget(holder Holder) (removed List[Holder]) {
	var kept List[Holder]
	l.TakeOldest(math.MaxUint64, math.MaxInt, func(d *Delivery[Holder]) {
		if d.Holder == holder {
			removed.Add(d)
		} else {
			kept.Add(d)
		}
	})
	*l = kept
	return removed
}

// Overdue returns a delivery whose deadline has come. If there is none, next is when to ask again, or zero.
func (l *List[Holder]) Overdue(now time.Duration) (d Delivery[Holder], found bool, next time.Duration) {
	for at, p := range l.pages {
		if p.earliest != 0 && p.earliest <= now {
			d = l.use(at).findEarliest()
			if d.Deadline != 0 && d.Deadline <= now {
				return d, true, 0
			}
		}
		next = earlier(next, p.earliest)
	}
	return Delivery[Holder]{}, false, next
}

// earlier takes zero for never.
func earlier(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
