// Package statelog keeps a state that fits in memory in a segment log: each
// change as a command, and the whole of it in every checkpoint.
package statelog

import (
	"errors"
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
	// Execute applies a command. It ignores a malformed one.
	Execute(command []byte)
}

// Log is a state's log. Its lock guards the state too, and the caller holds it unless a method says otherwise.
type Log struct {
	sync.Mutex
	state State
	log   *segment.Log
	files []*segment.File
	// committed counts commands, and synced those known to be durable.
	committed, synced uint64
}

// machine is a Log as the segment log sees it.
type machine struct {
	State
	owner *Log
}

func (m machine) AddFile(file *segment.File, _ bool) { m.owner.files = append(m.owner.files, file) }

func (m machine) Apply(r *segment.Record) {
	if r.Kind == segment.KindCommand {
		m.Execute(r.Payload)
	}
}

// Open replays the store's one log of a class into state.
func (l *Log) Open(disk *segment.Store, class segment.Class, state State) (recovery segment.Recovery, err error) {
	l.state, l.committed = state, 1
	l.log, recovery, err = disk.OpenLog(segment.LogConfig{Class: class}, machine{state, l})
	return recovery, err
}

// Append executes a command, which Sync makes durable. It works even when the
// disk does not: the next checkpoint then carries the change.
func (l *Log) Append(command []byte) {
	l.committed++
	if len(command) > segment.MaxPayloadBytes {
		l.log.Abandon(errCheckpoint) // A checkpoint is all or nothing at any size.
	}
	if l.log.AppendCommand(command) != nil {
		l.state.Execute(command)
	}
}

// Changed notes that the state changed with no command. Sync then writes a checkpoint in place of all the files.
func (l *Log) Changed() {
	l.committed++
	l.log.Abandon(errCheckpoint)
}

// Sync returns once every change so far is durable. It releases the lock meanwhile.
func (l *Log) Sync() error {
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
	err := l.log.Seal(l)
	if newest, _ := l.log.Active(); err == nil {
		l.removeBefore(newest)
	}
	l.Rest()
	return err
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
