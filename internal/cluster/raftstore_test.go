package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// raftModel is what a store should hold.
type raftModel struct {
	term, voteTerm, snapshot uint64
	vote                     string
	entries                  []string
	first                    uint64
}

func modelOf(s *raftStore) string {
	m := raftModel{term: s.term, voteTerm: s.voteTerm, snapshot: s.snapshot.Index, vote: string(s.vote)}
	for _, e := range s.entries {
		m.entries = append(m.entries, fmt.Sprint(e.Index, e.Term, string(e.Data)))
	}
	return m.String()
}

func (m raftModel) String() string {
	return fmt.Sprint(m.term, m.voteTerm, m.snapshot, m.vote, m.entries)
}

// step does one of the things that Raft does, to the model and to the store.
func (m *raftModel) step(s *raftStore, random *rand.Rand) error {
	next := m.first + uint64(len(m.entries))
	switch choice := random.IntN(8); {
	case choice == 0:
		m.term++
		return s.SetUint64([]byte(termKey), m.term)
	case choice == 1:
		m.voteTerm, m.vote = m.term, fmt.Sprint("node", random.IntN(9))
		_ = s.SetUint64([]byte(voteTermKey), m.voteTerm)
		return s.Set([]byte("LastVoteCand"), []byte(m.vote))
	case choice == 2 && len(m.entries) > 1:
		m.entries = m.entries[:len(m.entries)-1]
		return s.DeleteRange(next-1, next-1)
	case choice == 3 && len(m.entries) > 1:
		m.entries, m.first = m.entries[1:], m.first+1
		return s.DeleteRange(0, m.first-1)
	case choice == 4 && next-1 > m.snapshot:
		m.snapshot = next - 1
		sink, _ := snapshots{s}.Create(raft.SnapshotVersionMax, m.snapshot, m.term, raft.Configuration{}, 1, nil)
		return sink.Close()
	case choice == 5:
		return s.rewrite(func() {})
	}
	data := fmt.Sprintf("%0*d", random.IntN(1500), next)
	m.entries = append(m.entries, fmt.Sprint(next, m.term, data))
	return s.StoreLog(&raft.Log{Index: next, Term: m.term, Data: []byte(data)})
}

func TestRaftStoreSurvivesPowerCuts(t *testing.T) {
	for seed := range uint64(4) {
		fs, random, model := simfs.New(seed), rand.New(rand.NewPCG(seed, 0)), raftModel{first: 1}
		editStore(t, fs, func(s *raftStore) {
			must(t, s.rewrite(func() { s.identity.ID = "id" }))
			for range 40 {
				before := model.String()
				var during []*simfs.FS
				fs.SetHook(func(simfs.Op) error {
					during = append(during, fs.PowerCut())
					return nil
				})
				must(t, model.step(s, random))
				fs.SetHook(nil)
				for _, cut := range during {
					expectOneOf(t, cut, before, model.String())
				}
				expectOneOf(t, fs.PowerCut(), model.String())
			}
		})
	}
}

func expectOneOf(t *testing.T, fs *simfs.FS, states ...string) {
	t.Helper()
	editStore(t, fs, func(s *raftStore) {
		if got := modelOf(s); !slices.Contains(states, got) || s.identity.ID != "id" {
			t.Fatalf("node %q has %.200q, want one of %.200q", s.identity.ID, got, states)
		}
	})
}
