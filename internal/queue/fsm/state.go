package fsm

import (
	"math"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// State is all that a queue knows durably. The zero value is an empty queue.
type State struct {
	// Alarm is the leader's note in a checkpoint. Entries do not change it, and copies need not agree on it.
	Alarm Alarm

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
	returns counts
	sources sources
	// expiring says that some live message may have a time to live.
	expiring bool
	// staging is a lane of copies that replace their originals all at once, or zero.
	staging segment.Lane

	// named has the messages of the command being applied. It is kept to save an allocation.
	named index.Set
}

// Alarm tells a queue that is closed when to wake.
type Alarm struct {
	// At is the next expiry, or zero if that is not known.
	At Time
	// InheritedTTL is the one that it was worked out for.
	InheritedTTL Limit
}

type laneState struct {
	// next is the next message's ID. Those below mark may have been delivered.
	next, mark segment.MessageID
}

// Fate is what the state says of a live message.
type Fate struct {
	// Delivered says that it may have been delivered before.
	Delivered bool
	Returns   uint32
	// Doomed says that it waits to be dead-lettered, for Reason.
	Doomed bool
	Reason Reason
}

// Apply takes a log's next record, and returns the messages that it adds to the queue.
// An entry that it does not understand is an error, and changes nothing.
func (s *State) Apply(r *segment.Record) (added index.Run, err error) {
	switch r.Kind {
	case segment.KindPublish:
		return s.applyPublish(r)
	case segment.KindCommand:
		return index.Run{}, s.applyCommand(r.Payload)
	}
	return index.Run{}, nil
}

func (s *State) applyPublish(r *segment.Record) (added index.Run, err error) {
	publish, err := r.Publish()
	if err != nil {
		return index.Run{}, err
	}
	run := index.Run{First: r.First, Next: r.First + segment.MessageID(r.Count)}
	s.live.Add(run)
	s.spend(run.Next)
	if r.Flags&segment.FlagExpiring != 0 {
		s.expiring = true
	}
	if publish.Source != 0 {
		s.sources.noteRecord(publish, r.Index)
	}
	if s.staging != 0 && r.First.Lane() == s.staging {
		return index.Run{}, nil
	}
	s.bytes = addBytes(s.bytes, uint64(publish.BodyBytes))
	return run, nil
}

// Expect counts as live the messages of a run whose records were lost to damage, so
// that reading them reports the loss. It leaves out those that the log has shown.
func (s *State) Expect(run index.Run) {
	s.live.Add(index.Run{First: max(run.First, s.NextID(run.First.Lane())), Next: run.Next})
	s.spend(run.Next)
}

// Retained returns the messages whose bytes must stay. The caller must not change the set.
func (s *State) Retained() *index.Set { return &s.live }

// Contents returns the live messages, without any half-made copies of them.
func (s *State) Contents() index.Set {
	contents := s.live.Clone()
	if s.staging != 0 {
		contents.Remove(wholeLane(s.staging))
	}
	return contents
}

// Size counts the live messages, and the bytes of their bodies.
func (s *State) Size() (messages uint64, bytes int64) { return s.live.Len(), s.bytes + s.doomedBytes }

// NextID is the one that a lane's next message gets.
func (s *State) NextID(lane segment.Lane) segment.MessageID { return s.lane(lane).next }

// Returns is how often a message has come back, in a queue that counts.
func (s *State) Returns(id segment.MessageID) uint32 { return s.returns.of(id) }

// Fate describes a live message.
func (s *State) Fate(id segment.MessageID) Fate {
	fate := Fate{Delivered: id < s.lane(id.Lane()).mark, Returns: s.returns.of(id)}
	fate.Reason, fate.Doomed = s.reasonOf(id)
	return fate
}

// IsResend reports whether the log already has the record that a source sends with this sequence.
func (s *State) IsResend(publish segment.Publish) bool { return s.sources.has(publish) }

// CopiesOf returns, by target, those of some messages that it has taken.
func (s *State) CopiesOf(ids *index.Set) map[segment.LogID]*index.Set {
	copies := map[segment.LogID]*index.Set{}
	for target, taken := range s.copied {
		copies[target] = new(ids.Common(taken))
	}
	return copies
}

// IdleUntil says until when a queue with this state and no clients has nothing to do.
func (s *State) IdleUntil(config *Config) Time {
	overflows := config.Overflow == DropHead && config.Exceeded(s.live.Len(), s.bytes)
	expires := s.live.Len() > 0 && (s.expiring || config.InheritedTTL.Set || config.Scheduled)
	switch {
	case overflows || s.doomedCount() > 0 || s.staging != 0:
		return 0
	case !expires:
		return Never
	case s.Alarm.InheritedTTL != config.InheritedTTL:
		return 0
	}
	return s.Alarm.At
}

// SkipDelivered makes sure that no ID is given out again which may have been
// delivered, although a crash has cut its record from the log.
func (s *State) SkipDelivered() {
	for _, lane := range s.lanes {
		s.spend(lane.mark)
	}
}

func (s *State) lane(lane segment.Lane) laneState {
	if found, ok := s.lanes[lane]; ok {
		return found
	}
	return laneState{lane.Start(), lane.Start()}
}

func (s *State) setLane(lane segment.Lane, to laneState) {
	if s.lanes == nil {
		s.lanes = map[segment.Lane]laneState{}
	}
	s.lanes[lane] = to
}

// spend makes sure that no ID below next is given out again.
func (s *State) spend(next segment.MessageID) {
	lane := s.lane(next.Lane())
	lane.next = max(lane.next, next)
	s.setLane(next.Lane(), lane)
}

func (s *State) settle(ids *index.Set) {
	s.live.RemoveSet(ids)
	s.revive(ids)
	s.forgetCopies(ids)
	s.returns.forget(ids)
}

func (s *State) doom(ids *index.Set, reason Reason) {
	live := ids.Common(&s.live)
	s.revive(&live)
	s.doomed[reason].AddSet(&live)
}

func (s *State) revive(ids *index.Set) {
	for reason := range s.doomed {
		s.doomed[reason].RemoveSet(ids)
	}
}

func (s *State) countReturn(ids *index.Set) { s.returns.increment(ids.Common(&s.live)) }

func (s *State) noteCopies(target segment.LogID, ids *index.Set) {
	live := ids.Common(&s.live)
	if live.Len() == 0 {
		return
	}
	if s.copied == nil {
		s.copied = map[segment.LogID]*index.Set{}
	}
	if s.copied[target] == nil {
		s.copied[target] = new(index.Set)
	}
	s.copied[target].AddSet(&live)
}

func (s *State) forgetCopies(ids *index.Set) {
	if len(s.copied) == 0 {
		return
	}
	for target, taken := range s.copied {
		taken.RemoveSet(ids)
		if taken.Len() == 0 {
			delete(s.copied, target)
		}
	}
}

func (s *State) isCopied(target segment.LogID, id segment.MessageID) bool {
	taken := s.copied[target]
	return taken != nil && taken.Contains(id)
}

func (s *State) isCopiedAnywhere(id segment.MessageID) bool {
	for _, taken := range s.copied {
		if taken.Contains(id) {
			return true
		}
	}
	return false
}

// reasonOf returns why a message is doomed, if it is.
func (s *State) reasonOf(id segment.MessageID) (Reason, bool) {
	for reason := range reasons {
		if s.doomed[reason].Contains(id) {
			return reason, true
		}
	}
	return 0, false
}

func (s *State) allDoomed() (all index.Set) {
	for reason := range s.doomed {
		all.AddSet(&s.doomed[reason])
	}
	return all
}

func (s *State) doomedCount() (count uint64) {
	for reason := range s.doomed {
		count += s.doomed[reason].Len()
	}
	return count
}

// resetEmptyTotals starts a total again from zero once it has no messages, as the size of a lost one is only an estimate.
func (s *State) resetEmptyTotals() {
	doomed := s.doomedCount()
	if doomed == 0 {
		s.doomedBytes = 0
	}
	if s.live.Len() == doomed {
		s.bytes = 0
	}
	if s.live.Len() == 0 {
		s.returns, s.expiring = nil, false
	}
}

func wholeLane(lane segment.Lane) index.Run {
	return index.Run{First: lane.Start(), Next: lane.Limit()}
}

func addBytes(total int64, more uint64) int64 {
	return total + int64(min(more, uint64(math.MaxInt64-total)))
}

func subtractBytes(total int64, less uint64) int64 { return total - int64(min(less, uint64(total))) }
