package fsm

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// MaxGroups bounds the keys that take turns. Later ones wait until some of those have no messages left.
	MaxGroups = 1 << 17
	// knownRuns is how many runs of messages the keys know of together, though each may have two.
	knownRuns = 1 << 18
	// sweepMessages bounds a sweep, so that each key that has run out gets one soon.
	sweepMessages = 1 << 17
)

// groups finds each key's next messages without an entry for every message. One scan goes
// through the lane, so that a new key is found however many messages lie before it. A key
// knows only of its first few, and when it has used those, a sweep reads on from where it
// stopped, for it and for all the others that stopped in the same stretch.
type groups struct {
	concurrency int
	// pending has the messages that have yet to pass the gate.
	pending index.Set
	byHash  map[uint64]*group
	// runs counts those that the keys know of.
	runs int
	// turns has the keys that could let a message pass, and starved those that need a sweep, both in order.
	turns, starved []*group

	// scanned is where the scan has got to. IsFull says that it waits for fewer keys.
	scanned segment.MessageID
	isFull  bool
	sweep   sweep
	// askedSweep says that the last question was the sweep's.
	askedSweep bool
}

// group is one key. That with a hash of zero stands for the messages that have none.
type group struct {
	hash uint64
	// known has its next messages, among which may be some that have gone.
	known []index.Run
	// If isBehind is set, the scan has passed over some more, from the ID resumeAt on. FullIn is the last sweep that it had no room in.
	resumeAt segment.MessageID
	fullIn   uint32

	inFlight, passed             int32
	isBehind, hasTurn, isStarved bool
}

// sweep is under way while it has a key.
type sweep struct {
	key       *group
	number    uint32
	start, at segment.MessageID
	read      int
}

func (gs *groups) isLimited(key *group) bool { return gs.concurrency > 0 && key.hash != 0 }

func (gs *groups) hasFreeSlot(key *group) bool {
	return !gs.isLimited(key) || int(key.inFlight) < gs.concurrency
}

func (gs *groups) setConcurrency(concurrency int) {
	if concurrency == gs.concurrency {
		return
	}
	gs.concurrency = concurrency
	for _, hash := range slices.Sorted(maps.Keys(gs.byHash)) {
		gs.review(gs.byHash[hash])
	}
}

// review follows each change of a key, and has it wait for what it needs.
func (gs *groups) review(key *group) {
	switch {
	case len(key.known) > 0:
		if !key.hasTurn && gs.hasFreeSlot(key) {
			key.hasTurn, gs.turns = true, append(gs.turns, key)
		}
	case key.isBehind:
		if !key.isStarved {
			key.isStarved, gs.starved = true, append(gs.starved, key)
		}
	case key.inFlight == 0:
		delete(gs.byHash, key.hash)
		// It waits for some room, or each new key would cost a question.
		gs.isFull = gs.isFull && len(gs.byHash) > MaxGroups-RoundMessages
	}
}

func (gs *groups) nextTurn() *group {
	key := gs.turns[0]
	gs.turns[0], gs.turns = nil, gs.turns[1:]
	key.hasTurn = false
	return key
}

// takeFirst takes a key's first pending messages, if it knows of any.
func (gs *groups) takeFirst(key *group, most uint64) (taken index.Run) {
	for len(key.known) > 0 && taken.Len() == 0 {
		first := &key.known[0]
		run, found := gs.pending.Seek(first.First)
		if found && run.First < first.Next {
			taken = firstOf(index.Run{First: run.First, Next: min(run.Next, first.Next)}, most)
			first.First = taken.Next
		}
		if taken.Len() == 0 || first.Len() == 0 {
			key.known = key.known[1:]
			gs.runs--
		}
	}
	if len(key.known) == 0 {
		key.known = nil
	}
	gs.pending.Remove(taken)
	return taken
}

