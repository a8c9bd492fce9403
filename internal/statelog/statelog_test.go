package statelog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// text is a state that joins its commands.
type text struct{ joined string }

func (s *text) Restore(snapshot []byte) error { s.joined = string(snapshot); return nil }
func (s *text) Snapshot() []byte              { return []byte(s.joined) }
func (s *text) Execute(command []byte) error  { s.joined += string(command); return nil }

type rig struct {
	Log
	text
	recovery Recovery
	t        *testing.T
	disk     *simfs.FS
	store    *segment.Store
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, disk *simfs.FS) *rig {
	t.Helper()
	r := &rig{t: t, disk: disk}
	var err error
	r.store, err = segment.OpenStore(disk, "/data", segment.Options{SegmentBytes: 4 << 10, ReserveBytes: 1})
	check(t, err)
	t.Cleanup(func() { _ = r.store.Close() }) // Some tests leave the disk failing.
	r.recovery, err = r.Open(r.store, segment.Metadata, &r.text)
	check(t, err)
	r.Lock()
	return r
}

func (r *rig) commit(commands ...string) {
	r.t.Helper()
	for _, command := range commands {
		r.Append([]byte(command))
		check(r.t, r.Sync())
	}
}

func (r *rig) expect(want string) {
	r.t.Helper()
	if r.joined != want || r.recovery.Lost {
		r.t.Fatalf("got %q and %+v, want %q", r.joined, r.recovery, want)
	}
}

func (r *rig) path(which int) string {
	files := r.Files()[which]
	return files[len(files)-1].Path()
}

// flip damages the record that has a command.
func (r *rig) flip(disk *simfs.FS, which int, command string) {
	r.t.Helper()
	raw, err := disk.Bytes(r.path(which))
	check(r.t, err)
	check(r.t, disk.Flip(r.path(which), int64(strings.LastIndex(string(raw), command))))
}

func TestAnyHarmToOneCopyLosesNothing(t *testing.T) {
	harms := []func(*simfs.FS, string, int64) error{
		(*simfs.FS).Flip, (*simfs.FS).Cut,
		func(disk *simfs.FS, path string, offset int64) error {
			size, _ := disk.Size(path)
			return disk.Zero(path, offset, size-offset)
		},
		func(disk *simfs.FS, path string, _ int64) error { return disk.Remove(path) },
	}
	for _, commands := range []int{3, 60} {
		r := open(t, simfs.New(1))
		for i := range commands {
			r.commit(fmt.Sprint("command ", i, ";"))
		}
		for which := range 2 {
			size, err := r.disk.Size(r.path(which))
			check(t, err)
			for offset := int64(0); offset < min(size, 1500); offset += 13 {
				disk := r.disk.Kill()
				check(t, harms[offset%4](disk, r.path(which), offset))
				mended := open(t, disk)
				mended.expect(r.joined)
				mended.commit("next")
				check(t, disk.Remove(mended.path(1-which)))
				open(t, disk.PowerCut()).expect(r.joined + "next")
			}
		}
	}
}

// The witness still tells of the file that vanished, until its next write.
func TestACopyThatVanishedIsSoundOnceItIsWrittenAgain(t *testing.T) {
	r := open(t, simfs.New(1))
	for range 60 {
		r.commit("a command;")
	}
	check(t, r.store.Close())
	disk := r.disk.Kill()
	check(t, disk.Remove(r.path(0)))
	mended := open(t, disk)
	mended.commit("next")
	check(t, disk.Remove(mended.path(1)))
	open(t, disk.PowerCut()).expect(r.joined + "next")
}

func TestDifferentDamageToEachCopyLosesNothing(t *testing.T) {
	r := open(t, simfs.New(1))
	r.commit("first", "second", "third")
	disk := r.disk.Kill()
	r.flip(disk, 0, "first")
	r.flip(disk, 1, "second")
	again := open(t, disk)
	again.expect("firstsecondthird")
	check(t, again.Sync())
	kept := slices.DeleteFunc(disk.Files(), func(path string) bool { return !strings.Contains(path, "/quarantine/") })
	if len(kept) != 2 {
		t.Fatalf("the quarantine has %q", kept)
	}
}

func TestAChangeThatNeitherCopyHasStopsTheLog(t *testing.T) {
	r := open(t, simfs.New(1))
	r.commit("first", "second", "third")
	for _, command := range []string{"first", "third"} {
		disk := r.disk.Kill()
		r.flip(disk, 0, command)
		r.flip(disk, 1, command)
		var again *rig
		for range 2 {
			again = open(t, disk.Kill())
			again.Append([]byte("refused"))
			if err := again.Sync(); !again.recovery.Lost || !errors.Is(err, ErrLost) {
				t.Fatalf("without %q, got %+v and %v", command, again.recovery, err)
			}
			disk = again.disk
		}
		again.AcceptLoss()
		check(t, again.Sync())
		open(t, disk.PowerCut()).expect(strings.Replace(r.joined, command, "", 1))
	}
}

func TestACopyThatCannotBeReadIsReplaced(t *testing.T) {
	r := open(t, simfs.New(1))
	r.commit("first", "second")
	for which := range 2 {
		disk := r.disk.Kill()
		disk.SetHook(func(op simfs.Op) error {
			if op.Kind == simfs.OpRead && op.Path == r.path(which) {
				return syscall.EIO
			}
			return nil
		})
		again := open(t, disk)
		again.expect("firstsecond")
		if len(again.recovery.Damage) != 1 {
			t.Fatalf("got %+v", again.recovery)
		}
		again.commit("third")
		open(t, disk.PowerCut()).expect("firstsecondthird")
	}
}

func TestCrashesAndFailedCallsKeepAPrefixWithAllThatWasSynced(t *testing.T) {
	for seed := range uint64(150) {
		r := open(t, simfs.New(seed))
		for round := range 4 {
			var calls atomic.Int64
			r.disk.SetHook(func(op simfs.Op) error {
				if calls.Add(1) == int64(seed)/2+int64(round) && (op.Kind == simfs.OpWrite || op.Kind == simfs.OpSyncDir) {
					return syscall.EIO
				}
				return nil
			})
			synced := len(r.joined)
			for i := range 5 + int(seed%23) {
				r.Append(fmt.Append(nil, strings.Repeat("x", i*9), i))
				if i%7 == 3 {
					r.joined += "changed"
					r.Changed()
				}
				if i%3 == 0 && r.Sync() == nil {
					synced = len(r.joined)
				}
			}
			again := open(t, r.disk.PowerCut())
			again.expect(r.joined[:max(synced, len(again.joined))])
			if len(again.recovery.Damage) > 0 {
				t.Fatalf("seed %d: a power cut is taken for %+v", seed, again.recovery.Damage)
			}
			r = again
		}
	}
}
