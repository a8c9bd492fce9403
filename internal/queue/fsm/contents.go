package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// contents says where each live message that is not doomed is: ready, held, retrying, delayed, or dying.
type contents struct {
	state  *State
	config Config

	ready index.Set
	// held counts the messages that consumers and operators have.
	held      int
	heldBytes int64
	retries   retries
	// backingOff messages have come back, and delayed ones are not due yet.
	backingOff, delayed index.Set
	// gate is nil unless keys take turns.
	gate  *gate
	dying dying
	// now is the step's time.
	now Time
	// loggedBytes have left by this step's commands, which the state has yet to see.
	loggedBytes int64

	// heads remembers each lane's first message, to save asking about it at every step.
	heads map[segment.Lane]Head
	// arrivedBy has the lanes in which a stamp from the future has been seen.
	arrivedBy map[segment.Lane]arrivalBound
	// seen is what is left of this step's Inspected.
	seen []Head
}

// tally is a set of messages and their bodies' size.
type tally struct {
	ids   index.Set
	bytes int64
}

func (t *tally) add(run index.Run, bytes int64) {
	t.ids.Add(run)
	t.bytes += bytes
}

func (t *tally) addOne(h Held) { t.add(index.One(h.ID), int64(h.Size)) }

func (t *tally) addSet(ids *index.Set, bytes int64) {
	if ids.Len() > 0 {
		t.ids.AddSet(ids)
		t.bytes += bytes
	}
}

func (t *tally) clear() {
	t.ids.Clear()
	t.bytes = 0
}

// dying collects the messages whose ends have yet to be logged.
type dying struct {
	// settled has a tally for each ending that the queue has needed.
	settled []*endedTally
	doomed  [reasons]tally
	// dropped counts those of the settled messages that died with no dead-letter exchange.
	dropped [reasons]uint64
}

type endedTally struct {
	tally
	how Ending
}

// ending returns the tally of the messages that are settled in one way.
func (c *contents) ending(how Ending) *tally {
	if !c.config.KeepsHistory() {
		how = NotKept
	}
	for _, t := range c.dying.settled {
		if t.how == how {
			return &t.tally
		}
	}
	added := &endedTally{how: how}
	c.dying.settled = append(c.dying.settled, added)
	return &added.tally
}

// settleDoomed logs the end of doomed messages. Those that cannot be read do not go in the history.
func (c *contents) settleDoomed(ended *tally, readable bool, out *Effects) {
	if ended.ids.Len() == 0 {
		return
	}
	settle := command{op: opForwarded, first: uint64(ended.bytes)}
	if readable && c.config.KeepsHistory() {
		settle.second = uint64(c.now)
	}
	out.Commands.add(settle, &ended.ids)
	c.gate.noteGone(&ended.ids)
}

func (d *dying) bytes() (total int64) {
	for _, t := range d.settled {
		total += t.bytes
	}
	for reason := range d.doomed {
		total += d.doomed[reason].bytes
	}
	return total
}

func (c *contents) beginStep(now Time) { c.now, c.loggedBytes = now, 0 }

// queued counts the messages that are ready or retrying, and queuedBytes their bodies.
func (c *contents) queued() uint64 {
	return c.ready.Len() + c.retries.waiting.Len() + c.backingOff.Len()
}

func (c *contents) queuedBytes() int64 {
	return max(0, c.state.bytes-c.state.delayedBytes-c.loggedBytes-c.dying.bytes()-c.heldBytes)
}

// kill dead-letters or drops a message that no consumer holds.
func (c *contents) kill(h Held, reason Reason) {
	c.take(h.ID)
	if c.gate != nil {
		c.gate.pending.Remove(index.One(h.ID))
	}
	if c.config.DeadLetters {
		c.dying.doomed[reason].addOne(h)
		return
	}
	c.ending(reason.ending()).addOne(h)
	c.dying.dropped[reason]++
}

// flush logs the dying messages, and passes the doomed ones to the outbox.
func (c *contents) flush(to *outbox, out *Effects) {
	for _, t := range c.dying.settled {
		c.flushTally(&t.tally, kept(t.bytes, t.how, c.now), out)
	}
	for reason := range reasons {
		if t := &c.dying.doomed[reason]; t.ids.Len() > 0 {
			to.fresh.AddSet(&t.ids)
			c.flushTally(t, doomed(t.bytes, reason), out)
		}
		out.count(reason.Dropped(), c.dying.dropped[reason])
		c.dying.dropped[reason] = 0
	}
}

func (c *contents) flushTally(t *tally, as command, out *Effects) {
	if t.ids.Len() == 0 {
		return
	}
	out.Commands.add(as, &t.ids)
	c.loggedBytes += t.bytes
	c.retries.noteGone(&t.ids)
	// One that the default limit dooms may come back, so its key waits until it has left.
	if t != &c.dying.doomed[DefaultLimit] {
		c.gate.noteGone(&t.ids)
	}
	t.clear()
}

// highest returns the first run of ready messages of the highest priority.
func (c *contents) highest() (index.Run, bool) {
	run, found := c.lastLane()
	if !c.config.isLowLane(run.First.Lane()) {
		return run, found
	}
	for ahead, _ := c.ready.Seek(0); ahead.First.Lane() < firstLowLane; ahead, _ = c.ready.Seek(ahead.First.Lane().Limit()) {
		run = ahead
	}
	return run, true
}

// lastLane returns the first run of ready messages in the lane with the highest number.
func (c *contents) lastLane() (index.Run, bool) {
	last, found := c.ready.Last()
	if !found {
		return index.Run{}, false
	}
	return c.ready.Seek(last.Lane().Start())
}

// makeReady is for messages that are not new.
func (c *contents) makeReady(ids *index.Set) {
	c.ready.AddSet(ids)
	c.gate.noteReady(ids)
}

// take takes a message from wherever it is queued.
func (c *contents) take(id segment.MessageID) {
	if c.ready.Remove(index.One(id)) > 0 {
		return
	}
	for _, waiting := range c.waiting() {
		waiting.Remove(index.One(id))
	}
}

// waiting returns the sets of the messages that are queued and not ready.
func (c *contents) waiting() [3]*index.Set {
	return [...]*index.Set{&c.retries.waiting, &c.backingOff, &c.delayed}
}

// headOf describes a message that has been inspected in this step, or was the last of its lane to be.
func (c *contents) headOf(id segment.MessageID) (Head, bool) {
	if len(c.seen) > 0 && c.seen[0].ID == id {
		if c.heads == nil {
			c.heads = map[segment.Lane]Head{}
		}
		c.heads[id.Lane()] = c.seen[0]
		c.seen = c.seen[1:]
	}
	head, found := c.heads[id.Lane()]
	return head, found && head.ID == id
}

func (h Head) held() Held { return Held{ID: h.ID, Size: h.Size} }
