package segment

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func TestTornTailIsCutAtEveryLength(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	l.append("torn")
	torn := l.records(KindCommand)[1]
	for size := torn.Offset; size < torn.End; size++ {
		disk := l.disk.Kill()
		check(t, disk.Cut(l.path(), size))
		first := open(t, disk, Options{})
		first.expect("a", 0)
		equal(t, "bytes kept", int64(len(first.kept())), size-torn.Offset)
		first.confirm("b")
		open(t, disk.PowerCut(), Options{}).expect("ab", 0)
	}
}

func TestRecordsAfterATearNeverReturn(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	l.append("b", "c")
	disk := l.disk.Kill()
	check(t, disk.Zero(l.path(), l.records(KindCommand)[1].End-1, 1))
	first := open(t, disk, Options{})
	first.expect("a", 0)
	equal(t, "the last byte kept", first.kept()[len(first.kept())-1], 'c')
	first.confirm("B")
	open(t, disk.PowerCut(), Options{}).expect("aB", 0)
}

func TestSyncedBytesThatGoBadAreDamage(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a", "b", "c")
	bad := l.records(KindCommand)[1]
	for offset := bad.Offset; offset < bad.End; offset++ {
		disk := l.disk.Kill()
		check(t, disk.Flip(l.path(), offset))
		again := open(t, disk, Options{})
		again.expect("ac", 1)
		equal(t, "damage", [2]int64{again.Damage[0].Offset, again.Damage[0].End}, [2]int64{bad.Offset, bad.End})
		equal(t, "cuts", len(again.Cuts), 0)
	}
}

func TestRecordInsideABodyNeverVerifies(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	raw, err := l.disk.Bytes(l.path())
	check(t, err)
	// One is a copy of a real record, and one is framed for its place with the right marker but another seed.
	copied := raw[l.records(KindCommand)[0].Offset:]
	forged := Record{Kind: KindCommand, Index: 2, Payload: []byte("forged")}
	body := appendRecord(copied, forged, l.written.file.Seed^1, l.written.offset+FramingBytes)
	l.confirm(string(body), "c")
	disk := l.disk.Kill()
	check(t, disk.Flip(l.path(), l.records(KindCommand)[1].Offset))
	open(t, disk, Options{}).expect("ac", 1)
}

func TestRecycledFileShowsNoStaleRecords(t *testing.T) {
	for seed := range uint64(20) {
		l := open(t, simfs.New(seed), Options{SegmentBytes: 8 << 10})
		for len(l.files) < 2 {
			l.confirm("x")
		}
		check(t, l.Remove(l.files[0]))
		for len(l.files) < 3 {
			l.confirm("y")
		}
		if size, _ := l.disk.Size(l.path()); size < 4<<10 {
			t.Fatal("the file is not a recycled one")
		}
		again := open(t, l.disk.PowerCut(), Options{})
		again.expect(string(l.state), 0)
		equal(t, "cuts", len(again.Cuts), 0)
	}
}

func TestCheckpointInPartsHasASecondCopy(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	for _, letter := range []string{"a", "b", "c"} {
		l.confirm(strings.Repeat(letter, 200<<10))
	}
	check(t, l.Roll())
	l.confirm("d")
	check(t, l.Remove(l.files[0]))
	parts := l.records(KindCheckpoint)
	equal(t, "parts in both copies", len(parts), 6)
	for _, bad := range append(l.records(KindHeader), parts[:3]...) {
		disk := l.disk.Kill()
		check(t, disk.Flip(l.path(), bad.End-1))
		open(t, disk, Options{}).expect(string(l.state), 1)
	}
	l.confirm("e")
	for _, bad := range parts[3:] {
		disk := l.disk.Kill()
		check(t, disk.Flip(l.path(), bad.End-1))
		open(t, disk, Options{}).expect(string(l.state), 1)
	}
}

func loseRestOfSector(disk *simfs.FS, path string, offset int64) error {
	size, err := disk.Size(path)
	return errors.Join(err, disk.Zero(path, offset, min(size-offset, sectorBytes-offset%sectorBytes)))
}

func TestNewestFileMayBeTornAnywhere(t *testing.T) {
	for _, independent := range []bool{false, true} {
		l := open(t, simfs.New(1), Options{})
		l.confirm("a")
		if independent {
			l.Abandon(errUnclean)
			check(t, l.Heal())
		} else {
			check(t, l.Roll())
		}
		check(t, l.sync())
		for offset := int64(0); offset < l.written.offset; offset += 29 {
			for _, tear := range []func(*simfs.FS, string, int64) error{(*simfs.FS).Cut, loseRestOfSector} {
				disk := l.disk.Kill()
				check(t, tear(disk, l.path(), offset))
				first := open(t, disk, Options{})
				first.expect("a", 0)
				first.confirm("b")
				open(t, disk.PowerCut(), Options{}).expect("ab", 0)
			}
		}
	}
}

func TestWhatAKillLeftIsMadeDurable(t *testing.T) {
	for seed := range uint64(20) {
		disk := simfs.New(seed)
		l := open(t, disk, Options{})
		disk.SetHook(func(op simfs.Op) error {
			// The log's own directory needs no name until its first confirm, whose round sees to that.
			if op.Kind == simfs.OpSync || op.Kind == simfs.OpSyncDir && op.Path != "/data/queues" {
				return simfs.ErrSkip
			}
			return nil
		})
		l.confirm("a")
		killed := open(t, disk.Kill(), Options{})
		killed.expect("a", 0)
		open(t, killed.disk.PowerCut(), Options{}).expect("a", 0)
	}
}

func TestPowerCutsKeepAPrefixWithAllConfirmed(t *testing.T) {
	options := Options{SegmentBytes: 4 << 10}
	for seed := range uint64(30) {
		l := open(t, simfs.New(seed), options)
		for round := range 8 {
			l.confirm(fmt.Sprint("confirmed", round))
			confirmed := len(l.state)
			for i := range int(seed) {
				l.append(fmt.Sprint(i))
			}
			again := open(t, l.disk.PowerCut(), options)
			again.expect(string(l.state[:max(confirmed, len(again.state))]), 0)
			l = again
		}
	}
}

func TestSeal(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	readSeal := func(disk *simfs.FS) string {
		state, sealed := openStore(t, disk, Options{}).ReadSeal(Durable, LogID{1})
		return fmt.Sprintf("%s %t", state, sealed)
	}
	l.confirm("a", "b")
	equal(t, "before the seal", readSeal(l.disk.Kill()), " false")
	check(t, l.Seal(&l.owner))
	equal(t, "after the seal", readSeal(l.disk.PowerCut()), "ab true")

	// With a seal, even the last entry is known to have been synced.
	damaged := l.disk.Kill()
	check(t, damaged.Flip(l.path(), l.records(KindCommand)[1].Offset))
	check(t, damaged.Flip(l.path(), l.records(KindCheckpoint)[2].Offset))
	equal(t, "with one checkpoint copy", readSeal(damaged.Kill()), "ab true")
	open(t, damaged, Options{}).expect("ab", 1)

	again := open(t, l.disk.PowerCut(), Options{})
	equal(t, "clean", again.Clean && again.Sealed(), true)
	again.confirm("c")
	equal(t, "after an append", readSeal(again.disk.PowerCut()), " false")
	open(t, again.disk.PowerCut(), Options{}).expect("abc", 0)
}
