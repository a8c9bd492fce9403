package queue

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Reason is why a message is dead-lettered. The values are stored.
type Reason uint8

// The reasons.
const (
	Rejected Reason = iota
	Expired
	Overflowed
	DeliveryLimit
	// DefaultLimit is a delivery limit that no user chose, and which so destroys nothing.
	DefaultLimit
	reasons
)

func (r Reason) String() string {
	return [...]string{"rejected", "expired", "maxlen", "delivery_limit", "default_delivery_limit"}[r]
}

// Dropped is the exit of a message that dies for this reason, with no dead-letter exchange.
func (r Reason) Dropped() stats.Exit {
	return [...]stats.Exit{stats.Rejected, stats.Expired, stats.Overflowed, stats.DeliveryLimit, stats.DeliveryLimit}[r]
}

// DeadLettered is the exit of one that has reached its targets. Its name is the reason in an x-death header.
func (r Reason) DeadLettered() stats.Exit {
	return r.Dropped() - stats.Rejected + stats.DeadLetteredRejected
}

// ParseReason reads what String wrote.
func ParseReason(name string) (Reason, bool) {
	for reason := range reasons {
		if reason.String() == name {
			return reason, true
		}
	}
	return 0, false
}

// maxSources bounds the publishers whose last batch is remembered.
const maxSources = 1024

// state is all that a queue knows durably.
type state struct {
	// live is every message that is not settled, doomed ones included.
	live index.Set
	// bytes is the size of the live bodies that are not doomed.
	bytes int64
	// doomed messages wait to be dead-lettered or, in a scheduled queue, are due.
	doomed      [reasons]index.Set
	doomedBytes int64
	// copied has, by target, the messages that it has taken while another target has not.
	copied map[segment.LogID]*index.Set
	lanes  map[segment.Lane]laneState
	// returns counts how often a message came back, in a queue that counts.
	returns map[segment.MessageID]uint32
	// sources has the last batch from each publisher that may resend.
	sources map[uint64]sourceState
	// expiring says that some live message may have its own time to live.
	expiring bool
	// staging is a lane of copies that replace their originals all at once, or zero.
	staging segment.Lane
}

type laneState struct {
	// next is the next message's ID. Those below mark may have been delivered.
	next, mark segment.MessageID
}

// sourceState has the sequence and index of a source's last record, and the sequence of its last batch that was not taken whole.
type sourceState struct{ sequence, index, refused uint64 }

func (s *state) lane(lane segment.Lane) laneState {
	if found, ok := s.lanes[lane]; ok {
		return found
	}
	return laneState{lane.Start(), lane.Start()}
}

func (s *state) setLane(lane segment.Lane, to laneState) {
	if s.lanes == nil {
		s.lanes = map[segment.Lane]laneState{}
	}
	s.lanes[lane] = to
}

// spend makes sure that no ID below next is given out again.
func (s *state) spend(next segment.MessageID) {
	lane := s.lane(next.Lane())
	lane.next = max(lane.next, next)
	s.setLane(next.Lane(), lane)
}

// apply takes one log record. A malformed entry changes nothing, on every replica alike.
func (s *state) apply(r *segment.Record) {
	switch r.Kind {
	case segment.KindPublish:
		s.applyPublish(r)
	case segment.KindCommand:
		s.applyCommand(r.Payload)
	}
}

func (s *state) applyPublish(r *segment.Record) {
	publish, err := r.Publish()
	if err != nil {
		return
	}
	run := index.Run{First: r.First, Next: r.First + segment.MessageID(r.Count)}
	s.live.Add(run)
	s.spend(run.Next)
	s.expiring = s.expiring || r.Flags&segment.FlagExpiring != 0
	if s.staging == 0 || r.First.Lane() != s.staging {
		s.bytes += publish.BodyBytes
	}
	if publish.Source != 0 {
		s.noteSource(publish.Source, sourceState{publish.Sequence, r.Index, s.sources[publish.Source].refused})
	}
}

