package segment

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

var (
	errUnclean     = errors.New("the log was not closed cleanly")
	errOlderFormat = errors.New("the log's last file is in an older format")
)

// Damage is a stretch of bytes that had been synced, and no longer verifies.
type Damage struct {
	File        *File
	Offset, End int64
}

// Recovery says what opening a log found.
type Recovery struct {
	// Clean is true for a log that was sealed, or is new.
	Clean  bool
	Damage []Damage
	// CutBytes is the size of the torn or stale tail that was dropped.
	CutBytes int64
	// BrokenSeal says that the tail had the size and the place of a seal, and was not torn.
	BrokenSeal bool
}

// Header reads the first intact copy of the file's header.
func (f *File) Header() (Header, error) {
	for r, err := range f.Records() {
		if err != nil {
			return Header{}, err
		}
		if r.Kind == KindHeader {
			return decodeHeader(bytes.Clone(r.Payload))
		}
		if r.Kind != KindGap {
			break
		}
	}
	return Header{}, fmt.Errorf("header of %s: %w", f.Path(), ErrCorrupt)
}

// OpenLog replays a log's last checkpoint and later entries into a new machine.
// If the disk takes no writes, the log opens broken and can still be read.
func (s *Store) OpenLog(config LogConfig, machine Machine) (*Log, Recovery, error) {
	l := &Log{store: s, config: config, dir: s.LogDir(config.Class, config.ID), machine: machine, nextNumber: 1}
	if config.Class == Transient {
		return l, Recovery{Clean: true}, nil
	}
	if err := s.journal.ensureReplayed(config.ID); err != nil {
		return nil, Recovery{}, err
	}
	files, litter, err := s.listFiles(l.dir)
	files = l.announceFetched(files)
	p := &replay{log: l, files: slices.Clone(files)}
	if litter = p.noteVanished(litter); err != nil || len(files) == 0 {
		p.Clean = len(p.Damage) == 0
		return l, p.Recovery, err
	}
	defer func() {
		for _, file := range files {
			file.Rest()
		}
	}()
	err = p.run()
	if err == nil && config.Replayed != nil {
		err = config.Replayed()
	}
	if err == nil {
		err = p.finish(litter)
	}
	if err != nil {
		return nil, Recovery{}, err
	}
	return l, p.Recovery, nil
}

// replay is the state of opening one log.
type replay struct {
	Recovery
	log   *Log
	files []*File
	// files[start:announced] have been replayed.
	start, announced int
	last             Record
	checkpoint       checkpointReader
	// restoredAt is the index of the last checkpoint restored, if restored.
	restoredAt uint64
	restored   bool
	proof      *proof
	torn       bool
}

// noteVanished reports the newest segments if only their companions are left.
// Nothing here removes the newest, and nothing else would miss it. It returns
// the other litter: these companions stay for now, as they say what was lost.
func (p *replay) noteVanished(litter []string) (rest []string) {
	for _, path := range litter {
		name, _ := ParseName(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) + Extension)
		if !name.Fetched() && (len(p.files) == 0 || name.Number > p.files[len(p.files)-1].Number) {
			p.Damage = append(p.Damage, Damage{File: p.log.store.file(p.log.dir, name)})
		} else {
			rest = append(rest, path)
		}
	}
	return rest
}

func (p *replay) syncedTo(file *File) int64 {
	if p.log.config.SyncedTo == nil {
		return 0
	}
	return p.log.config.SyncedTo(file)
}

func (p *replay) run() (err error) {
	p.log.nextNumber = p.files[len(p.files)-1].Number + 1
	if p.start, err = chooseStart(p.files); err != nil {
		return err
	}
	for _, file := range p.files[:p.start] {
		p.log.machine.AddFile(file, false)
	}
	p.announced = p.start
	for i := p.start; i < len(p.files) && !p.torn && err == nil; i++ {
		err = p.replayFile(i)
	}
	return err
}

func (p *replay) replayFile(i int) error {
	var end int64
	for r, err := range p.files[i].Records() {
		if err == nil {
			err = p.take(i, &r)
		}
		if err != nil || p.torn || r.Kind == KindEnd {
			return err
		}
		end = r.End
	}
	if synced := p.syncedTo(p.files[i]); synced > end {
		return p.take(i, &Record{Kind: KindGap, Offset: end, End: synced})
	} else if i == len(p.files)-1 {
		return nil
	}
	// The file stops short of its end record, which is expected only after a crash or a fault.
	if next, err := p.files[i+1].Header(); err == nil && next.Independent {
		return nil
	} else if err != nil && !errors.Is(err, ErrCorrupt) {
		return err
	}
	return p.take(i, &Record{Kind: KindGap, Offset: end, End: end})
}

