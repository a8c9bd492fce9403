package msglog

import (
	"math"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/segment"
)

// Writer appends to an open log, and waits for commits. An entry is committed once it is
// synced: on this node if the log is local, and on a majority if it is replicated.
type Writer struct {
	log *Log
	// orphans are callbacks that the end of a group failed. They are still owed if the log goes on as a local one.
	orphans []func()
}

// LastIndex is the last entry's.
func (w *Writer) LastIndex() uint64 {
	last, _ := w.log.files.Index()
	return last
}

// Bodies is where a large body gets the incoming file that a batch needs to link to it. It needs no lock.
func (w *Writer) Bodies() *body.Store { return w.log.store.disk.Bodies() }

// IsFull reports whether the disk has no room for messages.
func (w *Writer) IsFull() bool { return w.log.store.disk.Full() }

// Append appends and applies a batch whose messages are numbered from first.
// After an error, spent says that those numbers may have reached the disk.
func (w *Writer) Append(batch *segment.Batch, first segment.MessageID) (spent bool, err error) {
	l := w.log
	if raft := l.recorder.raft; raft != nil && (l.following || raft.Err() != nil) {
		l.end(ErrMoved)
		return false, ErrMoved
	}
	spent = l.files.Broken() == nil && !w.IsFull()
	err = w.write(func() error { return l.files.AppendBatch(batch, first) })
	if err == nil {
		l.reader.Fresh = true
	}
	return spent, err
}

// AppendCommand appends and applies a command. On a local log it takes effect even if the disk is full
// or failing, so that consumers can drain it: the state then runs ahead of the files until the next
// checkpoint. A replicated log stops instead, and its next leader decides anew.
func (w *Writer) AppendCommand(command []byte) {
	l := w.log
	if l.recorder.raft != nil {
		_ = w.appendAsLeader(segment.KindCommand, command)
		return
	}
	if w.IsFull() {
		l.files.Abandon(segment.ErrFull) // The reserve is for checkpoints.
	}
	if err := w.write(func() error { return l.files.AppendCommand(command) }); err != nil {
		_, err = l.recorder.state.Apply(&segment.Record{Kind: segment.KindCommand, Payload: command})
		l.Warn("applying a command", err)
	}
}

func (w *Writer) appendAsLeader(kind segment.Kind, payload []byte) error {
	l := w.log
	if err := l.recorder.raft.Err(); err != nil {
		l.Stop(err)
		return err
	}
	defer l.recorder.recountMissing()
	return w.write(func() error { return l.files.Append(kind, payload) })
}

// appendEntries appends entries that another node has numbered.
func (w *Writer) appendEntries(entries []segment.Record) error {
	l := w.log
	for i := range entries {
		if err := w.write(func() error { return l.files.AppendEntry(&entries[i]) }); err != nil {
			return err
		}
	}
	l.recorder.recountMissing()
	l.recorder.tail.catchUp()
	return nil
}

// write makes one append, and sees to what follows from it.
func (w *Writer) write(appendEntry func() error) error {
	l := w.log
	before, _ := l.files.Active()
	err := appendEntry()
	l.janitor.noteAppend()
	if after, _ := l.files.Active(); before != nil && after != before {
		l.janitor.sweepSoon() // The file before last is probably dead, and the next roll wants a spare.
	}
	if failure := l.recorder.failure; failure != nil {
		l.Warn("appending to a queue", failure)
		l.end(ErrMoved)
		return failure
	}
	if err == nil {
		return nil
	}
	if l.recorder.raft != nil && l.files.Broken() != nil {
		l.end(ErrMoved) // A replica's state never runs ahead of its files.
	}
	l.janitor.noteFault("appending to a queue", err)
	return err
}

// heal makes broken files usable again.
func (w *Writer) heal() error {
	l := w.log
	if l.recorder.failure != nil || l.files.Broken() == nil {
		return l.recorder.failure
	}
	l.janitor.unsynced = true
	return l.files.Heal()
}

