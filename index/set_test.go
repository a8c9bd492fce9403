package index

import (
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/segment"
)

// TestMain fixes rapid's seed, unless the command line gives another.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.checks", "50")
	os.Exit(m.Run())
}

// model is a set in its plainest form.
type model [universe]bool

const universe = 3*chunkIDs + 100

func (m *model) set(run Run, member bool) (changed uint64) {
	for id := run.First; id < run.Next; id++ {
		if m[id] != member {
			m[id] = member
			changed++
		}
	}
	return changed
}

// runs returns the longest runs of members inside some bounds.
func (m *model) runs(bounds Run) (runs []Run, count uint64) {
	for id := bounds.First; id < bounds.Next; id++ {
		if !m[id] {
			continue
		}
		count++
		if last := len(runs) - 1; last >= 0 && runs[last].Next == id {
			runs[last].Next++
		} else {
			runs = append(runs, One(id))
		}
	}
	return runs, count
}

// modelled is a set beside its model.
type modelled struct {
	set   Set
	plain model
}

// drawID favours the chunks' bounds.
func drawID(t *rapid.T) segment.MessageID {
	near := rapid.IntRange(0, 3).Draw(t, "chunk")*chunkIDs + rapid.IntRange(-2, 2).Draw(t, "distance")
	return segment.MessageID(rapid.OneOf(rapid.Just(max(near, 0)), rapid.IntRange(0, universe)).Draw(t, "id"))
}

func drawRun(t *rapid.T) Run {
	a, b := drawID(t), drawID(t)
	return Run{min(a, b), max(a, b)}
}

func (m *modelled) change(t *rapid.T, run Run, member bool) {
	changed := m.plain.set(run, member)
	if member {
		m.set.Add(run)
	} else if got := m.set.Remove(run); got != changed {
		t.Fatalf("removed %d, want %d", got, changed)
	}
}

// scatter makes holes or members at each of the densities that a set keeps differently.
func (m *modelled) scatter(t *rapid.T) {
	bounds, member := drawRun(t), rapid.Bool().Draw(t, "member")
	step := rapid.SampledFrom([]segment.MessageID{2, 3, 15, 17, 60, 70, 300, 3000, 9000}).Draw(t, "step")
	for id := bounds.First; id < bounds.Next; id += step {
		m.change(t, One(id), member)
	}
}

func (m *modelled) check(t *rapid.T) {
	want, count := m.plain.runs(Run{0, universe})
	if got := slices.Collect(m.set.Runs()); !slices.Equal(got, want) || m.set.Len() != count {
		t.Fatalf("got %d members in %d runs, want %d in %d", m.set.Len(), len(got), count, len(want))
	}
	if last, found := m.set.Last(); found != (count > 0) || found && last != want[len(want)-1].Next-1 {
		t.Fatalf("the last is %v", last)
	}
	bounds := drawRun(t)
	want, count = m.plain.runs(bounds)
	if !slices.Equal(slices.Collect(m.set.Within(bounds)), want) || m.set.CountWithin(bounds) != count {
		t.Fatalf("it is wrong within %v", bounds)
	}
	if count == 0 {
		return
	}
	id := m.set.Skip(bounds, count/2)
	if _, before := m.plain.runs(Run{bounds.First, id}); before != count/2 || !m.plain[id] {
		t.Fatalf("skipping %d within %v led to %v", count/2, bounds, id)
	}
	if m.set.Contains(bounds.First) != m.plain[bounds.First] {
		t.Fatalf("it is wrong about %v", bounds.First)
	}
}

// reencode takes the set through its encoding, in parts of about a size.
func (m *modelled) reencode(t *rapid.T, size int) {
	var decoded Set
	for from, more := segment.MessageID(0), true; more; more = from != 0 {
		var raw []byte
		raw, from = m.set.AppendFrom(nil, from, size)
		if err := decoded.Decode(raw); err != nil || len(raw) > size+MaxPieceBytes {
			t.Fatalf("a part has %d bytes: %v", len(raw), err)
		}
	}
	if !slices.Equal(decoded.AppendTo(nil), m.set.AppendTo(nil)) {
		t.Fatal("an equal set has another encoding")
	}
	m.set = decoded
}

// The two sets share chunks now and then, and neither may see the other's changes.
func TestSetsAgainstTheirModels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := new(modelled), new(modelled)
		combine := func(operation func(own, other bool) bool) {
			for id := range a.plain {
				a.plain[id] = operation(a.plain[id], b.plain[id])
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"change":  func(t *rapid.T) { a.change(t, drawRun(t), rapid.Bool().Draw(t, "member")) },
			"scatter": func(t *rapid.T) { a.scatter(t) },
			"swap and scatter": func(t *rapid.T) {
				a, b = b, a
				a.scatter(t)
			},
			"clone":  func(*rapid.T) { b.set, b.plain = a.set.Clone(), a.plain },
			"encode": func(t *rapid.T) { a.reencode(t, rapid.SampledFrom([]int{100, 10_000, 1 << 20}).Draw(t, "size")) },
			"add set": func(*rapid.T) {
				a.set.AddSet(&b.set)
				combine(func(own, other bool) bool { return own || other })
			},
			"remove set": func(*rapid.T) {
				a.set.RemoveSet(&b.set)
				combine(func(own, other bool) bool { return own && !other })
			},
			"common": func(*rapid.T) {
				a.set = a.set.Common(&b.set)
				combine(func(own, other bool) bool { return own && other })
			},
			"": func(t *rapid.T) {
				a.check(t)
				b.check(t)
			},
		})
	})
}

func everyNth(n segment.MessageID, count int) (set Set) {
	for i := range segment.MessageID(count) {
		set.Add(One(i * n))
	}
	return set
}

func TestHolesAreStoredAsBits(t *testing.T) {
	const members = 16 * chunkIDs / 2
	set := everyNth(2, members)
	if size := len(set.AppendTo(nil)); size > 2*members/8+100 {
		t.Errorf("%d members take %d bytes", members, size)
	}
	if len(set.chunks) != 16 || set.loose.runs > 0 {
		t.Errorf("it has %d chunks, and %d loose runs", len(set.chunks), set.loose.runs)
	}
	set.Remove(Run{1, 2*members - 2})
	if len(set.chunks) > 0 || set.Len() != 2 {
		t.Errorf("%d members keep %d chunks", set.Len(), len(set.chunks))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(AppendRun(AppendRun(nil, Run{1, 5}, 0), Run{1 << 50, 1 << 51}, 5))
	f.Add(new(everyNth(2, 5000)).AppendTo(nil))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var set, again Set
		if set.Decode(raw) != nil {
			return
		}
		if err := again.Decode(set.AppendTo(nil)); err != nil || again.Len() != set.Len() || new(again.Common(&set)).Len() != set.Len() {
			t.Fatalf("%d members came back as %d: %v", set.Len(), again.Len(), err)
		}
	})
}

func BenchmarkSetAsAQueue(b *testing.B) {
	var set Set
	set.Add(Run{0, 1000})
	for id := segment.MessageID(0); b.Loop(); id++ {
		set.Add(One(id + 1000))
		head, _ := set.Seek(0)
		set.Remove(One(head.First))
	}
}
