package fsm

import (
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// SequenceStep is how far apart a source numbers its batches. The records of one take the numbers between.
const SequenceStep = 1 << 16

// maxSources bounds the publishers whose last batch is remembered.
const maxSources = 1024

// sources has the last batch from each publisher that sends its batches again after a failover.
type sources map[uint64]source

type source struct {
	// sequence and index are those of its last record.
	sequence, index uint64
	// refused is the sequence of its last batch that was not taken whole.
	refused uint64
}

// has reports whether the log already has this record.
func (s sources) has(publish segment.Publish) bool {
	last, known := s[publish.Source]
	return known && publish.Sequence <= last.sequence
}

// wasRefused reports whether this batch, or a later one, was not taken whole.
func (s sources) wasRefused(publish segment.Publish) bool {
	refused := s[publish.Source].refused
	return refused != 0 && publish.Sequence <= refused
}

func (s *sources) noteRecord(publish segment.Publish, index uint64) {
	s.put(publish.Source, source{publish.Sequence, index, (*s)[publish.Source].refused})
}

func (s *sources) noteRefusal(id, sequence uint64) {
	last := (*s)[id]
	last.refused = max(last.refused, sequence)
	if last.index == 0 {
		last.index = math.MaxUint64 // It has no record yet, and is not the oldest for that.
	}
	s.put(id, last)
}

// put forgets the source with the oldest record if there are too many.
func (s *sources) put(id uint64, last source) {
	if *s == nil {
		*s = sources{}
	}
	all := *s
	all[id] = last
	if len(all) <= maxSources {
		return
	}
	oldest := id
	for _, other := range slices.Sorted(maps.Keys(all)) {
		if all[other].index < all[oldest].index {
			oldest = other
		}
	}
	delete(all, oldest)
}
