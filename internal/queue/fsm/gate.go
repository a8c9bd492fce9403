package fsm

import (
	"math"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// maxSlots bounds the messages in flight whose keys a queue keeps track of.
const maxSlots = 1 << 18

// gate has the keys of lane 0 take turns. A message waits before it, while it counts as ready,
// until its key has a turn and a free slot. It then keeps that slot, wherever it goes meanwhile,
// until its end will survive a crash. The methods that note what has happened may be called on nil.
type gate struct {
	groups
	// open has the messages that have passed and are ready, and perhaps some that no longer are.
	open index.Set
	// unsent has those that have passed and certainly never been delivered, though later ones have.
	unsent index.Set
	// inherited is the delivery mark of whoever served the queue before.
	inherited segment.MessageID

	slots   map[segment.MessageID]*group
	holders index.Set
	// freeing has the slots of messages that have gone, oldest first. Turn counts the times that a step has asked about some.
	freeing []freedSlot
	turn    uint64
}

type freedSlot struct {
	group *group
	turn  uint64
}

// configureGate follows the configuration. A gate that is new knows nothing of the messages that consumers hold.
func (c *contents) configureGate() {
	keys := &c.config.Keys
	switch {
	case !keys.Group.IsSet():
		c.gate = nil
	case c.gate == nil:
		g := &gate{inherited: c.state.lane(0).mark, slots: map[segment.MessageID]*group{}}
		g.groups = groups{concurrency: keys.Concurrency, byHash: map[uint64]*group{}}
		for _, mayCome := range []*index.Set{&c.ready, &c.retries.waiting, &c.backingOff, &c.state.doomed[DefaultLimit]} {
			g.pending.AddSet(new(mayCome.Part(wholeLane(0))))
		}
		c.gate = g
	default:
		c.gate.setConcurrency(keys.Concurrency)
	}
}

// offerable returns some messages that have passed and are ready. If there are none, it lets up to so many pass.
func (g *gate) offerable(wanted int, c *contents, out *Effects) *index.Set {
	for g.open.Len() > 0 {
		first := g.open.Take(0, RoundMessages)
		ready := first.Common(&c.ready)
		if ready.Len() < first.Len() {
			g.open.RemoveSet(&first)
			g.open.AddSet(&ready)
		}
		if ready.Len() > 0 {
			return &ready
		}
	}
	for turns := 0; g.open.Len() < uint64(wanted) && g.hasTurns(); turns++ {
		if turns == 2*RoundMessages {
			out.wakeBy(c.now) // Those that passed were not ready, and others must have the lock.
			break
		}
		g.takeTurn(uint64(wanted)-g.open.Len(), &c.ready)
	}
	return new(g.open.Clone())
}

func (g *gate) hasTurns() bool { return len(g.turns) > 0 && len(g.slots) < maxSlots }

// takeTurn lets the next key's first message pass or, if no other key waits, up to so many.
func (g *gate) takeTurn(most uint64, ready *index.Set) {
	key := g.nextTurn()
	defer g.review(key)
	if !g.hasFreeSlot(key) {
		return
	}
	isLimited := g.isLimited(key)
	if isLimited || len(g.turns) > 0 {
		most = 1
	}
	run := g.takeFirst(key, most)
	if run.Len() == 0 {
		return
	}
	// A key's later messages wait for its earlier ones' ends, so only its first few can have been delivered before.
	if run.First >= g.inherited || isLimited && int(key.passed) >= g.concurrency {
		g.unsent.Add(run)
	}
	for part := range ready.Within(run) {
		g.open.Add(part)
	}
	if isLimited {
		key.inFlight++
		key.passed = min(key.passed+1, math.MaxInt32-1)
		g.slots[run.First] = key
		g.holders.Add(run)
	}
}

// mayOpen reports whether some message may pass with no help from a consumer or a clock.
func (g *gate) mayOpen() bool {
	return g.open.Len() > 0 || g.hasTurns() || len(g.freeing) > 0 || g.isSearching()
}

func (g *gate) noteReady(ids *index.Set) {
	if g != nil {
		passed := ids.Part(wholeLane(0))
		passed.RemoveSet(new(passed.Common(&g.pending)))
		g.open.AddSet(&passed)
	}
}

func (g *gate) noteDelivered(run index.Run) {
	if g != nil {
		g.open.Remove(run)
		g.unsent.Remove(run)
	}
}

func (g *gate) noteGone(ids *index.Set) {
	if g == nil {
		return
	}
	g.pending.RemoveSet(ids)
	g.unsent.RemoveSet(ids)
	g.open.RemoveSet(ids)
	holders := ids.Common(&g.holders)
	g.holders.RemoveSet(&holders)
	for id := range holders.IDs() {
		g.freeing = append(g.freeing, freedSlot{g.slots[id], g.turn + 1})
		delete(g.slots, id)
	}
}

// awaitRecorded ends a step.
func (g *gate) awaitRecorded(out *Effects) {
	if g != nil && len(g.freeing) > 0 && g.freeing[len(g.freeing)-1].turn > g.turn {
		g.turn++
		out.AwaitRecorded = g.turn
	}
}

func (e *Recorded) apply(m *Machine) {
	g := m.contents.gate
	for g != nil && len(g.freeing) > 0 && g.freeing[0].turn <= e.Turn {
		key := g.freeing[0].group
		g.freeing = g.freeing[1:]
		key.inFlight--
		g.review(key)
	}
}

// splitUnsent returns the start of a run below the delivery mark, as far as its messages all may or may not have been delivered.
func (g *gate) splitUnsent(run index.Run) (start index.Run, redelivered bool) {
	if g == nil {
		return run, true
	}
	unsent, found := g.unsent.Seek(run.First)
	switch {
	case !found:
		return run, true
	case unsent.First == run.First:
		return index.Run{First: run.First, Next: min(run.Next, unsent.Next)}, false
	}
	return index.Run{First: run.First, Next: min(run.Next, unsent.First)}, true
}

func (g *gate) isUnsent(id segment.MessageID) bool {
	return g != nil && (g.unsent.Contains(id) || id >= g.inherited && g.pending.Contains(id))
}
