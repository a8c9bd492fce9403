package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// This file is the State's side of its history: how entries change it, what it tells of it, and its snapshot.

// depart is told of messages before they stop being live.
func (s *State) depart(ids *index.Set, how Ending, at Time, bytes int64) {
	if how == NotKept && s.retained == nil {
		return
	}
	leaving := ids.Common(&s.live)
	switch {
	case leaving.Len() == 0:
	case how == NotKept:
		s.retained.RemoveSet(&leaving)
	default:
		if s.history == nil {
			s.history = new(history)
		}
		s.retainMore()
		s.history.keep(&leaving, how, at, bytes)
	}
}

// departDoomed is depart for doomed messages, which are kept by their reasons unless the time is zero.
func (s *State) departDoomed(ids *index.Set, at Time, bytes int64) {
	rest := ids
	if at != 0 {
		rest = new(ids.Clone())
		for reason := range reasons {
			part := ids.Common(&s.doomed[reason])
			part.Remove(wholeLane(RefusedLane)) // Those were never in the queue.
			s.depart(&part, reason.ending(), at, share(bytes, part.Len(), ids.Len()))
			rest.RemoveSet(&part)
		}
	}
	s.depart(rest, NotKept, 0, 0)
}

// forget drops those of some messages that are in the history, or are keys.
func (s *State) forget(ids *index.Set, erase bool) {
	if s.retained == nil {
		return
	}
	s.retained.RemoveSet(new(s.keptAmong(ids)))
	s.keys.ids.RemoveSet(ids)
	if past := s.InHistory(ids); past.Len() > 0 {
		if erase {
			s.erased.AddSet(&past)
		}
		s.history.forget(&past)
		if s.history.count == 0 {
			s.history = nil
		}
	}
	if s.history == nil && s.keys.ids.Len() == 0 {
		s.retained = nil
	}
}

// keptAmong returns those of some messages that are retained, and not live.
func (s *State) keptAmong(ids *index.Set) index.Set {
	kept := s.InHistory(ids)
	kept.AddSet(new(ids.Common(&s.keys.ids)))
	return kept
}

// History returns the messages that have left in one way or, with NotKept, in any.
func (s *State) History(how Ending) (ids index.Set) {
	switch {
	case s.history == nil:
	case how.IsKept():
		ids = s.history.byEnding[how].Clone()
	default:
		ids = s.retained.Clone()
		ids.RemoveSet(&s.live)
		ids.RemoveSet(&s.keys.ids)
	}
	return ids
}

// InHistory returns those of some messages that are.
func (s *State) InHistory(ids *index.Set) index.Set {
	if s.history == nil {
		return index.Set{}
	}
	return s.history.among(ids)
}

// Departures returns a function that says how and when each of some messages left. It lasts until the next entry.
func (s *State) Departures(ids *index.Set) func(segment.MessageID) Departure {
	type match struct {
		from, until Time
		ids         index.Set
	}
	var matches []match
	if left := new(s.InHistory(ids)).Len(); left > 0 {
		for p, members := range s.history.oldestFirst {
			if common := ids.Common(new(members())); common.Len() > 0 {
				matches = append(matches, match{p.from, p.until, common})
				left -= common.Len()
			}
			if left == 0 {
				break
			}
		}
	}
	last := 0 // Neighbours have mostly left together.
	return func(id segment.MessageID) Departure {
		for range matches {
			if m := &matches[last]; m.ids.Contains(id) {
				return Departure{s.history.endingOf(id), m.from, m.until}
			}
			last = (last + 1) % len(matches)
		}
		return Departure{}
	}
}

func (h *history) endingOf(id segment.MessageID) Ending {
	for how := EndAcked; how < endings; how++ {
		if h.byEnding[how].Contains(id) {
			return how
		}
	}
	return NotKept
}

// Period sums up the messages of a history that left at about one time.
type Period struct {
	By       Time
	Messages uint64
	Bytes    int64
}

// Periods describes the whole history, oldest first.
func (s *State) Periods() (periods []Period) {
	if s.history != nil {
		for p := range s.history.oldestFirst {
			periods = append(periods, Period{p.until, p.count, p.bytes})
		}
	}
	return periods
}

func (h *history) appendSections(raw []byte) []byte {
	section := func(tag uint64, p *period, ids []byte) {
		content := field.AppendNumbers(nil, uint64(p.from), uint64(p.until), uint64(p.bytes))
		raw = field.AppendSection(raw, tag, append(content, ids...))
	}
	for i := range h.periods {
		section(tagPeriod, &h.periods[i], h.periods[i].ids)
	}
	if h.recent.count > 0 {
		section(tagRecentPeriod, &h.recent, h.recentIDs.AppendTo(nil))
	}
	for how := EndAcked; how < endings; how++ {
		if ids := &h.byEnding[how]; ids.Len() > 0 {
			raw = field.AppendSection(raw, tagEnding, ids.AppendTo(field.AppendNumbers(nil, uint64(how))))
		}
	}
	return raw
}

func restoreHistory(s *State, tag uint64, d *field.Reader) error {
	if s.history == nil {
		s.history = new(history)
	}
	h := s.history
	if tag == tagEnding {
		how := d.Number()
		if how == uint64(NotKept) || how >= uint64(endings) {
			return field.ErrMalformed
		}
		return h.byEnding[how].Decode(d.Rest)
	}
	p := period{from: Time(d.Number()), until: Time(d.Number()), bytes: max(0, int64(d.Number()))}
	var ids index.Set
	if err := ids.Decode(d.Rest); err != nil || ids.Len() == 0 {
		return field.ErrMalformed
	}
	p.count = ids.Len()
	h.count += p.count
	h.bytes = addBytes(h.bytes, uint64(p.bytes))
	if tag == tagRecentPeriod {
		h.recent, h.recentIDs = p, ids
	} else {
		p.ids = append([]byte(nil), d.Rest...)
		h.periods = append(h.periods, p)
	}
	return nil
}
