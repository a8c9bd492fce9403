package cluster

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// identity is what every node keeps on disk, a RAM node too.
type identity struct {
	ID string
	// Cluster is empty until it has joined one.
	Cluster string
	RAM     bool
	// Amnesiac says that it lost Raft state, and so must not vote until it has caught up.
	Amnesiac bool
	// Addresses are where it last knew the members to be, by ID.
	Addresses map[string]string
}

// raftState is the metadata group's term, vote, snapshot and log, all of which fit in memory.
type raftState struct {
	term, voteTerm uint64
	vote           []byte
	snapshot       raft.SnapshotMeta
	snapshotData   []byte
	// entries have consecutive indexes.
	entries []raft.Log
}

// The commands of the cluster's log. A checkpoint is a series of them.
const (
	opIdentity = iota + 1
	opVote
	opSnapshot
	opEntry
	opDelete
)

// raftStore implements Raft's LogStore, StableStore and SnapshotStore on the node's cluster log.
type raftStore struct {
	statelog.Log
	identity identity
	raftState
	// heldVoteTerm is half of a vote: Raft writes it in two steps, which must be stored as one.
	heldVoteTerm uint64
	// storingSince is set while Raft waits for entries to be stored.
	storingSince atomic.Pointer[time.Time]
}

func openRaftStore(disk *segment.Store) (*raftStore, segment.Recovery, error) {
	s := new(raftStore)
	recovery, err := s.Open(disk, segment.Cluster, keptRaft{s})
	if err != nil {
		return nil, recovery, fmt.Errorf("opening the cluster's log: %w", err)
	}
	return s, recovery, nil
}

// change applies a command, and returns once it is durable. The caller holds the lock.
func (s *raftStore) change(command []byte) error {
	if s.identity.RAM {
		return keptRaft{s}.Execute(command)
	}
	s.Append(command)
	return s.Sync()
}

// rewrite edits the store, and durably writes all of it.
func (s *raftStore) rewrite(edit func()) error {
	s.Lock()
	defer s.Unlock()
	edit()
	s.Changed()
	return s.Sync()
}

// durable returns once all that Raft has stored is on disk.
func (s *raftStore) durable() error {
	s.Lock()
	defer s.Unlock()
	return s.Sync()
}

func (s *raftStore) whoami() identity {
	s.Lock()
	defer s.Unlock()
	return s.identity
}

func (s *raftState) bounds() (first, last uint64) {
	if len(s.entries) == 0 {
		return 0, 0
	}
	return s.entries[0].Index, s.entries[len(s.entries)-1].Index
}

func (s *raftState) entry(index uint64) (raft.Log, bool) {
	if first, last := s.bounds(); index >= first && index <= last && last > 0 {
		return s.entries[index-first], true
	}
	// A follower checks an append's previous entry against its log, never its snapshot.
	return raft.Log{Index: index, Term: s.snapshot.Term, Type: raft.LogNoop}, index == s.snapshot.Index && index > 0
}

func (s *raftStore) FirstIndex() (uint64, error) {
	s.Lock()
	defer s.Unlock()
	first, _ := s.bounds()
	return first, nil
}

func (s *raftStore) LastIndex() (uint64, error) {
	s.Lock()
	defer s.Unlock()
	_, last := s.bounds()
	return last, nil
}

func (s *raftStore) GetLog(index uint64, log *raft.Log) error {
	s.Lock()
	defer s.Unlock()
	entry, found := s.entry(index)
	if !found {
		return raft.ErrLogNotFound
	}
	*log = entry
	return nil
}

func (s *raftStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *raftStore) StoreLogs(logs []*raft.Log) error {
	var command []byte
	for _, log := range logs {
		command = appendEntry(command, log)
	}
	s.storingSince.Store(new(time.Now()))
	defer s.storingSince.Store(nil)
	s.Lock()
	defer s.Unlock()
	return s.change(command)
}

func (s *raftStore) DeleteRange(first, last uint64) error {
	s.Lock()
	defer s.Unlock()
	return s.change(appendDelete(nil, first, last))
}

const (
	termKey     = "CurrentTerm"
	voteTermKey = "LastVoteTerm"
)

// SetUint64 hides a failed write, on which Raft would panic. The transport
// sends nothing until durable succeeds, so no peer acts on such a term.
func (s *raftStore) SetUint64(key []byte, value uint64) error {
	s.Lock()
	defer s.Unlock()
	if string(key) == voteTermKey {
		s.heldVoteTerm = value
	} else if value != s.term {
		_ = s.change(appendVote(nil, value, s.voteTerm, s.vote))
	}
	return nil
}

func (s *raftStore) Set(_, candidate []byte) error {
	s.Lock()
	defer s.Unlock()
	return s.change(appendVote(nil, s.term, s.heldVoteTerm, candidate))
}

func (s *raftStore) GetUint64(key []byte) (uint64, error) {
	s.Lock()
	defer s.Unlock()
	if string(key) == termKey {
		return s.term, nil
	}
	return s.voteTerm, nil
}

func (s *raftStore) Get([]byte) ([]byte, error) {
	s.Lock()
	defer s.Unlock()
	return s.vote, nil
}
