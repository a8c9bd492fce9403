package statelog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// logCopy is one of the two logs. It implements segment.Machine.
type logCopy struct {
	state State
	log   *segment.Log
	files []*segment.File
	// damaged has the files that go to the quarantine once they are replaced.
	damaged []*segment.File
	// found is nil once the log is open.
	found *contents
}

// contents is what is intact in a copy.
type contents struct {
	// checkpoint is the last whole one, if there is any, and commands are those after it, by version.
	checkpoint        []byte
	hasCheckpoint     bool
	checkpointVersion uint64
	commands          map[uint64][]byte
	// restoring says that the next record is the checkpoint's last.
	restoring bool
	// version is the highest of any record.
	version uint64
	// endsInDamage says that there may have been later records.
	endsInDamage bool
	refusal      error
}

func (c *logCopy) Snapshot() []byte { return c.state.Snapshot() }

func (c *logCopy) AddFile(file *segment.File, _ bool) { c.files = append(c.files, file) }

func (c *logCopy) Restore(checkpoint []byte) error {
	c.found.checkpoint = bytes.Clone(checkpoint)
	c.found.hasCheckpoint, c.found.restoring = true, true
	clear(c.found.commands)
	return nil
}

func (c *logCopy) Apply(r *segment.Record) {
	found := c.found
	if found == nil {
		return
	}
	version := r.Index + r.Term
	found.version = max(found.version, version)
	found.endsInDamage = r.Kind == segment.KindGap
	if found.restoring {
		found.restoring, found.checkpointVersion = false, version
	}
	if r.Kind == segment.KindCommand {
		found.commands[version] = bytes.Clone(r.Payload)
	} else if r.Kind.IsEntry() {
		found.refusal = fmt.Errorf("entry %d is of the unknown kind %d", r.Index, r.Kind)
	}
}

// open reads the copy. If some of it cannot be read, the error is a *segment.ReadError.
func (c *logCopy) open(disk *segment.Store, class segment.Class, id segment.LogID) (segment.Recovery, error) {
	c.files, c.found = nil, &contents{commands: map[uint64][]byte{}}
	log, recovery, err := disk.OpenLog(segment.LogConfig{Class: class, ID: id, Replayed: func() error { return c.found.refusal }}, c)
	c.log = log
	for _, d := range recovery.Damage {
		if slices.Contains(c.files, d.File) {
			c.damaged = append(c.damaged, d.File)
		} else {
			c.found.endsInDamage = true // The newest file has vanished.
		}
	}
	return recovery, err
}

// isUnreadable tells a bad sector, which the other copy makes up for, from a failure that stops the boot.
func isUnreadable(err error) bool {
	var readErr *segment.ReadError
	return (errors.As(err, &readErr) || errors.Is(err, segment.ErrCorrupt)) && !errors.Is(err, segment.ErrNewerFormat)
}

// setVersion says which the state has, for the records to come.
func (c *logCopy) setVersion(version uint64) {
	index, _ := c.log.Index()
	c.log.SetTerm(version - index)
}

// startSync sends one outcome.
func (c *logCopy) startSync(outcomes chan<- error) {
	if active, _ := c.log.Active(); active == nil {
		outcomes <- nil
		return
	}
	c.log.AfterSync(segment.WaiterFunc(func(err error) { outcomes <- err }))
}

// removeBefore gets rid of the files that a durable checkpoint has replaced. One
// that stays behind is harmless, and is tried again after the next boot.
func (c *logCopy) removeBefore(newest *segment.File) {
	at := slices.Index(c.files, newest)
	for _, file := range c.files[:max(0, at)] {
		if slices.Contains(c.damaged, file) {
			_ = c.log.Quarantine(file)
		} else {
			_ = c.log.Remove(file)
		}
	}
	c.files = c.files[max(0, at):]
}
