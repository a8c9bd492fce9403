package simfs

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs"
)

// Each case lists every state that a cut may leave, separated by "|".
var cutCases = []struct {
	name, want string
	run        func(*FS)
}{
	{"synced data stays", "f=ab", func(d *FS) { durable(d, "f", "ab") }},
	{"overwrites tear", "f=ab|f=xb|f=ay|f=xy", func(d *FS) { write(durable(d, "f", "ab"), 0, "xy") }},
	{"any version", "f=a|f=b|f=c", func(d *FS) {
		f := durable(d, "f", "a")
		write(f, 0, "b")
		write(f, 0, "c")
	}},
	{"appends leave holes", "f=a|f=a0|f=ab|f=a00|f=ab0|f=a0c|f=abc", func(d *FS) { write(durable(d, "f", "a"), 1, "bc") }},
	{"truncate", "f=a|f=ab", func(d *FS) { check(durable(d, "f", "ab").Truncate(sectorBytes)) }},
	{"truncate and rewrite", "f=ab|f=xb|f=|f=a|f=0|f=x", func(d *FS) {
		f := durable(d, "f", "ab")
		check(f.Truncate(0))
		write(f, 0, "x")
	}},
	{"synced truncate", "f=a0", func(d *FS) {
		f := durable(d, "f", "ab")
		check(f.Truncate(sectorBytes), f.Truncate(2*sectorBytes), f.Sync())
	}},
	{"Sync saves no name", "|f=a|g=b|f=a g=b", func(d *FS) {
		synced(d, "f", "a")
		synced(d, "g", "b")
	}},
	{"SyncDir saves no contents", "f=|f=0|f=a", func(d *FS) {
		write(must(d.Create("f")), 0, "a")
		check(d.SyncDir("/"))
	}},
	{"lost directory", "|d/g=a", func(d *FS) {
		check(d.Mkdir("d"), synced(d, "d/f", "a").Close(), d.Rename("d/f", "d/g"), d.SyncDir("d"))
	}},
	{"remove", "|f=a", func(d *FS) { check(durable(d, "f", "a").Close(), d.Remove("f")) }},
	{"synced remove", "", func(d *FS) { check(durable(d, "f", "a").Close(), d.Remove("f"), d.SyncDir("/")) }},
	{"renames in a chain", "f=a|g=a|h=a", func(d *FS) {
		check(durable(d, "f", "a").Close(), d.Rename("f", "g"), d.Rename("g", "h"))
	}},
	{"replace", "f=a|f=a t=b|f=b", func(d *FS) {
		check(durable(d, "f", "a").Close(), synced(d, "t", "b").Close(), d.Rename("t", "f"))
	}},
	{"reused name", "f=a|g=a|f=b g=a", func(d *FS) {
		check(durable(d, "f", "a").Close(), d.Rename("f", "g"), synced(d, "f", "b").Close())
	}},
	{"rename into a new directory", "f=a|d/f=a", func(d *FS) {
		check(durable(d, "f", "a").Close(), d.Mkdir("d"), d.Rename("f", "d/f"))
	}},
	{"synced destination", "d/f=a", func(d *FS) {
		check(vfs.MkdirAll(d, "/d"), synced(d, "f", "a").Close(), d.Rename("f", "d/f"), d.SyncDir("d"))
	}},
	{"rename out of a removed directory", "d/f=a|f=a", func(d *FS) {
		check(vfs.MkdirAll(d, "/d"), durable(d, "d/f", "a").Close(), d.Rename("d/f", "f"), d.Remove("d"))
	}},
	{"directory rename", "d/f=a|e/f=a", func(d *FS) {
		check(vfs.MkdirAll(d, "/d"), durable(d, "d/f", "a").Close(), d.Rename("d", "e"))
	}},
	{"MkdirAll is durable", "d/e/f=a", func(d *FS) { check(vfs.MkdirAll(d, "/d/e"), durable(d, "d/e/f", "a").Close()) }},
	{"write during Sync", "f=b|f=c", func(d *FS) {
		f := durable(d, "f", "a")
		write(f, 0, "b")
		during(d, func() error { return errOf(f.WriteAt(sectors("c"), 0)) })
		check(f.Sync())
	}},
	{"create during SyncDir", "f=a|f=a g=b", func(d *FS) {
		synced(d, "f", "a")
		during(d, func() error { return synced(d, "g", "b").Close() })
		check(d.SyncDir("/"))
	}},
	{"skipped Sync", "f=a|f=b", func(d *FS) {
		f := durable(d, "f", "a")
		write(f, 0, "b")
		failNext(d, ErrSkip)
		check(f.Sync())
	}},
	{"skipped SyncDir", "|f=a", func(d *FS) {
		synced(d, "f", "a")
		failNext(d, ErrSkip)
		check(d.SyncDir("/"))
	}},
	{"damage is durable", "f=0b|f=0y", func(d *FS) {
		write(durable(d, "f", "abc"), 0, "xyzw")
		check(d.Zero("f", 0, sectorBytes), d.Cut("f", 2*sectorBytes))
	}},
}

