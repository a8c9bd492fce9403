package index

import (
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const overlapUniverse = 60

func drawSet(t *rapid.T, label string) (set Set) {
	for _, first := range rapid.SliceOfN(rapid.IntRange(0, overlapUniverse-1), 0, 8).Draw(t, label) {
		set.Add(Run{segment.MessageID(first), segment.MessageID(first + rapid.IntRange(1, 6).Draw(t, "length"))})
	}
	return set
}

func members(set *Set) []segment.MessageID { return slices.Collect(set.IDs()) }

func TestCommonAndTakeAgainstSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawSet(t, "a"), drawSet(t, "b")
		inB := members(&b)
		want := slices.DeleteFunc(members(&a), func(id segment.MessageID) bool { return !slices.Contains(inB, id) })
		if got := members(new(a.Common(&b))); !slices.Equal(got, want) {
			t.Fatalf("Common gives %v, want %v", got, want)
		}
		from, limit := segment.MessageID(rapid.IntRange(0, overlapUniverse).Draw(t, "from")), rapid.IntRange(0, 20).Draw(t, "limit")
		want = slices.DeleteFunc(members(&a), func(id segment.MessageID) bool { return id < from })
		if got := members(new(a.Take(from, uint64(limit)))); !slices.Equal(got, want[:min(limit, len(want))]) {
			t.Fatalf("Take gives %v, want the first %d of %v", got, limit, want)
		}
	})
}

// eachMessage yields a batch of one for each member.
func eachMessage(set *Set) func(func(segment.MessageID, *segment.Batch) bool) {
	return func(yield func(segment.MessageID, *segment.Batch) bool) {
		for run := range set.Runs() {
			for id := run.First; id < run.Next; id++ {
				var batch segment.Batch
				if batch.Add(&message.Message{Body: []byte("m")}); !yield(id, &batch) {
					return
				}
			}
		}
	}
}

// A replica's fetched files fill each other's holes, and the log's, in no order.
func TestLocateAmongOverlappingFiles(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		f := &fixture{disk: simfs.New(1)}
		f.Catalog = NewCatalog(f.disk, func(file *segment.File, gaps []Gap) { r.Errorf("damage in %s: %v", file, gaps) })
		store, err := segment.OpenStore(f.disk, "/data", segment.Options{ReserveBytes: 4 << 10})
		check(t, err)
		defer func() { check(t, store.Close()) }()
		log, _, err := store.OpenLog(segment.LogConfig{}, f)
		check(t, err)
		var owner sync.Mutex
		owner.Lock()
		check(t, log.AppendCommand([]byte("start")))
		own := drawSet(r, "own")
		for id, batch := range eachMessage(&own) {
			check(t, log.AppendBatch(batch, id))
		}
		check(t, log.SyncUnlocked(&owner))
		held := map[*segment.File][]segment.MessageID{f.active().File: members(&own)}
		for range rapid.IntRange(1, 4).Draw(r, "fetches") {
			fetched, table := drawSet(r, "fetched"), new(Table)
			file, err := log.WriteFetched(eachMessage(&fetched), func(record *segment.Record) error { table.Note(record); return nil })
			check(t, err)
			f.AddFetched(file, table)
			held[file] = members(&fetched)
		}
		checkLocations(t, r, f.Catalog, held)
		checkLocations(t, r, f.reopened(t, nil), held)
	})
}

func checkLocations(t *testing.T, r *rapid.T, c *Catalog, held map[*segment.File][]segment.MessageID) {
	var all []segment.MessageID
	for _, ids := range held {
		all = append(all, ids...)
	}
	for _, n := range rapid.SliceOfN(rapid.IntRange(0, overlapUniverse+6), 30, 30).Draw(r, "lookups") {
		id := segment.MessageID(n)
		switch at := locate(t, c, id); {
		case at.Outcome == Found && !slices.Contains(held[at.Segment.File], id):
			r.Fatalf("%d is found in a file that lacks it", id)
		case at.Outcome == Absent && (!at.Span.Contains(id) || slices.ContainsFunc(all, at.Span.Contains)):
			r.Fatalf("looking for %d, %v is absent, though the files have %v", id, at.Span.Run, all)
		}
	}
}
