package meta

import (
	"fmt"

	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// Store is a State kept in the node's metadata log. Its lock guards all of it.
type Store struct {
	statelog.Log
	State
	// AfterCommit, if set, is called once all of a command's changes have been applied.
	AfterCommit func()
	volatile    bool
}

// kept is a Store as its log sees it.
type kept struct{ *Store }

func (k kept) Restore(raw []byte) error {
	changes, err := DecodeChanges(raw)
	k.State = State{}
	k.Apply(changes)
	return err
}

func (k kept) Snapshot() []byte {
	if k.volatile {
		return nil
	}
	return k.State.Snapshot()
}

func (k kept) Execute(command []byte) {
	changes, _ := DecodeChanges(command) // A malformed command has no changes.
	k.Apply(changes)
}

// Open reads the metadata of a data directory.
func Open(disk *segment.Store) (*Store, segment.Recovery, error) {
	s := new(Store)
	recovery, err := s.Open(disk, segment.Metadata, kept{s})
	if err != nil {
		return nil, recovery, fmt.Errorf("opening the metadata: %w", err)
	}
	return s, recovery, nil
}

// Commit applies changes as one command, which Sync makes durable. The caller holds the lock.
func (s *Store) Commit(changes ...Change) { s.CommitEncoded(EncodeChanges(changes)) }

// CommitEncoded is Commit for what EncodeChanges returned.
func (s *Store) CommitEncoded(command []byte) {
	if s.volatile {
		kept{s}.Execute(command)
	} else {
		s.Append(command)
	}
	s.committed()
}

func (s *Store) committed() {
	if s.AfterCommit != nil {
		s.AfterCommit()
	}
}

// Replace makes the state that of a snapshot, touching only what differs. The caller holds the lock.
func (s *Store) Replace(snapshot []Change) {
	s.replace(snapshot)
	if !s.volatile {
		s.Changed()
	}
	s.committed()
}

// SetVolatile says whether the state is held in memory alone. The disk follows
// at the next Sync. The caller holds the lock.
func (s *Store) SetVolatile(volatile bool) {
	if s.volatile != volatile {
		s.volatile = volatile
		s.Changed()
	}
}

// Sync returns once every command so far is durable. The caller holds the
// lock, which is released meanwhile.
func (s *Store) Sync() error {
	if err := s.Log.Sync(); err != nil {
		return fmt.Errorf("storing the metadata: %w", err)
	}
	return nil
}
