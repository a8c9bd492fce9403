package segment

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

var errFault = errors.New("disk fault")

func failOnce(disk *simfs.FS, kind simfs.OpKind, dir string) {
	var failed atomic.Bool
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind == kind && strings.HasPrefix(op.Path, dir) && failed.CompareAndSwap(false, true) {
			return errFault
		}
		return nil
	})
}

func TestFailedCallIsNeverConfirmed(t *testing.T) {
	for seed := range uint64(20) {
		l := open(t, simfs.New(seed), Options{})
		l.confirm("a")
		failOnce(l.disk, []simfs.OpKind{simfs.OpWrite, simfs.OpSync}[seed%2], "/data/queues")
		err := l.AppendCommand([]byte("b"))
		if err == nil {
			err = l.sync()
		}
		for i, err := range []error{err, l.sync(), l.AppendCommand([]byte("x"))} {
			equal(t, fmt.Sprint("call ", i, " reports the fault"), errors.Is(err, errFault), true)
		}
		l.confirm("c")
		open(t, l.disk.PowerCut(), Options{}).expect(string(l.state), 0)
	}
}

func TestFullDiskRefusesAndResumes(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	var batch Batch
	batch.Add(&message.Message{Body: make([]byte, 1000)})
	l.disk.SetCapacity(l.disk.UsedBytes() + 100)
	equal(t, "the first error means full", vfs.IsFull(l.AppendBatch(&batch, 0)), true)
	check(t, l.Heal()) // The reserve makes room for it.
	equal(t, "the next publish", l.AppendBatch(&batch, 1), ErrFull)
	l.disk.SetCapacity(1 << 30)
	l.store.tidy()
	check(t, l.AppendBatch(&batch, 1))
}

func TestJournalKeepsWhatItConfirmed(t *testing.T) {
	const logs, rounds = 12, 20
	options := Options{SegmentBytes: 8 << 10, DirectSyncs: 1}
	var replayed int
	for seed := range uint64(12) {
		disk := simfs.New(seed)
		store := openStore(t, disk, options)
		var confirmed [logs]atomic.Int64
		var promised [logs]int64
		var cut *simfs.FS
		var journalSyncs atomic.Uint64
		strike := sync.OnceFunc(func() {
			for i := range promised {
				promised[i] = confirmed[i].Load()
			}
			cut = disk.PowerCut()
		})
		var all []*testLog
		for i := range logs {
			all = append(all, openIn(t, disk, store, byte(i)))
		}
		// A direct sync waits until every log has asked, which crowds the others into the journal.
		var asking sync.RWMutex
		disk.SetHook(func(op simfs.Op) error {
			if op.Kind == simfs.OpSync {
				asking.RLock()
				defer asking.RUnlock()
				if strings.HasPrefix(op.Path, "/data/journal") && journalSyncs.Add(1) == 2+seed {
					strike()
				}
			}
			return nil
		})
		for range rounds {
			var synced sync.WaitGroup
			asking.Lock()
			for i, l := range all {
				l.append(strings.Repeat(string(rune('a'+i)), 300))
				size := int64(len(l.state))
				synced.Add(1)
				l.AfterSync(WaiterFunc(func(err error) {
					defer synced.Done()
					if err != nil {
						t.Error(err)
					}
					confirmed[i].Store(size)
				}))
			}
			asking.Unlock()
			synced.Wait()
		}
		if cut == nil {
			t.Fatalf("the journal was synced only %d times", journalSyncs.Load())
		}
		replayed += len(filesUnder(cut, "/data/journal"))
		store = openStore(t, cut, options)
		equal(t, "journal files after the replay", len(filesUnder(cut, "/data/journal")), 0)
		for i, l := range all {
			again := openIn(t, cut, store, byte(i))
			again.expect(string(l.state[:max(int(promised[i]), len(again.state))]), 0)
		}
	}
	if replayed == 0 {
		t.Error("no journal was replayed")
	}
}

func TestFailedJournalFallsBackOnTheLog(t *testing.T) {
	for _, kind := range []simfs.OpKind{simfs.OpCreate, simfs.OpWrite, simfs.OpSync, simfs.OpSyncDir} {
		for seed := range uint64(5) {
			l := open(t, simfs.New(seed), Options{DirectSyncs: -1})
			l.confirm("a")
			check(t, l.store.journal.close())
			failOnce(l.disk, kind, "/data/journal")
			l.confirm("b")
			open(t, l.disk.PowerCut(), Options{}).expect("ab", 0)
		}
	}
}

func TestDescriptorsAreCapped(t *testing.T) {
	const limit, lock = 3, 1
	disk := simfs.New(1)
	store := openStore(t, disk, Options{MaxOpenFiles: limit})
	var all []*testLog
	for i := range byte(20) {
		all = append(all, openIn(t, disk, store, i))
	}
	for range 2 {
		for _, l := range all {
			if l.confirm("a"); disk.OpenFiles() > limit+lock+1 { // A trailing sync may hold one more.
				t.Fatalf("%d files are open", disk.OpenFiles())
			}
		}
	}
	openIn(t, disk, openStore(t, disk.PowerCut(), Options{}), 7).expect("aa", 0)
}

func TestDirectoryIsLocked(t *testing.T) {
	disk := simfs.New(1)
	first, err := OpenStore(disk, "/data", Options{})
	check(t, err)
	_, err = OpenStore(disk, "/data", Options{})
	equal(t, "the second open is refused", errors.Is(err, vfs.ErrLocked), true)
	check(t, first.Close())
	openStore(t, disk, Options{})
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	name := Name{Number: 1, Seed: 5}
	raw := appendRecord(nil, Record{Kind: KindHeader, Payload: le.AppendUint32([]byte(headerMagic), FormatVersion+1)}, name.Seed, 0)
	for _, dir := range []string{"/data/metadata", "/data/journal", "/data/queues/" + LogID{}.String()} {
		disk, path := simfs.New(1), dir+"/"+name.String()
		check(t, vfs.MkdirAll(disk, dir))
		file, err := disk.Create(path)
		check(t, err)
		_, err = file.WriteAt(raw, 0)
		check(t, errors.Join(err, file.Close()))
		store, err := OpenStore(disk, "/data", Options{})
		if err == nil {
			_, _, err = store.OpenLog(LogConfig{}, new(tape))
			check(t, store.Close())
		}
		equal(t, dir+" is refused", errors.Is(err, ErrNewerFormat), true)
		after, _ := disk.Bytes(path)
		equal(t, "contents", string(after), string(raw))
	}
}
