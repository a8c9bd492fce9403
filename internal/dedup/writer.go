package dedup

import (
	"bufio"
	"errors"
	"io"
	"path/filepath"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// writer makes a file from entries that come in order of digest.
type writer struct {
	footer
	out *bufio.Writer
	// slots has those of the block that is being filled.
	slots []byte
	hulls map[segment.Lane]index.Run
}

// writeFile gives a file at most so many entries, which fill adds.
func writeFile(fsys vfs.FS, dir string, described footer, most uint64, fill func(*writer) error) (*file, error) {
	path := filepath.Join(dir, described.name())
	unfinished := path + ".tmp"
	handle, err := fsys.Create(unfinished)
	if err != nil {
		return nil, err
	}
	w := &writer{footer: described, out: bufio.NewWriterSize(io.NewOffsetWriter(handle, 0), bufferBytes), hulls: map[segment.Lane]index.Run{}}
	w.homes = most/entriesPerHome + 1
	if err = fill(w); err == nil {
		err = w.finish()
	}
	if err = errors.Join(err, handle.Close()); err == nil {
		err = fsys.Rename(unfinished, path)
	}
	if err != nil {
		_ = fsys.Remove(unfinished) // If it stays, the next load removes it.
		return nil, err
	}
	return openFile(fsys, path)
}

func (w *writer) add(e *Entry) {
	for w.blocks < w.homeOf(e.Digest) || len(w.slots) == blockSlots*slotBytes {
		w.endBlock()
	}
	w.slots = appendSlot(w.slots, e)
	w.entries++
	w.until = max(w.until, e.Until)
	if e.Until != 0 {
		return
	}
	hull, known := w.hulls[e.Message.Lane()]
	if !known {
		hull = index.One(e.Message)
	}
	if !known || !hull.Contains(e.Message) {
		w.hulls[e.Message.Lane()] = index.Run{First: min(hull.First, e.Message), Next: max(hull.Next, e.Message+1)}
	}
}

func (w *writer) endBlock() {
	w.slots = append(w.slots, make([]byte, blockSlots*slotBytes-len(w.slots))...)
	w.slots = le.AppendUint64(w.slots, w.checksum(w.slots, w.blocks))
	_, _ = w.out.Write(w.slots) // Flush returns the error.
	w.slots, w.blocks = w.slots[:0], w.blocks+1
}

func (w *writer) finish() error {
	w.endBlock()
	for _, hull := range w.hulls {
		w.messages.Add(hull)
	}
	_, _ = w.out.Write(w.encode()) // Flush returns the error.
	return w.out.Flush()
}
