package meta

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func put(entities ...Entity) (changes []Change) {
	for _, entity := range entities {
		changes = append(changes, Change{Put, entity})
	}
	return changes
}

func names(s *State, kind Kind) (found []string) {
	for _, entity := range s.List(kind) {
		found = append(found, entity.Key().Name)
	}
	return found
}

var samples = []Entity{
	&VHost{Name: "v", Description: "d", DefaultQueueType: "quorum", Tags: []string{"a", ""}},
	&User{Name: "u", PasswordHash: "aGFzaA==", HashingAlgorithm: "x", Tags: []string{"t"}, Limits: message.Table{{Name: "max-channels", Value: message.Int64(2)}}},
	&Permission{"v", "u", "c", "w", "r"},
	&TopicPermission{"v", "u", "x", "w", "r"},
	&Parameter{"v", PolicyComponent, "p", "{}", "u", true},
	&Exchange{VHost: "v", Name: "x\xff", Type: "topic", Durable: true, Internal: true, Log: segment.LogID{1}},
	&Queue{VHost: "v", Name: "q", Type: "classic", Durable: true, AutoDelete: true, Arguments: message.Table{{Name: "k", Value: message.Int32(1)}}, Log: segment.LogID{2}},
	&Binding{VHost: "v", Source: "x\xff", Destination: "q", RoutingKey: "\x00"},
	&Tombstone{Log: segment.LogID{3}},
}

func TestEveryKindSurvivesEncoding(t *testing.T) {
	for _, entity := range samples {
		decoded, err := Decode(Encode(entity))
		if err != nil || fmt.Sprint(decoded) != fmt.Sprint(entity) {
			t.Errorf("%v came back as %v, %v", entity, decoded, err)
		}
	}
}

func TestDeletingAVHostTakesItsContentsAndLeavesTombstones(t *testing.T) {
	var s State
	s.Apply(put(samples...))
	s.Apply([]Change{{Delete, &VHost{Name: "v"}}})
	for kind, want := range map[Kind]int{KindUser: 1, KindTombstone: 3} {
		if s.Count(kind) != want {
			t.Errorf("%d entities of kind %d are left, want %d", s.Count(kind), kind, want)
		}
	}
	for _, kind := range []Kind{KindVHost, KindPermission, KindTopicPermission, KindParameter, KindExchange, KindQueue, KindBinding} {
		if left := names(&s, kind); left != nil {
			t.Errorf("kind %d still has %q", kind, left)
		}
	}
}

func TestAutoDeleteRunsDownAChainOfExchanges(t *testing.T) {
	var s State
	s.Apply(put(&VHost{Name: "v"}, &Queue{VHost: "v", Name: "q"},
		&Exchange{VHost: "v", Name: "a", AutoDelete: true}, &Exchange{VHost: "v", Name: "b", AutoDelete: true},
		&Exchange{VHost: "v", Name: "never bound", AutoDelete: true}, &Exchange{VHost: "v", Name: "plain"},
		&Binding{VHost: "v", Source: "plain", Destination: "a", ToExchange: true},
		&Binding{VHost: "v", Source: "a", Destination: "b", ToExchange: true}, &Binding{VHost: "v", Source: "b", Destination: "q"}))
	s.Apply([]Change{{Delete, &Queue{VHost: "v", Name: "q"}}})
	if left := names(&s, KindExchange); !slices.Equal(left, []string{"never bound", "plain"}) || s.Count(KindBinding) != 0 {
		t.Fatalf("left with exchanges %q and %d bindings", left, s.Count(KindBinding))
	}
}

type history []string

func (h *history) Added(e Entity)   { *h = append(*h, fmt.Sprint("+", e.Key())) }
func (h *history) Removed(e Entity) { *h = append(*h, fmt.Sprint("-", e.Key())) }

