package segment

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// alwaysJournaled has every sync that can go through the journal do so.
var alwaysJournaled = Options{DirectSyncs: -1}

func TestHeldRecordsReadAsIfWrittenAndSurviveOnceSynced(t *testing.T) {
	for seed := range uint64(20) {
		rng, disk := rand.New(rand.NewPCG(seed, 0)), simfs.New(seed)
		l := open(t, disk, alwaysJournaled)
		l.confirm("a", "b")
		for range 100 {
			l.append(strings.Repeat(string(rune('a'+rng.IntN(26))), 1+rng.IntN(1<<rng.IntN(14))))
			if rng.IntN(4) > 0 {
				continue
			}
			file, end := l.Active()
			from := max(0, end-1-rng.Int64N(2*blockBytes))
			got, want := make([]byte, 1+rng.Int64N(end-from)), make([]byte, end)
			_, err := file.ReadAt(got, from)
			check(t, err)
			if rng.IntN(2) == 0 {
				check(t, l.sync())
				equal(t, "after a kill", string(open(t, disk.Kill(), alwaysJournaled).state), string(l.state))
				equal(t, "after a power cut", string(open(t, disk.PowerCut(), alwaysJournaled).state), string(l.state))
			}
			_, err = file.Size() // Any use but a read writes them.
			check(t, err)
			stored, err := disk.OpenReadOnly(file.Path())
			check(t, err)
			_, err = stored.ReadAt(want, 0)
			if check(t, err); !bytes.HasPrefix(want[from:], got) {
				t.Fatalf("seed %d: %d bytes at %d of %d read differently before they were written", seed, len(got), from, end)
			}
		}
	}
}

func TestJournaledLogIsWrittenABlockAtATime(t *testing.T) {
	disk := simfs.New(1)
	l := open(t, disk, alwaysJournaled)
	l.confirm("a", "b")
	var writes atomic.Int64
	path := l.path()
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpWrite && op.Path == path {
			writes.Add(1)
		}
		return nil
	})
	for range 200 {
		l.append("small")
	}
	if _, size := l.Active(); writes.Load() > size/blockBytes+1 {
		t.Errorf("%d writes for %d bytes", writes.Load(), size)
	}
}

func TestHeldRecordsOutlastAFailedWrite(t *testing.T) {
	disk := simfs.New(1)
	l := open(t, disk, alwaysJournaled)
	l.confirm("a", "b", "held")
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpWrite {
			return syscall.EIO
		}
		return nil
	})
	if l.AppendCommand(make([]byte, blockBytes)) == nil {
		t.Fatal("an append past the block did not fail")
	}
	disk.SetHook(nil)
	l.confirm("c")
	check(t, l.store.journal.flush())
	reopened := open(t, disk.PowerCut(), alwaysJournaled)
	equal(t, "the state", string(reopened.state), "abheldc")
	equal(t, "damaged stretches", len(reopened.Damage), 0)
}

func TestOftenSyncedFileIsWrittenAheadUntilItIsSealed(t *testing.T) {
	disk := simfs.New(1)
	l := open(t, disk, Options{})
	spare := func() int64 {
		file, end := l.Active()
		size, err := file.Size()
		check(t, err)
		return size - end
	}
	l.confirm("a")
	equal(t, "spare bytes at first", spare(), 0)
	l.confirm(strings.Split(strings.Repeat("b", 2*aheadAfterSyncs), "")...)
	equal(t, "some bytes are spare", spare() > 0, true)
	equal(t, "after a power cut", string(open(t, disk.PowerCut(), Options{}).state), string(l.state))
	check(t, l.Seal(&l.owner))
	equal(t, "spare bytes once sealed", spare(), 0)
}
