package segment

import (
	"math"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// recycledLog returns a log whose active file has had another use.
func recycledLog(t *testing.T) *testLog {
	l := open(t, simfs.New(1), Options{SegmentBytes: 8 << 10})
	for len(l.files) < 2 {
		l.confirm("x")
	}
	check(t, l.Remove(l.files[0]))
	for len(l.files) < 3 {
		l.confirm("y")
	}
	return l
}

func TestAnyHarmToTheLastRecordIsDamageOnceWitnessed(t *testing.T) {
	for _, l := range []*testLog{open(t, simfs.New(1), Options{}), recycledLog(t)} {
		l.confirm("a")
		before, start := string(l.state), l.written.offset
		l.confirm("last")
		l.store.witness.flush()
		harms := []func(*simfs.FS, string, int64) error{(*simfs.FS).Flip, (*simfs.FS).Cut, loseRestOfSector}
		for offset := start; offset < l.written.offset; offset++ {
			disk := l.disk.PowerCut()
			check(t, harms[offset%3](disk, l.path(), offset))
			again := open(t, disk, Options{})
			if string(again.state) == string(l.state) {
				continue // The bytes were zeros already.
			}
			again.expect(before, 1)
			equal(t, "where", again.Damage[0].Offset, start)
		}
	}
}

func TestAFlipInTheLastRecordIsNeverCutInSilence(t *testing.T) {
	for _, l := range []*testLog{open(t, simfs.New(1), Options{}), recycledLog(t)} {
		l.confirm("a")
		before, start := string(l.state), l.written.offset
		l.confirm("last")
		for offset := start; offset < l.written.offset; offset++ {
			disk := l.disk.Kill()
			check(t, disk.Flip(l.path(), offset))
			again := open(t, disk, Options{})
			equal(t, "state", string(again.state), before)
			equal(t, "findings", len(again.Damage)+len(again.Cuts), 1)
			if len(again.Cuts) > 0 && offset < l.written.offset-4 && !strings.Contains(string(again.kept()), "last") {
				t.Fatalf("the record is not kept after a flip at %d", offset)
			}
		}
	}
}

func TestTheWitnessWritesWithinASecondAndOnlyAfterASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(1)
		store, err := OpenStore(disk, "/data", Options{})
		check(t, err)
		defer func() { check(t, store.Close()) }()
		l := openIn(t, disk, store, 1)
		l.confirm("a")
		time.Sleep(time.Second - 1)
		cut := disk.PowerCut()
		check(t, cut.Remove(l.path()))
		open(t, cut, Options{}).expect("", 1)

		disk.SetHook(func(op simfs.Op) error {
			t.Errorf("an idle store calls %v", op)
			return nil
		})
		time.Sleep(time.Minute)
		disk.SetHook(nil)
	})
}

func TestTheWitnessCountsTheMessagesThatAreLost(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	var start int64
	for _, count := range []int{7, 100} {
		var batch Batch
		for range count {
			batch.Add(&message.Message{Body: []byte("body")})
		}
		start = l.written.offset
		check(t, l.AppendBatch(&batch, MessageID(count)))
		check(t, l.sync())
	}
	l.store.witness.flush()
	check(t, l.disk.Cut(l.path(), start))
	equal(t, "messages", open(t, l.disk.Kill(), Options{}).Damage[0].Messages, 100)
}

func TestAnOlderCopyOfASealedLogIsNoticed(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	check(t, l.Seal(&l.owner))
	older := l.written.offset
	l.confirm("b")
	check(t, l.store.Close())
	check(t, l.disk.Cut(l.path(), older))
	again := open(t, l.disk.Kill(), Options{})
	_, sealed := again.store.ReadSeal(Durable, LogID{1})
	equal(t, "sealed", sealed, false)
	again.expect("a", 1)
}

func TestWhatIsCutOrDeletedOnPurposeIsNoDamage(t *testing.T) {
	removals := map[string]func(*Store) error{
		"ab": func(s *Store) error { return s.CutLog(LogID{1}, math.MaxUint64, func(*File) error { return nil }) },
		"a":  func(s *Store) error { return s.CutLog(LogID{1}, 1, func(*File) error { return nil }) },
		"":   func(s *Store) error { return s.DeleteLog(Durable, LogID{1}) },
	}
	for want, remove := range removals {
		for seed := range uint64(20) {
			l := open(t, simfs.New(seed), Options{})
			l.confirm("a", "b")
			l.store.witness.flush()
			if seed%2 == 1 {
				l.disk.SetHook(func(op simfs.Op) error {
					if op.Kind == simfs.OpWrite {
						return syscall.ENOSPC
					}
					return nil
				})
			}
			check(t, remove(l.store))
			open(t, l.disk.PowerCut(), Options{}).expect(want, 0)
		}
	}
}

func TestDamageToTheWitnessHarmsNoLog(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	for _, command := range []string{"a", "b", "c"} {
		l.confirm(command)
		l.store.witness.flush()
	}
	path := filesUnder(l.disk, "/data/witness/")[0]
	size, err := l.disk.Size(path)
	check(t, err)
	for offset := int64(0); offset < size; offset += 7 {
		disk := l.disk.Kill()
		check(t, disk.Flip(path, offset))
		again := open(t, disk, Options{})
		again.expect("abc", 0)
		again.confirm("d")
		again.store.witness.flush()
		check(t, disk.Cut(again.path(), again.written.offset-1))
		open(t, disk.PowerCut(), Options{}).expect("abc", 1)
	}
}

func TestTheWitnessStaysSmall(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	for range 3000 {
		l.confirm("a")
		l.store.witness.flush()
	}
	files := filesUnder(l.disk, "/data/witness/")
	size, err := l.disk.Size(files[0])
	check(t, err)
	if len(files) != 1 || size > witnessFileBytes+1<<10 {
		t.Fatalf("it has %d files, and the first %d bytes", len(files), size)
	}
}
