package fsm

import (
	"cmp"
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
	doomed      doomedSets
	doomedBytes int64
	sparse      sparse
	lanes       map[segment.Lane]laneState
	// returns counts how often a message came back, in a queue that counts.
	returns counts
	sources sources
	// expiring says that some live message may have a time to live.
	expiring bool
	// staging is a lane of copies that replace their originals all at once, or zero.
	staging segment.Lane

	// delayedBytes is the part of bytes that is not due. It is an estimate once some of that has been cancelled.
	delayedBytes int64
	postponed    postponements
	keys         keyState
	tentative    tentative

	// retained is nil while only the live messages are. Otherwise it has those, the history and the keys.
	retained *index.Set
	// history is nil while it is empty, and stream unless the log is a stream's.
	history *history
	stream  *stream
	// erased has the messages that an operator has taken out of the history for good.
	erased index.Set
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

// Fate is what the state says of a retained message.
type Fate struct {
	// Delivered says that it may have been delivered before.
	Delivered bool
	Returns   uint32
	// Doomed says that it waits to be dead-lettered, for Reason.
	Doomed bool
	Reason Reason
	// RetryAt, unless zero, is when its back-off ends.
	RetryAt Time
	// Left is set, and the rest is not, for one in the history. State.Departures gives it.
	Left Departure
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
	lane := r.First.Lane()
	isStaged := s.staging != 0 && lane == s.staging
	if lane == KeyLane && !isStaged {
		s.addKeys(run)
		return index.Run{}, nil
	}
	defer s.complete(r)
	s.addLive(run)
	if s.stream != nil {
		s.stream.noteRecord(r, publish.BodyBytes)
	}
	if r.Flags&segment.FlagExpiring != 0 {
		s.expiring = true
	}
	if publish.Source != 0 {
		s.sources.noteRecord(publish, r.Index)
	}
	if isStaged {
		return index.Run{}, nil
	}
	if lane == DelayLane {
		s.delayedBytes = addBytes(s.delayedBytes, uint64(publish.BodyBytes))
	}
	s.bytes = addBytes(s.bytes, uint64(publish.BodyBytes))
	return run, nil
}

// Expect counts as live the messages of a run whose records were lost to damage, so
// that reading them reports the loss. It leaves out those that the log has shown.
func (s *State) Expect(run index.Run) {
	s.addLive(index.Run{First: max(run.First, s.NextID(run.First.Lane())), Next: run.Next})
}

func (s *State) addLive(run index.Run) {
	if s.retained != nil && run.First < s.NextID(run.First.Lane()) {
		s.forget(new(s.retained.Part(run)), false) // No leader gives an ID out twice, but a snapshot must restore whatever the log has.
	}
	s.live.Add(run)
	if s.retained != nil {
		s.retained.Add(run)
	}
	s.spend(run.Next)
}

// Retained returns the messages whose bytes must stay. The caller must not change the set.
func (s *State) Retained() *index.Set { return cmp.Or(s.retained, &s.live) }

// retainMore returns the retained set, for the caller to add what is not live.
func (s *State) retainMore() *index.Set {
	if s.retained == nil {
		s.retained = new(s.live.Clone())
	}
	return s.retained
}

// Unsettled returns the live ones among them.
func (s *State) Unsettled() *index.Set { return &s.live }

// Erased returns the messages whose bytes must not stay.
func (s *State) Erased() *index.Set { return &s.erased }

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

// Status is that of a queue with no machine, in which every live message counts as ready.
func (s *State) Status() Status {
	messages, bytes := s.Size()
	status := Status{Ready: int(messages), ReadyBytes: bytes, Keys: int(s.keys.ids.Len())}
	if s.history != nil {
		status.History, status.HistoryBytes = int(s.history.count), s.history.bytes
	}
	if s.stream != nil {
		status.Offsets, status.Segments = s.Offsets(), len(s.stream.segments)
	}
	return status
}

// NextID is the one that a lane's next message gets.
func (s *State) NextID(lane segment.Lane) segment.MessageID { return s.lane(lane).next }

// Returns is how often a message has come back, in a queue that counts.
func (s *State) Returns(id segment.MessageID) uint32 { return s.returns.of(id) }

// Fate describes a live message.
func (s *State) Fate(id segment.MessageID) Fate {
	fate := Fate{Delivered: id < s.lane(id.Lane()).mark, Returns: s.returns.of(id), RetryAt: s.postponed.dueOf(id)}
	fate.Reason, fate.Doomed = s.doomed.reasonOf(id)
	return fate
}

// IsResend reports whether the log already has the record that a source sends with this sequence.
func (s *State) IsResend(publish segment.Publish) bool { return s.sources.has(publish) }

// CopiesOf returns, by target, those of some messages that it has taken.
func (s *State) CopiesOf(ids *index.Set) map[segment.LogID]*index.Set {
	copies := map[segment.LogID]*index.Set{}
	for target, taken := range s.sparse.copied {
		copies[target] = new(ids.Common(taken))
	}
	return copies
}

// IdleUntil says until when a queue with this state and no clients has nothing to do.
func (s *State) IdleUntil(config *Config) Time {
	if config.IsStream() {
		return retainsUntil(s, config)
	}
	return min(retainsUntil(s, config), liveUntil(s, config))
}

func liveUntil(s *State, config *Config) Time {
	overflows := config.Overflow == DropHead && config.Exceeded(s.live.Len(), s.bytes)
	expires := s.live.Len() > 0 && (s.expiring || config.InheritedTTL.Set || config.Scheduled)
	waits := s.postponed.all.Len() > 0 || !config.Scheduled && s.live.CountWithin(delayLanes) > 0
	switch {
	case overflows || waits || s.doomed.count() > 0 || s.staging != 0:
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
	s.doomed.remove(ids)
	s.sparse.forget(ids)
	s.returns.forget(ids)
	s.postponed.remove(ids)
	if s.stream != nil {
		s.stream.dropEmpty(&s.live)
	}
}

func (s *State) doom(ids *index.Set, reason Reason) {
	live := ids.Common(&s.live)
	s.doomed.remove(&live)
	s.postponed.remove(&live)
	s.doomed[reason].AddSet(&live)
}

func (s *State) countReturn(ids *index.Set) { s.returns.increment(ids.Common(&s.live)) }

// resetEmptyTotals starts a total again from zero once it has no messages, as the size of a lost one is only an estimate.
func (s *State) resetEmptyTotals() {
	doomed := s.doomed.count()
	if doomed == 0 {
		s.doomedBytes = 0
	}
	if s.live.Len() == doomed {
		s.bytes = 0
	}
	if s.delayedBytes > 0 && s.live.CountWithin(delayLanes) == 0 {
		s.delayedBytes = 0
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
