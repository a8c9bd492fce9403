package fsm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// A snapshot is a series of sections. Tags 7 and 8 are the log's own.
const (
	tagLive   = 1
	tagTotals = 2
	tagLane   = 3
	// tagReturnPairs is how version 1 has the returns.
	tagReturnPairs = 4
	tagSource      = 5
	tagAlarm       = 6
	tagCopied      = 9
	tagReturns     = 10
	// tagReturnsExcept gives the returns by the live messages that lack them, so that a backlog's holes are written once.
	tagReturnsExcept = 11
	tagPeriod        = 12
	tagRecentPeriod  = 13
	tagEnding        = 14
	tagErased        = 15
	tagDoomed        = 16 // Plus the reason.
	tagStream        = 32
	tagPosition      = 33
	tagPostponed     = 34
	tagDelayed       = 35
	tagKeys          = 36
	tagTentative     = 37
	tagProducer      = 38
	// tagNextProducer is a tentative one.
	tagNextProducer = 39
	tagAnnotations  = 40
)

// Snapshot encodes the state.
func (s *State) Snapshot() (raw []byte) {
	numbers := func(tag uint64, values ...uint64) {
		raw = field.AppendSection(raw, tag, field.AppendNumbers(nil, values...))
	}
	set := func(tag uint64, prefix []byte, members *index.Set) {
		start := len(raw)
		raw = members.AppendTo(append(raw, prefix...))
		raw = slices.Insert(raw, start, field.AppendNumbers(nil, tag, uint64(len(raw)-start))...)
	}

	// A backlog with holes takes megabytes, which are not to be copied to make room.
	raw = make([]byte, 0, s.live.BitmapBytes()*17/16)
	set(tagLive, nil, &s.live)
	numbers(tagTotals, uint64(s.bytes), field.Flag(s.expiring), uint64(s.staging), uint64(s.doomedBytes))
	for _, lane := range slices.Sorted(maps.Keys(s.lanes)) {
		numbers(tagLane, uint64(s.lanes[lane].next), uint64(s.lanes[lane].mark))
	}
	for bit := range s.returns {
		with := &s.returns[bit]
		hull := with.Hull()
		if without, isShorter := liveWithout(&s.live, with, hull); isShorter {
			set(tagReturnsExcept, field.AppendNumbers(nil, uint64(bit), uint64(hull.First), uint64(hull.Next)), &without)
		} else if with.Len() > 0 {
			set(tagReturns, field.AppendNumbers(nil, uint64(bit)), with)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.sources)) {
		numbers(tagSource, id, s.sources[id].sequence, s.sources[id].index, s.sources[id].refused)
	}
	for reason := range s.doomed {
		if s.doomed[reason].Len() > 0 {
			set(tagDoomed+uint64(reason), nil, &s.doomed[reason])
		}
	}
	for _, target := range slices.SortedFunc(maps.Keys(s.sparse.copied), segment.LogID.Compare) {
		set(tagCopied, field.AppendBytes(nil, target[:]), s.sparse.copied[target])
	}
	if s.history != nil {
		raw = s.history.appendSections(raw)
	}
	if s.erased.Len() > 0 {
		set(tagErased, nil, &s.erased)
	}
	if s.stream != nil {
		raw = s.stream.appendSections(raw)
	}
	for i := range s.postponed.byDue {
		one := &s.postponed.byDue[i]
		set(tagPostponed, field.AppendNumbers(nil, uint64(one.until), uint64(one.since)), &one.ids)
	}
	if s.delayedBytes > 0 {
		numbers(tagDelayed, uint64(s.delayedBytes))
	}
	if s.keys.ids.Len() > 0 {
		set(tagKeys, nil, &s.keys.ids)
	}
	if t := &s.tentative; !t.isEmpty() {
		set(tagTentative, field.AppendNumbers(nil, uint64(t.keys.First), uint64(t.keys.Next), uint64(t.bytes)), &t.originals)
	}
	if t := &s.tentative; t.producer != "" {
		raw = appendProducer(raw, tagNextProducer, t.producer, producer{mark: t.mark})
	}
	for _, id := range slices.Sorted(maps.Keys(s.sparse.annotations)) {
		raw = field.AppendSection(raw, tagAnnotations, append(field.AppendNumbers(nil, uint64(id)), s.sparse.annotations[id]...))
	}
	var ttlPlusOne uint64
	if ttl := s.Alarm.InheritedTTL; ttl.Set {
		ttlPlusOne = uint64(ttl.Value) + 1
	}
	numbers(tagAlarm, uint64(s.Alarm.At), ttlPlusOne)
	return raw
}

// liveWithout returns the live messages within a run that a set lacks, if they are the fewer and so describe it.
func liveWithout(all, with *index.Set, within index.Run) (without index.Set, isShorter bool) {
	live := all.CountWithin(within)
	if 2*with.Len() <= live {
		return without, false
	}
	without = all.Part(within)
	without.RemoveSet(with)
	return without, without.Len()+with.Len() == live
}

