package segment

import (
	"errors"
	"sync"
)

// sealBytes is the size of a seal, whose payload is the offset of the checkpoint before it.
const sealBytes = FramingBytes + 8

// Sealed reports whether the log has no files, or nothing was appended since Seal.
func (l *Log) Sealed() bool { return l.Broken() == nil && (l.sealed || l.written.file == nil) }

// Seal marks the log as cleanly closed: any bad byte in it is then known to be
// damage, and ReadSeal finds its state without a replay. An append unseals it.
//
// The caller holds owner, which Seal releases while it waits for the disk. If
// an entry is appended meanwhile, the log stays unsealed.
func (l *Log) Seal(owner sync.Locker) error {
	if err := l.Heal(); err != nil || l.Sealed() {
		return err
	}
	if l.config.Class == Transient {
		l.sealed = true
		return l.written.file.Trim(l.written.offset)
	}
	state := l.machine.Snapshot()
	if err := l.makeRoom(2 * len(state)); err != nil {
		return err
	}
	checkpointAt := l.written.offset
	write := func(raw []byte, _ int64) error { return l.writeRaw(raw, nil, l.written.index, 0, false) }
	if _, err := writeCheckpoint(nil, state, l.stamp(), l.written.file.Seed, checkpointAt, write); err != nil {
		return err
	}
	// The seal then extends the file, so a part of it that a power cut drops reads as zeros.
	if err := l.written.file.Trim(l.written.offset); err != nil {
		return err
	}
	l.mu.Lock()
	l.commit.resized = true
	l.mu.Unlock()
	checkpointed := l.written
	if err := l.SyncUnlocked(owner); err != nil || l.written != checkpointed || l.Broken() != nil {
		return err
	}
	seal := l.stamp()
	seal.Kind, seal.Payload = KindSeal, le.AppendUint64(nil, uint64(checkpointAt))
	if err := l.writeCopy(seal); err != nil {
		return err
	}
	l.sealed = true
	return l.SyncUnlocked(owner)
}

// ReadSeal returns the state of a sealed log without opening it, and writes
// nothing. It returns false for a log that has to be opened to tell.
func (s *Store) ReadSeal(class Class, id LogID) (state []byte, sealed bool) {
	files, err := s.Files(class, id)
	if err != nil || len(files) == 0 || s.journal.awaitsReplay(id) {
		return nil, false
	}
	last := files[len(files)-1]
	defer last.Rest()
	size, err := last.Size()
	raw := make([]byte, sealBytes)
	if err == nil {
		_, err = last.ReadAt(raw, max(0, size-sealBytes))
	}
	seal, decodeErr := DecodeRecord(raw, last.Seed, size-sealBytes)
	_, headerErr := last.Header()
	if errors.Join(err, decodeErr, headerErr) != nil || seal.Kind != KindSeal || seal.End != size || len(seal.Payload) != 8 {
		return nil, false
	}
	if s.witness.recall(logKey{class, id}).isBeyond(last.Name, size) {
		return nil, false // These files are an older copy.
	}
	var checkpoint checkpointReader
	for r, err := range last.RecordsFrom(int64(le.Uint64(seal.Payload))) {
		if err == nil && r.Kind == KindCheckpoint && checkpoint.add(r) {
			return checkpoint.state, true
		}
	}
	return nil, false
}
