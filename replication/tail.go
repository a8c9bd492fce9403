package replication

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

const (
	// markBytes is how far a reader may have to scan to reach an entry.
	markBytes = 128 << 10
	// maxLagFiles bounds the files that a slow follower keeps from being reclaimed.
	maxLagFiles = 4
	// noLimit is an index after every entry's.
	noLimit = math.MaxUint64
)

// errBelowFloor reports entries that only a checkpoint can stand for now.
var errBelowFloor = errors.New("the entries are no longer in the log")

// tail is a log's files from the floor on, which are as they were appended.
type tail []tailFile

type tailFile struct {
	*segment.File
	// base is the index of the checkpoint at its start.
	base uint64
	// marks has the offsets of some of its entries.
	marks history[int64]
}

// cursor is a place in a file, at or before the start of an entry.
type cursor struct {
	index  uint64
	file   *segment.File
	offset int64
}

// findTail goes back through a log's files to the last checkpoint that is known to
// be committed. A file is rewritten or removed only behind such a one.
func findTail(files []*segment.File, committed uint64) (t tail, damaged bool, err error) {
	for i, file := range slices.Backward(files) {
		rewritten := file.Generation > 0
		beforeAGap := i < len(files)-1 && file.Number+1 != files[i+1].Number
		if rewritten || beforeAGap {
			break
		}
		base, err := file.CheckpointIndex()
		file.Rest()
		if errors.Is(err, segment.ErrCorrupt) {
			damaged = true
			continue
		}
		if err != nil {
			return nil, damaged, err
		}
		t = slices.Insert(t, 0, tailFile{File: file, base: base})
		if base <= committed {
			break
		}
	}
	return t, damaged, nil
}

// mark notes where a new entry starts, if the last mark is far enough behind.
func (t tail) mark(r *segment.Record) {
	if len(t) == 0 {
		return
	}
	f := &t[len(t)-1]
	if len(f.marks) == 0 || r.Offset-f.marks.latest().value >= markBytes {
		f.marks = append(f.marks, indexed[int64]{r.Index, r.Offset})
	}
}

// seek returns a cursor for an entry. Near is used if it is that entry's.
func (t tail) seek(index uint64, near cursor) (cursor, error) {
	for _, f := range slices.Backward(t) {
		switch {
		case f.base >= index:
			continue
		case near.file == f.File && near.index == index:
			return near, nil
		case f.marks.countThrough(index) > 0:
			return cursor{index, f.File, f.marks.at(index).value}, nil
		}
		return cursor{index, f.File, 0}, nil
	}
	return cursor{}, errBelowFloor
}

// floor is called with the lock held.
func (s *LogState) floor() uint64 {
	if len(s.tail) == 0 {
		return s.last
	}
	return s.tail[0].base
}

// Attach ties the state to its log, once that is open, and finds the floor among its files.
func (s *LogState) Attach(log *segment.Log, files []*segment.File) error {
	found, damaged, err := findTail(files, s.position().committed)
	if damaged {
		s.MarkDamaged()
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.log, s.tail = log, found
	floor := s.floor()
	s.mu.Unlock()
	s.commit(floor)
	return nil
}

// AddFile takes the log's next file.
func (s *LogState) AddFile(file *segment.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log != nil {
		s.tail = append(s.tail, tailFile{File: file, base: s.last})
	}
}

// AdvanceFloor raises the floor as far as it may go, and returns its file. Earlier
// files may then be rewritten or removed, once the later ones are durable.
func (s *LogState) AdvanceFloor() *segment.File {
	// This is read first, as a run of Raft that starts after retention has answered starts from here or later.
	visible := s.VisibleIndex()
	applied, matched := s.watching().retention()
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.tail) > 1 {
		next := s.tail[1].base
		keptForAFollower := next > matched && len(s.tail) <= maxLagFiles
		if next > min(visible, applied) || keptForAFollower {
			break
		}
		s.tail = slices.Delete(s.tail, 0, 1)
	}
	kept := max(len(s.terms.since(s.floor())), min(len(s.terms), raftcore.MaxEpochs))
	s.terms = s.terms[len(s.terms)-kept:]
	s.memberships = s.memberships.since(s.floor())
	if len(s.tail) == 0 {
		return nil
	}
	return s.tail[0].File
}

// checkpoint reads the newest one that a follower may start from.
func (s *LogState) checkpoint() (data []byte, index uint64, err error) {
	var file *segment.File
	s.mu.Lock()
	for i, f := range s.tail {
		if i == 0 || f.base <= s.VisibleIndex() {
			file = f.File
		}
	}
	s.mu.Unlock()
	if file == nil {
		return nil, 0, segment.ErrCorrupt
	}
	return file.Checkpoint()
}

// read visits one file's entries from an index on, until visit returns false,
// which it does at the log's last entry or before. It returns where the next one starts.
func (s *LogState) read(from uint64, near cursor, visit func(*segment.Record) bool) (cursor, error) {
	s.mu.Lock()
	at, err := s.tail.seek(from, near)
	s.mu.Unlock()
	if err != nil {
		return near, err
	}
	for r, err := range at.file.RecordsFrom(at.offset) {
		if err != nil && at.index == from {
			return near, err
		}
		if err != nil || r.Index > at.index {
			break // The next read begins here, and reports it.
		}
		if !r.Kind.IsEntry() || r.Index < at.index {
			continue
		}
		at.index, at.offset = r.Index+1, r.End
		if !visit(&r) {
			break
		}
	}
	if at.index == from {
		return near, fmt.Errorf("entry %d in %s: %w", from, at.file.Path(), segment.ErrCorrupt)
	}
	return at, nil
}
