package body

import (
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/vfs"
)

// syncPieces is how many a writer gets ahead of its syncs. A confirm may have to wait for the disk to take them.
const syncPieces = 16

// Writer gathers a body that arrives in parts: in memory if it is small enough and the
// budget has room, and otherwise in a file. Either Finish or Abandon ends it.
type Writer struct {
	store   *Store
	size    int64
	written int64
	// buffer has the piece that is being filled.
	buffer *Buffer
	// Either it has reserved the memory for all its pieces, or it has a file.
	pieces [][]byte
	file   *newFile
	// err is why the rest is being dropped.
	err error
}

// NewWriter returns a writer of a body that is to be stored in queues.
func (s *Store) NewWriter(size int64) *Writer { return s.newWriter(size, true) }

// NewSpool returns a writer of a body that is only on its way to a consumer, and so is never synced.
func (s *Store) NewSpool(size int64) *Writer { return s.newWriter(size, false) }

func (s *Store) newWriter(size int64, durable bool) *Writer {
	pieces := Reference{Size: size}.Pieces()
	if size <= InlineBytes && s.budget.take(pieces, s.budget.limit) {
		return &Writer{store: s, size: size, pieces: make([][]byte, 0, pieces)}
	}
	return s.newFileWriter(Reference{ID: NewID(), Size: size}, durable)
}

func (s *Store) newFileWriter(reference Reference, durable bool) *Writer {
	w := &Writer{store: s, size: reference.Size}
	w.file, w.err = s.create(reference.ID, durable)
	return w
}

// Len is how much has arrived.
func (w *Writer) Len() int64 { return w.written }

// Err returns why the parts are being dropped, or nil.
func (w *Writer) Err() error { return w.err }

// Add takes the next part, which must not go past the body's size. A failure shows in the finished body.
func (w *Writer) Add(part []byte) {
	for len(part) > 0 && w.err == nil {
		if w.buffer == nil {
			w.buffer = NewBuffer()
		}
		filled := int(w.written % PieceBytes)
		taken := copy(w.buffer[filled:PieceBytes], part)
		part = part[taken:]
		w.written += int64(taken)
		if filled+taken == PieceBytes || w.written == w.size {
			w.endPiece(filled + taken)
		}
	}
	w.written += int64(len(part))
}

func (w *Writer) endPiece(size int) {
	if w.file != nil {
		w.err = w.file.append(w.buffer, size)
		return
	}
	w.pieces = append(w.pieces, w.buffer[:size])
	w.buffer = nil
}

// Finish returns the whole body, with one hold. It is Unreadable if it could not be stored.
func (w *Writer) Finish() *Body {
	if w.err == nil && w.written != w.size {
		w.err = fmt.Errorf("a body of %d bytes has ended after %d", w.size, w.written)
	}
	if w.err == nil && w.file == nil {
		b := New(Reference{Size: w.size}, nil)
		b.pieces, b.budget = w.pieces, &w.store.budget
		return b
	}
	if w.err == nil {
		w.err = w.file.finish()
	}
	if w.err != nil {
		w.store.options.OnFailure(w.err)
		w.Abandon()
		return Unreadable(Reference{Size: w.size}, w.err)
	}
	w.buffer.Free()
	return w.file.body(w.size)
}

// Abandon gives back the writer's memory, and deletes its file.
func (w *Writer) Abandon() {
	if w.buffer != nil {
		w.buffer.Free()
	}
	if w.pieces != nil {
		w.store.budget.free(w.pieces, cap(w.pieces))
	}
	if w.file != nil {
		w.file.abandon()
	}
}

// newFile is a body's file while it is being written.
type newFile struct {
	ownFile
	// handle is nil once it has been closed.
	handle  vfs.File
	durable bool
	pieces  int
	syncing errgroup.Group
}

func (s *Store) create(id ID, durable bool) (*newFile, error) {
	if err := s.options.Refusal(); err != nil {
		return nil, err
	}
	path := s.newPath(id, partExtension)
	handle, err := s.fs.Create(path)
	if err != nil {
		return nil, err
	}
	return &newFile{ownFile: ownFile{store: s, path: path, id: id}, handle: handle, durable: durable}, nil
}

func (f *newFile) append(buffer *Buffer, size int) error {
	defer giveWay()
	slot, err := fillSlot(buffer, size, f.id.seed(f.pieces))
	if err != nil {
		return err
	}
	if _, err = f.handle.WriteAt(slot, int64(f.pieces)*BufferBytes); err != nil {
		return err
	}
	f.pieces++
	if !f.durable || f.pieces%syncPieces != 0 {
		return nil
	}
	// The disk takes these pieces while the next ones arrive.
	err = f.syncing.Wait()
	f.syncing.Go(f.sync)
	return err
}

func (f *newFile) sync() error {
	f.store.syncs <- struct{}{}
	defer func() { <-f.store.syncs }()
	return f.handle.Sync()
}

// finish renames a durable file once it is whole, so that a boot can tell it from one that is not.
func (f *newFile) finish() error {
	err := f.syncing.Wait()
	if err == nil && f.durable {
		err = f.sync()
	}
	err = errors.Join(err, f.handle.Close())
	f.handle = nil
	if err != nil || !f.durable {
		return err
	}
	whole := f.store.newPath(f.id, Extension)
	if err = f.store.fs.Rename(f.path, whole); err != nil {
		return err
	}
	f.path = whole
	return f.store.fs.SyncDir(f.store.dir)
}

func (f *newFile) body(size int64) *Body {
	own := f.ownFile
	if !f.durable {
		return New(Reference{Size: size}, &own)
	}
	return f.store.list(size, &own)
}

func (f *newFile) abandon() {
	f.store.removals.start(func() {
		_ = f.syncing.Wait() // Nothing of the file is wanted.
		if f.handle != nil {
			_ = f.handle.Close()
		}
		f.store.remove(f.path)
	})
}
