package raftcore

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// Every member starts from this snapshot, in its term.
const startIndex, startTerm = 100, 5

var threeVoters = Configuration{{"a", true}, {"b", true}, {"c", true}}

// member is node a, with a log in memory. The test stands in for b and c. It runs in a synctest bubble.
type member struct {
	*Node
	t       *testing.T
	options Options
	stop    func()
	// These answer for the other members. By default they grant and accept everything.
	onVote   func(to string) bool
	onAppend func(ctx context.Context, to string, request AppendRequest) (AppendResponse, error)
	// onStore is called before entries are stored.
	onStore func()

	mu      sync.Mutex
	hard    HardState
	entries map[uint64]Entry
	// events has the calls that Raft has made, other than reads of entries, whose lowest index is lowestRead.
	events     []string
	lowestRead uint64
	committed  []uint64
}

func newMember(t *testing.T) *member {
	m := &member{
		t: t, hard: HardState{Term: startTerm}, lowestRead: startIndex,
		entries: map[uint64]Entry{startIndex: {Index: startIndex, Term: startTerm}},
		onVote:  func(string) bool { return true }, onAppend: accept, onStore: func() {},
	}
	m.options = Options{
		ID: "a", Storage: m, Transport: m, LastIndex: startIndex, MaxBatch: 4, IdleInterval: 48 * time.Hour, OnCommit: m.onCommit,
		Start: Snapshot{Index: startIndex, Term: startTerm, Configuration: threeVoters, ConfigurationIndex: 1},
	}
	return m
}

func accept(_ context.Context, _ string, request AppendRequest) (AppendResponse, error) {
	return AppendResponse{Term: request.Term, Accepted: true}, nil
}

// inBubble runs a test on a member that has yet to start.
func inBubble(t *testing.T, test func(*member)) {
	synctest.Test(t, func(t *testing.T) { test(newMember(t)) })
}

func (m *member) start() {
	m.t.Helper()
	var err error
	m.Node, err = Start(context.Background(), m.options)
	m.check(err)
	m.stop = sync.OnceFunc(m.Stop)
	m.t.Cleanup(m.stop)
	synctest.Wait()
}

// lead starts the member, and returns once it leads and both followers have its first entry.
func (m *member) lead() {
	m.t.Helper()
	m.start()
	m.check(m.Campaign())
	synctest.Wait()
	expect(m, "the role", m.Role(), Leader)
}

func (m *member) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func expect[T any](m *member, what string, got, want T) {
	m.t.Helper()
	if !reflect.DeepEqual(got, want) {
		m.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (m *member) note(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, fmt.Sprintf(format, args...))
}

// takeEvents returns those since the last call that start with a prefix, once Raft is idle.
func (m *member) takeEvents(prefix string) []string {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	var taken []string
	for _, event := range m.events {
		if len(event) >= len(prefix) && event[:len(prefix)] == prefix {
			taken = append(taken, event)
		}
	}
	m.events = nil
	return taken
}

func (m *member) commits() []uint64 {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.committed)
}

// commands returns entries from an index on, in these terms.
func commands(first uint64, terms ...uint64) (entries []Entry) {
	for i, term := range terms {
		entries = append(entries, Entry{Index: first + uint64(i), Term: term})
	}
	return entries
}

// fill puts entries in the log of a member that has yet to start.
func (m *member) fill(entries []Entry) {
	for _, entry := range entries {
		m.entries[entry.Index] = entry
		m.options.LastIndex = entry.Index
	}
}

func (m *member) onCommit(entries []Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, entry := range entries {
		m.committed = append(m.committed, entry.Index)
	}
}

func (m *member) HardState() HardState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hard
}

func (m *member) SetTerm(term uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hard.Term = max(m.hard.Term, term)
}

func (m *member) SetVote(term uint64, candidate string) error {
	m.note("vote for %s in %d", candidate, term)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hard.VoteTerm, m.hard.Candidate = term, candidate
	return nil
}

func (m *member) Entry(index uint64) (Entry, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lowestRead = min(m.lowestRead, index)
	entry, found := m.entries[index]
	return entry, found
}

func (m *member) Append(entries []Entry, leading bool) error {
	m.onStore()
	for _, entry := range entries {
		m.note("store %d term %d type %d %q leading %t", entry.Index, entry.Term, entry.Type, entry.Data[:min(len(entry.Data), 1)], leading)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, entry := range entries {
		m.entries[entry.Index] = entry
	}
	return nil
}

func (m *member) Truncate(from uint64) error {
	m.note("truncate from %d", from)
	return nil
}

func (m *member) Snapshot() (Snapshot, error) {
	m.note("read the snapshot")
	snapshot := m.options.Start
	snapshot.Data = []byte("state")
	return snapshot, nil
}

func (m *member) RequestVote(_ context.Context, to string, request VoteRequest) (VoteResponse, error) {
	m.note("ask %s in %d", to, request.Term)
	return VoteResponse{Term: request.Term, Granted: m.onVote(to)}, nil
}

func (m *member) AppendEntries(ctx context.Context, to string, request AppendRequest) (AppendResponse, error) {
	if len(request.Entries) > 0 {
		m.note("send %s %d to %d", to, request.PrevIndex+1, request.LastIndex())
	}
	return m.onAppend(ctx, to, request)
}

func (m *member) InstallSnapshot(_ context.Context, to string, request SnapshotRequest) (AppendResponse, error) {
	s := request.Snapshot
	m.note("send %s the snapshot at %d of %v with %s", to, s.Index, s.Configuration.Voters(), s.Data)
	return AppendResponse{Term: request.Term, Accepted: true}, nil
}

// silent answers no append until the member stops.
func silent(ctx context.Context) (AppendResponse, error) {
	<-ctx.Done()
	return AppendResponse{}, errors.New("the follower is down")
}
