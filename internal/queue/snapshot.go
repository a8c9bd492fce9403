package queue

import (
	"errors"
	"maps"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// A snapshot is a series of sections: a tag, a length, and that many bytes.
// Unknown tags are skipped, so that a later release can add some.
const (
	tagLive = iota + 1
	tagTotals
	tagLane
	tagReturns
	tagSource
	tagAlarm
	// These two are a replica's own, and no part of the state that its group agrees on.
	tagLogState
	tagMissing
	tagCopied
	tagDoomed = 16 // Plus the reason.
)

var errBadSnapshot = errors.New("malformed queue state")

// alarm tells a queue that is closed when to wake. It is the owner's note in a
// checkpoint, and no part of the machine's state.
type alarm struct {
	// at is the next expiry in Unix milliseconds, or zero if unknown.
	at int64
	// ttl is the inherited time to live that it was worked out for, plus one.
	ttl int64
}

func appendSection(dst []byte, tag uint64, content []byte) []byte {
	return field.AppendBytes(field.AppendNumbers(dst, tag), content)
}

func (s *state) snapshot(wake alarm) []byte {
	raw := appendSection(nil, tagLive, s.live.AppendTo(nil))
	raw = appendSection(raw, tagTotals, field.AppendNumbers(nil, uint64(s.bytes), field.Flag(s.expiring), uint64(s.staging), uint64(s.doomedBytes)))
	for _, lane := range slices.Sorted(maps.Keys(s.lanes)) {
		raw = appendSection(raw, tagLane, field.AppendNumbers(nil, uint64(s.lanes[lane].next), uint64(s.lanes[lane].mark)))
	}
	var returns []byte
	for _, id := range slices.Sorted(maps.Keys(s.returns)) {
		returns = field.AppendNumbers(returns, uint64(id), uint64(s.returns[id]))
	}
	raw = appendSection(raw, tagReturns, returns)
	for _, source := range slices.Sorted(maps.Keys(s.sources)) {
		raw = appendSection(raw, tagSource, field.AppendNumbers(nil, source, s.sources[source].sequence, s.sources[source].index, s.sources[source].refused))
	}
	for reason := range s.doomed {
		if s.doomed[reason].Len() > 0 {
			raw = appendSection(raw, tagDoomed+uint64(reason), s.doomed[reason].AppendTo(nil))
		}
	}
	for _, target := range slices.SortedFunc(maps.Keys(s.copied), segment.LogID.Compare) {
		raw = appendSection(raw, tagCopied, s.copied[target].AppendTo(field.AppendBytes(nil, target[:])))
	}
	return appendSection(raw, tagAlarm, field.AppendNumbers(nil, uint64(wake.at), uint64(wake.ttl)))
}

func restore(raw []byte) (s state, wake alarm, err error) {
	sections := field.Reader{Rest: raw}
	for len(sections.Rest) > 0 {
		tag := sections.Number()
		d := field.Reader{Rest: sections.Bytes()}
		switch {
		case tag == tagLive:
			err = index.DecodeRuns(d.Rest, s.live.Add)
		case tag >= tagDoomed && tag < tagDoomed+uint64(reasons):
			err = index.DecodeRuns(d.Rest, func(run index.Run) { s.doom(run, Reason(tag-tagDoomed)) })
		case tag == tagTotals:
			s.bytes, s.expiring, s.staging = max(0, int64(d.Number())), d.Flag(), segment.Lane(d.Number())
			if d.More() {
				s.doomedBytes = max(0, int64(d.Number()))
			}
		case tag == tagCopied:
			var target segment.LogID
			copy(target[:], d.Bytes())
			err = index.DecodeRuns(d.Rest, func(run index.Run) { s.noteCopies(target, run) })
		case tag == tagLane:
			lane := laneState{segment.MessageID(d.Number()), segment.MessageID(d.Number())}
			s.setLane(lane.next.Lane(), lane)
		case tag == tagReturns && len(d.Rest) > 0:
			for s.returns = map[segment.MessageID]uint32{}; len(d.Rest) > 0; {
				id := segment.MessageID(d.Number())
				s.returns[id] = uint32(d.Number())
			}
		case tag == tagSource:
			source, last := d.Number(), sourceState{sequence: d.Number(), index: d.Number()}
			if d.More() {
				last.refused = d.Number()
			}
			s.noteSource(source, last)
		case tag == tagAlarm:
			wake = alarm{int64(d.Number()), int64(d.Number())}
		}
		if err != nil || d.Err() != nil || sections.Err() != nil {
			return state{}, alarm{}, errBadSnapshot
		}
	}
	return s, wake, nil
}

// findSection returns the content of a snapshot's section, if it has one.
func findSection(raw []byte, wanted uint64) ([]byte, bool) {
	for sections := (field.Reader{Rest: raw}); sections.More(); {
		if tag, content := sections.Number(), sections.Bytes(); tag == wanted {
			return content, true
		}
	}
	return nil, false
}
