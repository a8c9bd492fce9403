package index

import (
	"flag"
	"maps"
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
	os.Exit(m.Run())
}

func members(t *rapid.T, set *Set) (ids []segment.MessageID) {
	for run := range set.Runs() {
		if len(ids) > 0 && run.First <= ids[len(ids)-1]+1 {
			t.Fatalf("run %v touches the one before", run)
		}
		for id := run.First; id < run.Next; id++ {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestSetAgainstMap(t *testing.T) {
	const universe = 8 * blockRuns
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		plain := map[segment.MessageID]bool{}
		draw := func() Run {
			first := segment.MessageID(rapid.IntRange(0, universe).Draw(t, "first"))
			return Run{first, first + segment.MessageID(rapid.IntRange(0, universe/2).Draw(t, "length"))}
		}
		count := func(run Run) (n uint64) {
			for id := run.First; id < run.Next; id++ {
				if plain[id] {
					n++
				}
			}
			return n
		}
		add := func(run Run) {
			set.Add(run)
			for id := run.First; id < run.Next; id++ {
				plain[id] = true
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(*rapid.T) { add(draw()) },
			"scatter": func(*rapid.T) {
				for run := draw(); run.First < run.Next+universe/2; run.First += 2 {
					add(One(run.First))
				}
			},
			"remove": func(t *rapid.T) {
				run := draw()
				if got, want := set.Remove(run), count(run); got != want {
					t.Fatalf("removed %d, want %d", got, want)
				}
				maps.DeleteFunc(plain, func(id segment.MessageID, _ bool) bool { return run.Contains(id) })
			},
			"clone": func(*rapid.T) {
				clone := set.Clone()
				set.Remove(draw())
				set = clone
			},
			"encode": func(t *rapid.T) {
				raw := set.AppendTo(nil)
				set.Clear()
				if err := DecodeRuns(raw, set.Add); err != nil {
					t.Fatal(err)
				}
			},
			"": func(t *rapid.T) {
				want, run := slices.Sorted(maps.Keys(plain)), draw()
				last, found := set.Last()
				if !slices.Equal(members(t, &set), want) || set.Len() != uint64(len(want)) || set.CountWithin(run) != count(run) ||
					set.Contains(run.First) != plain[run.First] || found != (len(want) > 0) || found && last != want[len(want)-1] {
					t.Fatalf("got %v, want %v", members(t, &set), want)
				}
			},
		})
	})
}

func FuzzDecodeRuns(f *testing.F) {
	f.Add(AppendRun(AppendRun(nil, Run{1, 5}, 0), Run{1 << 50, 1 << 51}, 5))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var end segment.MessageID
		_ = DecodeRuns(raw, func(run Run) {
			if run.First < end || run.Next <= run.First {
				t.Fatalf("run %v follows %d", run, end)
			}
			end = run.Next
		})
	})
}
