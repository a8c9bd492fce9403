package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	// rewrittenRecordBytes is large enough to compress well, and small enough to
	// expand quickly for one message.
	rewrittenRecordBytes = 64 << 10
	rewriteBufferBytes   = 256 << 10
	// A confirm's sync waits for what the disk is writing already, so a rewrite syncs a little at a time.
	rewriteSyncBytes = rewriteBufferBytes
	// overlappedSyncBytes is more, as a replica's catch-up is urgent too.
	overlappedSyncBytes = 2 << 20
	// RunBytes is about what a run of IDs costs a rewritten file, in a record's framing, an envelope and an entry in the index.
	RunBytes = 160
)

// Rewrite says how to copy a file that is no longer the active one.
type Rewrite struct {
	// Live picks the messages to keep.
	Live     func(MessageID) bool
	Compress bool
	// Bridge also keeps the messages between two live ones, where they take less than RunBytes.
	Bridge bool
	// SkipDamage copies what surrounds bad bytes, where the default is to fail.
	SkipDamage bool
	// Written sees each record of the new file. An error stops the rewrite.
	Written func(*Record) error
	// overlapped has it write on while the bytes before are being synced.
	overlapped bool
}

// Rewrite durably writes the next generation of a file, with only its live
// messages. The caller has synced the entries that made the others dead, and
// then removes the old file. Any goroutine may call it.
func (l *Log) Rewrite(old *File, how Rewrite) (*File, error) {
	return l.writeBodies(newName(old.Number, old.Generation+1), how, func(w *rewriter) error { return w.copy(old) })
}

// RemoveRewritten is Remove for a file that has a next generation, so that no boot reads it. It frees the space a
// part at a time: a file system that tells the disk of freed blocks holds up every sync meanwhile.
func (l *Log) RemoveRewritten(old *File) error {
	old.awaitUnused()
	if !LargeIn(old).isLent() {
		l.store.warn("shrinking a rewritten segment", shrink(l.store.fs, old.Path()))
	}
	return l.Destroy(old)
}

func shrink(fsys vfs.FS, path string) error {
	const stepBytes, rest = 1 << 20, 2 * time.Millisecond
	handle, err := fsys.Open(path)
	if err != nil {
		return err
	}
	size, err := handle.Size()
	for ; err == nil && size > stepBytes; size -= stepBytes {
		err = handle.Truncate(size - stepBytes)
		time.Sleep(rest)
	}
	return errors.Join(err, handle.Close())
}

// writeBodies durably writes a file of messages, which appears whole or not at all.
func (l *Log) writeBodies(name Name, how Rewrite, fill func(*rewriter) error) (*File, error) {
	fsys := l.store.fs
	file := l.store.file(l.dir, name)
	file.onMended = l.config.Mended
	temporary := file.SidePath(".tmp")
	handle, err := fsys.Create(temporary)
	if err != nil {
		return nil, err
	}
	w := rewriter{Rewrite: how, out: handle, seed: file.Seed, durable: l.config.Class != Transient}
	header := Header{Log: l.config.ID, Name: file.Name, Descriptor: l.config.Descriptor}
	w.buffer = header.appendTo(make([]byte, 0, 2*rewriteBufferBytes), Record{})
	if err = fill(&w); err == nil {
		w.endBatch()
		w.emit(Record{Kind: KindEnd}, 0)
		w.flush(true)
		err = w.err
	}
	if err = errors.Join(err, w.syncing.Wait(), handle.Close()); err == nil {
		err = fsys.Rename(temporary, file.Path())
	}
	if err != nil {
		l.store.warn("removing an unfinished rewrite", fsys.Remove(temporary))
		return nil, err
	}
	if w.durable {
		if err = fsys.SyncDir(l.dir); err != nil {
			if removal := fsys.Remove(file.Path()); !errors.Is(removal, fs.ErrNotExist) {
				l.store.warn("removing an unfinished rewrite", removal)
			}
			return nil, err
		}
	}
	return file, nil
}

type rewriter struct {
	Rewrite
	out     vfs.File
	seed    uint64
	durable bool

	buffer            []byte
	flushed, syncedTo int64
	syncing           errgroup.Group
	expanded, packed  []byte
	// stamp has the index and term of the last record read.
	stamp Record
	batch Batch
	first MessageID
	hole  hole
	err   error
}

// hole is dead messages that a rewrite keeps.
type hole struct {
	// end is the live message after them, and batchBytes the batch's size before them.
	end        MessageID
	batchBytes int
}

