package queue

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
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
	// History reads the messages that have left: in any way, or only as How says.
	History bool
	How     fsm.Ending
	// IDs, unless empty, has the only ones to look at.
	IDs []segment.MessageID
	// Since and Until bound their arrival, both included. Zero is no bound.
	Since, Until fsm.Time
	// Waiting reads the messages that are delayed or backing off, in order of due time. From is then due at FromDue.
	Waiting bool
	FromDue fsm.Time

	// Ends is that of the last Loan, if this query goes on from one.
	Ends []segment.MessageID
	// config orders the lanes.
	config *fsm.Config
}

// Entry is a copy of a stored message.
type Entry struct {
	message.Message
	fsm.Fate
	ID        segment.MessageID
	Position  uint64
	BodyBytes int
	Place     fsm.Place
}

// Page answers a Query.
type Page struct {
	Entries []Entry
	// Unreadable counts those of the scanned messages that are damaged.
	Total, Scanned, Unreadable uint64
	// Next is where to go on from, if More is set.
	Next    segment.MessageID
	NextDue fsm.Time
	More    bool
	// Ends is set in a Loan. It has where each lane ended when its series of loans began, and the series goes no further.
	Ends []segment.MessageID
}

// lanesInOrder returns the IDs of each lane that a set has, as they would be delivered: the highest first.
func (query *Query) lanesInOrder(set *index.Set) (lanes []index.Run) {
	lanes = lanesOf(set)
	slices.SortFunc(lanes, func(a, b index.Run) int {
		return cmp.Compare(query.config.Rank(b.First.Lane()), query.config.Rank(a.First.Lane()))
	})
	return lanes
}

// walk yields the IDs from the query's start on, with their positions.
func (query *Query) walk(set *index.Set) iter.Seq2[segment.MessageID, uint64] {
	return func(yield func(segment.MessageID, uint64) bool) {
		var position uint64
		skip := query.Offset
		for _, lane := range query.lanesInOrder(set) {
			passed, count := query.countBeforeStart(set, lane), set.CountWithin(lane)
			skipped := min(skip, count-passed)
			skip -= skipped
			passed += skipped
			position += passed
			if passed == count {
				continue
			}
			lane.First = set.Skip(lane, passed)
			for run := range set.Within(lane) {
				for id := run.First; id < run.Next; id++ {
					if !yield(id, position) {
						return
					}
					position++
				}
			}
		}
	}
}

// countBeforeStart counts those of a lane's messages that would be delivered before From.
func (query *Query) countBeforeStart(set *index.Set, lane index.Run) uint64 {
	switch {
	case !query.HasFrom || query.config.Rank(lane.First.Lane()) < query.config.Rank(query.From.Lane()):
		return 0
	case lane.First.Lane() == query.From.Lane():
		lane.Next = query.From
	}
	return set.CountWithin(lane)
}

// skipEarlier takes the start of each lane out of a set, as far as the index shows that it arrived before Since.
func (query *Query) skipEarlier(scanner *msglog.Scanner, ids *index.Set) error {
	for _, lane := range query.lanesInOrder(ids) {
		for rest := lane; ; {
			found, err := scanner.Skip(rest, index.Search{Since: query.Since})
			if err != nil {
				return err
			}
			next, more := ids.Seek(found.First)
			if !more || next.First >= lane.Next || found.Contains(next.First) {
				ids.Remove(index.Run{First: lane.First, Next: found.First})
				break
			}
			rest.First = next.First
		}
	}
	return nil
}

func (query *Query) matches(m *message.Message) (bool, error) {
	if query.Since != 0 && m.Time < query.Since || query.Until != 0 && m.Time > query.Until {
		return false, nil
	}
	if bytes.Contains(m.RoutingKey, query.Search) || bytes.Contains(m.Body, query.Search) || bytes.Contains(m.Properties, query.Search) {
		return true, nil
	}
	if message.HasNumberLike(m.AMQP091(), query.Search) {
		return true, nil
	}
	if m.Large == nil {
		return false, nil
	}
	return m.Large.Contains(query.Search)
}

// Browse reads messages beside the queue, which goes on serving and does not change.
func (q *Queue) Browse(query Query) (Page, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return Page{}, err
	}
	query.config = new(q.config)
	page, err := q.browse(&query)
	if query.History {
		page.Entries = describeDeparted(q.driver.state, page.Entries)
	}
	for i := range page.Entries {
		e := &page.Entries[i]
		if !query.History {
			e.Place, e.Fate = q.driver.machine.Describe(e.ID)
		}
		if e.InheritsTTL {
			q.config.InheritedTTL.Bound(&e.Message)
		}
	}
	return page, err
}

