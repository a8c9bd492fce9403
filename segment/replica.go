package segment

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// This file is what a replicated log needs beyond a local one: entries that
// another node numbered, a jump to a checkpoint, and cutting a suffix.

// Index is the last entry's, and Term the one that new entries are given.
func (l *Log) Index() (index, term uint64) { return l.written.index, l.term }

// SyncedIndex is the last index known to be durable. Any goroutine may call it.
func (l *Log) SyncedIndex() uint64 { return l.commit.syncedIndex.Load() }

// SetTerm sets the term of the entries to come.
func (l *Log) SetTerm(term uint64) { l.term = term }

// Rolling reports whether Roll would do nothing yet.
func (l *Log) Rolling() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.commit.rolling()
}

// AppendEntry appends and applies the next entry of another node's log.
func (l *Log) AppendEntry(r *Record) error {
	if !r.Kind.IsEntry() || r.Index != l.written.index+1 || len(r.Payload) > MaxPayloadBytes {
		return fmt.Errorf("%s record %d cannot follow entry %d", r.Kind, r.Index, l.written.index)
	}
	defer l.writingSince.start().stop()
	// A large message stays in one file.
	err := l.Broken()
	if within := r.Kind == KindChunk && r.Count > 0 || r.Flags&FlagSpilled != 0; !within || l.written.file == nil {
		err = l.makeRoom(len(r.Payload))
	}
	if err != nil {
		return err
	}
	if err = l.linkEntry(r); err != nil {
		return err
	}
	l.term = r.Term
	return l.writeCopy(*r)
}

// Restart goes on in a new file, with the machine's present state as that of
// the given index. Nothing has been appended since the log was opened.
func (l *Log) Restart(index, term uint64) error {
	l.mu.Lock()
	l.written.index, l.term = index, term
	l.commit.syncedIndex.Store(min(index, l.commit.syncedIndex.Load()))
	l.mu.Unlock()
	return l.startFile(true, false)
}

// Release makes all of the log durable in its own files, after which another
// Log may open them. The caller holds owner, which is released meanwhile.
func (l *Log) Release(owner sync.Locker) error {
	if err := l.Heal(); err != nil || l.written.file == nil {
		return err
	}
	l.mu.Lock()
	l.commit.resized = true // It keeps the round out of the journal.
	l.mu.Unlock()
	return l.SyncUnlocked(owner)
}

// CutLog durably drops the entries after an index from a durable log that is not
// open. If the index is zero, or no checkpoint is that old, it drops the whole log. Forget is called
// with each file before that changes.
func (s *Store) CutLog(id LogID, index uint64, forget func(*File) error) error {
	if err := s.relinker.ensureRelinked(id); err != nil {
		return err
	}
	// A patch replayed after a crash would bring the entries back.
	if err := s.journal.flush(); err != nil {
		return err
	}
	if err := s.witness.forget(logKey{Durable, id}); err != nil {
		return err
	}
	dir := s.LogDir(Durable, id)
	files, _, err := s.listFiles(dir)
	if err != nil {
		return err
	}
	// The newest goes first, so that a crash leaves a prefix of the log.
	for _, file := range slices.Backward(files) {
		if err = errors.Join(forget(file), file.removeParity()); err != nil {
			return err
		}
		base, err := file.CheckpointIndex()
		if err == nil && base <= index && index > 0 {
			return s.cutFile(file, index)
		} else if err != nil && !errors.Is(err, ErrCorrupt) {
			return err
		} else if err = s.dispose(dir, []*File{file}, true, s.pool.room()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) cutFile(file *File, index uint64) error {
	defer file.Rest()
	if err := s.fs.SyncDir(file.dir); err != nil {
		return err
	}
	for r, err := range file.Records() {
		if err != nil {
			return err
		} else if r.Index > index {
			if err = file.Trim(r.Offset); err != nil {
				return err
			}
			break
		}
	}
	return file.sync() // Also if there was nothing to cut: an earlier try may have got that far.
}
