// Package statelog keeps a state that fits in memory in a segment log: each
// change as a command, and the whole of it in every checkpoint.
//
// A command that the state does not understand is never skipped, as every later one
// would then be applied to the wrong state. It stops the log.
package statelog

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/segment"
)

var errCheckpoint = errors.New("a checkpoint is due")

// State is what a log keeps.
type State interface {
	Restore(snapshot []byte) error
	Snapshot() []byte
	// Execute applies a command, or says why it is unknown or malformed.
	Execute(command []byte) error
}

// Log is a state's log. Its lock guards the state too, and the caller holds it unless a method says otherwise.
type Log struct {
	sync.Mutex
	state State
	log   *segment.Log
	files []*segment.File
	// committed counts commands, and synced those known to be durable.
	committed, synced uint64
	// stopped is why a command could not be executed. No later one is.
	stopped error
}

// machine is a Log as the segment log sees it.
type machine struct{ owner *Log }

func (m machine) AddFile(file *segment.File, _ bool) { m.owner.files = append(m.owner.files, file) }

func (m machine) Snapshot() []byte { return m.owner.state.Snapshot() }

// Restore replaces the whole state, so it depends on no command before it.
func (m machine) Restore(snapshot []byte) error {
	m.owner.stopped = nil
	return m.owner.state.Restore(snapshot)
}

func (m machine) Apply(r *segment.Record) {
	switch {
	case !r.Kind.IsEntry() || m.owner.stopped != nil:
	case r.Kind != segment.KindCommand:
		m.owner.stopped = fmt.Errorf("entry %d is of the unknown kind %d", r.Index, r.Kind)
	default:
		if err := m.owner.state.Execute(r.Payload); err != nil {
			m.owner.stopped = fmt.Errorf("entry %d: %w", r.Index, err)
		}
	}
}

// Open replays the store's one log of a class into state. If it cannot execute a command, it fails and changes no file.
func (l *Log) Open(disk *segment.Store, class segment.Class, state State) (recovery segment.Recovery, err error) {
	l.state, l.committed = state, 1
	l.log, recovery, err = disk.OpenLog(segment.LogConfig{Class: class, Replayed: l.Err}, machine{l})
	return recovery, err
}

// Err is why the log has stopped, if it has.
func (l *Log) Err() error { return l.stopped }

// Append executes a command, which Sync makes durable. It works even when the disk
// does not: the next checkpoint then carries the change. A command that the state refuses stops the log.
func (l *Log) Append(command []byte) {
	if l.stopped != nil {
		return
	}
	l.committed++
	if len(command) > segment.MaxPayloadBytes {
		l.log.Abandon(errCheckpoint) // A checkpoint is all or nothing at any size.
	}
	if l.log.AppendCommand(command) != nil {
		l.stopped = l.state.Execute(command)
	}
}

// Changed notes that the state changed with no command. Sync then writes a checkpoint in place of all the files.
func (l *Log) Changed() {
	l.committed++
	l.log.Abandon(errCheckpoint)
}

// Sync returns once every change so far is durable. It releases the lock meanwhile.
func (l *Log) Sync() error {
	if l.stopped != nil {
		return l.stopped
	}
	committed := l.committed
	if l.synced >= committed {
		return nil
	}
	if err := l.log.Heal(); err != nil {
		return err
	}
	newest, _ := l.log.Active()
	if err := l.log.SyncUnlocked(l); err != nil {
		return err
	}
	l.synced = max(l.synced, committed)
	l.removeBefore(newest)
	return nil
}

// Unsynced reports whether a change since Open is not known to be durable.
func (l *Log) Unsynced() bool { return l.committed > max(l.synced, 1) }

// removeBefore deletes the files that a durable checkpoint has replaced. One
// that stays behind is harmless, and is tried again after the next boot.
func (l *Log) removeBefore(newest *segment.File) {
	if at := slices.Index(l.files, newest); at > 0 {
		_ = l.log.Remove(l.files[:at]...)
		l.files = l.files[at:]
	}
}

// Close seals the log. It takes the lock itself.
func (l *Log) Close() error {
	l.Lock()
	defer l.Unlock()
	defer l.Rest()
	if l.stopped != nil {
		return l.stopped // A seal's checkpoint would pass over the command.
	}
	if err := l.log.Seal(l); err != nil {
		return err
	}
	newest, _ := l.log.Active()
	l.removeBefore(newest)
	return nil
}

// Rewrite replaces all the files with one that holds the present state, and closes the log.
func (l *Log) Rewrite() error {
	l.Changed()
	return l.Close()
}

// Rest gives up the log's descriptors.
func (l *Log) Rest() {
	for _, file := range l.files {
		file.Rest()
	}
}

// Files are the log's segments, oldest first.
func (l *Log) Files() []*segment.File { return slices.Clone(l.files) }

// Stalled is how long the present write or sync has taken. It needs no lock.
func (l *Log) Stalled() time.Duration { return l.log.Stalled() }