func TestPowerCutLeavesExactlyTheAllowedStates(t *testing.T) {
	for _, c := range cutCases {
		t.Run(c.name, func(t *testing.T) {
			want := strings.Split(c.want, "|")
			wantOutcomes(t, func(d *FS) string {
				c.run(d)
				return describe(d.PowerCut())
			}, want...)
			wantOutcomes(t, func(d *FS) string {
				c.run(d)
				killed := d.Kill()
				equal(t, describe(killed), describe(d))
				return describe(killed.PowerCut())
			}, want...)
		})
	}
}

func TestFailedSyncForgetsDirtySectors(t *testing.T) {
	for rewrite, want := range map[string][]string{"": {"f=a0", "f=x0", "f=ay", "f=xy"}, "x": {"f=x0", "f=xy"}} {
		wantOutcomes(t, func(d *FS) string {
			f := durable(d, "f", "a")
			write(f, 0, "xy")
			failNext(d, syscall.EIO)
			wantErr(t, f.Sync(), syscall.EIO)
			write(f, 0, rewrite)
			check(f.Sync())
			equal(t, describe(d.Kill()), "f=xy")
			left := describe(d.PowerCut())
			equal(t, describe(d.PowerCut()), left)
			return left
		}, want...)
	}
}

func TestCutsDropAllKeepAllOrMix(t *testing.T) {
	before, after := strings.Repeat("a", 40), strings.Repeat("b", 40)
	wantOutcomes(t, func(d *FS) string {
		write(durable(d, "f", before), 0, after)
		left := describe(d.PowerCut())
		return fmt.Sprint(strings.Contains(left, "a"), strings.Contains(left, "b"))
	}, "true false", "false true", "true true")
}

func TestImagesAreIndependent(t *testing.T) {
	for _, take := range []func(*FS) *FS{(*FS).PowerCut, (*FS).Kill} {
		d := New(1)
		f := durable(d, "f", "ab")
		must(d.Lock("f"))
		d.SetCapacity(2000)
		image := take(d)
		equal(t, image.OpenFiles(), 0)
		equal(t, must(image.FreeBytes("/")), 2000-2*sectorBytes)
		must(image.Lock("f"))
		write(f, 0, "x")
		check(f.Sync())
		write(must(image.Open("f")), 1, "y")
		check(image.Rename("f", "g"))
		equal(t, describe(d), "f=xb")
		equal(t, describe(image), "g=ay")
	}
}

// shuffleNames makes random moves, many of them refused, and destroys no file.
func shuffleNames(d *FS, rng *rand.Rand) {
	pick := func() (path string) {
		for range 1 + rng.IntN(3) {
			path += "/" + string(rune('a'+rng.IntN(3)))
		}
		return path
	}
	for range 150 {
		target := pick()
		if errOf(d.Size(target)) == nil {
			continue
		}
		switch rng.IntN(8) {
		case 0, 1:
			_ = d.Mkdir(target)
		case 2:
			_ = d.Remove(target)
		case 3:
			_ = d.SyncDir(target)
		default:
			_ = d.Rename(pick(), target)
		}
	}
}

func TestRenamesNeverLoseOrDoubleAFileAndSeedsRepeat(t *testing.T) {
	run := func(seed uint64) string {
		d := New(seed)
		durable(d, "a", "X")
		durable(d, "b", "Y")
		shuffleNames(d, rand.New(rand.NewPCG(seed, 1)))
		return describe(d.Kill().PowerCut())
	}
	for seed := range uint64(1500) {
		left := run(seed)
		if strings.Count(left, "X") != 1 || strings.Count(left, "Y") != 1 {
			t.Fatalf("seed %d left %q", seed, left)
		}
		equal(t, run(seed), left)
	}
}

func TestContentsMatchAByteSlice(t *testing.T) {
	d, rng := New(1), rand.New(rand.NewPCG(1, 1))
	f := durable(d, "f", "")
	var model []byte
	resize := func(size int) { model = append(model, make([]byte, max(size-len(model), 0))...)[:size] }
	for step := range 3000 {
		at := rng.IntN(4000)
		if rng.IntN(4) == 0 {
			check(f.Truncate(int64(at)))
			resize(at)
		} else {
			data := bytes.Repeat([]byte{byte(step)}, 1+rng.IntN(1200))
			must(f.WriteAt(data, int64(at)))
			resize(max(len(model), at+len(data)))
			copy(model[at:], data)
		}
		equal(t, bytes.Equal(must(d.Bytes("f")), model), true)
		equal(t, d.UsedBytes(), int64(len(model)))
		if rng.IntN(5) == 0 {
			check(f.Sync())
			equal(t, bytes.Equal(must(d.PowerCut().Bytes("f")), model), true)
		}
	}
}

func BenchmarkPowerCut100KiB(b *testing.B) {
	d := New(1)
	for i := range 10 {
		write(durable(d, fmt.Sprint(i), strings.Repeat("a", 18)), 18, "bc")
	}
	for b.Loop() {
		d.PowerCut()
	}
}

func BenchmarkWriteAndSyncIn64MiB(b *testing.B) {
	f := durable(New(1), "f", strings.Repeat("a", 64<<20/sectorBytes))
	data := make([]byte, 100)
	for b.Loop() {
		check(errOf(f.WriteAt(data, 32<<20)), f.Sync())
	}
}