func (s *state) noteSource(source uint64, last sourceState) {
	if s.sources == nil {
		s.sources = map[uint64]sourceState{}
	}
	if s.sources[source] = last; len(s.sources) > maxSources {
		oldest := source
		for _, other := range slices.Sorted(maps.Keys(s.sources)) {
			if s.sources[other].index < s.sources[oldest].index {
				oldest = other
			}
		}
		delete(s.sources, oldest)
	}
}

// isResend reports whether the log already has this batch.
func (s *state) isResend(publish segment.Publish) bool {
	last, known := s.sources[publish.Source]
	return known && publish.Sequence <= last.sequence
}

// wasRefused reports whether this batch, or a later one, was not taken whole.
func (s *state) wasRefused(publish segment.Publish) bool {
	last := s.sources[publish.Source]
	return last.refused != 0 && publish.Sequence <= last.refused
}

func (s *state) settle(run index.Run) {
	s.live.Remove(run)
	for reason := range s.doomed {
		s.doomed[reason].Remove(run)
	}
	s.forgetCopies(run)
	if uint64(len(s.returns)) < run.Len() {
		maps.DeleteFunc(s.returns, func(id segment.MessageID, _ uint32) bool { return run.Contains(id) })
		return
	}
	for id := run.First; id < run.Next; id++ {
		delete(s.returns, id)
	}
}

func (s *state) noteCopies(target segment.LogID, run index.Run) {
	for live := range s.live.Within(run) {
		if s.copied == nil {
			s.copied = map[segment.LogID]*index.Set{}
		}
		if s.copied[target] == nil {
			s.copied[target] = new(index.Set)
		}
		s.copied[target].Add(live)
	}
}

func (s *state) forgetCopies(run index.Run) {
	if len(s.copied) == 0 {
		return
	}
	for target, set := range s.copied {
		set.Remove(run)
		if set.Len() == 0 {
			delete(s.copied, target)
		}
	}
}

func (s *state) isCopied(target segment.LogID, id segment.MessageID) bool {
	set := s.copied[target]
	return set != nil && set.Contains(id)
}

func (s *state) isCopiedAnywhere(id segment.MessageID) bool {
	for _, set := range s.copied {
		if set.Contains(id) {
			return true
		}
	}
	return false
}

// reasonOf returns why a message is doomed, if it is.
func (s *state) reasonOf(id segment.MessageID) (Reason, bool) {
	for reason := range reasons {
		if s.doomed[reason].Contains(id) {
			return reason, true
		}
	}
	return 0, false
}

func (s *state) allDoomed() (all index.Set) {
	for reason := range s.doomed {
		all.AddSet(&s.doomed[reason])
	}
	return all
}

func (s *state) doomedCount() (count uint64) {
	for reason := range s.doomed {
		count += s.doomed[reason].Len()
	}
	return count
}

// waiting returns the messages that consumers have yet to settle.
func (s *state) waiting() index.Set {
	set := s.live.Clone()
	for reason := range s.doomed {
		for run := range s.doomed[reason].Runs() {
			set.Remove(run)
		}
	}
	if s.staging != 0 {
		set.Remove(wholeLane(s.staging))
	}
	return set
}

func wholeLane(lane segment.Lane) index.Run {
	return index.Run{First: lane.Start(), Next: lane.Limit()}
}

// stored returns the live messages, without any half-made copies of them.
func (s *state) stored() index.Set {
	live := s.live.Clone()
	if s.staging != 0 {
		live.Remove(wholeLane(s.staging))
	}
	return live
}

func (s *state) fate(id segment.MessageID) Fate {
	fate := Fate{Delivered: id < s.lane(id.Lane()).mark, Returns: s.returns[id]}
	fate.Reason, fate.Doomed = s.reasonOf(id)
	return fate
}
