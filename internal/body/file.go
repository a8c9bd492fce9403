package body

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/parity"
)

// Extension ends the name of a body's file. That has a slot of BufferBytes for each piece:
//
//	| piece | xxhash64 | the parity of those two | zeros |
const Extension = ".body"

const checksumBytes = 8

// Damage is a stretch of a body's file that does not verify.
type Damage struct {
	Path        string
	Offset, End int64
}

func (d *Damage) Error() string {
	return fmt.Sprintf("offset %d of %s: %v", d.Offset, d.Path, ErrCorrupt)
}

// Unwrap returns ErrCorrupt.
func (*Damage) Unwrap() error { return ErrCorrupt }

func (id ID) seed(piece int) uint64 { return binary.LittleEndian.Uint64(id[:]) ^ uint64(piece) }

func checksum(piece []byte, seed uint64) uint64 {
	var digest xxhash.Digest
	digest.ResetWithSeed(seed)
	_, _ = digest.Write(piece) // It never fails.
	return digest.Sum64()
}

// fillSlot adds the checksum and the parity to the piece at the start of a buffer, and returns the slot.
func fillSlot(buffer *Buffer, size int, seed uint64) ([]byte, error) {
	protected := binary.LittleEndian.AppendUint64(buffer[:size], checksum(buffer[:size], seed))
	encoded, err := parity.Of(protected, seed)
	slot := append(protected, encoded...)
	if size < PieceBytes {
		return slot, err
	}
	clear(buffer[len(slot):])
	return buffer[:], err
}

// giveWay follows the work on a piece. Each large body would otherwise keep its processor for a
// whole time slice, and a small confirm would wait for them all at each of its hand-offs.
func giveWay() { runtime.Gosched() }

// file is an open file of a body, and implements Source.
type file struct {
	store  *Store
	handle vfs.File
	path   string
	id     ID
	// onMended, if set, hears of the bytes that parity has rebuilt.
	onMended func(Damage)
}

func (f *file) Piece(number, size int, into *Buffer) ([]byte, error) {
	defer giveWay()
	at, protected := int64(number)*BufferBytes, into[:size+checksumBytes]
	isIntact := func() bool {
		return binary.LittleEndian.Uint64(protected[size:]) == checksum(protected[:size], f.id.seed(number))
	}
	n, err := f.handle.ReadAt(protected, at)
	if n == len(protected) && isIntact() {
		return protected[:size], nil
	}
	if f.mend(at, protected, f.id.seed(number)) && isIntact() {
		return protected[:size], nil
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	f.store.distrust(f.id)
	return nil, &Damage{Path: f.path, Offset: at, End: at + int64(len(protected))}
}

// mend rebuilds what it can of a slot's bytes, in memory and in the file, and reports whether it rebuilt any.
func (f *file) mend(at int64, protected []byte, seed uint64) bool {
	length := int64(len(protected))
	size := parity.Size(length)
	stored, err := parity.Open(io.NewSectionReader(f.handle, at+length, size), size, seed)
	if err != nil {
		return false
	}
	patches, err := stored.Rebuild(io.NewSectionReader(f.handle, at, length))
	if err != nil || len(patches) == 0 {
		return false
	}
	from := int64(0)
	for _, patch := range patches {
		// A read that met a bad block may have stopped short of these bytes.
		_, _ = f.handle.ReadAt(protected[from:patch.Offset], at+from)
		from = patch.Offset + int64(copy(protected[patch.Offset:], patch.Bytes))
		// If the write fails, the next read mends it again.
		_, _ = f.handle.WriteAt(patch.Bytes, at+patch.Offset)
		if f.onMended != nil {
			f.onMended(Damage{Path: f.path, Offset: at + patch.Offset, End: at + from})
		}
	}
	_, _ = f.handle.ReadAt(protected[from:], at+from) // The checksum says whether these reads worked.
	return true
}

func (f *file) Close() { _ = f.handle.Close() } // Nothing that was written through it is relied on.

// Open returns the body in a file. It can be read even after the file is deleted.
func (s *Store) Open(path string, reference Reference, onMended func(Damage)) (*Body, error) {
	handle, err := s.fs.Open(path)
	if err != nil {
		return nil, err
	}
	return New(reference, &file{store: s, handle: handle, path: path, id: reference.ID, onMended: onMended}), nil
}

// ownFile is a file in the store's directory, which goes with its body's last hold. It implements
// Source, and holds no descriptor, as thousands may wait for their links to become durable.
type ownFile struct {
	store *Store
	path  string
	// id seeds its checksums, also if the body is only passing through and has none.
	id ID
}

func (o *ownFile) Piece(number, size int, into *Buffer) ([]byte, error) {
	handle, err := o.store.fs.Open(o.path)
	if err != nil {
		return nil, err
	}
	f := file{store: o.store, handle: handle, path: o.path, id: o.id}
	defer f.Close()
	return f.Piece(number, size, into)
}

func (o *ownFile) Close() {
	o.store.unlist(o)
	// Freeing a large file's blocks takes a while, and the last hold may end under a queue's lock.
	o.store.removals.start(func() { o.store.remove(o.path) })
}
