package fsm

import (
	"container/heap"
	"math"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// A schedule is an external sort. Messages arrive in one lane, the inbox, where each has
// an entry in a heap. When those are too many, the oldest are copied in order of due time
// to a lane of their own, which needs entries for its first few only.
const (
	MaxInboxCount = 1 << 16
	// sortedLookAhead is how many of a sorted lane's messages are inspected at once.
	sortedLookAhead = 32
	// sortRetryCount is how many more messages arrive before a sort that failed is tried again.
	sortRetryCount = 1024
)

// Sort asks the driver to append copies of some messages to an empty lane, in order of
// due time. It may stop early. The copies count only once one entry settles the
// originals, so a crash repeats nothing.
type Sort struct {
	IDs  index.Set
	Lane segment.Lane
	// Releases has the copies join the queue instead, each record in place of its originals.
	Releases bool
}

type dueEntry struct {
	at           Time
	id           segment.MessageID
	size, weight uint32
	// last says that no later message of its sorted lane has an entry.
	last bool
}

// DueBefore orders scheduled messages by due time, and then by age: sorted lanes are older than the inbox.
func DueBefore(at Time, id segment.MessageID, otherAt Time, otherID segment.MessageID) bool {
	if at != otherAt {
		return at < otherAt
	}
	if isInbox(id.Lane()) != isInbox(otherID.Lane()) {
		return isInbox(otherID.Lane())
	}
	return id < otherID
}

func isInbox(lane segment.Lane) bool { return lane == 0 || lane == DelayLane }

// dueHeap implements heap.Interface without boxing: push edits the slice and calls Fix, and Pop returns nothing.
type dueHeap []dueEntry

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return DueBefore(h[i].at, h[i].id, h[j].at, h[j].id) }
func (h dueHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *dueHeap) Push(entry any)    { h.push(entry.(dueEntry)) }

func (h *dueHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *dueHeap) push(e dueEntry) {
	*h = append(*h, e)
	heap.Fix(h, len(*h)-1)
}

// schedule finds messages as they fall due. It dooms those of a scheduled queue, and releases another's.
type schedule struct {
	// waiting is the machine's set of its messages, in the inbox and the lanes above that.
	waiting *index.Set
	inbox   segment.Lane
	release release
	due     dueHeap
	// unread has where to go on in each sorted lane that has no entry. Nothing is due until all have one.
	unread []segment.MessageID
	// unseen is the first inbox message that has no entry, and seenUntil when the last one arrived.
	unseen    segment.MessageID
	seenUntil Time

	inboxCount, inboxLimit int
	// parcelWeight is that of the due messages whose doom has yet to be logged.
	parcelWeight int
	// sorting says that the driver is at it, and sortIsVoid that some originals may have gone meanwhile.
	sorting, sortIsVoid bool
}

func (m *Machine) startSchedule() {
	if c := &m.contents; m.schedule == nil {
		m.schedule = &schedule{waiting: c.scheduled(), inbox: c.config.Inbox()}
		m.schedule.rebuild()
	}
}

// rebuild starts again from the waiting messages.
func (s *schedule) rebuild() {
	s.release.due.Clear()
	*s = schedule{waiting: s.waiting, inbox: s.inbox, release: s.release, inboxLimit: MaxInboxCount, sorting: s.sorting, sortIsVoid: true}
	for from := s.inbox.Limit(); ; {
		run, found := s.waiting.Seek(from)
		if !found {
			return
		}
		s.unread = append(s.unread, run.First)
		from = run.First.Lane().Limit()
	}
}

// advance asks about the messages that it has yet to see, and dooms a parcel of due ones if it would leave at once.
func (s *schedule) advance(now Time, c *contents, mayDoom bool, out *Effects) {
	if s.sorting || s.release.isPausing(now, out) {
		return
	}
	arrivals, behind := s.arrivals()
	horizon := now
	if behind {
		horizon = min(now, s.seenUntil) // An unseen message may be due at any time after that.
	}
	for s.hasReadSortedLanes(out) {
		if !mayDoom || !s.takeNext(horizon, c) {
			break
		}
	}
	switch {
	case out.AsksQuestion() || s.beginRelease(out):
	case s.inboxCount >= s.inboxLimit && s.beginSort(c, out):
	case behind:
		out.inspect(arrivals, RoundMessages, Never)
	case len(s.due) > 0 && s.due[0].at > now:
		out.wakeBy(s.due[0].at)
	}
}

// arrivals returns the first inbox messages that have no entry.
func (s *schedule) arrivals() (index.Run, bool) {
	run, found := s.waiting.Seek(s.unseen)
	return run, found && run.First.Lane() == s.inbox
}