// Confirm has a waiter called once all that has been appended is as safe as a publisher
// is promised. It reports false, and does not call it, if that needs no wait. It follows each publish,
// with a nil waiter if nobody wants a confirm, as the log's tail shares the same sync.
func (w *Writer) Confirm(persistent bool, waiter segment.Waiter) (waiting bool) {
	l := w.log
	if tail := l.recorder.tail; tail.isBehind() {
		persistent, waiter = true, tail.await(waiter)
	}
	active, _ := l.files.Active()
	switch {
	case waiter == nil || active == nil || l.spec.Class == segment.Transient:
		return false
	case l.recorder.raft != nil:
		l.recorder.raft.AfterCommit(w.LastIndex(), waiter)
	case persistent:
		l.files.AfterSync(waiter)
	default:
		return false
	}
	return true
}

// VisibleIndex is the last entry that clients may see. A local log shows them all at once, as
// nothing can take the place of one. A replicated log shows those that are committed.
func (w *Writer) VisibleIndex() uint64 {
	if raft := w.log.recorder.raft; raft != nil {
		return raft.VisibleIndex()
	}
	return math.MaxUint64
}

// WhenVisible calls done from another goroutine once an index is visible, unless the log stops first.
func (w *Writer) WhenVisible(index uint64, done func()) {
	if raft := w.log.recorder.raft; raft != nil {
		raft.AfterCommit(index, w.afterRaft(done))
	} else {
		go done()
	}
}

// WhenRecorded calls done from another goroutine once all that has been appended is committed,
// unless the log stops first. It also does so if a local log cannot be synced, as draining a
// disk that takes no writes matters more than what a crash would then forget.
func (w *Writer) WhenRecorded(done func()) {
	l := w.log
	switch {
	case l.recorder.raft != nil:
		l.recorder.raft.AfterCommit(w.LastIndex(), w.afterRaft(done))
	case l.files.Broken() != nil:
		go done()
	default:
		l.files.AfterSync(segment.WaiterFunc(func(error) { go done() }))
	}
}

func (w *Writer) afterRaft(done func()) segment.Waiter {
	return segment.WaiterFunc(func(err error) {
		if err == nil {
			go done()
		} else {
			go w.adopt(done)
		}
	})
}

// adopt keeps a callback whose group has ended. The caller does not hold the lock.
func (w *Writer) adopt(done func()) {
	w.log.Lock()
	defer w.log.Unlock()
	w.orphans = append(w.orphans, done)
	w.retryOrphans()
}

func (w *Writer) retryOrphans() {
	if w.log.stopped != nil || w.log.recorder.raft != nil {
		return
	}
	for _, done := range w.orphans {
		w.WhenRecorded(done)
	}
	w.orphans = nil
}

// AwaitVisible releases the lock until all that has been appended is visible.
func (w *Writer) AwaitVisible() (err error) {
	l := w.log
	if l.recorder.raft == nil {
		return nil
	}
	if l.stopped != nil {
		return l.stopped
	}
	done := make(chan error, 1)
	l.recorder.raft.AfterCommit(w.LastIndex(), segment.WaiterFunc(func(err error) { done <- err }))
	l.Unlocked(func() { err = <-done })
	return err
}

// AwaitCommit releases the lock until all that has been appended is committed.
func (w *Writer) AwaitCommit() error {
	if w.log.recorder.raft != nil {
		return w.AwaitVisible()
	}
	if err := w.heal(); err != nil {
		return err
	}
	return w.log.files.SyncUnlocked(w.log)
}

// AwaitRecorded is AwaitCommit, except that a local log on a full disk goes on from what it has in memory, as its readers must.
func (w *Writer) AwaitRecorded() error {
	l := w.log
	isSynced := l.files.Broken() == nil && l.files.SyncedIndex() >= w.LastIndex()
	if l.recorder.raft == nil && (isSynced || w.IsFull()) {
		return nil
	}
	return w.AwaitCommit()
}

// AwaitRemoval is AwaitCommit for an operator's removal of messages. On a local log that stands
// even if the sync fails, as it is how a full disk gets space, and the next checkpoint has it.
func (w *Writer) AwaitRemoval() error {
	l := w.log
	defer l.janitor.sweepSoon()
	if l.recorder.raft != nil {
		return w.AwaitVisible()
	}
	l.Warn("syncing a removal", l.files.SyncUnlocked(l))
	return nil
}
