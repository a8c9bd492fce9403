package index

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/cespare/xxhash/v2"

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

// fixture is a log of three lanes over more segments than a catalog caches.
type fixture struct {
	*Catalog
	disk *simfs.FS
	// publishes are its publish records, and files their files.
	publishes []segment.Record
	files     []*segment.File
}

func (f *fixture) Restore([]byte) error { return nil }
func (f *fixture) Snapshot() []byte     { return nil }

func (f *fixture) Apply(r *segment.Record) {
	if f.Note(r); r.Kind == segment.KindPublish {
		f.publishes, f.files = append(f.publishes, *r), append(f.files, f.active().File)
	}
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{disk: simfs.New(1)}
	f.Catalog = NewCatalog(f.disk, func(file *segment.File, gaps []Gap) { t.Errorf("damage in %s: %v", file, gaps) })
	store, err := segment.OpenStore(f.disk, "/data", segment.Options{SegmentBytes: 100 << 10})
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	log, _, err := store.OpenLog(segment.LogConfig{}, f)
	check(t, err)
	var owner sync.Mutex
	owner.Lock()
	next := [...]segment.MessageID{0, segment.Lane(1).Start(), segment.Lane(9).Start()}
	for i := range 400 {
		var batch segment.Batch
		if i == 100 {
			batch.Add(&message.Message{Body: make([]byte, 600<<10)})
		}
		for range 3 {
			batch.Add(&message.Message{Body: make([]byte, 2000)})
		}
		check(t, errors.Join(log.AppendBatch(&batch, next[i%3]), log.SyncUnlocked(&owner)))
		next[i%3] += segment.MessageID(batch.Len())
	}
	return f
}

// A record for each of many small messages would take more room than the holes between them.
func TestARewriteKeepsWhatItsEstimateSays(t *testing.T) {
	const messages = 9000
	for _, c := range []struct{ bodyBytes, everyNth, wantSpans int }{{16, 2, 3}, {16, 100, messages / 100}, {200, 2, messages / 2}} {
		f := &fixture{disk: simfs.New(1)}
		f.Catalog = NewCatalog(f.disk, nil)
		store, err := segment.OpenStore(f.disk, "/data", segment.Options{})
		check(t, err)
		log, _, err := store.OpenLog(segment.LogConfig{}, f)
		check(t, err)
		for first := segment.MessageID(0); first < messages; first += 1000 {
			var batch segment.Batch
			for range 1000 {
				batch.Add(&message.Message{Body: make([]byte, c.bodyBytes)})
			}
			check(t, log.AppendBatch(&batch, first))
		}
		live, rewritten := everyNth(segment.MessageID(c.everyNth), messages/c.everyNth), new(Table)
		_, err = log.Rewrite(f.active().File, segment.Rewrite{
			Live: live.Contains, Bridge: true, Written: func(r *segment.Record) error { rewritten.Note(r); return nil },
		})
		check(t, errors.Join(err, store.Close()))
		if estimate := f.active().table.KeptBytes(&live); rewritten.End > estimate*11/10 || rewritten.End < estimate/2 {
			t.Errorf("%+v: the rewrite has %d bytes, and the estimate was %d", c, rewritten.End, estimate)
		}
		for _, span := range rewritten.Spans() {
			live.Remove(span.Run)
		}
		if rewritten.spanCount() != c.wantSpans || live.Len() > 0 {
			t.Errorf("%+v: the rewrite has %d spans, and lacks %d messages", c, rewritten.spanCount(), live.Len())
		}
	}
}

// reopened is the catalog that a restart gives.
func (f *fixture) reopened(t *testing.T, onDamage func(*segment.File, []Gap)) *Catalog {
	c, segments := NewCatalog(f.disk, onDamage), f.Segments()
	for i, s := range segments {
		c.AddFile(s.File, i == len(segments)-1)
	}
	for r, err := range segments[len(segments)-1].File.Records() {
		check(t, err)
		c.Note(&r)
	}
	return c
}

func locate(t *testing.T, c *Catalog, id segment.MessageID) Location {
	for {
		at := c.Locate(id)
		if at.Outcome != Unloaded {
			return at
		}
		_, err := c.Load(at.Segment)
		check(t, err)
	}
}

