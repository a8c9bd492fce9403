package rollback

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run starts a node, and returns it with the step that stops it.
func run(t *testing.T, fs *simfs.FS) (d *Detector, stop func()) {
	disk, err := segment.OpenStore(fs, "/data", segment.Options{ReserveBytes: 1})
	must(t, err)
	d, err = Open(disk)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go d.Run(ctx)
	return d, func() {
		cancel()
		synctest.Wait()
		must(t, d.Close())
		must(t, disk.Close())
	}
}

func TestAnOlderCopyIsToldFromAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		d, stop := run(t, fs)
		defer stop()
		time.Sleep(time.Minute)
		older := fs.Kill()
		time.Sleep(idleTick + busyTick)
		heard := d.Own()

		// Neither more runs nor more ticks make the copy the node that was heard.
		cut := fs.PowerCut()
		for range 3 {
			restored, stopRestored := run(t, older)
			survivor, stopSurvivor := run(t, cut)
			time.Sleep(time.Hour)
			if restored.History().Includes(heard) || !survivor.History().Includes(heard) {
				t.Errorf("%v was heard, the copy has %v, and the survivor %v", heard, restored.History(), survivor.History())
			}
			stopRestored()
			stopSurvivor()
		}
	})
}

func TestANewRunOfAnotherNodeIsStoredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		d, stop := run(t, fs)
		defer stop()
		mark := Mark{Run: 3, ID: 99, Tick: 1}
		d.Remember("b", mark)
		synctest.Wait()
		again, stopAgain := run(t, fs.PowerCut())
		defer stopAgain()
		if got := again.Recall("b"); got != mark {
			t.Fatalf("got %v", got)
		}
	})
}

func TestAMarkFromBeforeTheHistoryIsTrusted(t *testing.T) {
	var r record
	for i := range uint64(2 * maxRuns) {
		must(t, r.Execute(appendMark(nil, self, Mark{Run: i + 1, ID: i})))
	}
	if len(r.own) != maxRuns || !r.own.Includes(Mark{Run: 1, ID: 77}) || r.own.Includes(Mark{Run: maxRuns + 1, ID: 77}) {
		t.Fatalf("the history is %v", r.own)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(appendMark(appendMark(nil, self, Mark{1, 2, 3}), "b", Mark{4, 5, 6}))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var r, again record
		if r.Restore(raw) == nil {
			must(t, again.Restore(r.Snapshot()))
		}
	})
}
