package fsm

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Backoff has a message that comes back wait, for longer each time. Times are in milliseconds.
type Backoff struct {
	// OnFailure is for a Requeue, and OnNack for a Nack.
	OnFailure, OnNack bool
	Min, Max          int64
	// Multiplier makes each wait so many times the last. With zero, each is Min longer.
	Multiplier int64
}

// IsSet reports whether any message waits.
func (b *Backoff) IsSet() bool { return b.OnFailure || b.OnNack }

func (b *Backoff) appliesTo(outcome Outcome) bool {
	return b.OnFailure && outcome == Requeue || b.OnNack && outcome == Nack
}

// delay is the wait of a message that had come back so often before.
func (b *Backoff) delay(returns uint32) int64 {
	factor := float64(returns) + 1
	if b.Multiplier > 0 {
		factor = math.Pow(float64(b.Multiplier), float64(returns))
	}
	return int64(min(float64(b.Min)*factor, float64(b.Max)))
}

// roundedDue ends a wait up to a 32nd late, so that the messages of any backlog share a few due times.
func roundedDue(now Time, delay int64) Time {
	const precisionBits = 6
	step := int64(1) << max(bits.Len64(uint64(delay))-precisionBits, 0)
	return (now + delay + step - 1) / step * step
}

// postponements is the messages that are backing off. It has no entry for a message: only a set for each due time.
type postponements struct {
	all   index.Set
	byDue []postponement
}

type postponement struct {
	// since is when the last of its messages came back.
	until, since Time
	ids          index.Set
}

func (p *postponements) add(ids *index.Set, until, since Time) {
	if ids.Len() == 0 {
		return
	}
	p.remove(ids)
	at, found := slices.BinarySearchFunc(p.byDue, until, func(one postponement, until Time) int { return cmp.Compare(one.until, until) })
	if !found {
		p.byDue = slices.Insert(p.byDue, at, postponement{until: until})
	}
	p.byDue[at].since = max(p.byDue[at].since, since)
	p.byDue[at].ids.AddSet(ids)
	p.all.AddSet(ids)
}

func (p *postponements) remove(ids *index.Set) {
	if p.all.Len() == 0 {
		return
	}
	leaving := ids.Common(&p.all)
	if leaving.Len() == 0 {
		return
	}
	p.all.RemoveSet(&leaving)
	for i := 0; i < len(p.byDue) && leaving.Len() > 0; i++ {
		own := leaving.Common(&p.byDue[i].ids)
		p.byDue[i].ids.RemoveSet(&own)
		leaving.RemoveSet(&own)
	}
	p.byDue = slices.DeleteFunc(p.byDue, func(one postponement) bool { return one.ids.Len() == 0 })
}

// dueOf returns zero for a message that is not among them.
func (p *postponements) dueOf(id segment.MessageID) Time {
	if !p.all.Contains(id) {
		return 0
	}
	return p.byDue[slices.IndexFunc(p.byDue, func(one postponement) bool { return one.ids.Contains(id) })].until
}

// Due is a message that waits for a time.
type Due struct {
	At Time
	ID segment.MessageID
}

// Compare orders by time, and then by ID.
func (d Due) Compare(other Due) int {
	return cmp.Or(cmp.Compare(d.At, other.At), cmp.Compare(d.ID, other.ID))
}

// BackingOff returns so many of those messages in order from one on, and how many there are in all.
func (m *Machine) BackingOff(from Due, count int) (first []Due, total uint64) {
	postponed := &m.contents.state.postponed
	for i := 0; i < len(postponed.byDue) && len(first) < count; i++ {
		one := &postponed.byDue[i]
		var start segment.MessageID
		if one.until < from.At {
			continue
		} else if one.until == from.At {
			start = from.ID
		}
		for id := range new(one.ids.Take(start, uint64(count-len(first)))).IDs() {
			first = append(first, Due{one.until, id})
		}
	}
	return first, postponed.all.Len()
}

// postpone has messages back off, whose return the state has yet to count.
func (c *contents) postpone(ids *index.Set, out *Effects) {
	byDue := map[Time]*index.Set{}
	for id := range ids.IDs() {
		due := roundedDue(c.now, c.config.Backoff.delay(c.state.Returns(id)))
		if byDue[due] == nil {
			byDue[due] = new(index.Set)
		}
		byDue[due].Add(index.One(id))
	}
	for _, due := range slices.Sorted(maps.Keys(byDue)) {
		out.Commands.add(command{opPostpone, uint64(due), uint64(c.now)}, byDue[due])
		out.wakeBy(due)
	}
	c.backingOff.AddSet(ids)
}

// resume ends the back-off of some messages. One that an operator has borrowed is ready when it comes back.
func (c *contents) resume(ids *index.Set, out *Effects) {
	if ids.Len() == 0 {
		return
	}
	out.Commands.add(command{op: opPostpone}, ids)
	resumed := ids.Common(&c.backingOff)
	c.backingOff.RemoveSet(&resumed)
	c.makeReady(&resumed)
}

func (c *contents) resumeDue(out *Effects) {
	for i := range c.state.postponed.byDue {
		one := &c.state.postponed.byDue[i]
		if one.until > c.now {
			out.wakeBy(one.until)
			return
		}
		c.resume(&one.ids, out)
	}
}

// resumeFromTheFuture ends the waits that began by a clock which was ahead of this one, as they could last for any time.
func (c *contents) resumeFromTheFuture(out *Effects) {
	const toleratedMillis = 1000
	for i := range c.state.postponed.byDue {
		if one := &c.state.postponed.byDue[i]; one.since > c.now+toleratedMillis {
			c.resume(&one.ids, out)
		}
	}
}
