package consensus

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// Store is a State, kept in the node's cluster log. It implements raftcore.Storage, and is safe for concurrent use.
type Store struct {
	// log's lock guards state. It may be held while the disk hangs.
	log   statelog.Log
	state State
	// identity, hasBranches, hardState and lastCommand are copies that can be read with no lock.
	identity    atomic.Pointer[Identity]
	hasBranches atomic.Bool
	hardState   atomic.Pointer[raftcore.HardState]
	lastCommand atomic.Uint64
	// writingSince is set while Raft waits for a write. Failing says that the last sync failed.
	writingSince atomic.Pointer[time.Time]
	failing      atomic.Bool
}

// OpenStore reads the node's cluster log. If that has lost changes, it has what is left.
func OpenStore(disk *segment.Store) (*Store, statelog.Recovery, error) {
	s := new(Store)
	recovery, err := s.log.Open(disk, segment.Cluster, stateCodec{&s.state})
	if err != nil {
		return nil, recovery, fmt.Errorf("opening the cluster's log: %w", err)
	}
	s.log.AcceptLoss()
	s.publish()
	return s, recovery, nil
}

// publish follows each change to the state. The caller holds the lock.
func (s *Store) publish() {
	s.identity.Store(new(s.state.Identity))
	s.hardState.Store(new(s.state.HardState))
	s.hasBranches.Store(len(s.state.Branches) > 0)
	s.lastCommand.Store(s.state.lastCommand())
}

// LastCommand returns the index of the last command among the entries, committed or not, or zero. It takes no lock.
func (s *Store) LastCommand() uint64 { return s.lastCommand.Load() }

// HasBranches reports whether any await their merge. It takes no lock.
func (s *Store) HasBranches() bool { return s.hasBranches.Load() }

// Exists reports whether the log has ever been written.
func (s *Store) Exists() bool {
	s.log.Lock()
	defer s.log.Unlock()
	return !s.log.IsBlank()
}

// Identity returns the node's. The caller must not change its map.
func (s *Store) Identity() Identity { return *s.identity.Load() }

// AssumeIdentity sets the identity in memory. The next Rewrite stores it.
func (s *Store) AssumeIdentity(identity Identity) {
	s.log.Lock()
	defer s.log.Unlock()
	s.state.Identity = identity
	s.publish()
}

// Read shows look the state, which it must not change or keep.
func (s *Store) Read(look func(*State)) {
	s.log.Lock()
	defer s.log.Unlock()
	look(&s.state)
}

// Rewrite edits the state, and durably writes all of it. While a Group runs, only the identity may be edited.
func (s *Store) Rewrite(edit func(*State)) error {
	s.log.Lock()
	defer s.log.Unlock()
	edit(&s.state)
	s.publish()
	s.log.Changed()
	return s.syncLocked()
}

// Close seals the log.
func (s *Store) Close() error { return s.log.Close() }

// Rest gives up the log's descriptors, and writes nothing.
func (s *Store) Rest() { s.log.Rest() }

// sync returns once all that Raft has stored is on disk.
func (s *Store) sync() error {
	s.log.Lock()
	defer s.log.Unlock()
	return s.syncLocked()
}

func (s *Store) syncLocked() error {
	err := s.log.Sync()
	s.failing.Store(err != nil)
	return err
}

// execute applies a command, and returns once it is durable. The caller holds the lock.
func (s *Store) execute(command []byte) error {
	if s.state.Identity.RAM {
		defer s.publish()
		return stateCodec{&s.state}.Execute(command)
	}
	s.log.Append(command)
	s.publish()
	return s.syncLocked()
}

// write is execute for Raft's main loop, with a command that is made under the lock. A nil one does nothing.
func (s *Store) write(command func() []byte) error {
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	s.log.Lock()
	defer s.log.Unlock()
	if encoded := command(); encoded != nil {
		return s.execute(encoded)
	}
	return nil
}

