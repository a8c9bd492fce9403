package fsm

import "github.com/warrenmq/warren/segment"

// A message's arrival is stamped by the wall clock of the node that took it, which may have been wrong, as
// this node's may be now. A stamp in the future must not hold the message, and all behind it, until that time.

// ClockJumped says that the wall clock has been set, by so many milliseconds. It is the first event of its step.
type ClockJumped struct{ By int64 }

// Deadlines follow the wall clock, so they are worked out again. Pauses keep their length.
func (e *ClockJumped) apply(m *Machine) {
	c := &m.contents
	c.heads = nil
	m.rebuildSchedule()
	c.resumeFromTheFuture(m.out)
	for lane, bound := range c.arrivedBy {
		c.arrivedBy[lane] = arrivalBound{bound.before, bound.at + e.By}
	}
	f := &m.forwarder
	pauses := []*Time{&m.dispatcher.since, &c.retries.notBefore, &f.notBefore, &f.outbox.nextPass}
	for _, b := range f.outbox.backlogs {
		pauses = append(pauses, &b.retryAt)
	}
	for _, at := range pauses {
		if *at != 0 {
			*at += e.By
		}
	}
}

// arrivalBound says that a lane's messages before an ID had all arrived by a time.
type arrivalBound struct {
	before segment.MessageID
	at     Time
}

// correctStamp moves an arrival that is too late to be true, and its deadline, to the latest that it can have been.
func (c *contents) correctStamp(head *Head, now Time) {
	lane := head.ID.Lane()
	bound := c.arrivedBy[lane]
	if head.ID >= bound.before {
		if head.Arrived <= now {
			return
		}
		if c.arrivedBy == nil {
			c.arrivedBy = map[segment.Lane]arrivalBound{}
		}
		bound = arrivalBound{c.state.NextID(lane), now}
		c.arrivedBy[lane] = bound
	}
	if late := head.Arrived - bound.at; late > 0 {
		head.Arrived -= late
		if head.Deadline != Never {
			head.Deadline -= late
		}
	}
}
