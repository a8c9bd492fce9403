package pager

import (
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/segment"
)

// readAhead is how many windows past the cursor's are loaded, by mode.
var readAhead = [...]int64{Default: 4, Lazy: 1}

// background is what a reader's one job at a time hands back to it.
type background struct {
	mu      sync.Mutex
	running bool
	// err is the last job's, which ended at failedAt.
	err      error
	failedAt time.Time
	// pinned cannot be evicted before the read that asked for it, however small the budget.
	pinned *window
	// large is the last large message that a job has opened, if any. It goes once a turn has used it.
	large *large
	// held has the large bodies of the messages that have been read.
	held []*body.Body
}

// run does a job that waits for the disk, in the background if the reader has a wake function.
func (r *Reader) run(job func() error) error {
	if r.wake == nil {
		return ignoreRetired(job())
	}
	b := &r.background
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.err
	b.err = nil
	// If nobody came for it at once, the disk may work again by now.
	if err != nil && time.Since(b.failedAt) < time.Second/2 {
		return err
	}
	if !b.running {
		b.running = true
		r.start(func() {
			err := ignoreRetired(job())
			b.mu.Lock()
			b.running, b.err, b.failedAt = false, err, time.Now()
			b.mu.Unlock()
			r.wake()
		})
	}
	return ErrPending
}

// start runs a load in the background.
func (r *Reader) start(load func()) {
	r.loading.Add(1)
	r.loads.Go(func() {
		defer r.loading.Add(-1)
		load()
	})
}

// ignoreRetired drops the error from a file that was replaced: the next look-up finds the new one.
func ignoreRetired(err error) error {
	if errors.Is(err, segment.ErrRetired) {
		return nil
	}
	return err
}

func (r *Reader) tableJob(s *index.Segment) func() error {
	return func() error {
		_, err := r.catalog.Load(s)
		return err
	}
}

func (r *Reader) rescanJob(s *index.Segment) func() error {
	return func() error { return r.catalog.Rescan(s) }
}

func (r *Reader) windowJob(at index.Location) func() error {
	r.mapped = true
	return func() error {
		w, isNew := r.pager.claim(r, keyFor(at.Segment.File, at.Span.Offset), at.Span.End, at.End, false)
		if isNew {
			r.pager.load(w)
		}
		<-w.loaded
		if w.err != nil {
			r.pager.release(w)
			return r.explain(at, w.err)
		}
		r.background.pin(r.pager, w)
		return nil
	}
}

// explain rescans a segment after an error that looks like damage. The error
// stands only if the message is still listed there.
func (r *Reader) explain(at index.Location, err error) error {
	if !isDamage(err) {
		return err
	}
	if rescanErr := r.catalog.Rescan(at.Segment); rescanErr != nil {
		return rescanErr
	}
	if now := r.catalog.Locate(at.Span.First); now.Segment != at.Segment || now.Span != at.Span {
		return nil
	}
	return err
}

// moveWindow drops the window that a cursor has finished, and reads ahead of its new one.
func (r *Reader) moveWindow(c *cursor, at index.Location, key windowKey) {
	if key == c.window {
		return
	}
	previous := c.window
	c.window = key
	// A jump is a requeued message, after which the cursor comes back.
	if previous.file == key.file && previous.start+windowStride == key.start ||
		previous.file != nil && previous.file.Number < key.file.Number && key.start == 0 {
		r.pager.discard(previous)
	}
	r.readAhead(at, key.start+windowStride)
}

// readAhead loads the windows from an offset on, running into the next segment.
func (r *Reader) readAhead(at index.Location, from int64) {
	r.mapped = true
	s, end := at.Segment, at.End
	for range readAhead[r.Mode] {
		if from >= end {
			s = r.catalog.After(s)
			if s == nil {
				return
			}
			summary := r.catalog.Summary(s)
			from, end = 0, summary.End
			if !summary.Known {
				r.loadTableAhead(s)
				return
			}
		}
		if w, isNew := r.pager.claim(r, keyFor(s.File, from), min(from+windowBytes, end), end, true); isNew {
			r.start(func() {
				r.pager.load(w)
				r.pager.release(w)
			})
		}
		from += windowStride
	}
}

// Warm starts to load the messages from id on, as far as the mode and the free
// budget allow. It returns false if a later call could load more.
func (r *Reader) Warm(id segment.MessageID) bool {
	if r.Mode == Lazy {
		return false
	}
	at := r.catalog.Locate(id)
	switch at.Outcome {
	case index.Unloaded:
		r.loadTableAhead(at.Segment)
		return false
	case index.Found:
		from := keyFor(at.Segment.File, at.Span.Offset).start
		r.readAhead(at, from)
		return !at.Active || at.End-from >= readAhead[Default]*windowStride
	}
	return true
}

func (r *Reader) loadTableAhead(s *index.Segment) {
	job := r.tableJob(s)
	r.start(func() { _ = job() }) // The read that needs it reports a failure.
}

func (b *background) pin(p *Pager, w *window) {
	b.mu.Lock()
	previous := b.pinned
	b.pinned = w
	b.mu.Unlock()
	if previous != nil {
		p.release(previous)
	}
}

// window hands the pinned window over, if it is the one wanted. The caller releases it.
func (b *background) window(key windowKey, end int64) *window {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := b.pinned
	if w == nil || w.windowKey != key || w.end < end {
		return nil
	}
	b.pinned = nil
	return w
}

// releaseUsed lets go of what the last job loaded, once a turn has had its chance at it.
func (b *background) releaseUsed(p *Pager) {
	b.mu.Lock()
	w := b.pinned
	b.pinned = nil
	for _, read := range b.held {
		read.Release()
	}
	b.held = nil
	if b.large != nil && b.large.used {
		b.setLarge(nil)
	}
	b.mu.Unlock()
	if w != nil {
		p.release(w)
	}
}

func (b *background) releaseAll(p *Pager) {
	b.mu.Lock()
	b.setLarge(nil)
	b.mu.Unlock()
	b.releaseUsed(p)
}
