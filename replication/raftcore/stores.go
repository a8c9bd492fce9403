package raftcore

import (
	"bytes"
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

// This file presents a Storage as the library's stores and state machine.

var errNotUsed = errors.New("the library's caller does this itself")

func logOf(e Entry) raft.Log {
	return raft.Log{Index: e.Index, Term: e.Term, Type: raft.LogType(e.Type), Data: e.Data}
}

func appendEntries(dst []Entry, logs []*raft.Log) []Entry {
	for _, log := range logs {
		dst = append(dst, Entry{Index: log.Index, Term: log.Term, Type: EntryType(log.Type), Data: log.Data})
	}
	return dst
}

// logStore implements raft.LogStore.
type logStore struct {
	storage   Storage
	lastIndex uint64
	raft      *raft.Raft
	// entries is reused by StoreLogs, which only the main loop calls.
	entries []Entry
}

// FirstIndex says that there is no oldest entry for the library to measure or compact.
func (*logStore) FirstIndex() (uint64, error) { return 0, nil }

// LastIndex is read only when the library starts.
func (s *logStore) LastIndex() (uint64, error) { return s.lastIndex, nil }

func (s *logStore) GetLog(index uint64, log *raft.Log) error {
	entry, found := s.storage.Entry(index)
	if !found {
		return raft.ErrLogNotFound // The library compares it with ==.
	}
	*log = logOf(entry)
	return nil
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	state := s.raft.State()
	if state == raft.Shutdown {
		return errStopped // It no longer tells whose entries these are.
	}
	s.entries = appendEntries(s.entries[:0], logs)
	defer clear(s.entries)
	return s.storage.Append(s.entries, state == raft.Leader)
}

func (s *logStore) DeleteRange(first, _ uint64) error { return s.storage.Truncate(first) }

// termKey is the library's name for the term. Its other number is a vote's term.
const termKey = "CurrentTerm"

// stableStore implements raft.StableStore.
type stableStore struct {
	storage    Storage
	resumeTerm uint64
	// voteTerm is the first half of a vote. Stored alone, it would give the
	// last candidate a vote in the new term, with no look at its log.
	voteTerm uint64
}

func (s *stableStore) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		s.storage.SetTerm(value)
	} else {
		s.voteTerm = value
	}
	return nil
}

func (s *stableStore) Set(_, candidate []byte) error {
	return s.storage.SetVote(s.voteTerm, string(candidate))
}

func (s *stableStore) GetUint64(key []byte) (uint64, error) {
	switch {
	case string(key) != termKey:
		return s.storage.HardState().VoteTerm, nil
	case s.resumeTerm != 0:
		return s.resumeTerm - 1, nil
	}
	return s.storage.HardState().Term, nil
}

func (s *stableStore) Get([]byte) ([]byte, error) {
	candidate := s.storage.HardState().Candidate
	if candidate == "" {
		return nil, nil
	}
	return []byte(candidate), nil
}

// snapshotStore implements raft.SnapshotStore.
type snapshotStore struct {
	storage Storage
	start   Snapshot
}

func metaOf(s Snapshot) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: "latest", Index: s.Index, Term: s.Term, Size: int64(len(s.Data)),
		Configuration: s.Configuration.toLibrary(), ConfigurationIndex: s.ConfigurationIndex,
	}
}

// List gives the library its starting point. Later it takes only the ID from here, and the rest from Open.
func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	if s.start.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{metaOf(s.start)}, nil
}

func (s snapshotStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	snapshot, err := s.storage.Snapshot()
	if err != nil {
		return nil, nil, err
	}
	return metaOf(snapshot), io.NopCloser(bytes.NewReader(snapshot.Data)), nil
}

func (snapshotStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNotUsed
}

// stateMachine implements raft.BatchingFSM.
type stateMachine struct {
	onCommit func([]Entry)
	entries  []Entry
}

func (m *stateMachine) ApplyBatch(logs []*raft.Log) []any {
	m.entries = appendEntries(m.entries[:0], logs)
	m.onCommit(m.entries)
	clear(m.entries)
	return make([]any, len(logs))
}

func (m *stateMachine) Apply(log *raft.Log) any { return m.ApplyBatch([]*raft.Log{log})[0] }

func (*stateMachine) Snapshot() (raft.FSMSnapshot, error) { return nil, errNotUsed }

func (*stateMachine) Restore(io.ReadCloser) error { return errNotUsed }
