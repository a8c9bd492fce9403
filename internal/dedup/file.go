package dedup

import (
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/cespare/xxhash/v2"
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// A file is blocks of slots, and then a footer. The entries are in order of digest, each in its home block
// or as soon after as there is room, so a file is written and merged in one pass, and a look-up reads a block or two.
const (
	slotBytes, blockSlots = 32, 4
	checksumBytes         = 8
	blockBytes            = blockSlots*slotBytes + checksumBytes
	// entriesPerHome leaves a quarter of the slots free.
	entriesPerHome = 3
	// tailBytes has the footer's size and checksum.
	tailBytes   = 16
	bufferBytes = 2048 * blockBytes
	// expiringBit marks a slot's ID if its last word is a time.
	expiringBit = 1 << 63

	filePrefix = "keys-"
)

// ErrDamaged says that the index has a bad file. Follow makes it again.
var ErrDamaged = errors.New("an index of deduplication keys is damaged")

// footer describes a file.
type footer struct {
	// covers has the IDs of the keys that it was made from. The last was last, and its record had nonce.
	covers index.Run
	last   segment.MessageID
	nonce  uint64

	entries, homes, blocks uint64
	// until is the latest that an entry has, and messages has a run for each lane that covers those which they name.
	until    int64
	messages index.Set
}

func (f *footer) name() string {
	return fmt.Sprintf("%s%016x-%016x%s", filePrefix, uint64(f.covers.First), uint64(f.covers.Next), index.Extension)
}

func (f *footer) homeOf(d Digest) uint64 {
	home, _ := bits.Mul64(d.high, f.homes)
	return home
}

func (f *footer) checksum(slots []byte, block uint64) uint64 {
	return xxhash.Sum64(slots) ^ f.nonce ^ block
}

func (f *footer) encode() []byte {
	raw := field.AppendNumbers(nil, uint64(f.covers.First), uint64(f.covers.Next), uint64(f.last), f.nonce, f.entries, f.homes, f.blocks, uint64(f.until))
	raw = f.messages.AppendTo(raw)
	return le.AppendUint64(le.AppendUint64(raw, uint64(len(raw))), xxhash.Sum64(raw))
}

func readFooter(from io.ReaderAt, size int64) (f footer, err error) {
	var tail [tailBytes]byte
	if _, err = from.ReadAt(tail[:], max(size-tailBytes, 0)); err != nil {
		return f, ErrDamaged
	}
	const maxFooterBytes = 4 << 20
	length := le.Uint64(tail[:])
	if length > min(uint64(size-tailBytes), maxFooterBytes) {
		return f, ErrDamaged
	}
	raw, start := make([]byte, length), size-tailBytes-int64(length)
	if _, err = from.ReadAt(raw, start); err != nil || xxhash.Sum64(raw) != le.Uint64(tail[8:]) {
		return f, ErrDamaged
	}
	r := field.Reader{Rest: raw}
	f.covers = index.Run{First: segment.MessageID(r.Number()), Next: segment.MessageID(r.Number())}
	f.last, f.nonce = segment.MessageID(r.Number()), r.Number()
	f.entries, f.homes, f.blocks, f.until = r.Number(), r.Number(), r.Number(), int64(r.Number())
	if r.Err() != nil || f.messages.Decode(r.Rest) != nil || f.blocks != uint64(start)/blockBytes || f.entries > f.blocks*blockSlots {
		return f, ErrDamaged
	}
	return f, nil
}

// file is an open one. It holds no descriptor.
type file struct {
	footer
	path    string
	mapping vfs.Mapping
}

func openFile(fsys vfs.FS, path string) (*file, error) {
	handle, err := fsys.OpenReadOnly(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = handle.Close() }() // Nothing was written.
	size, err := handle.Size()
	if err != nil {
		return nil, err
	}
	f := &file{path: path}
	if f.footer, err = readFooter(handle, size); err != nil {
		return nil, err
	}
	if f.mapping, err = handle.Map(0, int(size)); err != nil {
		return nil, err
	}
	return f, nil
}

// slotsOf verifies a block.
func (f *file) slotsOf(raw []byte, block uint64) ([]byte, error) {
	slots := raw[:blockBytes-checksumBytes]
	if le.Uint64(raw[len(slots):]) != f.checksum(slots, block) {
		return nil, ErrDamaged
	}
	return slots, nil
}

func appendSlot(dst []byte, e *Entry) []byte {
	if e.Until != 0 {
		return le.AppendUint64(le.AppendUint64(e.Digest.appendTo(dst), uint64(e.ID)|expiringBit), uint64(e.Until))
	}
	return le.AppendUint64(le.AppendUint64(e.Digest.appendTo(dst), uint64(e.ID)), uint64(e.Message))
}

// readSlot returns an entry with no digest for a free one.
func readSlot(slot []byte) Entry {
	id, last := le.Uint64(slot[digestBytes:]), le.Uint64(slot[digestBytes+8:])
	if id&expiringBit != 0 {
		return Entry{Digest: readDigest(slot), ID: segment.MessageID(id &^ expiringBit), Until: int64(last)}
	}
	return Entry{Digest: readDigest(slot), ID: segment.MessageID(id), Message: segment.MessageID(last)}
}

// find visits the entries with a digest. Scratch has room for a block.
func (f *file) find(d Digest, scratch []byte, visit func(Entry)) error {
	for block := f.homeOf(d); block < f.blocks; block++ {
		if _, err := f.mapping.ReadAt(scratch[:blockBytes], int64(block*blockBytes)); err != nil {
			return ErrDamaged
		}
		slots, err := f.slotsOf(scratch, block)
		if err != nil {
			return err
		}
		for ; len(slots) > 0; slots = slots[slotBytes:] {
			switch found := readDigest(slots); {
			case found == d:
				visit(readSlot(slots))
			case found.IsZero() || found.high > d.high:
				return nil
			}
		}
	}
	return nil
}

// cursor goes through a file's entries in order.
type cursor struct {
	file *file
	// block is the next to verify. It is at the start of unread, unless that is empty.
	block                 uint64
	buffer, unread, slots []byte
	entry                 Entry
	err                   error
}

func (c *cursor) next() bool {
	for {
		if len(c.slots) == 0 && !c.nextBlock() {
			return false
		}
		c.entry, c.slots = readSlot(c.slots), c.slots[slotBytes:]
		if !c.entry.Digest.IsZero() {
			return true
		}
	}
}

func (c *cursor) nextBlock() bool {
	if c.block == c.file.blocks {
		return false
	}
	if len(c.unread) == 0 {
		c.unread = c.buffer[:min(uint64(len(c.buffer)), (c.file.blocks-c.block)*blockBytes)]
		if _, err := c.file.mapping.ReadAt(c.unread, int64(c.block*blockBytes)); err != nil {
			c.err = ErrDamaged
			return false
		}
	}
	c.slots, c.err = c.file.slotsOf(c.unread, c.block)
	c.unread, c.block = c.unread[blockBytes:], c.block+1
	return c.err == nil
}
