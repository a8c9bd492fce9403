package pager

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// ErrPending says that the message is being loaded, and that wake will follow.
var ErrPending = errors.New("message is being paged in")

// LostError says that no intact copy exists of any message in a run.
type LostError struct{ Run index.Run }

func (e *LostError) Error() string {
	return fmt.Sprintf("message %s is damaged or missing", e.Run.First)
}

// Mode says how much of a queue stays warm.
type Mode uint8

const (
	// Default keeps the head of the queue in memory, within the budget.
	Default Mode = iota
	// Lazy keeps only what is being delivered.
	Lazy
	// Direct maps nothing, and reads each span from its file. It is for a reader that may wait, among many of one log.
	Direct
)

// freshBytes is how much of a log's tail is taken to be in the page cache.
const freshBytes = 2 << 20

// ladenBytes is how much finished copies may hold before Laden says so.
const ladenBytes = 2 << 20

// Reader reads one log's messages.
type Reader struct {
	// Mode may be changed between calls.
	Mode Mode
	// Fresh says that the log's tail was just written, so reading it waits for no disk.
	Fresh bool
	// OnBadBody, if set, hears of a body's file that is damaged or missing, from any goroutine.
	OnBadBody func(segment.MessageID, *body.Damage)

	pager   *Pager
	catalog *index.Catalog
	wake    func()
	cursors map[segment.Lane]*cursor
	current *cursor
	lane    segment.Lane
	spent   []*buffer
	// spentBytes is the size of the spent buffers.
	spentBytes int
	// suspect is the message whose segment was last rescanned for it.
	suspect *segment.MessageID
	mapped  bool

	loads      sync.WaitGroup
	loading    atomic.Int32
	background background
}

// NewReader returns a reader that calls wake, from another goroutine, when a
// read that was pending is worth repeating. With no wake, reads wait.
func (p *Pager) NewReader(catalog *index.Catalog, wake func()) *Reader {
	return &Reader{pager: p, catalog: catalog, wake: wake}
}

// Read returns a verified message. The struct lasts until the next Read, and
// the bytes and the large body that it points to until Release. The error is
// ErrPending, a *LostError, or one from the disk, which is worth trying again later.
func (r *Reader) Read(id segment.MessageID) (*message.Message, error) { return r.read(id, true) }

// ReadEnvelope is Read that does not read a large body. Any of its pieces may yet turn out to be damaged.
func (r *Reader) ReadEnvelope(id segment.MessageID) (*message.Message, error) {
	return r.read(id, false)
}

func (r *Reader) read(id segment.MessageID, verifyLarge bool) (*message.Message, error) {
	c := r.cursor(id.Lane())
	if m, ok := c.step(id); ok {
		return m, nil
	}
	for {
		m, job, err := r.find(c, id, verifyLarge)
		if job == nil {
			return m, err
		}
		if err = r.run(job); err != nil {
			return nil, err
		}
	}
}

func (r *Reader) cursor(lane segment.Lane) *cursor {
	if r.current == nil || r.lane != lane {
		if r.cursors[lane] == nil {
			if r.cursors == nil {
				r.cursors = map[segment.Lane]*cursor{}
			}
			r.cursors[lane] = new(cursor)
		}
		r.current, r.lane = r.cursors[lane], lane
	}
	return r.current
}

// find returns the message, or a job that has to wait for the disk first.
func (r *Reader) find(c *cursor, id segment.MessageID, verifyLarge bool) (*message.Message, func() error, error) {
	if c.holds.Contains(id) {
		if m, err := r.open(c, id); !errors.Is(err, segment.ErrCorrupt) {
			return m, nil, err
		}
	}
	at := r.catalog.Locate(id)
	switch {
	case at.Outcome == index.Absent:
		return nil, nil, &LostError{at.Span.Run}
	case at.Outcome == index.Unloaded:
		return nil, r.tableJob(at.Segment), nil
	case at.Span.IsLarge():
		return r.findLarge(at, verifyLarge)
	}
	copied, err := r.copySpan(c, at, id)
	if err == nil && !copied {
		return nil, r.windowJob(at), nil
	}
	var m *message.Message
	if err == nil {
		m, err = r.open(c, id)
	}
	if errors.Is(err, segment.ErrRetired) {
		return nil, func() error { return nil }, nil // The catalog has its successor.
	}
	// A rescan also mends a block that cannot be read.
	if err != nil && (r.suspect == nil || *r.suspect != id) {
		suspect := id
		r.suspect = &suspect
		return nil, r.rescanJob(at.Segment), nil
	}
	r.suspect = nil
	return m, nil, err
}