func (p *replay) take(i int, r *Record) error {
	switch r.Kind {
	case KindGap:
		if proven, err := p.provenSynced(i, r); err != nil || !proven {
			p.torn = true
			return err
		}
		p.Damage = append(p.Damage, Damage{p.files[i], r.Offset, r.End})
	case KindHeader:
		return nil
	case KindCheckpoint:
		if !p.checkpoint.add(*r) && p.announced <= i {
			return nil // A file counts only once it has a whole checkpoint.
		}
		if whole := p.checkpoint.nextPart == MessageID(r.Count); whole && (!p.restored || p.restoredAt != r.Index || p.announced <= i) {
			if err := p.log.machine.Restore(p.checkpoint.state); err != nil {
				return fmt.Errorf("checkpoint in %s: %w", p.files[i].Path(), err)
			}
			p.restored, p.restoredAt = true, r.Index
		}
	}
	for ; p.announced <= i; p.announced++ {
		p.log.machine.AddFile(p.files[p.announced], true)
		p.log.entriesFrom = 2 * r.End
	}
	p.log.machine.Apply(r)
	p.last, p.log.term = *r, max(p.log.term, r.Term)
	p.log.written = position{p.files[i], r.End, max(p.log.written.index, r.Index)}
	return nil
}

func (p *replay) provenSynced(i int, gap *Record) (proven bool, err error) {
	if !p.restored && p.files[i].Number > 1 {
		return true, nil // The file before is gone or needless only once this one is synced.
	}
	if gap.Offset < p.syncedTo(p.files[i]) {
		return true, nil
	}
	if p.proof == nil {
		if p.proof, err = gatherProof(p.files[i:], gap.End); err != nil {
			return false, err
		}
	}
	return p.proof.covers(p.files[i], gap.Offset, p.log.written.index), nil
}

// finish cuts the torn tail, and makes what is left durable.
func (p *replay) finish(litter []string) error {
	l, fsys := p.log, p.log.store.fs
	// Later files go first: with one of them left, the cut would look like damage.
	if torn := p.files[p.announced:]; len(torn) > 0 {
		if err := l.Remove(torn...); err != nil {
			return err
		}
		// Their numbers are used again, as a missing number says that the next file was synced.
		l.nextNumber = torn[0].Number
	}
	if p.announced == p.start {
		if p.start > 0 {
			return fmt.Errorf("%s: the newest files are unusable: %w", l.dir, ErrCorrupt)
		}
		return nil
	}
	size, err := l.written.file.Size()
	if err != nil {
		return err
	}
	p.CutBytes = max(0, size-l.written.offset)
	if p.last.Kind == KindCheckpoint && p.CutBytes == sealBytes {
		torn, err := l.written.file.tornSeal(l.written.offset)
		if err != nil {
			return err
		}
		p.BrokenSeal = !torn
	}
	p.Clean = p.last.Kind == KindSeal && p.CutBytes == 0 && p.announced == len(p.files)
	if err = l.written.file.Trim(l.written.offset); err != nil {
		return err
	}
	// After a kill, what was just read may be in the page cache alone.
	for _, file := range p.files[p.start:p.announced] {
		if err = file.sync(); err != nil {
			return err
		}
	}
	// So may its names. A rewritten file's must be durable before the original goes.
	if !p.Clean || len(litter) > 0 {
		if err = fsys.SyncDir(l.dir); err != nil {
			return err
		}
	}
	for _, path := range litter {
		l.store.warn("removing a leftover file", fsys.Remove(path))
	}
	l.sealed, l.commit.durable = p.Clean, l.written
	l.commit.syncedIndex.Store(l.written.index)
	if !p.Clean || len(p.Damage) > 0 {
		// The file may have holes that only the page cache hides, so nothing goes after them.
		l.Abandon(errUnclean)
	}
	if header, err := l.written.file.Header(); err == nil && header.version < FormatVersion {
		// The release that wrote this file would misread new records in it. A new file is one that it refuses.
		l.Abandon(errOlderFormat)
	}
	return nil
}