// stalledFor is how long the present write has taken.
func (s *Store) stalledFor() time.Duration {
	stalled := s.log.Stalled()
	if since := s.writingSince.Load(); since != nil {
		stalled = max(stalled, time.Since(*since))
	}
	return stalled
}

// HardState implements raftcore.Storage.
func (s *Store) HardState() raftcore.HardState { return *s.hardState.Load() }

// SetTerm implements raftcore.Storage. No request or response leaves the node until sync
// has succeeded, so no peer acts on a term whose write has failed.
func (s *Store) SetTerm(term uint64) {
	_ = s.write(func() []byte { return s.state.termCommand(term) })
}

// SetVote implements raftcore.Storage.
func (s *Store) SetVote(term uint64, candidate string) error {
	return s.write(func() []byte {
		return appendHardState(nil, raftcore.HardState{Term: s.state.HardState.Term, VoteTerm: term, Candidate: candidate})
	})
}

// Entry implements raftcore.Storage.
func (s *Store) Entry(index uint64) (raftcore.Entry, bool) {
	s.log.Lock()
	defer s.log.Unlock()
	return s.state.entry(index)
}

// Append implements raftcore.Storage. A leader's returns once the entries are durable, as Raft then counts them.
// If that fails they stay in the log all the same, and Raft has to be started again to learn of them.
func (s *Store) Append(entries []raftcore.Entry, leading bool) error {
	var command []byte
	for i := range entries {
		command = appendEntry(command, &entries[i])
	}
	if leading {
		return s.write(func() []byte { return command })
	}
	return s.follow(command)
}

// Truncate implements raftcore.Storage.
func (s *Store) Truncate(from uint64) error { return s.follow(appendDelete(nil, from, math.MaxUint64)) }

// follow changes a follower's log, and does not report a failure of the disk. Raft would take the log for
// unchanged, and look for entries that are gone. No answer leaves the node until sync has succeeded.
func (s *Store) follow(command []byte) error {
	if s.write(func() []byte { return command }) == nil {
		return nil
	}
	s.log.Lock()
	defer s.log.Unlock()
	return s.log.Err()
}

// Snapshot implements raftcore.Storage.
func (s *Store) Snapshot() (raftcore.Snapshot, error) {
	s.log.Lock()
	defer s.log.Unlock()
	if s.state.Snapshot.Index == 0 {
		return raftcore.Snapshot{}, errors.New("there is no snapshot")
	}
	return s.state.Snapshot, nil
}

// LastEntry returns the index and the term at which the log ends.
func (s *Store) LastEntry() (index, term uint64) {
	s.log.Lock()
	defer s.log.Unlock()
	return s.state.lastEntry()
}

// compact stores a snapshot at a committed entry, and drops all but some of the entries before that.
func (s *Store) compact(index uint64, data []byte, keep uint64) error {
	s.log.Lock()
	defer s.log.Unlock()
	if index <= s.state.Snapshot.Index {
		return nil
	}
	snapshot, err := s.state.snapshotAt(index)
	if err != nil {
		return err
	}
	snapshot.Data = data
	command := appendSnapshot(nil, &snapshot)
	if index > keep {
		command = appendDelete(command, 0, index-keep-1)
	}
	return s.execute(command)
}

// install takes a leader's snapshot in place of the whole log, unless the log has that entry already. Raft is stopped.
func (s *Store) install(request *raftcore.SnapshotRequest) (response raftcore.AppendResponse, err error) {
	err = s.write(func() []byte {
		own, snapshot := s.state.HardState.Term, &request.Snapshot
		response = raftcore.AppendResponse{Term: max(own, request.Term), Accepted: request.Term >= own}
		command := s.state.termCommand(request.Term)
		held, found := s.state.entry(snapshot.Index)
		if !response.Accepted || snapshot.Index <= s.state.Snapshot.Index || found && held.Term == snapshot.Term {
			return command
		}
		command = appendDelete(command, 0, math.MaxUint64)
		return appendSnapshot(command, snapshot)
	})
	if err != nil {
		return response, err
	}
	return response, s.sync() // An earlier try may have left the snapshot in memory alone.
}
