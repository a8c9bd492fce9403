package simfs

import (
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs"
)

func TestErrors(t *testing.T) {
	d := New(1)
	check(d.Mkdir("d"))
	f, closed := durable(d, "d/f", "a"), durable(d, "g", "b")
	readOnly := must(d.OpenReadOnly("g"))
	check(closed.Close())
	for want, errs := range map[error][]error{
		syscall.ENOENT: {
			errOf(d.Open("x")), errOf(d.Create("x/y")), errOf(d.List("x")), errOf(d.Lock("x/y")),
			errOf(d.FreeBytes("x")), d.Remove("x"), d.Rename("x", "y"), d.Rename("g", "x/y"), d.SyncDir("x"), d.Flip("x", 0),
		},
		syscall.EEXIST:    {errOf(d.Create("g")), d.Mkdir("/"), d.Rename("g", "d")},
		syscall.ENOTEMPTY: {d.Remove("d")},
		syscall.ENOTDIR:   {d.Mkdir("g/x"), errOf(d.List("g")), d.Rename("d", "g")},
		syscall.EISDIR:    {errOf(d.Open("d"))},
		syscall.EBUSY:     {d.Remove("/")},
		syscall.EFBIG:     {errOf(f.WriteAt([]byte{1}, math.MaxInt64))},
		syscall.EINVAL: {
			d.Rename("d", "d/e"), f.Truncate(-1), errOf(f.ReadAt(nil, -1)), errOf(f.Map(4096, 1)),
			d.Flip("g", sectorBytes), d.Zero("g", 1, sectorBytes), d.Cut("g", sectorBytes+1),
		},
		syscall.EBADF: {
			errOf(readOnly.WriteAt([]byte{1}, 0)), readOnly.Truncate(0), errOf(closed.WriteAt([]byte{1}, 0)),
			errOf(closed.Size()), closed.Sync(), closed.Close(),
		},
	} {
		for _, err := range errs {
			wantErr(t, err, want)
		}
	}
	equal(t, describe(d), "d/f=a g=b")
	equal(t, fmt.Sprint(must(d.List("/"))), "[{d true} {g false}]")
	n, err := f.ReadAt(make([]byte, 10), sectorBytes-3)
	equal(t, n, 3)
	equal(t, err, io.EOF)
}

func TestLockIsExclusive(t *testing.T) {
	d := New(1)
	lock := must(d.Lock("lock"))
	wantErr(t, errOf(d.Lock("lock")), vfs.ErrLocked)
	check(lock.Close(), errOf(d.Lock("lock")))
}

func TestHookSeesAndFailsEveryKind(t *testing.T) {
	d := New(1)
	f := durable(d, "old", "a")
	view := must(f.Map(0, 1))
	check(d.Rename("old", "f"))
	var seen []string
	d.SetHook(func(op Op) error {
		seen = append(seen, fmt.Sprint(op.Number, op.Kind)+op.Path)
		return syscall.EIO
	})
	for _, err := range []error{
		errOf(d.Create("g")), errOf(d.Open("f")), errOf(f.ReadAt(nil, 0)), errOf(f.WriteAt(nil, 0)),
		f.Truncate(0), f.Sync(), d.SyncDir("."), d.Remove("f"), d.Rename("f", "g"), d.Mkdir("d"),
		errOf(d.List("/")), errOf(f.Map(0, 1)), errOf(view.ReadAt(nil, 0)),
	} {
		wantErr(t, err, syscall.EIO)
	}
	view.Load(0, 1)
	equal(t, strings.Join(seen, ","), "7 create/g,8 open/f,9 read/f,10 write/f,11 truncate/f,12 sync/f,"+
		"13 syncdir/,14 remove/f,15 rename/f,16 mkdir/d,17 list/,18 map/f,19 read/f,20 read/f")
	equal(t, describe(d), "f=a")
}

