package meta

import (
	"cmp"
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
type kept struct{ store *Store }

func (k kept) Restore(snapshot []byte) (err error) {
	k.store.State, err = Load(snapshot)
	return cmp.Or(err, k.store.checkLevel())
}

// Snapshot keeps only the feature level of a volatile state, as that also governs the node's queues.
func (k kept) Snapshot() []byte {
	if !k.store.volatile {
		return k.store.Snapshot()
	}
	if level := k.store.Get(Key{Kind: KindFeatureLevel}); level != nil {
		return EncodeChanges([]Change{{Put, level}})
	}
	return nil
}

func (k kept) Execute(command []byte) error {
	changes, err := DecodeChanges(command)
	if err != nil {
		return err
	}
	return k.store.execute(changes)
}

func (s *Store) execute(changes []Change) error {
	s.Apply(changes)
	return s.checkLevel()
}

func (s *Store) checkLevel() error {
	if level := s.FeatureLevel(); level > MaxFeatureLevel {
		return errNewerLevel(level)
	}
	return nil
}

// Open reads the metadata of a data directory.
func Open(disk *segment.Store) (*Store, statelog.Recovery, error) {
	s := new(Store)
	recovery, err := s.Open(disk, segment.Metadata, kept{s})
	if err != nil {
		return nil, recovery, fmt.Errorf("opening the metadata: %w", err)
	}
	return s, recovery, nil
}

// Commit applies changes as one command, which Sync makes durable. The caller holds the lock.
func (s *Store) Commit(changes ...Change) error {
	if err := CheckFeatureLevel(s.FeatureLevel(), changes); err != nil {
		return err
	}
	return s.CommitEncoded(EncodeChanges(changes))
}

// CommitEncoded is Commit for a command that a cluster has agreed on.
// One that cannot be read is refused, and neither applied nor stored.
func (s *Store) CommitEncoded(command []byte) error {
	changes, err := DecodeChanges(command)
	if err != nil {
		return err
	}
	level := s.FeatureLevel()
	if s.volatile {
		err = s.execute(changes)
	} else {
		s.Append(command)
		err = s.Err()
	}
	if s.volatile && s.FeatureLevel() != level {
		s.Changed()
	}
	s.committed()
	return err
}

func (s *Store) committed() {
	if s.AfterCommit != nil {
		s.AfterCommit()
	}
}

// Replace makes the state that of a snapshot, touching only what differs. The caller holds the lock.
func (s *Store) Replace(snapshot []Change) {
	level := s.FeatureLevel()
	s.replace(snapshot)
	if !s.volatile || s.FeatureLevel() != level {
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
