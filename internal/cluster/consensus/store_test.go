package consensus

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// raftModel is what a store should hold.
type raftModel struct {
	term, voteTerm, snapshot uint64
	vote                     string
	entries                  []string
	first                    uint64
}

func modelOf(s *Store) string {
	m := raftModel{term: s.HardState().Term, voteTerm: s.HardState().VoteTerm, snapshot: s.state.Snapshot.Index, vote: s.HardState().Candidate}
	for _, e := range s.state.Entries {
		m.entries = append(m.entries, fmt.Sprint(e.Index, e.Term, string(e.Data)))
	}
	return m.String()
}

func (m raftModel) String() string {
	return fmt.Sprint(m.term, m.voteTerm, m.snapshot, m.vote, m.entries)
}

// step does one of the things that Raft does, to the model and to the store.
func (m *raftModel) step(s *Store, random *rand.Rand) error {
	next := m.first + uint64(len(m.entries))
	switch choice := random.IntN(8); {
	case choice == 0:
		m.term++
		s.SetTerm(m.term)
		return nil
	case choice == 1:
		m.voteTerm, m.vote = m.term, fmt.Sprint("node", random.IntN(9))
		return s.SetVote(m.voteTerm, m.vote)
	case choice == 2 && next-1 > m.snapshot:
		m.entries = m.entries[:len(m.entries)-1]
		return s.Truncate(next - 1)
	case (choice == 3 || choice == 4) && next-1 > m.snapshot:
		m.snapshot = next - 1
		keep := random.Uint64N(3)
		for m.first+keep < m.snapshot {
			m.entries, m.first = m.entries[1:], m.first+1
		}
		return s.compact(m.snapshot, []byte("state"), keep)
	case choice == 5:
		return s.Rewrite(func(*State) {})
	}
	data := fmt.Sprintf("%0*d", random.IntN(1500), next)
	m.entries = append(m.entries, fmt.Sprint(next, m.term, data))
	return s.Append([]raftcore.Entry{{Index: next, Term: m.term, Data: []byte(data)}}, false)
}

func TestStoreSurvivesPowerCuts(t *testing.T) {
	for seed := range uint64(4) {
		fs, random, model := simfs.New(seed), rand.New(rand.NewPCG(seed, 0)), raftModel{first: 1}
		editStore(t, fs, func(s *Store) {
			must(t, s.Rewrite(func(state *State) { state.Identity.ID = "id" }))
			for range 40 {
				before := model.String()
				var during []*simfs.FS
				var mu sync.Mutex // The two copies of the log sync at once, and the witness writes in the background.
				fs.SetHook(func(simfs.Op) error {
					mu.Lock()
					defer mu.Unlock()
					during = append(during, fs.PowerCut())
					return nil
				})
				must(t, model.step(s, random))
				fs.SetHook(nil)
				mu.Lock()
				cuts := slices.Clone(during)
				mu.Unlock()
				for _, cut := range cuts {
					expectOneOf(t, cut, before, model.String())
				}
				expectOneOf(t, fs.PowerCut(), model.String())
			}
		})
	}
}

func expectOneOf(t *testing.T, fs *simfs.FS, states ...string) {
	t.Helper()
	editStore(t, fs, func(s *Store) {
		if got := modelOf(s); !slices.Contains(states, got) || s.Identity().ID != "id" {
			t.Fatalf("node %q has %.200q, want one of %.200q", s.Identity().ID, got, states)
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDisk(t *testing.T, fs *simfs.FS) *segment.Store {
	t.Helper()
	disk, err := segment.OpenStore(fs, "/data", segment.Options{})
	must(t, err)
	return disk
}

func editStore(t *testing.T, fs *simfs.FS, edit func(*Store)) {
	t.Helper()
	disk := openDisk(t, fs)
	store, recovery, err := OpenStore(disk)
	must(t, err)
	if len(recovery.Damage) > 0 {
		t.Fatal("the log is damaged")
	}
	edit(store)
	must(t, store.Close())
	must(t, disk.Close())
}

func TestWhatCannotBeReadStopsTheLog(t *testing.T) {
	var three []byte
	for index := range uint64(3) {
		three = appendEntry(three, &raftcore.Entry{Index: 1 + index, Term: 1})
	}
	for want, command := range map[string][]byte{
		"the operation 9":         {9},
		"malformed fields":        three[:len(three)-1],
		"unknown type 77":         appendEntry(nil, &raftcore.Entry{Index: 1, Type: 77}),
		"malformed list of membe": appendEntry(nil, &raftcore.Entry{Index: 1, Type: raftcore.EntryConfiguration, Data: []byte("x")}),
		"middle of the log":       appendDelete(slices.Clone(three), 2, 2),
	} {
		disk := openDisk(t, simfs.New(1))
		store, _, err := OpenStore(disk)
		must(t, err)
		written := store.write(func() []byte { return command })
		later := store.SetVote(1, "a")
		closed := store.Close()
		_, _, reopened := OpenStore(disk)
		for _, err := range []error{written, later, closed, reopened} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		must(t, disk.Close())
	}
}

// FuzzState checks that the state which a checkpoint gives is stable, and that its entries can be found by index.
func FuzzState(f *testing.F) {
	seed := appendIdentity(nil, &Identity{ID: "a", Cluster: "c", Addresses: map[string]string{"b": "address"}})
	seed = appendSnapshot(seed, &raftcore.Snapshot{Index: 3, Term: 1, Configuration: raftcore.Configuration{{ID: "a", Voter: true}}, Data: []byte("state")})
	for index := range uint64(4) {
		seed = appendEntry(seed, &raftcore.Entry{Index: 4 + index, Term: 2, Data: []byte("command")})
	}
	f.Add(appendDelete(seed, 0, 4))
	f.Fuzz(func(t *testing.T, commands []byte) {
		first, second := stateCodec{new(State)}, stateCodec{new(State)}
		if first.Restore(commands) != nil {
			return
		}
		must(t, second.Restore(first.Snapshot()))
		if !bytes.Equal(first.Snapshot(), second.Snapshot()) {
			t.Fatalf("%+v came back as %+v", first.state, second.state)
		}
		for _, held := range first.state.Entries {
			if found, _ := first.state.entry(held.Index); !reflect.DeepEqual(found, held) {
				t.Fatalf("entry %d is found as %+v", held.Index, found)
			}
		}
	})
}
