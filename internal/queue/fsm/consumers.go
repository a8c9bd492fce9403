package fsm

import (
	"iter"
	"slices"
)

// Consumer is a subscription. The driver makes it, and after that only the machine changes it.
type Consumer struct {
	Priority         int64
	NoAck, Exclusive bool

	// prefetch bounds its unacked messages, unless it is zero.
	prefetch int
	// unacked includes the messages that are offered or promised to it.
	unacked int
	started bool
	// fullAt is its consumers' wakes, plus one, when it last had no room.
	fullAt uint64
}

// UnlimitedCredit is that of a consumer with no prefetch.
const UnlimitedCredit = 1 << 16

// credit is how many more messages its prefetch allows.
func (c *Consumer) credit() int {
	switch {
	case !c.started:
		return 0
	case c.prefetch == 0 || c.NoAck:
		return UnlimitedCredit
	}
	return max(0, c.prefetch-c.unacked)
}

// consumers are a queue's, in groups of equal priority, highest first.
type consumers struct {
	groups    []*consumerGroup
	count     int
	exclusive bool
	// active is the one that gets messages, in a queue with a single active consumer.
	active *Consumer
	// wakes counts the times that all who had no room were given another chance.
	wakes uint64
}

// consumerGroup is consumers that take turns.
type consumerGroup struct {
	members []*Consumer
	// next is whose turn it is.
	next int
}

// turn is a consumer's place in its group. It is zero for one that takes no turns.
type turn struct {
	group    *consumerGroup
	position int
}

// undo gives the consumer its turn again.
func (t turn) undo() {
	if t.group != nil {
		t.group.next = t.position
	}
}

func (cs *consumers) all() iter.Seq[*Consumer] {
	return func(yield func(*Consumer) bool) {
		for _, group := range cs.groups {
			for _, c := range group.members {
				if !yield(c) {
					return
				}
			}
		}
	}
}

func (cs *consumers) add(c *Consumer) {
	at := 0
	for at < len(cs.groups) && cs.groups[at].members[0].Priority > c.Priority {
		at++
	}
	if at == len(cs.groups) || cs.groups[at].members[0].Priority != c.Priority {
		cs.groups = slices.Insert(cs.groups, at, new(consumerGroup))
	}
	cs.groups[at].members = append(cs.groups[at].members, c)
	cs.count++
	cs.exclusive = c.Exclusive
}

func (cs *consumers) remove(c *Consumer) {
	for at, group := range cs.groups {
		position := slices.Index(group.members, c)
		if position < 0 {
			continue
		}
		group.members = slices.Delete(group.members, position, position+1)
		if position < group.next {
			group.next--
		}
		if len(group.members) == 0 {
			cs.groups = slices.Delete(cs.groups, at, at+1)
		}
		if cs.active == c {
			cs.active = nil
		}
		cs.count--
		cs.exclusive = false
		return
	}
}

func (cs *consumers) noteFull(c *Consumer) { c.fullAt = cs.wakes + 1 }

func (cs *consumers) isHungry(c *Consumer) bool { return c.fullAt != cs.wakes+1 && c.credit() > 0 }

// elect returns the single active consumer, or nil. A consumer of higher
// priority takes over once the present one holds no message.
func (cs *consumers) elect() *Consumer {
	if cs.count == 0 {
		return nil
	}
	best := cs.groups[0].members[0]
	switch {
	case cs.active == nil:
		cs.active = best
	case best.Priority <= cs.active.Priority:
	case cs.active.unacked > 0:
		return nil
	default:
		cs.active = best
	}
	return cs.active
}

// pick returns the hungry consumer whose turn it is, and how many messages it
// gets in this turn. It moves the rotation on. It returns nil if none is hungry.
func (cs *consumers) pick(single bool) (*Consumer, int, turn) {
	if single {
		if c := cs.elect(); c != nil && cs.isHungry(c) {
			return c, c.credit(), turn{}
		}
		return nil, 0, turn{}
	}
	for _, group := range cs.groups {
		for range group.members {
			if group.next >= len(group.members) {
				group.next = 0
			}
			place := turn{group, group.next}
			c := group.members[group.next]
			group.next++
			switch {
			case !cs.isHungry(c):
			case len(group.members) == 1:
				return c, c.credit(), place
			default:
				return c, 1, place
			}
		}
	}
	return nil, 0, turn{}
}

// anyHungry is pick that changes nothing.
func (cs *consumers) anyHungry(single bool) bool {
	c, _, place := cs.pick(single)
	place.undo()
	return c != nil
}

// CanSubscribe reports whether the rules on exclusive consumers admit another.
func (m *Machine) CanSubscribe(exclusive bool) bool {
	cs := &m.dispatcher.consumers
	if exclusive {
		return cs.count == 0 && !m.contents.config.SingleActiveConsumer
	}
	return !cs.exclusive
}

// Credit yields each consumer that may get messages now, with how many its prefetch allows.
func (m *Machine) Credit() iter.Seq2[*Consumer, int] {
	cs, single := &m.dispatcher.consumers, m.contents.config.SingleActiveConsumer
	return func(yield func(*Consumer, int) bool) {
		for c := range cs.all() {
			if (!single || c == cs.active) && c.credit() > 0 && !yield(c, c.credit()) {
				return
			}
		}
	}
}

func (e *Subscribed) apply(m *Machine) { m.dispatcher.consumers.add(e.Consumer) }

func (e *Started) apply(*Machine) {
	c := e.Consumer
	c.started, c.prefetch, c.fullAt = true, e.Prefetch, 0
}

func (e *Cancelled) apply(m *Machine) {
	m.dispatcher.consumers.remove(e.Consumer)
	m.dispatcher.promises.withdraw(e.Consumer, m.out)
}

func (*Woken) apply(m *Machine) { m.dispatcher.consumers.wakes++ }
