package meta

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/warrenmq/warren/segment"
)

var errOversized = errors.New("the change is larger than a record")

// Store is a State kept in the node's metadata log. Its lock guards all of it.
type Store struct {
	sync.Mutex
	State
	log   *segment.Log
	files []*segment.File
	// committed counts commands, and synced those known to be durable.
	committed, synced uint64
}

// machine is a Store as its log sees it.
type machine Store

func (m *machine) Restore(raw []byte) error {
	changes, err := decodeChanges(raw)
	m.State = State{}
	m.State.Apply(changes)
	return err
}

func (m *machine) Snapshot() []byte { return m.snapshot() }

func (m *machine) AddFile(file *segment.File, _ bool) { m.files = append(m.files, file) }

func (m *machine) Apply(r *segment.Record) {
	if r.Kind == segment.KindCommand {
		changes, _ := decodeChanges(r.Payload) // A malformed command has no changes.
		m.State.Apply(changes)
	}
}

// Open reads the metadata of a data directory.
func Open(disk *segment.Store) (*Store, segment.Recovery, error) {
	s := &Store{committed: 1}
	log, recovery, err := disk.OpenLog(segment.LogConfig{Class: segment.Metadata}, (*machine)(s))
	if err != nil {
		return nil, recovery, fmt.Errorf("opening the metadata: %w", err)
	}
	s.log = log
	return s, recovery, nil
}

// Commit applies changes as one command, which Sync makes durable. It works
// even when the disk does not: the next checkpoint then carries the changes.
// The caller holds the lock.
func (s *Store) Commit(changes ...Change) {
	s.committed++
	command := encodeChanges(changes)
	if len(command) > segment.MaxPayloadBytes {
		s.log.Abandon(errOversized) // A checkpoint is all or nothing at any size.
	}
	if s.log.AppendCommand(command) != nil {
		s.Apply(changes)
	}
}

// Sync returns once every command so far is durable. The caller holds the
// lock, which is released meanwhile.
func (s *Store) Sync() error {
	committed := s.committed
	if s.synced >= committed {
		return nil
	}
	err := s.log.Heal()
	obsolete := max(0, len(s.files)-1)
	var newest *segment.File
	if obsolete > 0 {
		newest = s.files[obsolete]
	}
	if err == nil {
		err = s.log.SyncUnlocked(s)
	}
	if err != nil {
		return fmt.Errorf("storing the metadata: %w", err)
	}
	s.synced = max(s.synced, committed)
	s.removeBefore(newest)
	return nil
}

// Unsynced reports whether a command since Open is not known to be durable. The caller holds the lock.
func (s *Store) Unsynced() bool { return s.committed > max(s.synced, 1) }

// removeBefore deletes the files that a durable checkpoint has replaced. One
// that stays behind is harmless, and is tried again after the next boot.
func (s *Store) removeBefore(newest *segment.File) {
	for i, file := range s.files {
		if file == newest && i > 0 {
			_ = s.log.Remove(s.files[:i]...)
			s.files = s.files[i:]
			return
		}
	}
}

// Close seals the log.
func (s *Store) Close() error {
	s.Lock()
	defer s.Unlock()
	err := s.log.Seal(s)
	if err == nil && len(s.files) > 0 {
		s.removeBefore(s.files[len(s.files)-1])
	}
	s.Rest()
	return err
}

// Rest gives up the log's descriptors.
func (s *Store) Rest() {
	for _, file := range s.files {
		file.Rest()
	}
}

// Files are the log's segments, oldest first.
func (s *Store) Files() []*segment.File { return slices.Clone(s.files) }

// Rewrite replaces all of them with one that holds the present state, and closes the log.
func (s *Store) Rewrite() error {
	s.log.Abandon(segment.ErrCorrupt)
	return s.Close()
}
