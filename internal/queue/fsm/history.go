package fsm

import (
	"math"
	"slices"
	"sort"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// HistoryLane stores the history that comes from a backup or an export. No consumer reads it.
	HistoryLane segment.Lane = 258

	// A period begins as a second's departures. Beyond maxPeriods, neighbours are merged, so
	// that each spans about the same share of its age: 3% in a history of a week.
	periodMillis = 1000
	maxPeriods   = 512
)

// history is the messages that have left a queue, and whose bytes it keeps. It has no entry for a message: only sets of them.
type history struct {
	byEnding [endings]index.Set
	count    uint64
	bytes    int64
	// periods is in order of time. Recent, which takes the next departures, is not among them, and has its IDs in recentIDs.
	periods   []period
	recent    period
	recentIDs index.Set
}

// period is the messages that left at about the same time.
type period struct {
	from, until Time
	count       uint64
	bytes       int64
	// ids is an encoded set, which takes a fraction of the memory of one in use.
	ids []byte
}

func (p *period) decode() (ids index.Set) {
	_ = ids.Decode(p.ids) // They were checked when the state was restored.
	return ids
}

func (p *period) absorb(other *period) {
	if p.count == 0 {
		p.from, p.until = other.from, other.until
	}
	p.from, p.until = min(p.from, other.from), max(p.until, other.until)
	p.count += other.count
	p.bytes = addBytes(p.bytes, uint64(other.bytes))
}

// take takes out so many messages, and returns an estimate of their bytes.
func (p *period) take(count uint64) (bytes int64) {
	bytes = share(p.bytes, count, p.count)
	p.count, p.bytes = p.count-count, p.bytes-bytes
	return bytes
}

// keep adds messages that are leaving now, and are still in the retained set.
func (h *history) keep(ids *index.Set, how Ending, at Time, bytes int64) {
	if h.recent.count > 0 && h.recent.until/periodMillis != at/periodMillis {
		h.closeRecent()
	}
	h.recent.absorb(&period{from: at, until: at, count: ids.Len(), bytes: bytes})
	h.recentIDs.AddSet(ids)
	h.byEnding[how].AddSet(ids)
	h.count += ids.Len()
	h.bytes = addBytes(h.bytes, uint64(bytes))
}

// closeRecent files it by its time, which is not the latest if a clock was set back or a backup is being restored.
func (h *history) closeRecent() {
	closed := h.recent
	closed.ids = slices.Clip(h.recentIDs.AppendTo(nil))
	h.recent, h.recentIDs = period{}, index.Set{}
	at := sort.Search(len(h.periods), func(i int) bool { return h.periods[i].until > closed.until })
	h.periods = slices.Insert(h.periods, at, closed)
	if len(h.periods) > maxPeriods {
		h.mergeClosest()
	}
}

// mergeClosest merges the two neighbours that together span the smallest share of their age.
func (h *history) mergeClosest() {
	latest := h.periods[len(h.periods)-1].until
	best, smallest := 0, math.Inf(1)
	for i, later := range h.periods[1:] {
		span, age := later.until-h.periods[i].from, latest-later.until+periodMillis
		if share := float64(span) / float64(age); share < smallest {
			best, smallest = i, share
		}
	}
	earlier, later := &h.periods[best], &h.periods[best+1]
	ids := earlier.decode()
	ids.AddSet(new(later.decode()))
	earlier.absorb(later)
	earlier.ids = slices.Clip(ids.AppendTo(nil))
	h.periods = slices.Delete(h.periods, best+1, best+2)
}

// among returns those of some messages that it has.
func (h *history) among(ids *index.Set) (kept index.Set) {
	for how := range h.byEnding {
		if h.byEnding[how].Len() > 0 {
			kept.AddSet(new(ids.Common(&h.byEnding[how])))
		}
	}
	return kept
}

// forget drops messages that it has.
func (h *history) forget(ids *index.Set) {
	for how := range h.byEnding {
		h.byEnding[how].RemoveSet(ids)
	}
	h.count -= ids.Len()
	removeFrom := func(p *period, own *index.Set) (removed uint64) {
		before := own.Len()
		own.RemoveSet(ids)
		removed = before - own.Len()
		if removed > 0 {
			h.bytes -= p.take(removed)
		}
		return removed
	}
	left := ids.Len() - removeFrom(&h.recent, &h.recentIDs)
	for i := 0; i < len(h.periods) && left > 0; i++ {
		p := &h.periods[i]
		own := p.decode()
		if removed := removeFrom(p, &own); removed > 0 {
			p.ids = slices.Clip(own.AppendTo(nil))
			left -= removed
		}
	}
	h.periods = slices.DeleteFunc(h.periods, func(p period) bool { return p.count == 0 })
}

// oldestFirst yields each period, and a function that returns its messages.
func (h *history) oldestFirst(yield func(*period, func() index.Set) bool) {
	recentIsDue := h.recent.count > 0
	for i := range h.periods {
		p := &h.periods[i]
		if recentIsDue && h.recent.until < p.until {
			recentIsDue = false
			if !yield(&h.recent, h.recentIDs.Clone) {
				return
			}
		}
		if !yield(p, p.decode) {
			return
		}
	}
	if recentIsDue {
		yield(&h.recent, h.recentIDs.Clone)
	}
}

// dueAt is when a retention first calls for some of it to go. Zero is at once.
func (h *history) dueAt(keep *Retention) Time {
	if !keep.IsSet() || keep.exceeded(h.bytes) {
		return 0
	}
	oldest := Never
	if len(h.periods) > 0 {
		oldest = h.periods[0].until
	}
	if h.recent.count > 0 {
		oldest = min(oldest, h.recent.until)
	}
	return keep.expiryOf(oldest)
}

// due returns what a retention does not cover.
func (h *history) due(now Time, keep *Retention) (ids index.Set) {
	bytes := h.bytes
	for p, members := range h.oldestFirst {
		count := p.count
		if keep.IsSet() && keep.expiryOf(p.until) > now {
			if !keep.exceeded(bytes) {
				break
			}
			if excess := bytes - keep.Bytes.Value; excess < p.bytes {
				count = uint64(math.Ceil(float64(excess) * float64(p.count) / float64(p.bytes)))
			}
		}
		ids.AddSet(firstMembers(members(), count))
		bytes -= p.bytes
	}
	return ids
}

// oldest returns so many of the messages that left first.
func (h *history) oldest(count uint64) (ids index.Set) {
	for _, members := range h.oldestFirst {
		if ids.Len() >= count {
			break
		}
		ids.AddSet(firstMembers(members(), count-ids.Len()))
	}
	return ids
}

func firstMembers(ids index.Set, count uint64) *index.Set {
	if count >= ids.Len() {
		return &ids
	}
	return new(ids.Part(index.Run{Next: ids.Skip(ids.Hull(), count)}))
}
