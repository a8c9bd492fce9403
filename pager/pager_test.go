package pager

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	perRecord = 8
	bodyBytes = 1000
)

// fixture is a log of numbered messages, the last of which is larger than a record.
type fixture struct {
	*index.Catalog
	t     *testing.T
	disk  *simfs.FS
	log   *segment.Log
	large segment.MessageID
}

func (f *fixture) Restore([]byte) error    { return nil }
func (f *fixture) Snapshot() []byte        { return nil }
func (f *fixture) Apply(r *segment.Record) { f.Note(r) }

func (f *fixture) body(id segment.MessageID) []byte {
	size := bodyBytes
	if id == f.large {
		size = 3 * segment.MaxRecordBytes
	}
	return bytes.Repeat(fmt.Appendf(nil, "<%08d>", uint64(id)), size/10)
}

func newFixture(t *testing.T, records int) *fixture {
	f := &fixture{t: t, disk: simfs.New(1), large: segment.MessageID(records * perRecord)}
	f.Catalog = index.NewCatalog(f.disk, func(*segment.File, []index.Gap) {})
	store, err := segment.OpenStore(f.disk, "/data", segment.Options{SegmentBytes: 3 << 20})
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	f.log, _, err = store.OpenLog(segment.LogConfig{Class: segment.Transient}, f)
	check(t, err)
	for first := segment.MessageID(0); first <= f.large; first += perRecord {
		var batch segment.Batch
		for id := first; id < first+perRecord && id <= f.large; id++ {
			batch.Add(&message.Message{Body: f.body(id)})
		}
		check(t, f.log.AppendBatch(&batch, first))
	}
	return f
}

func (f *fixture) read(r *Reader, id segment.MessageID) {
	f.t.Helper()
	m, err := r.Read(id)
	check(f.t, err)
	if check(f.t, m.Load()); !bytes.Equal(m.Body, f.body(id)) {
		f.t.Fatalf("message %s has another's body", id)
	}
}

// spoil flips a byte of a message's body on the disk.
func (f *fixture) spoil(id segment.MessageID) {
	path := f.Locate(id).Segment.File.Path()
	raw, err := f.disk.Bytes(path)
	check(f.t, err)
	check(f.t, f.disk.Flip(path, int64(bytes.Index(raw, f.body(id)[:10]))))
}

func TestBudgetHoldsAndMappingsAreReleased(t *testing.T) {
	const budget = 4 << 20
	f := newFixture(t, 1500)
	for _, mode := range []Mode{Default, Lazy} {
		p := New(budget)
		r := p.NewReader(f.Catalog, nil)
		r.Mode = mode
		most := 0
		for id := range f.large + 1 {
			f.read(r, id)
			r.Release()
			r.Wait()
			windows, used := p.Usage()
			if most = max(most, windows); used > budget || f.disk.Mappings() != windows {
				t.Fatalf("%d bytes in %d windows and %d mappings", used, windows, f.disk.Mappings())
			}
		}
		r.Rest()
		if _, used := p.Usage(); used != 0 || f.disk.Mappings() != 0 || most < 2 {
			t.Errorf("%d bytes and %d mappings are left, of at most %d", used, f.disk.Mappings(), most)
		}
	}
}

func TestOnlyDefaultModeWarms(t *testing.T) {
	f := newFixture(t, 700)
	for mode, want := range map[Mode]int{Default: int(readAhead[Default]), Lazy: 0} {
		r := New(DefaultBudget).NewReader(f.Catalog, nil)
		r.Mode = mode
		r.Warm(0)
		if r.Wait(); f.disk.Mappings() != want {
			t.Errorf("mode %d: %d mappings, want %d", mode, f.disk.Mappings(), want)
		}
		r.Rest()
	}
}

func TestScatteredReadsAskForRelease(t *testing.T) {
	f := newFixture(t, 700)
	p := New(1)
	r := p.NewReader(f.Catalog, nil)
	for id := segment.MessageID(0); !r.Laden(); id += 5 * perRecord {
		f.read(r, id)
	}
	if held := p.cursorBytes.Load(); held > ladenBytes+2*index.MaxSpanBytes {
		t.Errorf("%d bytes are held", held)
	}
	if r.Release(); r.Laden() {
		t.Error("laden after Release")
	}
	r.Wait()
}