func drawChange(t *rapid.T) Change {
	name := rapid.SampledFrom([]string{"a", "b", "c"})
	vhost := rapid.SampledFrom([]string{"v", "v", "w"}).Draw(t, "vhost")
	entities := []Entity{
		&VHost{Name: vhost},
		&Exchange{VHost: vhost, Name: name.Draw(t, "exchange"), AutoDelete: rapid.Bool().Draw(t, "auto")},
		&Queue{VHost: vhost, Name: name.Draw(t, "queue"), Durable: true, Log: segment.LogID{rapid.Byte().Draw(t, "log")}},
		&Binding{VHost: vhost, Source: name.Draw(t, "from"), Destination: name.Draw(t, "to"), ToExchange: rapid.Bool().Draw(t, "chain")},
	}
	return Change{rapid.SampledFrom([]Op{Put, Put, Declare, Declare, Delete}).Draw(t, "op"), rapid.SampledFrom(entities).Draw(t, "entity")}
}

// A replica that starts from a snapshot must see the same events as one that applied every change.
func TestASnapshotAndTheSameChangesGiveTheSameHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		changes := rapid.SliceOfN(rapid.Custom(drawChange), 40, 120).Draw(t, "changes")
		var first, second State
		first.Apply(changes[:30])
		restored, err := DecodeChanges(first.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
		second.Apply(restored)
		var a, b history
		first.Observe(&a)
		second.Observe(&b)
		first.Apply(changes[30:])
		second.Apply(changes[30:])
		if !slices.Equal(a, b) || !bytes.Equal(first.Snapshot(), second.Snapshot()) {
			t.Fatalf("the replicas differ:\n%q\n%q", a, b)
		}
		for _, binding := range first.List(KindBinding) {
			if _, complete := first.parents(binding); !complete {
				t.Fatalf("%v outlived an end", binding)
			}
		}
	})
}

func openStore(t *testing.T, disk *simfs.FS) *Store {
	t.Helper()
	files, err := segment.OpenStore(disk, "/data", segment.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s, _, err := Open(files)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.Close(), files.Close() })
	return s
}

func TestACommandLargerThanARecordIsAllOrNothing(t *testing.T) {
	const users = 600
	disk := simfs.New(1)
	s := openStore(t, disk)
	var changes []Change
	for i := range users {
		changes = append(changes, Change{Put, &User{Name: fmt.Sprint(i), PasswordHash: strings.Repeat("x", 1000)}})
	}
	var images []*simfs.FS
	var mu sync.Mutex // The two copies are synced at once.
	disk.SetHook(func(op simfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 4 && (op.Kind == simfs.OpSync || op.Kind == simfs.OpSyncDir); i++ {
			images = append(images, disk.PowerCut())
		}
		return nil
	})
	s.Lock()
	if err := s.Commit(changes...); err != nil {
		t.Fatal(err)
	}
	err := s.Sync()
	s.Unlock()
	disk.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	if err != nil || len(images) == 0 {
		t.Fatalf("%d syncs, and %v", len(images), err)
	}
	for _, image := range images {
		if count := openStore(t, image).Count(KindUser); count != 0 && count != users {
			t.Fatalf("a power cut left %d of %d users", count, users)
		}
	}
	if count := openStore(t, disk.PowerCut()).Count(KindUser); count != users {
		t.Fatalf("%d of %d users survived once synced", count, users)
	}
}

func FuzzChanges(f *testing.F) {
	f.Add(EncodeChanges(put(samples...)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		changes, _ := DecodeChanges(raw)
		var first, second State
		first.Apply(changes)
		again, err := DecodeChanges(first.Snapshot())
		if second.Apply(again); err != nil || !bytes.Equal(first.Snapshot(), second.Snapshot()) {
			t.Fatalf("the state did not survive its snapshot: %v", err)
		}
	})
}

func TestABindingsKeyIgnoresOrderAndIntegerWidth(t *testing.T) {
	declared := &Binding{Arguments: message.Table{{Name: "b", Value: message.Int32(1)}, {Name: "a", Value: message.Void()}}}
	imported := &Binding{Arguments: message.Table{{Name: "a", Value: message.Void()}, {Name: "b", Value: message.Int64(1)}}}
	other := &Binding{Arguments: imported.Arguments.With("b", message.Int64(2))}
	if declared.Key() != imported.Key() || declared.Key() == other.Key() || declared.Arguments[0].Value.Kind() != message.Int32(1).Kind() {
		t.Fatal("keys do not follow the arguments' values, or taking one changed them")
	}
}