func TestFailedWriteStoresAPrefix(t *testing.T) {
	wantOutcomes(t, func(d *FS) string {
		f := must(d.Create("f"))
		failNext(d, syscall.EIO)
		n, err := f.WriteAt([]byte("abc"), 0)
		wantErr(t, err, syscall.EIO)
		equal(t, must(d.Size("f")), int64(n))
		return string(must(d.Bytes("f")))
	}, "", "a", "ab", "abc")
}

func TestHungCallBlocksNoOther(t *testing.T) {
	d := New(1)
	f := durable(d, "f", "a")
	hung, resume, done := make(chan struct{}), make(chan error), make(chan error)
	during(d, func() error {
		close(hung)
		return <-resume
	})
	go func() { done <- f.Sync() }()
	<-hung
	durable(d, "g", "b")
	equal(t, describe(d.PowerCut()), "f=a g=b")
	close(resume)
	check(<-done)
}

func TestCapacity(t *testing.T) {
	d := New(1)
	d.SetCapacity(600)
	f := durable(d, "f", "a")
	equal(t, must(d.FreeBytes("/")), 88)
	n, err := f.WriteAt(sectors("b"), sectorBytes)
	equal(t, n, 88)
	wantErr(t, err, errFull())
	equal(t, vfs.IsFull(f.Truncate(601)), true)
	d.SetCapacity(100)
	write(f, 0, "c")
	equal(t, must(d.FreeBytes("/")), 0)

	view := must(f.Map(0, 1))
	check(d.Remove("f"))
	equal(t, d.Kill().UsedBytes(), 0)
	check(f.Close())
	equal(t, d.UsedBytes(), 600)
	check(view.Close())
	equal(t, must(d.FreeBytes("/")), 100)
}

func TestReplacedFileReturnsItsSpace(t *testing.T) {
	d := New(1)
	check(durable(d, "f", "aa").Close(), durable(d, "g", "b").Close(), d.Rename("g", "f"))
	equal(t, d.UsedBytes(), sectorBytes)
}

func TestDamage(t *testing.T) {
	d := New(1)
	f := durable(d, "f", "")
	check(errOf(f.WriteAt([]byte("abcdefg"), 0)), f.Sync())
	earlier := d.PowerCut()
	check(d.Flip("f", 0), d.Zero("f", 2, 2), d.Cut("f", 5))
	for _, disk := range []*FS{d, d.PowerCut()} {
		equal(t, string(must(disk.Bytes("f"))), "\x9eb\x00\x00e")
		equal(t, disk.UsedBytes(), 5)
	}
	equal(t, string(must(earlier.Bytes("f"))), "abcdefg")
}

func TestMapping(t *testing.T) {
	d := New(1)
	f := must(d.Create("f"))
	view, got := must(f.Map(mapAlignment, 100)), make([]byte, 3)
	wantErr(t, errOf(view.ReadAt(got, 0)), syscall.EIO)
	must(f.WriteAt([]byte("abcd"), mapAlignment))
	check(f.Close(), d.Rename("f", "g"), d.Remove("g"), errOf(view.ReadAt(got, 1)))
	equal(t, string(got), "bcd")
	wantErr(t, errOf(view.ReadAt(got, 2)), syscall.EIO)
	equal(t, errOf(view.ReadAt(got, 98)), io.EOF)
	equal(t, [2]int{d.OpenFiles(), d.Mappings()}, [2]int{0, 1})
	check(view.Close())
	equal(t, d.Mappings(), 0)
	wantErr(t, errOf(view.ReadAt(got, 0)), syscall.EBADF)
}

func TestConcurrentWritersKeepWhatTheySynced(t *testing.T) {
	d := New(1)
	d.SetHook(func(Op) error { return nil })
	var writers sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		writers.Go(func() {
			f := durable(d, name, "")
			for i := range 50 {
				write(f, int64(i), name)
				check(f.Sync())
				if got := must(d.Kill().PowerCut().Bytes(name)); string(got) != strings.Repeat(name, (i+1)*sectorBytes) {
					t.Errorf("%s lost synced data after write %d", name, i)
				}
			}
		})
	}
	writers.Wait()
}
