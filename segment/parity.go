package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/parity"
)

// ParityExtension ends the name of a segment's parity file.
const ParityExtension = ".par"

// protection is what a File knows of its parity file.
type protection struct {
	// mu is held while the parity file is read or written.
	mu     sync.Mutex
	length atomic.Int64
}

// IsProtected reports whether the file is known to have parity for so many bytes. It does no I/O.
func (f *File) IsProtected(length int64) bool { return f.protection.length.Load() >= length }

// Protect gives the file parity for its first bytes, which are whole records and
// have been synced, unless it has that. It returns ErrCorrupt if they are damaged.
func (f *File) Protect(length int64) error {
	// Holding the file open keeps it from being deleted before its parity is there to go with it.
	return f.use(func(handle vfs.File) error {
		f.protection.mu.Lock()
		defer f.protection.mu.Unlock()
		stored := f.storedParityLength()
		if stored < length {
			encoded, err := encodeParity(handle, f.Seed, length)
			if err != nil {
				return err
			}
			if err = f.writeParity(encoded); err != nil {
				return err
			}
		}
		f.protection.length.Store(max(stored, length))
		return nil
	})
}

// encodeParity verifies the very bytes that it encodes, or parity could vouch for damage.
func encodeParity(src io.ReaderAt, seed uint64, length int64) ([]byte, error) {
	encoder, err := parity.NewEncoder(length)
	if err != nil {
		return nil, err
	}
	var end int64
	for r, err := range Scan(inOrder{io.TeeReader(io.NewSectionReader(src, 0, length), encoder)}, seed, 0) {
		if err != nil {
			return nil, err
		}
		if r.Kind == KindGap {
			return nil, ErrCorrupt
		}
		end = r.End
	}
	if end != length {
		return nil, ErrCorrupt
	}
	return encoder.Finish(seed)
}

// inOrder gives a stream to Scan, which reads each byte once and in order.
type inOrder struct{ io.Reader }

func (r inOrder) ReadAt(dst []byte, _ int64) (int, error) {
	n, err := io.ReadFull(r, dst)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return n, io.EOF
	}
	return n, err
}

func (f *File) writeParity(encoded []byte) error {
	if err := f.removeParity(); err != nil {
		return err
	}
	handle, err := f.table.fs.Create(f.SidePath(ParityExtension))
	if err != nil {
		return err
	}
	if err = errors.Join(fillParity(handle, encoded), handle.Close()); err != nil {
		return errors.Join(err, f.removeParity())
	}
	return nil
}

// fillParity writes the header last, so that a file which has one is whole. One that a power cut takes is written again.
func fillParity(handle vfs.File, encoded []byte) error {
	if _, err := handle.WriteAt(encoded[parity.HeaderBytes:], parity.HeaderBytes); err != nil {
		return err
	}
	if err := handle.Sync(); err != nil {
		return err
	}
	_, err := handle.WriteAt(encoded[:parity.HeaderBytes], 0)
	return err
}

func (f *File) removeParity() error {
	f.protection.length.Store(0)
	return vfs.IgnoreMissing(f.table.fs.Remove(f.SidePath(ParityExtension)))
}

// withParity returns fs.ErrNotExist if there is no parity file, and parity.ErrMalformed if it is useless.
func (f *File) withParity(action func(*parity.File) error) error {
	handle, err := f.table.fs.OpenReadOnly(f.SidePath(ParityExtension))
	if err != nil {
		return err
	}
	defer func() { _ = handle.Close() }() // Nothing was written through it.
	size, err := handle.Size()
	if err != nil {
		return err
	}
	stored, err := parity.Open(handle, size, f.Seed)
	if err != nil {
		return err
	}
	return action(stored)
}

func (f *File) storedParityLength() (length int64) {
	_ = f.withParity(func(stored *parity.File) error { // Parity that cannot be read protects nothing.
		length = stored.Length()
		return nil
	})
	return length
}

// CheckParity reads the file's parity, if it has any. It deletes one that is damaged, and reports that it did.
func (f *File) CheckParity() (deleted bool, err error) {
	f.protection.mu.Lock()
	defer f.protection.mu.Unlock()
	err = f.withParity((*parity.File).Check)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, parity.ErrUnfinished):
		f.protection.length.Store(0)
		return false, nil
	case errors.Is(err, parity.ErrMalformed):
		return true, f.removeParity()
	}
	return false, err
}

// Mend rewrites the file's damaged bytes from its parity, if that reaches the offset at which
// a read failed. It reports whether there was parity to go by, so that the read is worth repeating.
func (f *File) Mend(offset int64) (retry bool, err error) {
	if f.onMended == nil {
		return false, nil // Nobody would learn that the disk is failing.
	}
	f.protection.mu.Lock()
	defer f.protection.mu.Unlock()
	var patches []parity.Patch
	err = f.withParity(func(stored *parity.File) (err error) {
		if offset < stored.Length() {
			retry = true
			patches, err = stored.Rebuild(f)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, parity.ErrMalformed) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for _, patch := range patches {
		if err = f.writeAt(patch.Bytes, patch.Offset); err != nil {
			return false, fmt.Errorf("mending %s: %w", f.Path(), err)
		}
		f.onMended(Damage{File: f, Offset: patch.Offset, End: patch.Offset + int64(len(patch.Bytes))})
	}
	if len(patches) > 0 {
		err = f.sync()
	}
	return retry && err == nil, err
}

// mendLength mends a file that is shorter than it should be, which a scan takes for its end.
func (f *File) mendLength(length int64) error {
	size, err := f.Size()
	if err == nil && size < length {
		_, err = f.Mend(size)
	}
	return err
}

// BytesWithoutParity is the size of those of a sealed log's files that lack parity. It does not open the log.
func (s *Store) BytesWithoutParity(id LogID) (total int64, err error) {
	err = s.eachWithoutParity(id, func(_ *File, size int64) error {
		total += size
		return nil
	})
	return total, err
}

// ProtectSealed gives a sealed log's files their parity. Nothing may open the log meanwhile.
func (s *Store) ProtectSealed(id LogID) error {
	return s.eachWithoutParity(id, func(file *File, size int64) error {
		// The last run may have been killed before it synced the seal.
		if err := file.sync(); err != nil {
			return err
		}
		return file.Protect(size)
	})
}

func (s *Store) eachWithoutParity(id LogID, action func(file *File, size int64) error) error {
	files, err := s.Files(Durable, id)
	for i := 0; err == nil && i < len(files); i++ {
		var size int64
		size, err = files[i].Size()
		if err == nil && files[i].storedParityLength() < size {
			err = action(files[i], size)
		}
		files[i].Rest()
	}
	return err
}
