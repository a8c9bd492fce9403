package dedup

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const (
	testDir    = "/log"
	testFlush  = 8
	firstKeyID = segment.MessageID(259) << 48
)

// fakeLog has a key for each number from zero, whose message has that number for its ID.
type fakeLog struct {
	t          *testing.T
	disk       *simfs.FS
	index      *Index
	entries    []Entry
	nonce      uint64
	keys, live index.Set
	reads      int
}

func newLog(t *testing.T) *fakeLog {
	l := &fakeLog{t: t, disk: simfs.New(1), nonce: 1}
	l.must(vfs.MkdirAll(l.disk, testDir))
	l.reopen()
	return l
}

func (l *fakeLog) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *fakeLog) view() View {
	return View{Keys: &l.keys, End: firstKeyID + segment.MessageID(len(l.entries)), Live: &l.live}
}

func (l *fakeLog) follow() {
	l.must(l.index.Follow(l.view(), func(id segment.MessageID) (Entry, uint64, error) {
		l.reads++
		e, _ := ParseEntry(id, l.entries[id-firstKeyID].AppendBody(nil))
		return e, l.nonce, nil
	}))
}

func (l *fakeLog) reopen() {
	if l.index != nil {
		l.index.Close()
	}
	l.index, l.reads = New(l.disk, testDir, testFlush), 0
	l.follow()
}

func numbered(n int) Digest { return DigestOf(strconv.AppendInt(nil, int64(n), 10)) }

// add gives the keys a time, unless that is zero.
func (l *fakeLog) add(count int, until int64) {
	for range count {
		n := len(l.entries)
		e := Entry{Digest: numbered(n), ID: l.view().End, Until: until}
		if until == 0 {
			e.Message = segment.MessageID(n)
		}
		l.entries = append(l.entries, e)
		l.keys.Add(index.One(e.ID))
		l.live.Add(index.One(segment.MessageID(n)))
		if l.index.Add([]Entry{e}, l.nonce) {
			l.must(errors.Join(l.index.Flush(l.view()), l.index.Merge(l.view())))
		}
	}
}

// knows checks that exactly the keys of a run count at a time.
func (l *fakeLog) knows(want index.Run, at int64) {
	l.t.Helper()
	probe, got := new(Probe), new(index.Set)
	for n := range len(l.entries) + 100 {
		probe.Digests = append(probe.Digests, numbered(n))
	}
	note := func(position int, e *Entry) {
		if l.view().Counts(e, at) {
			got.Add(index.One(segment.MessageID(position)))
		}
	}
	for l.index.Probe(probe); !l.index.Visit(probe, l.view().End, note); l.index.Probe(probe) {
		l.follow()
	}
	if got.Len() != want.Len() || got.CountWithin(want) != want.Len() {
		l.t.Fatalf("it knows %v, want %v", slices.Collect(got.Runs()), want)
	}
}

func TestKeysAreFoundInFewFilesAndARestartReadsFew(t *testing.T) {
	l := newLog(t)
	l.add(3003, 50)
	l.knows(index.Run{Next: 3003}, 49)
	l.knows(index.Run{}, 50)
	files := len(l.disk.Files())
	l.reopen()
	if files > 12 || l.reads > files+testFlush {
		t.Errorf("it has %d files, and a restart read %d keys", files, l.reads)
	}
	l.knows(index.Run{Next: 3003}, 49)
}

func TestFilesGoWithTheirLastMessage(t *testing.T) {
	l := newLog(t)
	l.add(300, 0)
	for _, gone := range []segment.MessageID{100, 290, 300} {
		l.live.Remove(index.Run{Next: gone})
		expired, err := l.index.Expire(l.view(), 1)
		l.must(err)
		l.keys.RemoveSet(&expired)
		l.knows(index.Run{First: gone, Next: 300}, 1)
	}
	if l.keys.Len() > 0 || len(l.disk.Files()) > 0 {
		t.Errorf("%d keys are left, and %v", l.keys.Len(), l.disk.Files())
	}
}

func TestAnyDamageIsMadeGood(t *testing.T) {
	l := newLog(t)
	l.add(45, 50)
	random := rand.New(rand.NewPCG(1, 0))
	for round := range 300 {
		l.index.Close()
		files := l.disk.Files()
		file := files[random.IntN(len(files))]
		size, err := l.disk.Size(file)
		l.must(err)
		switch offset := random.Int64N(size); round % 4 {
		case 0:
			l.must(l.disk.Flip(file, offset))
		case 1:
			l.must(l.disk.Zero(file, offset, size-offset))
		case 2:
			l.must(l.disk.Cut(file, offset))
		default:
			l.must(l.disk.Remove(file))
		}
		l.reopen()
		l.knows(index.Run{Next: 45}, 1)
		l.must(l.index.Flush(l.view()))
	}
}

func TestFilesOfALogThatWasCutAreNotBelieved(t *testing.T) {
	l := newLog(t)
	l.add(40, 50)
	l.nonce++
	for i := range l.entries {
		l.entries[i].Digest = numbered(i + 40)
	}
	l.reopen()
	l.knows(index.Run{First: 40, Next: 80}, 1)
}

func FuzzFile(f *testing.F) {
	described := footer{homes: 1, blocks: 1}
	f.Add(append(make([]byte, blockBytes), described.encode()...))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if read, err := readFooter(bytes.NewReader(raw), int64(len(raw))); err == nil && read.blocks*blockBytes > uint64(len(raw)) {
			t.Fatalf("%d bytes pass for %d blocks", len(raw), read.blocks)
		}
		if e, valid := ParseEntry(1, raw); valid {
			if again, _ := ParseEntry(1, e.AppendBody(nil)); again != e {
				t.Fatalf("%+v came back as %+v", e, again)
			}
		}
	})
}