func isDamage(err error) bool {
	return errors.Is(err, segment.ErrCorrupt) || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist)
}

// copySpan fills the cursor from a warm window or the fresh tail. It returns
// false if the span is in neither.
func (r *Reader) copySpan(c *cursor, at index.Location, id segment.MessageID) (bool, error) {
	file := at.Segment.File
	key := keyFor(file, at.Span.Offset)
	var w *window
	// The tail is still growing, so a window on it would have to be loaded again for each record.
	if fresh := r.Fresh && at.Active && at.End-at.Span.Offset <= freshBytes; !fresh && r.Mode != Direct {
		w = r.background.window(key, at.Span.End)
		if w == nil {
			w = r.pager.warm(key, at.Span.End)
		}
		if w == nil {
			return false, nil
		}
		defer r.pager.release(w)
		r.moveWindow(c, at, key)
	}
	from, first := c.resume(file, at.Span, id)
	r.empty(c)
	c.file, c.record, c.copiedAt = file, index.Run{}, from
	c.copied, c.holds = r.pager.newBuffer(int(at.Span.End-from)), index.Run{First: first, Next: at.Span.Next}
	if w != nil {
		if _, err := w.mapping.ReadAt(c.copied.bytes, from-w.start); err == nil {
			return true, nil
		}
		r.pager.discard(key) // A fault does not say what is wrong, but pread does.
	}
	_, err := file.ReadAt(c.copied.bytes, from)
	if err != nil {
		r.empty(c)
	}
	return true, err
}

// Skip is index.Catalog.Skip, for a reader with no wake function.
func (r *Reader) Skip(within index.Run, search index.Search) (index.Run, error) {
	for {
		found, err := r.catalog.Skip(within, search)
		if !errors.Is(err, segment.ErrRetired) {
			return found, err
		}
	}
}

// SpanOf returns the span that has a message, if the index has that in memory. Otherwise it is empty. It reads no file.
func (r *Reader) SpanOf(id segment.MessageID) index.Span {
	if at := r.catalog.Locate(id); at.Outcome == index.Found {
		return at.Span
	}
	return index.Span{}
}

// Laden reports that Release is due: each message keeps its whole span in
// memory until then, so a few scattered ones can hold a lot.
func (r *Reader) Laden() bool { return r.spentBytes >= ladenBytes }

// Release ends the life of the messages read so far.
func (r *Reader) Release() {
	crowded := r.pager.cursorBytes.Load() > r.pager.cursorBudget
	if crowded && r.Mode == Direct {
		crowded = r.pager.isOverBudget()
	}
	if c := r.current; c != nil && c.next >= c.holds.Next {
		r.empty(c)
	}
	if crowded {
		for _, c := range r.cursors {
			r.empty(c)
		}
	}
	for i, b := range r.spent {
		r.pager.freeBuffer(b)
		r.spent[i] = nil
	}
	r.spent, r.spentBytes = r.spent[:0], 0
	r.background.releaseUsed(r.pager)
}

// Rest gives up all the memory that the reader holds. It can still be used.
func (r *Reader) Rest() {
	for _, c := range r.cursors {
		r.empty(c)
	}
	r.cursors, r.current = nil, nil
	r.Release()
	r.background.releaseAll(r.pager)
	if r.mapped {
		r.mapped = false
		r.pager.discardWhere(func(w *window) bool { return w.fetcher == r })
	}
}

// Loading reports whether a load is under way, which may yet open a file.
func (r *Reader) Loading() bool { return r.loading.Load() > 0 }

// Wait returns once no load is under way. The caller holds no lock that wake takes.
func (r *Reader) Wait() { r.loads.Wait() }
