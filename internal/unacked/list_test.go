package unacked

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// modelled is a list beside a map that does the same.
type modelled struct {
	t       *testing.T
	rng     *rand.Rand
	list    List[int]
	plain   map[uint64]Delivery[int]
	lastTag uint64
}

func (m *modelled) add(count int) {
	for range count {
		m.lastTag += 1 + uint64(m.rng.IntN(9)/8)
		d := Delivery[int]{
			Tag: m.lastTag, Holder: 1 + m.rng.IntN(3), Deadline: time.Duration(m.rng.IntN(2) * m.rng.IntN(1e9)),
			Held: queue.Held{ID: segment.MessageID(m.rng.Uint64()), Size: m.rng.IntN(1 << 30), Route: m.rng.Uint32()},
		}
		m.list.Add(&d)
		m.plain[d.Tag] = d
	}
}

func (m *modelled) takeAtRandom(count int) (taken []Delivery[int]) {
	for range count {
		tag := m.rng.Uint64N(m.lastTag + 2)
		want, held := m.plain[tag]
		contained := m.list.Contains(tag)
		if got, found := m.list.Take(tag); got != want || found != held || contained != held {
			m.t.Fatalf("tag %d gave %+v, want %+v", tag, got, want)
		}
		if held {
			taken = append(taken, want)
			delete(m.plain, tag)
		}
	}
	return taken
}

func (m *modelled) takeThrough(limit uint64) {
	var got, want []Delivery[int]
	for _, tag := range slices.Sorted(maps.Keys(m.plain)) {
		if tag <= limit {
			want = append(want, m.plain[tag])
			delete(m.plain, tag)
		}
	}
	const most = 1000
	for range len(want)/most + 1 {
		before := len(got)
		m.list.TakeOldest(limit, most, func(d *Delivery[int]) { got = append(got, *d) })
		if len(got)-before > most {
			m.t.Fatalf("it took %d at once", len(got)-before)
		}
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("up to %d it took %d deliveries, want %d", limit, len(got), len(want))
	}
}

func (m *modelled) takeRange(first, last uint64, most int) {
	var got, want []Delivery[int]
	for _, tag := range slices.Sorted(maps.Keys(m.plain)) {
		if first <= tag && tag <= last && len(want) < most {
			want = append(want, m.plain[tag])
			delete(m.plain, tag)
		}
	}
	m.list.TakeRange(first, last, most, func(d *Delivery[int]) { got = append(got, *d) })
	if !slices.Equal(got, want) {
		m.t.Fatalf("from %d to %d it took %d deliveries, want %d", first, last, len(got), len(want))
	}
}

func (m *modelled) checkDeadlines() {
	var first time.Duration
	for _, d := range m.plain {
		first = earlier(first, d.Deadline)
	}
	if _, found, next := m.list.Overdue(first - 1); found || next != first {
		m.t.Fatalf("the next deadline is %v, want %v", next, first)
	}
	if d, found, _ := m.list.Overdue(first); found != (first != 0) || d.Deadline != first {
		m.t.Fatalf("at %v, %+v is overdue", first, d)
	}
}

func TestListAgainstAMap(t *testing.T) {
	for seed := range uint64(4) {
		m := &modelled{t: t, rng: rand.New(rand.NewPCG(seed, 0)), plain: map[uint64]Delivery[int]{}}
		for range 4 {
			m.add(m.rng.IntN(2 * maxOpenPages * pageDeliveries))
			m.takeAtRandom(2000)
			first := m.rng.Uint64N(m.lastTag)
			m.takeRange(first, first+m.rng.Uint64N(3*pageDeliveries), 2*pageDeliveries)
			m.takeRange(first, math.MaxUint64, m.rng.IntN(pageDeliveries))
			m.checkDeadlines()
			taken := m.takeAtRandom(500)
			m.list.Restore(taken)
			for _, d := range taken {
				m.plain[d.Tag] = d
			}
			m.list.Forget(3)
			maps.DeleteFunc(m.plain, func(_ uint64, d Delivery[int]) bool { return d.Holder == 3 })
			m.takeThrough(m.rng.Uint64N(m.lastTag))
			if m.list.Len() != len(m.plain) {
				t.Fatalf("seed %d: it has %d, want %d", seed, m.list.Len(), len(m.plain))
			}
		}
		m.takeThrough(math.MaxUint64)
		m.add(3)
		m.takeThrough(math.MaxUint64)
	}
}

func TestABacklogThatIsHeldWholeIsPacked(t *testing.T) {
	const count = 300_000
	var list List[int]
	for tag := range uint64(count) {
		list.Add(&Delivery[int]{Tag: tag + 1, Holder: 1, Held: queue.Held{ID: segment.MessageID(tag), Size: 16}, Deadline: time.Hour})
	}
	var open, packedBytes int
	for _, p := range list.pages {
		open, packedBytes = open+len(p.entries), packedBytes+cap(p.packed)
	}
	if open > maxOpenPages*pageDeliveries || packedBytes > count/4 {
		t.Errorf("%d deliveries are open, and the others take %d bytes", open, packedBytes)
	}
}

func TestOneStuckDeliveryHoldsNoOthersMemory(t *testing.T) {
	var list List[int]
	list.Add(&Delivery[int]{Tag: 1, Holder: 1})
	for tag := uint64(2); tag < 10_000; tag++ {
		list.Add(&Delivery[int]{Tag: tag, Holder: 1})
		list.Take(tag)
	}
	if len(list.pages) != 1 || len(list.open) != 1 {
		t.Fatalf("%d pages for one delivery, %d of them open", len(list.pages), len(list.open))
	}
}
