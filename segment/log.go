package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/body"
)

// Machine is the state that a log's entries drive. The log calls it while it
// opens, and from within its owner's calls.
type Machine interface {
	// Restore replaces the state with one that Snapshot returned.
	Restore(state []byte) error
	Snapshot() []byte
	// AddFile announces the next file. If followed, Apply will see all its records.
	AddFile(file *File, followed bool)
	// Apply takes each record of the last file added, entry or not, and a KindGap
	// for damage. The payload lasts until it returns.
	Apply(r *Record)
}

// LogConfig identifies a log.
type LogConfig struct {
	Class      Class
	ID         LogID
	Descriptor []byte
	// SyncedTo, if set, knows from outside the log how much of a file was once
	// durable. That shows damage to the last bytes, which no later record can.
	SyncedTo func(*File) int64
	// MayHole, if set, decides whether Heal goes on without entries that it has failed to save for so long.
	MayHole func(failingFor time.Duration) bool
	// Replayed, if set, is asked once the log has been read and before any file is changed. Its error refuses the log.
	Replayed func() error
	// Committed, if set, gives each record its own.
	Committed func() uint64
	// Mended, if set, lets reads mend the log's files from their parity, and hears of it. It must take no lock of the log's.
	Mended func(Damage)
}

// Log is one queue's sequence of entries. It has no files until its first append.
type Log struct {
	store   *Store
	config  LogConfig
	dir     string
	machine Machine
	links   *body.Links

	nextNumber  uint64
	lastFetched atomic.Uint64
	term        uint64
	// writingSince and waitingSince are when the present append and the present sync began, or zero.
	writingSince, waitingSince stopwatch
	// entriesFrom is where the active file's first checkpoint ends.
	entriesFrom int64
	sealed      bool
	scratch     []byte
	applied     Record
	// unfinished has the files that could not be started, and may be there in part.
	unfinished []*File
	mending    mending

	mu sync.Mutex
	// written changes under both mu and the owner's lock; either is enough to read it.
	written position
	broken  error
	commit  groupCommit
}

// position is a point in a log.
type position struct {
	file   *File
	offset int64
	index  uint64
	// messages counts those in the file so far.
	messages uint64
}

// messagesIn is how many a record adds to its log.
func messagesIn(r *Record) uint64 {
	if r.Kind != KindPublish {
		return 0
	}
	return uint64(r.Count)
}

// Active is the file that takes appends, or nil, and its used size.
func (l *Log) Active() (*File, int64) { return l.written.file, l.written.offset }

// Broken returns why the log takes no entries, or nil. Any goroutine may call it.
func (l *Log) Broken() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.broken
}

// Abandon refuses entries until Heal. The owner calls it when it changes the
// machine without an entry, or no longer trusts the active file.
func (l *Log) Abandon(reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken == nil {
		l.broken = reason
	}
}

// AppendCommand appends and applies an entry of at most MaxPayloadBytes.
func (l *Log) AppendCommand(command []byte) error {
	if len(command) > MaxPayloadBytes {
		return fmt.Errorf("a command of %d bytes does not fit in a record", len(command))
	}
	return l.Append(KindCommand, command)
}

// Append appends and applies an entry that holds no message.
func (l *Log) Append(kind Kind, payload []byte) error {
	defer l.writingSince.start().stop()
	if err := l.makeRoom(len(payload)); err != nil {
		return err
	}
	return l.writeCopy(Record{Kind: kind, Time: time.Now().UnixMilli(), Payload: payload})
}

// AppendBatch appends and applies a batch whose messages are numbered from
// first. After an error the bytes may still be there, so the numbers are spent.
func (l *Log) AppendBatch(batch *Batch, first MessageID) error {
	if l.store.Full() {
		return ErrFull
	}
	defer l.writingSince.start().stop()
	if err := l.makeRoom(batch.Size() + batch.spilledBytes()); err != nil {
		return err
	}
	// The publish comes last: a crash in between leaves a link or chunks that nothing refers to.
	if batch.Filed() {
		if err := l.link(first, batch.large); err != nil {
			return err
		}
	}
	if err := batch.eachChunk(first, l.writeCopy); err != nil {
		return err
	}
	return l.write(batch.record(first), batch.raw, nil)
}

// writeCopy is write for a record whose payload has no room before it.
func (l *Log) writeCopy(r Record) error {
	l.scratch = slices.Grow(l.scratch[:0], FramingBytes)[:FramingBytes]
	return l.write(r, l.scratch, r.Payload)
}

// stamp returns a record with the log's current index and synced index.
func (l *Log) stamp() Record {
	return Record{Index: l.written.index, Term: l.term, Synced: l.commit.syncedIndex.Load(), Time: time.Now().UnixMilli()}
}

// write appends a record to the active file, and applies it. Its bytes are raw, which has room for its framing, and then rest.
func (l *Log) write(r Record, raw, rest []byte) error {
	r.Index, r.Term, r.Synced = l.written.index, l.term, l.commit.syncedIndex.Load()
	if r.Kind.IsEntry() {
		r.Index++
	}
	if l.config.Committed != nil {
		r.Committed = l.config.Committed()
	}
	r.putFraming(raw, rest, l.written.file.Seed, l.written.offset)
	queued, journaled := r.Kind.IsEntry() && l.config.Class == Durable, l.store.journal.busy.Load()
	mayHold := queued && journaled
	if err := l.writeRaw(raw, rest, r.Index, messagesIn(&r), mayHold); err != nil {
		return err
	}
	switch size := len(raw) + len(rest); {
	case !queued || l.store.Full():
	case journaled && size <= maxHeldBytes/2:
		allocateAhead(l.written.file, l.written.offset, l.store.options.SegmentBytes)
	case !journaled && size <= aheadRecordBytes:
		writeAhead(l.written.file, l.written.offset, l.store.options.SegmentBytes)
	}
	l.applied = r
	l.machine.Apply(&l.applied)
	l.applied.Payload = nil
	return nil
}