// browse releases the lock while it reads.
func (q *Queue) browse(query *Query) (page Page, err error) {
	if query.Waiting {
		return q.browseWaiting(query)
	}
	ids, err := q.browsable(query)
	if err == nil {
		q.log.Unlocked(func() { page, err = readPage(q.log, &ids, query) })
	}
	return page, err
}

// describeDeparted says how each entry left, and drops those that have gone from the history while they were read.
func describeDeparted(state *fsm.State, entries []Entry) []Entry {
	var ids index.Set
	for i := range entries {
		ids.Add(index.One(entries[i].ID))
	}
	departureOf := state.Departures(&ids)
	for i := range entries {
		entries[i].Left = departureOf(entries[i].ID)
	}
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Left.How == fsm.NotKept })
}

// browsable returns the messages that a query goes through.
func (q *Queue) browsable(query *Query) (ids index.Set, err error) {
	switch {
	case query.Pin != 0:
		pinned, err := q.log.Pins().Use(pinToken(query.Pin, query.History))
		if err != nil {
			return ids, err
		}
		ids = pinned.Clone()
	case query.History:
		ids = q.driver.state.History(query.How)
	default:
		ids = q.driver.state.Contents()
	}
	return among(&ids, query.IDs), nil
}

// among returns those of some named messages that are in a set or, with none named, the set.
func among(set *index.Set, ids []segment.MessageID) index.Set {
	if len(ids) == 0 {
		return *set
	}
	var named index.Set
	for _, id := range ids {
		named.Add(index.One(id))
	}
	return named.Common(set)
}

// readPage waits for the disk, so the caller does not hold the lock.
func readPage(log *msglog.Log, ids *index.Set, query *Query) (page Page, err error) {
	page.Total = ids.Len()
	err = log.Scan(func(scanner *msglog.Scanner) error {
		if query.Since != 0 {
			if err := query.skipEarlier(scanner, ids); err != nil {
				return err
			}
		}
		size, started := 0, time.Now()
		outOfTime := func() bool { return page.Scanned%64 == 63 && (time.Since(started) > maxScanTime || log.IsStopping()) }
		for id, position := range query.walk(ids) {
			if len(page.Entries) >= query.Count || size >= maxPageBytes || outOfTime() {
				page.Next, page.More = id, true
				return nil
			}
			entry, unreadable, err := query.read(scanner, id)
			if unreadable.Len() > 0 && log.AwaitCopy(unreadable, copyPatience-time.Since(started)) {
				entry, unreadable, err = query.read(scanner, id)
			}
			if err != nil {
				return err
			}
			page.Scanned++
			if unreadable.Len() > 0 {
				page.Unreadable++
			} else if entry != nil {
				entry.Position = position
				page.Entries = append(page.Entries, *entry)
				size += len(entry.Body) + entry.EnvelopeBytes()
			}
		}
		return nil
	})
	return page, err
}

// read returns a message's entry, or nil if it does not match. Of a large body it reads only what the query needs.
func (query *Query) read(scanner *msglog.Scanner, id segment.MessageID) (entry *Entry, unreadable index.Run, err error) {
	m, unreadable, err := scanner.ReadEnvelope(id)
	if m == nil {
		return nil, unreadable, err
	}
	if entry, err = query.entry(m, id); !errors.Is(err, segment.ErrCorrupt) {
		return entry, unreadable, err
	}
	// A full read has the damage mended or reported.
	if m, unreadable, err = scanner.Read(id); m != nil {
		entry, err = query.entry(m, id)
	}
	return entry, unreadable, err
}

func (query *Query) entry(m *message.Message, id segment.MessageID) (*Entry, error) {
	if matches, err := query.matches(m); !matches {
		return nil, err
	}
	shown, size := *m, m.BodySize()
	if query.MaxBody >= 0 {
		size = min(size, query.MaxBody)
	}
	shown.Body, shown.Large = m.Body[:min(len(m.Body), size)], nil
	entry := &Entry{Message: shown.Clone(), ID: id, BodyBytes: m.BodySize()}
	var err error
	if m.Large != nil {
		entry.Body, err = m.Large.Prefix(int64(size))
	}
	return entry, err
}