// learn adds a key's next run, and reports whether it had room.
func (gs *groups) learn(key *group, run index.Run) bool {
	const least = 2
	switch count := len(key.known); {
	case count > 0 && key.known[count-1].Next == run.First:
		key.known[count-1].Next = run.Next
	case count >= least && (count*len(gs.byHash) >= knownRuns || gs.runs >= 2*knownRuns):
		return false
	default:
		key.known = append(key.known, run)
		gs.runs++
		gs.review(key)
	}
	return true
}

func (gs *groups) canScan() bool {
	last, found := gs.pending.Last()
	return found && last >= gs.scanned && !gs.isFull
}

func (gs *groups) isSearching() bool {
	return gs.canScan() || gs.sweep.key != nil || len(gs.starved) > 0
}

// ask has the scan and any sweep take turns.
func (gs *groups) ask(out *Effects) {
	for gs.sweep.key == nil && len(gs.starved) > 0 {
		key := gs.starved[0]
		gs.starved = gs.starved[1:]
		if key.isStarved = false; key.isBehind && len(key.known) == 0 {
			gs.sweep = sweep{key: key, number: gs.sweep.number + 1, start: key.resumeAt, at: key.resumeAt}
		}
	}
	canScan := gs.canScan()
	gs.askedSweep = gs.sweep.key != nil && (!canScan || !gs.askedSweep)
	if gs.askedSweep {
		out.Survey = Survey{&gs.pending, index.Run{First: gs.sweep.at, Next: gs.scanned}}
	} else if canScan {
		last, _ := gs.pending.Last()
		out.Survey = Survey{&gs.pending, index.Run{First: gs.scanned, Next: last + 1}}
	}
}

func (e *Surveyed) apply(m *Machine) {
	m.halt = e.Halt
	m.noteAnswer(len(e.Runs) == 0, e.Halt)
	if gs := &m.contents.gate.groups; gs.askedSweep {
		gs.takeSwept(e)
	} else {
		gs.takeScanned(e)
	}
}

func (gs *groups) takeScanned(e *Surveyed) {
	for _, found := range e.Runs {
		key := gs.byHash[found.Group]
		if key == nil {
			if gs.isFull = len(gs.byHash) >= MaxGroups; gs.isFull {
				gs.scanned = found.First
				return
			}
			key = &group{hash: found.Group}
			gs.byHash[found.Group] = key
		}
		if !key.isBehind && !gs.learn(key, found.Run) {
			key.isBehind, key.resumeAt = true, found.First
			key.fullIn = gs.sweep.number
		}
	}
	gs.scanned = e.Next
}

// follows reports whether the sweep has seen every message of a key that it has yet to learn of, as far as it has got.
func (s *sweep) follows(key *group) bool {
	return key.isBehind && key.resumeAt >= s.start && key.fullIn != s.number
}

func (gs *groups) takeSwept(e *Surveyed) {
	s := &gs.sweep
	for _, found := range e.Runs {
		key := gs.byHash[found.Group]
		if key == nil || !s.follows(key) || found.Next <= key.resumeAt {
			continue
		}
		run := index.Run{First: max(found.First, key.resumeAt), Next: found.Next}
		if key.resumeAt = run.Next; !gs.learn(key, run) {
			key.resumeAt, key.fullIn = run.First, s.number
		}
	}
	s.at, s.read = e.Next, s.read+len(e.Runs)
	if s.at >= gs.scanned || s.read >= sweepMessages || !s.follows(s.key) {
		gs.endSweep()
	}
}

func (gs *groups) endSweep() {
	s := &gs.sweep
	for _, key := range gs.byHash {
		if !s.follows(key) {
			continue
		}
		key.resumeAt = max(key.resumeAt, s.at)
		if key.isBehind = key.resumeAt < gs.scanned; !key.isBehind && len(key.known) == 0 {
			gs.review(key) // That can only delete it, so the map's order is no matter.
		}
	}
	if s.key.isBehind {
		gs.review(s.key)
	}
	s.key = nil
}
