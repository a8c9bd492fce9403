package queue

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// A page ends early at either limit, with a cursor to go on from.
const (
	maxPageBytes = 4 << 20
	maxScanTime  = 500 * time.Millisecond
)

// copyPatience is how long one page waits for a replica's peers to send what is damaged here.
const copyPatience = 5 * time.Second

// Query picks messages to look at, in the order of delivery.
type Query struct {
	// It starts Offset messages after the head, or after From if HasFrom is set.
	Offset  uint64
	From    segment.MessageID
	HasFrom bool
	Count   int
	// MaxBody cuts bodies short, unless it is negative.
	MaxBody int
	// Search, unless empty, is in the body, the properties or the routing key.
	Search []byte
	// Pin, unless zero, reads the messages that were pinned under it and not the live ones.
	Pin uint64
}

// Entry is a copy of a stored message.
type Entry struct {
	segment.Message
	Fate
	ID        segment.MessageID
	Position  uint64
	BodyBytes int
	// Unacked says that a consumer holds it.
	Unacked bool
	// Retrying says that it is past the default delivery limit, and waits for its next try.
	Retrying bool
}

// Page answers a Query.
type Page struct {
	Entries []Entry
	// Unreadable counts those of the scanned messages that are damaged.
	Total, Scanned, Unreadable uint64
	// Next is where to go on from, if More is set.
	Next segment.MessageID
	More bool
}

// inOrder yields a set's runs as they would be delivered: the highest lane first.
func inOrder(set *index.Set) iter.Seq[index.Run] {
	runs := slices.Collect(set.Runs())
	slices.SortStableFunc(runs, func(a, b index.Run) int { return cmp.Compare(b.First.Lane(), a.First.Lane()) })
	return slices.Values(runs)
}

// walk yields the IDs from the query's start on, with their positions.
func (query *Query) walk(set *index.Set) iter.Seq2[segment.MessageID, uint64] {
	return func(yield func(segment.MessageID, uint64) bool) {
		var position uint64
		skip, from := query.Offset, query.From
		for run := range inOrder(set) {
			start := run.First
			if lane := run.First.Lane(); query.HasFrom && lane > from.Lane() {
				start = run.Next
			} else if query.HasFrom && lane == from.Lane() {
				start = min(max(from, run.First), run.Next)
			}
			skipped := min(skip, uint64(run.Next-start))
			skip -= skipped
			for id := start + segment.MessageID(skipped); id < run.Next; id++ {
				if !yield(id, position+uint64(id-run.First)) {
					return
				}
			}
			position += run.Len()
		}
	}
}

func (query *Query) matches(m *segment.Message) bool {
	return bytes.Contains(m.RoutingKey, query.Search) || bytes.Contains(m.Body, query.Search) || bytes.Contains(m.Properties, query.Search)
}

// Browse reads messages beside the queue, which goes on serving and does not change.
func (q *Queue) Browse(query Query) (Page, error) {
	q.mu.Lock()
	var set index.Set
	err := q.serve()
	if err == nil && query.Pin != 0 {
		set, err = q.pinned(query.Pin)
	} else if err == nil {
		set = q.machine.stored()
	}
	if q.mu.Unlock(); err != nil {
		return Page{}, err
	}
	page, err := q.readPage(&set, query)
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range page.Entries {
		e := &page.Entries[i]
		e.Fate = q.machine.fate(e.ID)
		if lane := q.lanes[e.ID.Lane()]; lane != nil {
			e.Delivered = e.ID < lane.undelivered
		}
		e.Retrying = q.retries.waiting.Contains(e.ID)
		e.Unacked = !e.Doomed && !e.Retrying && !q.ready.Contains(e.ID)
		if e.InheritsTTL {
			q.config.InheritedTTL.Bound(&e.Message)
		}
	}
	return page, err
}

// readPage waits for the disk, so the caller does not hold the lock.
func (q *Queue) readPage(set *index.Set, query Query) (page Page, err error) {
	page.Total = set.Len()
	err = q.beside(func() error {
		reader := q.node.pager.NewReader(q.machine.catalog, nil)
		reader.Mode = pager.Lazy
		defer reader.Rest()
		defer reader.Wait()
		size, started := 0, time.Now()
		for id, position := range query.walk(set) {
			if len(page.Entries) >= query.Count || size >= maxPageBytes || page.Scanned%64 == 63 && (time.Since(started) > maxScanTime || q.ending.Load()) {
				page.Next, page.More = id, true
				break
			}
			m, err := reader.Read(id)
			if lost, _ := asLost(err); lost.Len() > 0 && q.awaitCopy(lost, started.Add(copyPatience)) {
				m, err = reader.Read(id)
			}
			if lost, err := asLost(err); err != nil {
				return err
			} else if page.Scanned++; lost.Len() > 0 {
				page.Unreadable++
			} else if query.matches(m) {
				kept := *m
				if query.MaxBody >= 0 {
					kept.Body = m.Body[:min(len(m.Body), query.MaxBody)]
				}
				page.Entries = append(page.Entries, Entry{Message: kept.Clone(), ID: id, Position: position, BodyBytes: len(m.Body)})
				size += len(kept.Body) + kept.EnvelopeBytes()
			}
			reader.Release()
		}
		return nil
	})
	return page, err
}

// awaitCopy asks a replica's peers for unreadable messages, and reports whether they came in time.
// The caller does not hold the lock.
func (q *Queue) awaitCopy(unreadable index.Run, deadline time.Time) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.machine.ledger == nil || q.ended != nil {
		return false
	}
	var lost index.Set
	lost.Add(unreadable)
	q.noteMissing(&lost)
	missing := func() bool { return q.ended == nil && q.machine.missing.CountWithin(unreadable) > 0 }
	q.awaitProgress(time.Until(deadline), missing)
	return !missing()
}