// hasReadSortedLanes reports whether each sorted lane's first message has its entry, and otherwise asks about one.
func (s *schedule) hasReadSortedLanes(out *Effects) bool {
	for len(s.unread) > 0 {
		from := s.unread[len(s.unread)-1]
		if run, found := s.waiting.Seek(from); found && run.First.Lane() == from.Lane() {
			out.inspect(run, sortedLookAhead, Never)
			return false
		}
		s.unread = s.unread[:len(s.unread)-1]
	}
	return true
}

// takeNext adds a message to the parcel. It reports false if none is due by the horizon, or the parcel is full.
func (s *schedule) takeNext(horizon Time, c *contents) bool {
	parcel := &s.release.due
	if c.config.Scheduled {
		parcel = &c.dying.doomed[Expired].ids
	}
	if parcel.Len() == 0 {
		s.parcelWeight = 0
	}
	if len(s.due) == 0 || s.due[0].at > horizon {
		return false
	}
	next := s.due[0]
	full := parcel.Len() >= parcelMessages || s.parcelWeight+int(next.weight) > ParcelBytes
	if full && parcel.Len() > 0 {
		return false
	}
	heap.Pop(&s.due)
	if next.id.Lane() == s.inbox {
		s.inboxCount--
	} else if next.last {
		s.unread = append(s.unread, next.id+1)
	}
	// One that an operator has borrowed gets a new entry if it comes back.
	if !s.waiting.Contains(next.id) {
		return true
	}
	parcel.Add(index.One(next.id))
	s.parcelWeight += int(next.weight)
	if c.config.Scheduled {
		s.waiting.Remove(index.One(next.id))
		c.dying.doomed[Expired].bytes += int64(next.size)
	}
	return true
}

// see gives inspected messages their entries.
func (s *schedule) see(heads []Head) {
	for i, head := range heads {
		entry := dueEntry{at: head.Deadline, id: head.ID, size: uint32(head.Size), weight: uint32(head.Weight)}
		if head.ID.Lane() == s.inbox {
			s.unseen, s.seenUntil = head.ID+1, head.Arrived
			s.inboxCount++
		} else if i == len(heads)-1 {
			entry.last = true
			s.unread = s.unread[:len(s.unread)-1]
		}
		s.due.push(entry)
	}
}

// nextDue is zero if that is not known.
func (s *schedule) nextDue() Time {
	if _, behind := s.arrivals(); behind || len(s.unread) > 0 || len(s.due) == 0 {
		return 0
	}
	return s.due[0].at
}

// beginSort reports false if there is no lane to sort into.
func (s *schedule) beginSort(c *contents, out *Effects) bool {
	lane, found := freeLane(&c.state.live, s.inbox)
	if !found {
		s.inboxLimit += MaxInboxCount
		return false
	}
	var seen index.Set
	for run := range s.waiting.Within(index.Run{Next: s.unseen}) {
		seen.Add(run)
	}
	s.sorting, s.sortIsVoid = true, false
	out.Commands.addRun(command{op: opStage, first: uint64(lane)}, index.Run{})
	out.Sort = &Sort{IDs: seen.Take(0, MaxInboxCount), Lane: lane}
	return true
}

func (e *Sorted) apply(m *Machine) {
	s, c := m.schedule, &m.contents
	s.sorting = false
	if e.Failed || s.sortIsVoid {
		if e.Copies.Len() > 0 {
			c.state.spend(e.Copies.Next) // The last of them may have reached the disk.
		}
		s.inboxLimit = max(s.inboxCount+sortRetryCount, MaxInboxCount)
		m.out.Commands.addRun(command{op: opStage}, wholeLane(e.Lane))
		return
	}
	m.out.Commands.add(command{op: opStage}, e.Originals) // So few IDs fit in one entry.
	s.waiting.RemoveSet(e.Originals)
	s.waiting.Add(e.Copies)
	before := len(s.due)
	s.due = slices.DeleteFunc(s.due, func(entry dueEntry) bool { return e.Originals.Contains(entry.id) })
	heap.Init(&s.due)
	s.inboxCount -= before - len(s.due)
	s.inboxLimit = MaxInboxCount
	s.unread = append(s.unread, e.Copies.First)
}

// freeLane returns a sorted lane with no messages: the one after the highest in
// use if it can, so that equal due times keep their order of arrival.
func freeLane(live *index.Set, inbox segment.Lane) (segment.Lane, bool) {
	last, _ := live.Last()
	for _, first := range [...]int{int(last.Lane()) + 1, int(inbox) + 1} {
		for number := first; number < math.MaxUint16; number++ {
			lane := segment.Lane(number)
			if lane != KeyLane && !isInbox(lane) && live.CountWithin(wholeLane(lane)) == 0 {
				return lane, true
			}
		}
	}
	return 0, false
}