func (f *fixture) checkAllFound(t *testing.T, c *Catalog) {
	t.Helper()
	for i, r := range slices.Backward(f.publishes) {
		at := locate(t, c, r.First+segment.MessageID(r.Count)-1)
		if at.Outcome != Found || at.Segment.File != f.files[i] || at.Span.Offset > r.Offset || at.Span.End < r.End {
			t.Fatalf("message %s, at offset %d: got %+v", r.First, r.Offset, at)
		}
	}
	if at := locate(t, c, segment.Lane(2).Start()); at.Outcome != Absent {
		t.Errorf("an unused lane gives %+v", at)
	}
	if len(c.cached) > cachedTables || len(c.segments) <= cachedTables+1 {
		t.Errorf("%d of %d tables are cached", len(c.cached), len(c.segments))
	}
}

func TestEveryMessageIsFoundWithAnyIndexFiles(t *testing.T) {
	f := newFixture(t)
	f.checkAllFound(t, f.Catalog)
	f.checkAllFound(t, f.reopened(t, f.onDamage))
	for _, s := range f.Segments() {
		check(t, f.Save(s))
	}
	f.checkAllFound(t, f.reopened(t, f.onDamage))
	for i, s := range f.Segments() {
		spoil := []func(string, int64) error{f.disk.Flip, f.disk.Cut}[i%2]
		check(t, spoil(s.File.SidePath(Extension), int64(3*i)))
	}
	f.checkAllFound(t, f.reopened(t, f.onDamage))
}

func TestIndexFileMatchesAScan(t *testing.T) {
	f := newFixture(t)
	for _, s := range f.Segments() {
		check(t, f.Save(s))
		stored, err := ReadFile(f.disk, s.File)
		check(t, err)
		scanned, err := Build(s.File, s.File.Seed)
		check(t, err)
		if !slices.Equal(stored.Spans(), scanned.Spans()) || stored.End != scanned.End || stored.Final != (f.After(s) != nil) {
			t.Errorf("%s: stored %+v, scanned %+v", s.File, stored.Table, scanned)
		}
		if _, err = decode(stored.Encode(s.File.Seed+1), s.File.Seed); !errors.Is(err, ErrMalformed) {
			t.Errorf("another file's index gives %v", err)
		}
	}
}

func TestDamagedRecordIsAbsentAndReportedOnce(t *testing.T) {
	f := newFixture(t)
	bad := f.publishes[3]
	check(t, f.disk.Flip(f.files[3].Path(), bad.End-1))
	var reported []Gap
	c := f.reopened(t, func(_ *segment.File, gaps []Gap) { reported = append(reported, gaps...) })
	if at := locate(t, c, bad.First); at.Outcome != Absent || at.Span.Run != (Run{bad.First, bad.First + 3}) {
		t.Errorf("got %+v", at)
	}
	f.publishes, f.files = slices.Delete(f.publishes, 3, 4), slices.Delete(f.files, 3, 4)
	f.checkAllFound(t, c)
	check(t, c.Rescan(c.segments[0]))
	if !slices.Equal(reported, []Gap{{bad.Offset, bad.End}}) {
		t.Errorf("reported %v", reported)
	}
}

func FuzzIndexFile(f *testing.F) {
	table := &Table{End: 900, Gaps: []Gap{{1, 2}}}
	table.add(Span{Run: Run{1, 4}, Offset: 100, End: 300, Bytes: 200}, false)
	seed := Stored{table, true}.Encode(7)
	f.Add(seed[:len(seed)-8])
	f.Fuzz(func(t *testing.T, body []byte) {
		stored, err := decode(le.AppendUint64(bytes.Clone(body), xxhash.Sum64(body)), 7)
		if err != nil {
			return
		}
		again, err := decode(stored.Encode(7), 7)
		if check(t, err); !slices.Equal(again.Spans(), stored.Spans()) || !slices.Equal(again.Gaps, stored.Gaps) {
			t.Fatalf("got %+v, want %+v", again.Table, stored.Table)
		}
	})
}