// Restore replaces the state with one that Snapshot returned. After an error it is unchanged.
func (s *State) Restore(raw []byte) error {
	var restored State
	for sections := (field.Reader{Rest: raw}); sections.More(); {
		tag := sections.Number()
		content := field.Reader{Rest: sections.Bytes()}
		if err := restored.restoreSection(tag, &content); err != nil {
			return fmt.Errorf("section %d of the queue's state: %w", tag, err)
		}
		if content.Err() != nil || sections.Err() != nil {
			return fmt.Errorf("section %d of the queue's state: %w", tag, field.ErrMalformed)
		}
	}
	if !restoreRetained(&restored) {
		return fmt.Errorf("the queue's history or keys: %w", field.ErrMalformed)
	}
	*s = restored
	return nil
}

// restoreRetained works out the retained set, and reports whether the sections agree.
func restoreRetained(s *State) bool {
	s.keys.synced, s.keys.probeNext = s.NextID(KeyLane), s.NextID(KeyLane)
	count := s.live.Len() + s.keys.ids.Len()
	if s.keys.ids.Len() > 0 {
		s.retainMore().AddSet(&s.keys.ids)
	}
	if h := s.history; h != nil {
		for how := range h.byEnding {
			s.retainMore().AddSet(&h.byEnding[how])
		}
		count += h.count
	}
	return s.Retained().Len() == count && (s.history == nil || s.history.count > 0)
}

func (s *State) restoreSection(tag uint64, d *field.Reader) error {
	switch tag {
	case tagLive:
		return s.live.Decode(d.Rest)
	case tagTotals:
		s.bytes = max(0, int64(d.Number()))
		s.expiring = d.Flag()
		s.staging = segment.Lane(d.Number())
		if d.More() {
			s.doomedBytes = max(0, int64(d.Number()))
		}
	case tagLane:
		lane := laneState{next: segment.MessageID(d.Number()), mark: segment.MessageID(d.Number())}
		s.setLane(lane.next.Lane(), lane)
	case tagReturns:
		bit := d.Number()
		if bit >= countBits {
			return field.ErrMalformed
		}
		return s.returns.withBit(int(bit)).Decode(d.Rest)
	case tagReturnsExcept:
		return restoreReturnsExcept(s, d)
	case tagReturnPairs:
		for d.More() {
			id := segment.MessageID(d.Number())
			s.returns.put(id, uint32(d.Number()))
		}
	case tagSource:
		id := d.Number()
		last := source{sequence: d.Number(), index: d.Number()}
		if d.More() {
			last.refused = d.Number()
		}
		s.sources.put(id, last)
	case tagAlarm:
		s.Alarm = Alarm{At: Time(d.Number())}
		if ttlPlusOne := d.Number(); ttlPlusOne != 0 {
			s.Alarm.InheritedTTL = Limit{Value: int64(ttlPlusOne - 1), Set: true}
		}
	case tagPeriod, tagRecentPeriod, tagEnding:
		return restoreHistory(s, tag, d)
	case tagErased:
		return s.erased.Decode(d.Rest)
	case tagStream:
		return s.asStream().restoreSegments(d)
	case tagPosition:
		next := segment.MessageID(d.Number())
		s.asStream().positions[string(d.Rest)] = next
	case tagProducer:
		s.asStream().producers.put(readProducer(d))
	case tagNextProducer:
		name, next := readProducer(d)
		s.tentative.producer, s.tentative.mark = name, next.mark
	case tagAnnotations:
		id := segment.MessageID(d.Number())
		s.sparse.annotate(id, string(d.Rest))
	case tagPostponed:
		var ids index.Set
		until, since := Time(d.Number()), Time(d.Number())
		err := ids.Decode(d.Rest)
		s.postponed.add(&ids, until, since)
		return err
	case tagDelayed:
		s.delayedBytes = max(0, int64(d.Number()))
	case tagKeys:
		return s.keys.ids.Decode(d.Rest)
	case tagTentative:
		s.tentative.keys = index.Run{First: segment.MessageID(d.Number()), Next: segment.MessageID(d.Number())}
		s.tentative.bytes = max(0, int64(d.Number()))
		return s.tentative.originals.Decode(d.Rest)
	case tagCopied:
		var target segment.LogID
		copy(target[:], d.Bytes())
		var taken index.Set
		err := taken.Decode(d.Rest)
		s.sparse.copied.note(target, taken.Common(&s.live))
		return err
	default:
		if tag < tagDoomed || tag >= tagDoomed+uint64(reasons) {
			return errors.New("unknown section")
		}
		var doomed index.Set
		err := doomed.Decode(d.Rest)
		s.doom(&doomed, Reason(tag-tagDoomed))
		return err
	}
	return nil
}

func restoreReturnsExcept(s *State, d *field.Reader) error {
	bit, within := d.Number(), index.Run{First: segment.MessageID(d.Number()), Next: segment.MessageID(d.Number())}
	var without index.Set
	if err := without.Decode(d.Rest); err != nil || bit >= countBits {
		return field.ErrMalformed
	}
	with := s.returns.withBit(int(bit))
	*with = s.live.Part(within)
	with.RemoveSet(&without)
	return nil
}