func TestReadNeverWaitsForAHungDisk(t *testing.T) {
	f := newFixture(t, 500)
	for _, step := range []struct {
		id         segment.MessageID
		coldTables bool
	}{{0, false}, {f.large - 1, false}, {f.large, false}, {0, true}} {
		if step.coldTables {
			f.Rest()
		}
		var hung sync.RWMutex
		hung.Lock()
		f.disk.SetHook(func(simfs.Op) error {
			hung.RLock()
			defer hung.RUnlock()
			return nil
		})
		woken := make(chan struct{}, 16)
		r := New(1).NewReader(f.Catalog, func() { woken <- struct{}{} })
		for range 3 {
			if _, err := r.Read(step.id); !errors.Is(err, ErrPending) {
				t.Fatalf("message %s: got %v", step.id, err)
			}
			r.Release()
		}
		hung.Unlock()
		for err := ErrPending; errors.Is(err, ErrPending); _, err = r.Read(step.id) {
			<-woken
		}
		f.read(r, step.id)
		r.Wait()
		r.Rest()
	}
}

func TestDamageLosesOnlyItsRecord(t *testing.T) {
	for _, fresh := range []bool{false, true} {
		f := newFixture(t, 30)
		bad := index.Run{First: 2 * perRecord, Next: 3 * perRecord}
		f.spoil(bad.First + 3)
		f.spoil(f.large)
		r := New(DefaultBudget).NewReader(f.Catalog, nil)
		r.Fresh = fresh
		for id := range f.large + 1 {
			if !bad.Contains(id) && id != f.large {
				f.read(r, id)
				continue
			}
			_, err := r.Read(id)
			if lost, ok := errors.AsType[*LostError](err); !ok || lost.Run.First != id || id != f.large && lost.Run.Next != bad.Next {
				t.Fatalf("message %s: got %#v", id, err)
			}
		}
		r.Wait()
	}
}

func TestTruncationUnderAMappingIsALoss(t *testing.T) {
	f := newFixture(t, 500)
	r := New(DefaultBudget).NewReader(f.Catalog, nil)
	f.read(r, 0)
	r.Wait()
	check(t, f.disk.Cut(f.Locate(0).Segment.File.Path(), 64<<10))
	_, err := r.Read(400)
	if _, lost := errors.AsType[*LostError](err); !lost {
		t.Errorf("got %v", err)
	}
	f.read(r, f.large-1)
	r.Wait()
}

func TestPassingReadErrorIsNoLoss(t *testing.T) {
	f, fault := newFixture(t, 30), errors.New("disk fault")
	r := New(DefaultBudget).NewReader(f.Catalog, nil)
	for _, id := range []segment.MessageID{0, f.large} {
		f.disk.SetHook(func(simfs.Op) error { return fault })
		if _, err := r.Read(id); !errors.Is(err, fault) {
			t.Errorf("got %v", err)
		}
		f.disk.SetHook(nil)
		f.read(r, id)
		r.Wait()
	}
}

func TestBytesOutliveTheirFile(t *testing.T) {
	f := newFixture(t, 500)
	p := New(DefaultBudget)
	r := p.NewReader(f.Catalog, nil)
	m, err := r.Read(0)
	check(t, err)
	r.Wait()
	file := f.Locate(0).Segment.File
	p.Forget(file)
	check(t, f.log.Remove(file)) // It would wait for a mapping that was left.
	if !bytes.Equal(m.Body, f.body(0)) {
		t.Error("the body changed")
	}
}

func TestAnUnknownFormatIsRefusedAndNotLost(t *testing.T) {
	f := newFixture(t, 1)
	r := New(DefaultBudget).NewReader(f.Catalog, nil)
	defer r.Rest()
	for i, size := range []int{bodyBytes, 2 * segment.MaxRecordBytes} {
		id := f.large + 1 + segment.MessageID(i)
		var batch segment.Batch
		batch.Add(&message.Message{Format: message.FormatOpaque + 1, Body: make([]byte, size)})
		check(t, f.log.AppendBatch(&batch, id))
		if _, err := r.Read(id); !errors.Is(err, message.ErrUnknownFormat) {
			t.Errorf("reading %d bytes in an unknown format gave %v", size, err)
		}
	}
	f.read(r, 0)
}
