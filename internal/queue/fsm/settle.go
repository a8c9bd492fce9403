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
	counted := c.config.CountsDeliveries || c.config.DeliveryLimit.Set || c.config.Backoff.IsSet()
	switch {
	case e.Outcome == Ack:
		eachRun(e.Held, c.ending(EndAcked).add)
		// They are logged before their room is filled, or a kill could repeat twice the prefetch.
		c.flush(&m.forwarder.outbox, m.out)
	case e.Outcome == Reject:
		for _, h := range e.Held {
			c.kill(h, Rejected)
		}
	case e.Outcome.IsReturn() && counted:
		c.countAndRequeue(e.Held, c.config.Backoff.appliesTo(e.Outcome), m.out)
	default:
		var returned index.Set
		eachRun(e.Held, func(run index.Run, _ int64) { returned.Add(run) })
		c.makeReady(&returned)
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

func (c *contents) countAndRequeue(held []Held, backsOff bool, out *Effects) {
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
		out.Commands.add(command{op: opReturn}, &returned)
	}
	if backsOff {
		c.postpone(&returned, out)
	} else {
		c.makeReady(&returned)
	}
	c.retryLater(c.now, &spared, out)
}

func (e *Borrowed) apply(m *Machine) {
	c := &m.contents
	for _, h := range e.Held {
		c.take(h.ID)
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
	var ready index.Set
	for _, h := range e.Held {
		switch {
		case e.Done.Contains(h.ID):
			c.ending(endingOfLoan(e.Exit)).addOne(h)
		case c.config.isDelayLane(h.ID.Lane()):
			c.delayed.Add(index.One(h.ID))
		case c.state.postponed.all.Contains(h.ID):
			c.backingOff.Add(index.One(h.ID))
		default:
			ready.Add(index.One(h.ID))
		}
	}
	c.makeReady(&ready)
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
