package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// contents says where each live message that is not doomed is: ready, held, retrying, or dying.
type contents struct {
	state  *State
	config Config

	ready index.Set
	// held counts the messages that consumers and operators have.
	held      int
	heldBytes int64
	retries   retries
	dying     dying
	// now is the step's time.
	now Time
	// loggedBytes have left by this step's commands, which the state has yet to see.
	loggedBytes int64

	// urgentTurn counts the messages that have left the head, in a cycle of urgentInARow and one.
	urgentTurn int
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

// forwarded returns the command that settles doomed messages.
func (c *contents) forwarded(bytes int64) command {
	settle := command{op: opForwarded, first: uint64(bytes)}
	if c.config.KeepsHistory() {
		settle.second = uint64(c.now)
	}
	return settle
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
func (c *contents) queued() uint64 { return c.ready.Len() + c.retries.waiting.Len() }

func (c *contents) queuedBytes() int64 {
	return max(0, c.state.bytes-c.loggedBytes-c.dying.bytes()-c.heldBytes)
}

// kill dead-letters or drops a message that no consumer holds.
func (c *contents) kill(h Held, reason Reason) {
	one := index.One(h.ID)
	if c.ready.Remove(one) > 0 {
		c.countTurns(one)
	}
	c.retries.waiting.Remove(one)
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
	t.clear()
}

// highest returns the first run of ready messages of the highest priority.
func (c *contents) highest() (index.Run, bool) {
	last, found := c.ready.Last()
	if !found {
		return index.Run{}, false
	}
	return c.ready.Seek(last.Lane().Start())
}

// next returns the run of ready messages that go next, and how many may go before another lane's turn.
// It returns false if it had to ask first. Some message is ready.
func (c *contents) next(out *Effects) (run index.Run, most uint64, known bool) {
	urgent, _ := c.highest()
	if !c.config.FavoursUrgent || urgent.First.Lane() == 0 {
		return urgent, RoundMessages, true
	}
	normal, _ := c.ready.Seek(0)
	switch {
	case normal.First == urgent.First:
		return urgent, RoundMessages, true
	case c.urgentTurn < urgentInARow:
		return urgent, uint64(urgentInARow - c.urgentTurn), true
	}
	// Every third turn goes to the older of the two heads.
	var heads [2]Head
	for i, run := range [...]index.Run{urgent, normal} {
		heads[i], known = c.headOf(run.First)
		if !known {
			out.inspect(run, 1, Never)
			return index.Run{}, 0, false
		}
	}
	if heads[0].Arrived < heads[1].Arrived {
		return urgent, 1, true
	}
	return normal, 1, true
}

// countTurns notes that messages have left the head. One that was requeued has had its turn.
func (c *contents) countTurns(run index.Run) {
	if !c.config.FavoursUrgent {
		return
	}
	turns := run.Len()
	if len(c.state.returns) > 0 {
		for id := run.First; id < run.Next; id++ {
			if c.state.Returns(id) > 0 {
				turns--
			}
		}
	}
	c.urgentTurn = int((uint64(c.urgentTurn) + turns) % (urgentInARow + 1))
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
