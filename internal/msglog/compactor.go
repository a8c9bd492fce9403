package msglog

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// improveTime bounds one visit's rewriting, which so takes at most about a sixth of a core.
	improveTime = 500 * time.Millisecond
	maxRest     = 5 * time.Millisecond
)

// compactor deletes, indexes, compacts and compresses one log's sealed segments. It needs no lock of the log's.
type compactor struct {
	store    *Store
	files    *segment.Log
	catalog  *index.Catalog
	stopping *atomic.Bool
	warn     func(doing string, err error)
	watches  map[*index.Segment]*watch
	rewrites int
	// erased is the state's, as of the last sweep, without what is pinned.
	erased index.Set
}

// watch is what the compactor has seen of a segment.
type watch struct {
	// changed and read are when live and reads last were.
	live, reads   uint64
	changed, read time.Time
	// weighed says that it is not worth compacting as it is.
	weighed bool
	// sampled says that compressible is known.
	sampled, compressible bool
	// erased counts the erased messages in its range when it was last seen to have none of them.
	erased uint64
}

func (c *compactor) hasDeadSegment(retained *index.Set) bool {
	for _, s := range c.catalog.Segments() {
		if summary := c.catalog.Summary(s); summary.Known && len(summary.Hulls) > 0 && summary.LiveCount(retained) == 0 {
			return true
		}
	}
	return false
}

// removeDead deletes the segments with no retained message, and returns the others. A damaged one is kept as evidence.
func (c *compactor) removeDead(sealed []*index.Segment, retained *index.Set) (survivors []*index.Segment) {
	var dead []*index.Segment
	var intact, damaged, secret []*segment.File
	for _, s := range sealed {
		summary := c.catalog.Summary(s)
		switch {
		case retained.Len() > 0 && (!summary.Known || summary.LiveCount(retained) > 0):
			survivors = append(survivors, s)
			continue
		case summary.Damaged:
			damaged = append(damaged, s.File)
		case c.erased.Len() > 0 && (!summary.Known || summary.LiveCount(&c.erased) > 0):
			secret = append(secret, s.File)
		default:
			intact = append(intact, s.File)
		}
		dead = append(dead, s)
		delete(c.watches, s)
	}
	if len(dead) == 0 {
		return survivors
	}
	c.catalog.Remove(dead)
	c.discard(intact, c.files.Remove)
	c.discard(secret, c.files.Destroy)
	c.store.pager.Forget(damaged...)
	for _, file := range damaged {
		c.warn("quarantining a segment", errors.Join(c.files.Quarantine(file), index.RemoveFile(c.store.disk.FS(), file)))
	}
	return survivors
}

// discard deletes files that the catalog no longer lists. One that stays behind is found dead again at the next open.
func (c *compactor) discard(files []*segment.File, remove func(...*segment.File) error) {
	if len(files) > 0 {
		c.forget(files...)
		c.warn("removing a segment", remove(files...))
	}
}

// forget unmaps files, and deletes their indexes.
func (c *compactor) forget(files ...*segment.File) {
	c.store.pager.Forget(files...)
	for _, file := range files {
		c.warn("removing an index", index.RemoveFile(c.store.disk.FS(), file))
	}
}

// check reads a whole segment, whose damage the catalog reports, and its parity.
func (c *compactor) check(s *index.Segment) {
	defer s.File.Rest()
	if err := c.catalog.Rescan(s); !errors.Is(err, segment.ErrRetired) {
		c.warn("scrubbing a segment", err)
	}
	deleted, err := s.File.CheckParity()
	if deleted {
		err = errors.Join(err, fmt.Errorf("%s is damaged, and will be written again", s.File.SidePath(segment.ParityExtension)))
	}
	c.warn("scrubbing parity", err)
}

// improve works on segments for a while. It reports whether nothing is left to do, and whether it rewrote any.
func (c *compactor) improve(segments []*index.Segment, retained *index.Set) (finished, rewrote bool) {
	started, before := time.Now(), c.rewrites
	finished = true
	for _, s := range segments {
		if c.stopping.Load() || time.Since(started) > improveTime {
			finished = false
			break
		}
		done, err := c.improveSegment(s, retained)
		if !c.stopping.Load() {
			c.warn("tidying a segment", err)
		}
		finished = finished && done
	}
	return finished, c.rewrites > before
}

