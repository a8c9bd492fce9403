// Package statelog keeps a state that fits in memory in two segment logs: each change
// as a command, and the whole of it in every checkpoint. A change is durable once both
// have it, so any damage to one of them loses nothing.
//
// A command that the state does not understand is never skipped, as every later one
// would then be applied to the wrong state. It stops the log.
//
// Changes are numbered by their version. A record's is the sum of its index and its term:
// a log's term counts the changes that reached it by a checkpoint, and so took no index.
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
	// Execute applies a command, or says why it is unknown or malformed.
	Execute(command []byte) error
}

// Log is a state's log. Its lock guards the state too, and the caller holds it unless a method says otherwise.
type Log struct {
	sync.Mutex
	state  State
	copies [2]*logCopy
	// version is the state's, and opened the one that it had at Open.
	version, opened uint64
	// synced is the first version that is not known to be durable.
	synced uint64
	// stopped is ErrLost, or why a command could not be executed. No later one is.
	stopped error
}

// Err is why the log has stopped, if it has.
func (l *Log) Err() error { return l.stopped }

// Append executes a command, which Sync makes durable. It works even when the disk
// does not: the next checkpoint then carries the change. A command that the state refuses stops the log.
func (l *Log) Append(command []byte) {
	if l.stopped != nil {
		return
	}
	for _, c := range l.copies {
		if len(command) > segment.MaxPayloadBytes {
			c.log.Abandon(errCheckpoint) // A checkpoint is all or nothing at any size.
		}
		c.setVersion(l.version)
		_ = c.log.AppendCommand(command) // A failure abandons the log, which Sync then heals.
	}
	l.version++
	l.stopped = l.state.Execute(command)
}

// Changed notes that the state changed with no command. Sync then writes a checkpoint in place of all the files.
func (l *Log) Changed() {
	l.version++
	for _, c := range l.copies {
		c.log.Abandon(errCheckpoint)
	}
}

// Sync returns once every change so far is durable. It releases the lock meanwhile.
func (l *Log) Sync() error {
	if l.stopped != nil {
		return l.stopped
	}
	version := l.version
	if l.synced > version {
		return nil
	}
	if err := l.heal(); err != nil {
		return err
	}
	var newest [len(l.copies)]*segment.File
	outcomes := make(chan error, len(l.copies))
	for i, c := range l.copies {
		newest[i], _ = c.log.Active()
		c.startSync(outcomes)
	}
	l.Unlock()
	err := errors.Join(<-outcomes, <-outcomes)
	l.Lock()
	if err != nil {
		return err
	}
	l.synced = max(l.synced, version+1)
	for i, c := range l.copies {
		c.removeBefore(newest[i])
	}
	return nil
}

func (l *Log) heal() error {
	for _, c := range l.copies {
		c.setVersion(l.version)
		if err := c.log.Heal(); err != nil {
			return err
		}
	}
	return nil
}

// Unsynced reports whether a change since Open is not known to be durable.
func (l *Log) Unsynced() bool { return l.version > l.opened && l.synced <= l.version }

// Close seals the log. It takes the lock itself.
func (l *Log) Close() error {
	l.Lock()
	defer l.Unlock()
	defer l.Rest()
	if l.stopped != nil {
		return l.stopped // A seal's checkpoint would pass over the command.
	}
	for _, c := range l.copies {
		c.setVersion(l.version)
		if err := c.log.Seal(l); err != nil {
			return err
		}
	}
	for _, c := range l.copies {
		newest, _ := c.log.Active()
		c.removeBefore(newest)
	}
	return nil
}

// Rewrite replaces all the files with ones that hold the present state, and closes the log.
func (l *Log) Rewrite() error {
	l.Changed()
	return l.Close()
}

// Rest gives up the log's descriptors.
func (l *Log) Rest() {
	for _, c := range l.copies {
		for _, file := range c.files {
			file.Rest()
		}
	}
}

// Files are each copy's segments, oldest first.
func (l *Log) Files() [2][]*segment.File {
	return [2][]*segment.File{slices.Clone(l.copies[0].files), slices.Clone(l.copies[1].files)}
}

// Stalled is how long the present write or sync has taken. It needs no lock.
func (l *Log) Stalled() time.Duration {
	return max(l.copies[0].log.Stalled(), l.copies[1].log.Stalled())
}

// IsBlank reports whether nothing has ever been written to it.
func (l *Log) IsBlank() bool { return len(l.copies[0].files)+len(l.copies[1].files) == 0 }