func (l *Log) writeRaw(raw, rest []byte, index, messages uint64, mayHold bool) error {
	l.sealed = false
	if err := l.written.file.append(raw, rest, l.written.offset, mayHold); err != nil {
		return l.failed(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written.offset += int64(len(raw) + len(rest))
	l.written.index = index
	l.written.messages += messages
	return nil
}

func (l *Log) failed(err error) error {
	l.Abandon(err)
	l.store.noteFailure(err)
	return err
}

// fileLimit is the size at which the active file ends. Entries get at least half of it. A queue's
// checkpoint is large only if its backlog has many holes, and then they get most, so that publishing keeps its rate.
func (l *Log) fileLimit() int64 {
	const largeCheckpointBytes = 1 << 20
	checkpoints := int64(2)
	if isQueue := l.config.Class == Durable || l.config.Class == Transient; isQueue && l.entriesFrom > largeCheckpointBytes {
		checkpoints = 8
	}
	return max(l.store.options.SegmentBytes, checkpoints*l.entriesFrom)
}

// makeRoom starts a new file if the active one has no room for size more bytes.
func (l *Log) makeRoom(size int) error {
	l.mu.Lock()
	broken, rolling := l.broken, l.commit.rolling()
	l.mu.Unlock()
	switch {
	case broken != nil:
		return broken
	case l.written.file == nil:
		return l.startFile(true, false)
	case l.written.file.failed() != nil:
		// A sync on the journal's behalf failed, which no publisher need suffer from.
		l.Abandon(l.written.file.failed())
		return l.Heal()
	case l.written.offset+int64(size) <= l.fileLimit() || l.written.offset == l.entriesFrom:
		return nil
	case rolling:
		// The file grows past its size rather than wait. That way a crash leaves
		// at most the last two files to replay.
		return nil
	}
	return l.roll(true)
}

// Roll starts a new file, so that the active one can be rewritten or deleted.
// It does nothing while the previous roll is still being synced.
func (l *Log) Roll() error {
	l.mu.Lock()
	broken, rolling := l.broken, l.commit.rolling()
	l.mu.Unlock()
	if broken != nil || rolling || l.written.file == nil {
		return broken
	}
	return l.roll(false)
}

func (l *Log) roll(reuse bool) error {
	end := l.stamp()
	end.Kind = KindEnd
	if err := l.writeCopy(end); err != nil {
		return err
	}
	return l.startFile(false, reuse)
}

// startFile makes a new file the active one, and has it synced in the background.
func (l *Log) startFile(independent, reuse bool) error {
	if l.written.file == nil {
		if err := l.store.fs.Mkdir(l.dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return l.failed(err)
		}
	}
	name := newName(l.nextNumber, 0)
	file, recycled, err := l.store.createFile(l.dir, name, reuse)
	if file == nil {
		return l.failed(err)
	}
	l.nextNumber++
	file.onMended = l.config.Mended
	header := Header{Log: l.config.ID, Name: name, Independent: independent, recycled: recycled, Descriptor: l.config.Descriptor}
	var entriesFrom int64
	if err == nil {
		entriesFrom, err = writeCheckpoint(header.appendTo(nil, l.stamp()), l.machine.Snapshot(), l.stamp(), name.Seed, 0, file.writeAt)
	}
	if err != nil {
		file.awaitUnused()
		l.unfinished = append(l.unfinished, file)
		l.store.warn("removing an unfinished segment", l.store.fs.Remove(file.Path()))
		return l.failed(err)
	}
	l.entriesFrom, l.sealed = entriesFrom, false
	l.machine.AddFile(file, true)
	l.applied = Record{Kind: KindCheckpoint, End: l.entriesFrom}
	l.machine.Apply(&l.applied)

	l.mu.Lock()
	if independent {
		l.broken = nil
	} else if l.broken != nil {
		// A sync failed meanwhile, and recovery would reach this file through the hole.
		l.commit.failedFile = file
	}
	if l.written.file != l.commit.failedFile && l.written.file != nil && l.config.Class != Transient {
		l.commit.leftBehind = append(l.commit.leftBehind, l.written.file)
	}
	if l.written.file != nil && l.config.Class != Transient {
		l.commit.trail = append(l.commit.trail, l.written)
	}
	l.written = position{file: file, offset: l.entriesFrom, index: l.written.index}
	l.commit.newFile = l.config.Class != Transient
	l.mu.Unlock()
	if l.config.Class != Transient {
		l.AfterSync(WaiterFunc(func(error) {}))
	}
	return l.Broken()
}

// Remove deletes files other than the active one, once nothing reads them. The
// caller has first synced the entries that made them dead. Any goroutine may call it.
func (l *Log) Remove(files ...*File) error {
	return l.store.dispose(l.dir, files, l.config.Class != Transient, l.store.pool.room())
}

// Destroy is Remove for files whose bytes must not linger in a reused one.
func (l *Log) Destroy(files ...*File) error {
	return l.store.dispose(l.dir, files, l.config.Class != Transient, 0)
}
