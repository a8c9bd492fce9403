package segment

import (
	"bytes"
	"cmp"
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
	// Messages is how many were in it, if it is the end of its log and the witness counted them.
	Messages uint64
	// Body, if it is set, is the path of the body's file that the bytes are in. File then has its message's record.
	Body string
}

// Path is that of the file that the bytes are in.
func (d Damage) Path() string { return cmp.Or(d.Body, d.File.Path()) }

// Recovery says what opening a log found.
type Recovery struct {
	// Clean is true for a log that was sealed, or is new.
	Clean  bool
	Damage []Damage
	// Cuts is empty if the log ended where its last write did.
	Cuts []Cut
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

func (s *Store) newLog(config LogConfig, machine Machine) *Log {
	dir := s.LogDir(config.Class, config.ID)
	return &Log{store: s, config: config, dir: dir, machine: machine, links: s.bodies.Links(dir, config.Class != Transient), nextNumber: 1}
}

// OpenLog replays a log's last checkpoint and later entries into a new machine.
// If the disk takes no writes, the log opens broken and can still be read.
func (s *Store) OpenLog(config LogConfig, machine Machine) (*Log, Recovery, error) {
	l := s.newLog(config, machine)
	if config.Class == Transient {
		return l, Recovery{Clean: true}, nil
	}
	if err := s.journal.ensureReplayed(config.ID); err != nil {
		return nil, Recovery{}, err
	}
	if config.Class == Durable {
		if err := s.relinker.ensureRelinked(config.ID); err != nil {
			return nil, Recovery{}, err
		}
	}
	files, litter, err := s.listFiles(l.dir)
	if err != nil {
		return nil, Recovery{}, err
	}
	for _, file := range files {
		file.onMended = config.Mended
	}
	files = l.announceFetched(files)
	p := &replay{log: l, files: slices.Clone(files), mark: s.witness.recall(l.key())}
	litter = p.noteVanished(litter)
	if len(files) == 0 {
		p.Clean = len(p.Damage) == 0
		return l, p.Recovery, nil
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
	mark       syncMark
	// torn says that the replay has met the log's end, and doubtful that a record may have begun there.
	torn, doubtful bool
}

// noteVanished reports the newest segments if only the witness or their companions tell of them.
// Nothing here removes the newest, and nothing else would miss it. It returns
// the other litter: these companions stay for now, as they say what was lost.
func (p *replay) noteVanished(litter []string) (rest []string) {
	var newest uint64
	if len(p.files) > 0 {
		newest = p.files[len(p.files)-1].Number
	}
	var vanished []Name
	if p.mark.file.Number > newest {
		vanished = append(vanished, p.mark.file)
	}
	for _, path := range litter {
		name, _ := ParseName(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) + Extension)
		switch {
		case name.Fetched() || name.Number <= newest:
			rest = append(rest, path)
		case !slices.Contains(vanished, name):
			vanished = append(vanished, name)
		}
	}
	for _, name := range vanished {
		p.Damage = append(p.Damage, Damage{File: p.log.store.file(p.log.dir, name)})
		// The next file must come after it, or it would be missed again.
		p.log.nextNumber = max(p.log.nextNumber, name.Number+1)
	}
	return rest
}

// syncedTo is how much of a file is known, from outside its log, to have been durable.
func (p *replay) syncedTo(file *File) (offset int64) {
	if p.mark.file == file.Name {
		offset = p.mark.offset
	}
	if p.log.config.SyncedTo != nil {
		offset = max(offset, p.log.config.SyncedTo(file))
	}
	return offset
}

func (p *replay) run() (err error) {
	p.log.nextNumber = max(p.log.nextNumber, p.files[len(p.files)-1].Number+1)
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
	synced := p.syncedTo(p.files[i])
	if err := p.files[i].mendLength(synced); err != nil {
		return err
	}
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
	if synced > end {
		return p.take(i, &Record{Kind: KindGap, Offset: end, End: synced})
	}
	if i == len(p.files)-1 {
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
		verdict, err := p.judge(i, r)
		if err != nil || verdict != damaged {
			p.torn, p.doubtful = true, verdict == doubtful
			return err
		}
		p.addDamage(i, r)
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
	messages := p.messagesBefore(i) + messagesIn(r)
	p.log.written = position{file: p.files[i], offset: r.End, index: max(p.log.written.index, r.Index), messages: messages}
	return nil
}

// messagesBefore counts those of a file that have been replayed.
func (p *replay) messagesBefore(i int) uint64 {
	if p.log.written.file != p.files[i] {
		return 0
	}
	return p.log.written.messages
}

// addDamage joins a gap to one that it follows, and counts the messages in one that reaches the witness's mark.
func (p *replay) addDamage(i int, gap *Record) {
	d := Damage{File: p.files[i], Offset: gap.Offset, End: gap.End}
	if last := len(p.Damage) - 1; last >= 0 && p.Damage[last].File == d.File && p.Damage[last].End == d.Offset {
		d.Offset = p.Damage[last].Offset
		p.Damage = p.Damage[:last]
	}
	reachesMark := p.mark.file == d.File.Name && d.Offset < p.mark.offset && d.End >= p.mark.offset
	if reachesMark && len(p.Damage) == 0 {
		d.Messages = p.mark.messages - min(p.mark.messages, p.messagesBefore(i))
	}
	p.Damage = append(p.Damage, d)
}

// judge tells damage from the end of the log.
func (p *replay) judge(i int, gap *Record) (verdict, error) {
	proven, err := p.provenSynced(i, gap)
	if err != nil || proven {
		return damaged, err
	}
	header, err := p.files[i].Header()
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return unwritten, err
	}
	verdict, err := p.files[i].judgeGap(gap.Offset, header.recycled || err != nil)
	if verdict == unwritten && p.proof.records > 0 {
		verdict = doubtful
	}
	return verdict, err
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

// keepDoubtful copies to the quarantine what is about to be cut, if it may have been synced.
func (p *replay) keepDoubtful() error {
	if !p.doubtful {
		return nil
	}
	for _, file := range p.files[max(p.start, p.announced-1):] {
		var offset int64
		if file == p.log.written.file {
			offset = p.log.written.offset
		}
		if offset > 0 && p.last.Kind == KindEnd {
			continue
		}
		cut, err := p.log.store.keepTail(file, offset)
		if err != nil {
			return err
		}
		if cut.End > cut.Offset {
			p.Cuts = append(p.Cuts, cut)
		}
	}
	return nil
}

// finish cuts the torn tail, and makes what is left durable.
func (p *replay) finish(litter []string) error {
	l, fsys := p.log, p.log.store.fs
	if err := p.keepDoubtful(); err != nil {
		return err
	}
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
	p.Clean = p.last.Kind == KindSeal && size <= l.written.offset && p.announced == len(p.files)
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