func (c *compactor) watch(s *index.Segment, summary index.Summary, retained *index.Set) *watch {
	now, live := time.Now(), summary.LiveCount(retained)
	if c.watches == nil {
		c.watches = map[*index.Segment]*watch{}
	}
	w := c.watches[s]
	if w == nil {
		w = &watch{live: live, reads: summary.Reads, changed: now, read: now, sampled: summary.Compressed}
		c.watches[s] = w
	}
	if w.live != live {
		w.live, w.changed, w.weighed = live, now, false
	}
	if w.reads != summary.Reads {
		w.reads, w.read = summary.Reads, now
	}
	return w
}

func (c *compactor) improveSegment(s *index.Segment, retained *index.Set) (done bool, err error) {
	options := &c.store.options
	if !c.catalog.Summary(s).Saved && !c.store.disk.Full() {
		if err = c.catalog.Save(s); err != nil {
			return false, err
		}
	}
	summary := c.catalog.Summary(s)
	if !summary.Known || summary.Damaged {
		return summary.Damaged, nil // Its bytes are evidence, and stay until it is dead.
	}
	w := c.watch(s, summary, retained)
	if w.live == 0 {
		return false, nil
	}
	sparse, err := c.holdsErased(s, summary, w)
	if err != nil {
		return false, err
	}
	if !sparse && !w.weighed && time.Since(w.changed) >= options.CompactAfter {
		table, err := c.catalog.Load(s)
		if err != nil {
			return false, err
		}
		sparse = c.isWasteful(table.KeptBytes(retained), table.End)
		w.weighed = !sparse
	}
	cold := time.Since(w.read) >= options.CompressAfter
	if cold && !w.sampled {
		w.compressible, err = c.isWorthCompressing(s.File, summary.End)
		if err != nil {
			return false, err
		}
		w.sampled = true
	}
	if compress := cold && w.compressible; sparse || compress {
		return false, c.rewrite(s, *w, retained, compress || summary.Compressed)
	}
	return w.weighed && w.sampled && !w.compressible, nil
}

func (c *compactor) holdsErased(s *index.Segment, summary index.Summary, w *watch) (bool, error) {
	inRange := summary.LiveCount(&c.erased)
	if inRange == w.erased {
		return false, nil
	}
	table, err := c.catalog.Load(s)
	if err != nil {
		return false, err
	}
	holds := slices.ContainsFunc(table.Spans(), func(span index.Span) bool { return c.erased.CountWithin(span.Run) > 0 })
	if !holds {
		w.erased = inRange
	}
	return holds, nil
}

// isWasteful reports whether a rewrite would free half of a segment, and enough to matter.
func (c *compactor) isWasteful(liveBytes, size int64) bool {
	return 2*liveBytes < size && size-liveBytes >= c.smallestGain()
}

func (c *compactor) smallestGain() int64 { return max(c.store.disk.SegmentBytes()/256, 1<<10) }

func (c *compactor) isWorthCompressing(file *segment.File, size int64) (bool, error) {
	if size < 2*c.smallestGain() {
		return false, nil
	}
	defer file.Rest()
	return file.Compressible(size)
}

// rewrite replaces a segment with one that has only its retained messages, unless another log is being rewritten.
func (c *compactor) rewrite(s *index.Segment, w watch, retained *index.Set, compress bool) error {
	locked := c.store.rewriting.TryLock()
	if !locked {
		return nil
	}
	defer c.store.rewriting.Unlock()
	table, began := new(index.Table), time.Now()
	rested := began
	file, err := c.files.Rewrite(s.File, segment.Rewrite{
		Live: retained.Contains, Compress: compress, Bridge: c.catalog.Summary(s).LiveCount(&c.erased) == 0,
		Written: func(r *segment.Record) error {
			table.Note(r)
			if c.stopping.Load() {
				return ErrClosed
			}
			// Resting as long as it works keeps a burst of rewriting out of the confirms' latency.
			if worked := time.Since(rested); worked > time.Millisecond {
				time.Sleep(min(worked, maxRest))
				rested = time.Now()
			}
			return nil
		},
	})
	if errors.Is(err, segment.ErrCorrupt) {
		return c.catalog.Rescan(s)
	}
	if err != nil {
		return err
	}
	c.store.noteRewrite(compress, time.Since(began))
	c.rewrites++
	rewritten := c.catalog.Replace(s, file, table)
	w.reads, w.weighed = 0, true
	w.compressible = w.compressible && !compress
	delete(c.watches, s)
	c.watches[rewritten] = &w
	c.forget(s.File)
	c.warn("removing a segment", c.files.RemoveRewritten(s.File))
	return c.catalog.Save(rewritten)
}
