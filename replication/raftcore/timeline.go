package raftcore

import (
	"math/rand/v2"
	"slices"
)

// Raft takes two entries with one index and term for the same entry. A node that is restored from an
// older copy can break that, by helping to elect a second leader in a term that it has forgotten.
// So a term is a count of elections followed by random bits, and no two elections share one.
const randomTermBits = 24

// NextTerm returns a term of its own for the election after the one in a term.
func NextTerm(term uint64) uint64 {
	random := 1 + rand.Uint64N(1<<randomTermBits-1)
	return (Elections(term)+1)<<randomTermBits | random
}

// IsUnique reports whether a term came from NextTerm. Those of storage format 1 are plain counts.
func IsUnique(term uint64) bool { return term>>randomTermBits > 0 }

// Elections is a term as operators see it: a count that rises with each election.
func Elections(term uint64) uint64 {
	if IsUnique(term) {
		return term >> randomTermBits
	}
	return term
}

// MaxEpochs is how many terms a Timeline goes back.
const MaxEpochs = 256

// Epoch is the entries of one term, which come after an index.
type Epoch struct{ Term, After uint64 }

// Timeline says which term each of a log's entries is from, also those that a snapshot has replaced.
type Timeline struct {
	Epochs []Epoch
	Last   uint64
}

// end is the last index of an epoch.
func (t Timeline) end(epoch int) uint64 {
	if epoch+1 < len(t.Epochs) {
		return t.Epochs[epoch+1].After
	}
	return t.Last
}

// LastTerm is zero for an empty timeline.
func (t Timeline) LastTerm() uint64 {
	if len(t.Epochs) == 0 {
		return 0
	}
	return t.Epochs[len(t.Epochs)-1].Term
}

// SharedWith returns the last index up to which a follower's log, committed up to an
// index, is the leader's. It is not known if the leader's timeline does not go back that far.
func (t Timeline) SharedWith(leader Timeline, committed uint64) (index uint64, known bool) {
	for i, own := range slices.Backward(t.Epochs) {
		at := slices.IndexFunc(leader.Epochs, func(e Epoch) bool { return e.Term == own.Term })
		if at >= 0 {
			return min(t.end(i), leader.end(at)), true
		}
	}
	if len(leader.Epochs) == 0 {
		return 0, false
	}
	oldest := leader.Epochs[0]
	mayGoFurtherBack := len(leader.Epochs) >= MaxEpochs || !IsUnique(oldest.Term)
	return 0, !mayGoFurtherBack || committed > oldest.After
}
