package msglog

import (
	"errors"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Stop ends serving for good. A leader's last entries can still be committed.
func (l *Log) Stop(reason error) {
	if l.stopped != nil {
		return
	}
	l.stopped = reason
	l.stopping.Store(true)
	// A deleted queue keeps its epoch, so that other nodes are told that it is deleted and not that it has moved.
	if !errors.Is(reason, ErrDeleted) {
		l.leaderEpoch.Store(0)
	}
	if l.IsOpen() {
		l.janitor.stop()
	}
	if l.IsOpen() && l.recorder.tail != nil {
		close(l.recorder.tail.stopped)
	}
	l.owner.Stop(reason)
	l.progress.Broadcast()
}

// end is Stop that also ends the log's part in any group.
func (l *Log) end(reason error) {
	l.Stop(reason)
	if l.IsOpen() && l.recorder.raft != nil {
		l.recorder.raft.Close()
	}
}

// quiesce waits for a stopped log's background work, and frees its memory. The caller does not hold the lock.
func (l *Log) quiesce() {
	// The reader goes first: the janitor may be waiting to remove a file that it has mapped.
	l.reader.Wait()
	l.Lock()
	l.reader.Rest()
	l.Unlock()
	l.upkeep.Wait()
	l.ownerWork.Wait()
}

// destroy durably deletes the files of a log that has stopped. The caller does not hold the lock.
func (l *Log) destroy() error {
	if l.IsBlank() {
		return nil
	}
	if l.IsOpen() {
		l.quiesce()
		defer l.files.Links().Abandon()
		files := filesOf(l.recorder.catalog.Segments())
		if len(files) == 0 && !l.spec.Stored && l.files.Broken() == nil {
			return nil
		}
		l.store.pager.Forget(files...)
		_ = l.files.Remove(files...) // It waits for the readers; DeleteLog takes what is left.
	}
	return l.store.disk.DeleteLog(l.spec.Class, l.spec.ID)
}

// close stops the log and seals it. The caller does not hold the lock.
func (l *Log) close() error {
	l.Lock()
	finished := errors.Is(l.stopped, ErrDeleted) || errors.Is(l.stopped, ErrClosed)
	l.end(ErrClosed)
	l.Unlock()
	if !l.IsOpen() || finished {
		return nil
	}
	l.quiesce()
	defer l.recorder.catalog.Rest()
	if l.spec.Class == segment.Transient {
		return nil
	}
	l.Lock()
	defer l.Unlock()
	if err := l.seal(); err != nil {
		return err
	}
	l.saveIndexes()
	return nil
}

// release stops the log and lets go of its files, for another Log to open them. The caller does not hold the lock.
func (l *Log) release() error {
	l.Lock()
	l.end(ErrMoved)
	l.Unlock()
	if !l.IsOpen() {
		return nil
	}
	l.quiesce()
	l.Lock()
	defer l.Unlock()
	// A checkpoint would hide the entry that the state refused.
	if l.recorder.failure != nil {
		return l.recorder.failure
	}
	if err := l.files.Release(l); err != nil {
		return err
	}
	l.store.pager.Forget(filesOf(l.recorder.catalog.Segments())...)
	l.recorder.catalog.Rest()
	return nil
}

// seal marks the files as cleanly closed. It releases the lock while it waits for the disk.
func (l *Log) seal() error {
	if err := l.writer.heal(); err != nil {
		return err
	}
	l.owner.Pause()
	if !l.files.Sealed() {
		l.janitor.indexDue = true
	}
	return l.files.Seal(l)
}

// saveIndexes writes a sealed log's index files, where that takes no scan. It releases the lock meanwhile.
func (l *Log) saveIndexes() {
	catalog := l.recorder.catalog
	segments := catalog.Segments()
	if len(segments) == 0 {
		return
	}
	// An index file vouches for what it lists, so it must leave out what is appended from here on.
	active := segments[len(segments)-1]
	var activeIndex []byte
	if table, err := catalog.Load(active); err == nil && l.janitor.indexDue {
		activeIndex = index.Stored{Table: table}.Encode(active.File.Seed)
	}
	l.janitor.indexDue = false
	l.Unlocked(func() {
		for _, s := range segments[:len(segments)-1] {
			if summary := catalog.Summary(s); summary.Known && !summary.Saved {
				l.Warn("writing an index", catalog.Save(s))
			}
		}
		if activeIndex != nil {
			l.Warn("writing an index", index.WriteFile(l.store.disk.FS(), active.File, activeIndex))
		}
	})
}