func (w *rewriter) copy(old *File) error {
	w.expanded = make([]byte, MaxPayloadBytes)
	for r, err := range old.Records() {
		if err == nil {
			err = w.take(&r)
		}
		if errors.Is(err, ErrCorrupt) && w.SkipDamage {
			continue
		}
		if err = errors.Join(err, w.err); err != nil {
			return err
		}
	}
	return nil
}

func (w *rewriter) take(r *Record) (err error) {
	if r.Kind == KindGap {
		return fmt.Errorf("offset %d: %w", r.Offset, ErrCorrupt)
	}
	w.stamp = Record{Index: r.Index, Term: r.Term}
	switch {
	case r.Kind == KindChunk && w.Live(r.First):
		w.endBatch()
		if r.Payload, err = r.Chunk(w.expanded); err == nil {
			r.Flags &^= FlagCompressed
			w.emit(*r, 0)
		}
	case r.Kind == KindPublish && r.Flags&(FlagSpilled|FlagFiled) != 0:
		if w.Live(r.First) {
			w.endBatch()
			w.emit(*r, len(r.Payload))
		}
	case r.Kind == KindPublish:
		err = w.takeMessages(r)
	}
	return err
}

func (w *rewriter) takeMessages(r *Record) error {
	messages, err := r.Messages(w.expanded)
	if err != nil {
		return err
	}
	for id := r.First; id < r.First+MessageID(r.Count); id++ {
		if !messages.Next() {
			return fmt.Errorf("offset %d: %w", r.Offset, cmp.Or(messages.Err(), ErrCorrupt))
		}
		follows := w.batch.Len() > 0 && id == w.first+MessageID(w.batch.Len())
		if !w.Live(id) && (!follows || !w.bridges(id, len(messages.Body))) {
			continue
		}
		if !follows || w.batch.Size() >= rewrittenRecordBytes || !w.batch.Add(&messages.Message) {
			w.endBatch()
			w.first = id
			w.batch.Add(&messages.Message) // It fitted in a record before.
		}
	}
	return nil
}

// bridges reports whether to keep a dead message that follows the batch. It takes the rest of the hole for messages of the same size.
func (w *rewriter) bridges(id MessageID, bodyBytes int) bool {
	const framingBytes = 2
	if !w.Bridge || w.batch.Size() >= rewrittenRecordBytes {
		return false
	}
	if id < w.hole.end && id.Lane() == w.hole.end.Lane() {
		return w.batch.Size()-w.hole.batchBytes+bodyBytes <= RunBytes
	}
	for next := id + 1; next <= id+MessageID(RunBytes/(bodyBytes+framingBytes)); next++ {
		if w.Live(next) {
			w.hole = hole{end: next, batchBytes: w.batch.Size()}
			return true
		}
	}
	return false
}

func (w *rewriter) endBatch() {
	if w.batch.Len() > 0 {
		w.emit(w.batch.record(w.first), publishPrefixBytes)
		w.batch.Reset()
	}
}

// emit appends a record, compressing its payload past the first keep bytes.
func (w *rewriter) emit(r Record, keep int) {
	if w.err != nil {
		return
	}
	if w.Compress && keep < len(r.Payload) {
		w.packed = r.compress(keep, w.packed)
	}
	r.Index, r.Term, r.Synced, r.Committed = w.stamp.Index, w.stamp.Term, w.stamp.Index, 0
	r.Offset = w.flushed + int64(len(w.buffer))
	w.buffer = appendRecord(w.buffer, r, w.seed, w.flushed)
	r.End = w.flushed + int64(len(w.buffer))
	if w.err = w.Written(&r); len(w.buffer) >= rewriteBufferBytes {
		w.flush(false)
	}
}

func (w *rewriter) flush(last bool) {
	if w.err != nil {
		return
	}
	_, w.err = w.out.WriteAt(w.buffer, w.flushed)
	w.flushed, w.buffer = w.flushed+int64(len(w.buffer)), w.buffer[:0]
	step := int64(rewriteSyncBytes)
	if w.overlapped {
		step = overlappedSyncBytes
	}
	if w.err == nil && w.durable && (last || w.flushed-w.syncedTo >= step) {
		if w.err, w.syncedTo = w.syncing.Wait(), w.flushed; w.err == nil && w.overlapped {
			w.syncing.Go(w.syncFile)
		} else if w.err == nil {
			w.err = w.syncFile()
		}
	}
}

func (w *rewriter) syncFile() error { return w.out.Sync() }
