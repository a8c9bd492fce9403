package fsm

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

func (e *Settled) apply(m *Machine) {
	c := &m.contents
	c.release(e.Held)
	if e.Consumer != nil {
		e.Consumer.unacked -= len(e.Held)
		e.Consumer.fullAt = 0
	}
	counted := c.config.CountsDeliveries || c.config.DeliveryLimit.Set
	switch {
	case e.Outcome == Ack:
		eachRun(e.Held, c.ending(EndAcked).add)
		// They are logged before their room is filled, or a kill could repeat twice the prefetch.
		c.flush(&m.forwarder.outbox, m.out)
	case e.Outcome == Reject:
		for _, h := range e.Held {
			c.kill(h, Rejected)
		}
	case e.Outcome == Requeue && counted:
		c.countAndRequeue(m.now, e.Held, m.out)
	default:
		eachRun(e.Held, func(run index.Run, _ int64) { c.ready.Add(run) })
	}
}

// release notes that messages are no longer held.
func (c *contents) release(held []Held) {
	c.held -= len(held)
	for _, h := range held {
		c.heldBytes -= int64(h.Size)
	}
}

// eachRun visits consecutive messages together, with their size.
func eachRun(held []Held, visit func(index.Run, int64)) {
	var run index.Run
	var bytes int64
	for _, h := range held {
		if h.ID != run.Next {
			visit(run, bytes)
			run.First, bytes = h.ID, 0
		}
		run.Next = h.ID + 1
		bytes += int64(h.Size)
	}
	visit(run, bytes)
}

func (c *contents) countAndRequeue(now Time, held []Held, out *Effects) {
	var returned, spared index.Set
	limit := c.config.DeliveryLimit
	for _, h := range held {
		switch {
		case !limit.Set || int64(c.state.Returns(h.ID)) < limit.Value:
			returned.Add(index.One(h.ID))
		case !c.config.DefaultLimit:
			c.kill(h, DeliveryLimit)
		case c.config.DeadLetters:
			c.kill(h, DefaultLimit)
		default:
			spared.Add(index.One(h.ID))
		}
	}
	if returned.Len() > 0 {
		c.ready.AddSet(&returned)
		out.Commands.add(command{op: opReturn}, &returned)
	}
	c.retryLater(now, &spared, out)
}

func (e *Borrowed) apply(m *Machine) {
	c := &m.contents
	for _, h := range e.Held {
		c.ready.Remove(index.One(h.ID))
		c.retries.waiting.Remove(index.One(h.ID))
		c.held++
		c.heldBytes += int64(h.Size)
	}
	if m.schedule != nil {
		m.schedule.sortIsVoid = true
	}
}

func (e *Repaid) apply(m *Machine) {
	c := &m.contents
	c.release(e.Held)
	for _, h := range e.Held {
		if e.Done.Contains(h.ID) {
			c.ending(endingOfLoan(e.Exit)).addOne(h)
		} else {
			c.ready.Add(index.One(h.ID))
		}
	}
	m.out.count(e.Exit, e.Done.Len())
	for _, target := range slices.SortedFunc(maps.Keys(e.Taken), segment.LogID.Compare) {
		partly := e.Taken[target].Clone()
		partly.RemoveSet(e.Done)
		if partly.Len() > 0 {
			m.out.Commands.add(copiedTo(target), &partly)
		}
	}
	c.flush(&m.forwarder.outbox, m.out)
	m.rebuildSchedule()
}
