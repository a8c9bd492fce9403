package replication

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/segment"
)

const (
	// markBytes is how far a reader may have to scan to reach an entry.
	markBytes = 128 << 10
	// maxLagFiles bounds the files that a slow follower keeps from being reclaimed.
	maxLagFiles = 4
)

// tailFile is a file from the floor on.
type tailFile struct {
	*segment.File
	// base is its checkpoint's index.
	base  uint64
	marks []change[int64]
}

// cursor is where an entry starts.
type cursor struct {
	index  uint64
	file   *segment.File
	offset int64
}

// errBelowFloor reports entries that only a checkpoint can stand for now.
var errBelowFloor = errors.New("the entries are no longer in the log")

func (l *LogState) floor() uint64 {
	if len(l.tail) == 0 {
		return l.last
	}
	return l.tail[0].base
}

// Attach finds the floor among an open log's files: the last checkpoint that is
// known to be committed. A file is rewritten or removed only behind such a one.
func (l *LogState) Attach(log *segment.Log, files []*segment.File) error {
	at := l.position()
	var tail []tailFile
	for i, file := range slices.Backward(files) {
		if file.Generation > 0 || i < len(files)-1 && file.Number+1 != files[i+1].Number {
			break
		}
		_, base, err := file.Checkpoint()
		if file.Rest(); errors.Is(err, segment.ErrCorrupt) {
			l.MarkDamaged()
			continue
		} else if err != nil {
			return err
		}
		if tail = slices.Insert(tail, 0, tailFile{File: file, base: base}); base <= at.committed {
			break
		}
	}
	l.mu.Lock()
	l.log, l.tail = log, tail
	floor := l.floor()
	l.mu.Unlock()
	l.commit(floor)
	return nil
}

// AddFile takes the log's next file.
func (l *LogState) AddFile(file *segment.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.log != nil {
		l.tail = append(l.tail, tailFile{File: file, base: l.last})
	}
}

func (l *LogState) mark(r *segment.Record) {
	if len(l.tail) == 0 {
		return
	}
	if f := &l.tail[len(l.tail)-1]; len(f.marks) == 0 || r.Offset-f.marks[len(f.marks)-1].value >= markBytes {
		f.marks = append(f.marks, change[int64]{r.Index, r.Offset})
	}
}

// AdvanceFloor raises the floor as far as it may go, and returns its file. Earlier
// files may then be rewritten or removed, once the later ones are durable.
func (l *LogState) AdvanceFloor() *segment.File {
	limit, wanted := l.VisibleIndex(), uint64(math.MaxUint64)
	if replica := l.replica.Load(); replica != nil {
		var applied uint64
		applied, wanted = replica.retention()
		limit = min(limit, applied)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.tail) > 1 && l.tail[1].base <= limit && (l.tail[1].base <= wanted || len(l.tail) > maxLagFiles) {
		l.tail = slices.Delete(l.tail, 0, 1)
	}
	l.terms = l.terms[max(0, upTo(l.terms, l.floor())-1):]
	l.rosters = l.rosters[max(0, upTo(l.rosters, l.floor())-1):]
	if len(l.tail) == 0 {
		return nil
	}
	return l.tail[0].File
}

// checkpoint returns the newest state that a follower may start from.
func (l *LogState) checkpoint() (state []byte, index uint64, err error) {
	l.mu.Lock()
	var file *segment.File
	for i, f := range l.tail {
		if i == 0 || f.base <= l.VisibleIndex() {
			file = f.File
		}
	}
	if l.mu.Unlock(); file == nil {
		return nil, 0, segment.ErrCorrupt
	}
	return file.Checkpoint()
}

// seek returns a place at or before an entry, in its file.
func (l *LogState) seek(index uint64, near cursor) (cursor, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range slices.Backward(l.tail) {
		if f.base >= index {
			continue
		} else if near.file == f.File && near.index == index {
			return near, nil
		} else if marks := upTo(f.marks, index); marks > 0 {
			return cursor{index, f.File, f.marks[marks-1].value}, nil
		}
		return cursor{index, f.File, 0}, nil
	}
	return cursor{}, errBelowFloor
}

// read visits one file's entries from an index on, until visit returns false,
// which it does at the last entry or before. It returns where the next one starts.
func (l *LogState) read(from uint64, near cursor, visit func(*segment.Record) bool) (cursor, error) {
	at, err := l.seek(from, near)
	if err != nil {
		return near, err
	}
	for r, err := range at.file.RecordsFrom(at.offset) {
		if err != nil && at.index == from {
			return near, err
		} else if err != nil || r.Index > at.index {
			break
		} else if r.Kind.IsEntry() && r.Index == at.index {
			if at.index, at.offset = r.Index+1, r.End; !visit(&r) {
				break
			}
		}
	}
	if at.index == from {
		return near, fmt.Errorf("entry %d in %s: %w", from, at.file.Path(), segment.ErrCorrupt)
	}
	return at, nil
}
