package segment

import (
	"cmp"
	"errors"
	"io"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs"
)

// Large reads those of a file's messages whose bodies are not in their records.
type Large struct{ file *File }

// LargeIn returns a file's.
func LargeIn(file *File) Large { return Large{file} }

// ReadSpilled returns the message whose chunks start at an offset, with a hold on its body. That
// can be read to its end even if the file is deleted or rewritten, and has yet to be verified.
func (l Large) ReadSpilled(offset int64, id MessageID) (*message.Message, error) {
	source := &chunks{Large: l, id: id}
	r, err := source.locate(offset)
	if errors.Is(err, ErrCorrupt) && l.mends(offset) {
		r, err = source.locate(offset)
	}
	if err != nil {
		return nil, err
	}
	m, size, err := r.onlyMessage()
	if err != nil {
		return nil, err
	}
	if int64(len(source.offsets)) != Chunks(size) {
		return nil, ErrCorrupt
	}
	if source.handle, err = l.lend(); err != nil {
		return nil, err
	}
	m.Body, m.Large = nil, body.New(body.Reference{Size: size}, source)
	return m, nil
}

// mends reports whether a read that failed at an offset is worth repeating.
func (l Large) mends(offset int64) bool {
	retry, _ := l.file.Mend(offset) // The read's own error stands.
	return retry
}

// onlyMessage returns the one of a record whose body is elsewhere, and that body's size.
func (r *Record) onlyMessage() (m *message.Message, size int64, err error) {
	publish, _ := r.Publish() // Messages gives the same error.
	walk, err := r.Messages(nil)
	if err != nil {
		return nil, 0, err
	}
	if !walk.Next() {
		return nil, 0, cmp.Or(walk.Err(), ErrCorrupt)
	}
	return &walk.Message, publish.BodyBytes, nil
}

// peekAt reads a record's framing, which is not verified.
func (l Large) peekAt(offset int64) (Record, error) {
	var framing [FramingBytes]byte
	if _, err := l.file.ReadAt(framing[:], offset); err != nil {
		return Record{}, corruptIfShort(err)
	}
	return PeekRecord(framing[:], l.file.Seed, offset)
}

// readPeeked reads and verifies the whole of a record, into memory of its own.
func (l Large) readPeeked(r Record) (Record, error) {
	raw := make([]byte, r.End-r.Offset)
	if _, err := l.file.ReadAt(raw, r.Offset); err != nil {
		return Record{}, corruptIfShort(err)
	}
	return DecodeRecord(raw, l.file.Seed, r.Offset)
}

func corruptIfShort(err error) error {
	if errors.Is(err, io.EOF) {
		return ErrCorrupt
	}
	return err
}

// lend opens the file again, for a reader that its deletion is not to wait for. Until that closes, the file is not reused.
func (l Large) lend() (handle vfs.File, err error) {
	err = l.file.use(func(vfs.File) error {
		if handle, err = l.file.table.fs.OpenReadOnly(l.file.Path()); err == nil {
			l.countLoan(1)
		}
		return err
	})
	return handle, err
}

func (l Large) countLoan(delta int) {
	d := l.file.table
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lent[l.file.Name] += delta
	if d.lent[l.file.Name] == 0 {
		delete(d.lent, l.file.Name)
	}
}

func (l Large) isLent() bool {
	l.file.table.mu.Lock()
	defer l.file.table.mu.Unlock()
	return l.file.table.lent[l.file.Name] > 0
}

// chunks is a spilled body's records, and implements body.Source.
type chunks struct {
	Large
	handle  vfs.File
	id      MessageID
	offsets []int64
}

// locate follows the framing from the first chunk to the publish record, and returns that.
func (c *chunks) locate(offset int64) (Record, error) {
	for c.offsets = nil; ; {
		r, err := c.peekAt(offset)
		switch {
		case err != nil:
			return Record{}, err
		case r.Kind == KindEnd || r.Kind.IsEntry() && r.First != c.id:
			return Record{}, ErrCorrupt
		case r.Kind == KindPublish:
			return c.readPeeked(r)
		case r.Kind == KindChunk:
			c.offsets = append(c.offsets, offset)
		}
		offset = r.End
	}
}

func (c *chunks) Piece(number, size int, into *body.Buffer) ([]byte, error) {
	piece, err := c.read(number, into)
	if err != nil && c.mends(c.offsets[number]) {
		piece, err = c.read(number, into)
	}
	if err == nil && len(piece) != size {
		return nil, ErrCorrupt
	}
	return piece, err
}

func (c *chunks) read(number int, into *body.Buffer) ([]byte, error) {
	var framing [FramingBytes]byte
	offset := c.offsets[number]
	if _, err := c.handle.ReadAt(framing[:], offset); err != nil {
		return nil, corruptIfShort(err)
	}
	r, err := PeekRecord(framing[:], c.file.Seed, offset)
	if err != nil || r.Kind != KindChunk || r.First != c.id || int(r.Count) != number {
		return nil, ErrCorrupt
	}
	stored := into
	if r.Flags&FlagCompressed != 0 {
		stored = body.NewBuffer()
		defer stored.Free()
	}
	r.Payload = stored[:r.End-r.Offset-FramingBytes]
	if _, err = c.handle.ReadAt(r.Payload, offset+FramingBytes); err != nil {
		return nil, corruptIfShort(err)
	}
	if le.Uint64(framing[8:]) != checksum(framing[:], r.Payload, c.file.Seed, offset) {
		return nil, ErrCorrupt
	}
	return r.Chunk(into[:])
}

func (c *chunks) Close() {
	_ = c.handle.Close() // Nothing was written through it.
	c.countLoan(-1)
}
