package pager

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

const (
	// DefaultBudget is the memory that a pager takes unless told otherwise.
	DefaultBudget = 64 << 20

	windowStride = 1 << 20
	windowBytes  = windowStride + index.MaxSpanBytes
	// maxWindows stays well under Linux's default vm.max_map_count.
	maxWindows = 16 << 10
	maxLoads   = 16
)

// Pager maps parts of segment files, within a budget.
type Pager struct {
	windowBudget, cursorBudget int64
	cursorBytes                atomic.Int64
	loads                      chan struct{}

	mu      sync.Mutex
	windows map[windowKey]*window
	recent  list.List // Of *window, least recently used first.
	charged int64
}

type windowKey struct {
	file  *segment.File
	start int64
}

func keyFor(file *segment.File, offset int64) windowKey {
	return windowKey{file, offset / windowStride * windowStride}
}

// window is a mapping whose pages are in memory.
type window struct {
	windowKey
	// end is how far into the file it was loaded.
	end int64
	// loaded closes once mapping and err are set.
	loaded  chan struct{}
	mapping vfs.Mapping
	err     error

	// Guarded by the pager's lock. A window is unmapped once unlisted and unused.
	users   int
	listed  *list.Element
	fetcher *Reader
}

// New returns a pager that keeps about budget bytes in memory.
func New(budget int64) *Pager {
	return &Pager{
		windowBudget: budget - budget/4, cursorBudget: budget / 4,
		loads: make(chan struct{}, maxLoads), windows: map[windowKey]*window{},
	}
}

// Usage returns the number of windows, and the bytes that they and the cursors hold.
func (p *Pager) Usage() (windows int, bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.windows), p.charged + p.cursorBytes.Load()
}

func (p *Pager) isOverBudget() bool {
	_, bytes := p.Usage()
	return bytes > p.windowBudget+p.cursorBudget
}

func (w *window) cost() int64 { return max(w.end-w.start, 64<<10) }

func (w *window) ready() bool {
	select {
	case <-w.loaded:
		return true
	default:
		return false
	}
}

// warm returns the window if it is loaded as far as end. The caller releases it.
func (p *Pager) warm(key windowKey, end int64) *window {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.windows[key]
	if w == nil || w.end < end || !w.ready() || w.err != nil {
		return nil
	}
	w.users++
	p.recent.MoveToBack(w.listed)
	return w
}

// claim returns a window that reaches end, in a file of fileEnd bytes. The
// caller loads it if it is new, and releases it. Read-ahead is optional: it
// takes only free room, and gets nil if there is none or nothing to do.
func (p *Pager) claim(fetcher *Reader, key windowKey, end, fileEnd int64, optional bool) (w *window, isNew bool) {
	var evicted []*window
	defer func() { unmap(evicted) }()
	p.mu.Lock()
	defer p.mu.Unlock()
	existing := p.windows[key]
	if existing != nil && existing.end >= end {
		if optional {
			return nil, false
		}
		existing.users++
		return existing, false
	}
	if existing != nil {
		evicted = p.unlist(existing, evicted)
	}
	w = &window{windowKey: key, end: min(key.start+windowBytes, fileEnd), loaded: make(chan struct{}), users: 1, fetcher: fetcher}
	for p.charged+w.cost() > p.windowBudget || len(p.windows) >= maxWindows {
		if optional {
			return nil, false
		}
		if p.recent.Len() == 0 {
			break
		}
		evicted = p.unlist(p.recent.Front().Value.(*window), evicted)
	}
	p.windows[key], w.listed = w, p.recent.PushBack(w)
	p.charged += w.cost()
	return w, true
}

// load maps a new window and waits for its pages.
func (p *Pager) load(w *window) {
	p.loads <- struct{}{}
	w.mapping, w.err = w.file.Map(w.start, int(w.end-w.start))
	if w.err == nil {
		w.mapping.Load(0, int(w.end-w.start))
	}
	<-p.loads
	if w.err != nil {
		p.discard(w.windowKey)
	}
	close(w.loaded)
}

func (p *Pager) release(w *window) {
	p.mu.Lock()
	w.users--
	unused := w.users == 0 && w.listed == nil
	p.mu.Unlock()
	if unused {
		unmap([]*window{w})
	}
}

// unlist takes a window out of the budget, and adds it to unused if it can be unmapped.
func (p *Pager) unlist(w *window, unused []*window) []*window {
	delete(p.windows, w.windowKey)
	p.recent.Remove(w.listed)
	w.listed = nil
	p.charged -= w.cost()
	if w.users == 0 {
		return append(unused, w)
	}
	return unused
}

func unmap(windows []*window) {
	for _, w := range windows {
		if w.mapping != nil {
			_ = w.mapping.Close() // It fails only for a range that is not mapped.
		}
	}
}

func (p *Pager) discard(key windowKey) {
	var unused []*window
	p.mu.Lock()
	if w := p.windows[key]; w != nil {
		unused = p.unlist(w, nil)
	}
	p.mu.Unlock()
	unmap(unused)
}

func (p *Pager) discardWhere(unwanted func(*window) bool) {
	var unused []*window
	p.mu.Lock()
	for _, w := range p.windows {
		if unwanted(w) {
			unused = p.unlist(w, unused)
		}
	}
	p.mu.Unlock()
	unmap(unused)
}

// Forget retires files and unmaps them, so that they can be removed or reused.
func (p *Pager) Forget(files ...*segment.File) {
	gone := make(map[*segment.File]bool, len(files))
	for _, file := range files {
		file.Retire()
		gone[file] = true
	}
	p.discardWhere(func(w *window) bool { return gone[w.file] })
}
