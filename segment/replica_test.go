package segment

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func TestCutLogKeepsExactlyThePrefix(t *testing.T) {
	var commands []string
	for _, letter := range "abcdefghijkl" {
		commands = append(commands, strings.Repeat(string(letter), 700))
	}
	options := Options{SegmentBytes: 2 << 10}
	for keep := range len(commands) + 1 {
		l := open(t, simfs.New(uint64(keep)), options)
		l.confirm(commands...)
		if len(l.files) < 3 {
			t.Fatalf("the log has only %d files", len(l.files))
		}
		check(t, l.Release(&l.owner))
		check(t, l.store.CutLog(LogID{1}, uint64(keep), func(*File) error { return nil }))

		kept := strings.Join(commands[:keep], "")
		l = open(t, l.disk.PowerCut(), options)
		l.expect(kept, 0)
		last, _ := l.Index()
		equal(t, "the last index", last, uint64(keep))
		l.confirm("z")
		open(t, l.disk.PowerCut(), options).expect(kept+"z", 0)
	}
}

func TestCutLogChangesNoFileThatCannotBeForgotten(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a", "b")
	check(t, l.Release(&l.owner))
	if err := l.store.CutLog(LogID{1}, 1, func(*File) error { return syscall.EIO }); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	open(t, l.disk.Kill(), Options{}).expect("ab", 0)
}

func TestCutLogBelowEveryCheckpointDropsTheLog(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	check(t, l.Restart(10, 1))
	l.confirm("a")
	check(t, l.Release(&l.owner))
	check(t, l.store.CutLog(LogID{1}, 9, func(*File) error { return nil }))
	equal(t, "files", len(filesUnder(l.disk.PowerCut(), "/data/queues/")), 0)
}

func TestAppendEntryTakesOnlyTheNextIndex(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	for _, r := range []Record{{Kind: KindCommand, Index: 1}, {Kind: KindCommand, Index: 3}, {Kind: KindCheckpoint, Index: 2}} {
		if l.AppendEntry(&r) == nil {
			t.Errorf("%s record %d was taken", r.Kind, r.Index)
		}
	}
	check(t, l.AppendEntry(&Record{Kind: KindCommand, Index: 2, Term: 5, Payload: []byte("b")}))
	check(t, l.sync())
	l = open(t, l.disk.PowerCut(), Options{})
	l.expect("ab", 0)
	last, term := l.Index()
	equal(t, "index and term", [2]uint64{last, term}, [2]uint64{2, 5})
}

// fetch stores a small message as 5, and one of three chunks as 9.
func (l *testLog) fetch(written func(*Record) error) (*File, error) {
	return l.WriteFetched(func(yield func(MessageID, *Batch) bool) {
		var small, large Batch
		small.Add(&message.Message{Body: []byte("small")})
		large.Add(&message.Message{Body: bytes.Repeat([]byte("l"), 2*MaxPayloadBytes+1)})
		_ = yield(5, &small) && yield(9, &large)
	}, written)
}

func TestFetchedFilesAreDurableAndNeverReplayed(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	for fetches := 1; fetches <= 4; fetches++ {
		_, err := l.fetch(func(*Record) error { return nil })
		check(t, err)
		l = open(t, l.disk.PowerCut(), Options{})
		l.expect("a", 0)
		equal(t, "fetched files before the log's own", slices.IndexFunc(l.files, func(f *File) bool { return !f.Fetched() }), fetches)
	}
	var found []string
	for r, err := range l.files[0].Records() {
		if check(t, err); r.Kind == KindPublish || r.Kind == KindChunk {
			found = append(found, fmt.Sprint(r.Kind == KindChunk, uint64(r.First)))
		}
	}
	equal(t, "chunks and IDs", strings.Join(found, ", "), "false 5, true 9, true 9, true 9, false 9")
}

func TestAbandonedFetchLeavesNoFile(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a")
	if _, err := l.fetch(func(*Record) error { return syscall.EINTR }); !errors.Is(err, syscall.EINTR) {
		t.Fatalf("got %v", err)
	}
	equal(t, "files", strings.Join(filesUnder(l.disk, "/data/queues/"), " "), l.path())
}
