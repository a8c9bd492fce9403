package fsm

import (
	"math"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// DelayLane is the inbox of an ordinary queue's schedule. The lanes above it are that schedule's sorted ones.
const DelayLane segment.Lane = 512

var delayLanes = index.Run{First: DelayLane.Start(), Next: segment.Lane(math.MaxUint16).Limit()}

// releaseRetryMillis is how long due messages wait after their copies could not be written.
const releaseRetryMillis = 250

func (c *Config) isDelayLane(lane segment.Lane) bool { return lane >= DelayLane && !c.Scheduled }

// Inbox is the lane in which messages that wait for a time are in no order.
func (c *Config) Inbox() segment.Lane {
	if c.Scheduled {
		return 0
	}
	return DelayLane
}

// DueAt is when a message of the queue's schedule is due.
func (c *Config) DueAt(m *message.Message) Time {
	if c.Scheduled {
		return c.Deadline(m)
	}
	return m.DueAt
}

func (c *contents) scheduled() *index.Set {
	if c.config.Scheduled {
		return &c.ready
	}
	return &c.delayed
}

// Scheduled returns the messages that wait for a time of their own.
func (m *Machine) Scheduled() index.Set { return m.contents.scheduled().Clone() }

// release is the delayed messages whose copies are to join the queue. They stay delayed until those are in the log.
type release struct {
	due, hastened index.Set
	// isEarly says that the driver is at some of the hastened ones.
	isEarly   bool
	notBefore Time
}

func (r *release) isPausing(now Time, out *Effects) bool {
	if now >= r.notBefore || r.notBefore > now+releaseRetryMillis {
		return false
	}
	out.wakeBy(r.notBefore)
	return true
}

// beginRelease reports whether there were any to release.
func (s *schedule) beginRelease(out *Effects) bool {
	r := &s.release
	var ids index.Set
	if r.isEarly = r.due.Len() == 0; !r.isEarly {
		ids, r.due = r.due, index.Set{}
	} else if r.hastened.Len() > 0 {
		r.hastened = r.hastened.Common(s.waiting)
		ids = r.hastened.Take(0, parcelMessages)
	}
	if ids.Len() == 0 {
		return false
	}
	s.sorting, out.Sort = true, &Sort{IDs: ids, Releases: true}
	return true
}

// AreDelayed reports whether all of some messages still are.
func (m *Machine) AreDelayed(ids *index.Set) bool {
	return new(ids.Common(&m.contents.delayed)).Len() == ids.Len()
}

func (e *Replaced) apply(m *Machine) {
	m.contents.delayed.RemoveSet(e.Originals)
	m.schedule.release.hastened.RemoveSet(e.Originals)
}

func (e *Released) apply(m *Machine) {
	s := m.schedule
	s.sorting = false
	if e.Failed {
		s.release.notBefore = m.now + releaseRetryMillis
	}
	// Either some have lost their entries, or entries have lost their messages.
	if r := &s.release; e.Failed || e.IsShort && !r.isEarly || r.isEarly && r.hastened.Len() == 0 {
		s.rebuild()
	}
}

// IsHastening reports whether some delayed message that was Hastened has yet to join the queue.
func (m *Machine) IsHastening() bool {
	return m.schedule != nil && m.schedule.release.hastened.Len() > 0
}

// Waiting returns the messages that Hastened can be for.
func (m *Machine) Waiting() index.Set {
	waiting := m.Scheduled()
	waiting.AddSet(&m.contents.backingOff)
	waiting.AddSet(&m.contents.retries.waiting)
	return waiting
}

func (e *Hastened) apply(m *Machine) {
	c := &m.contents
	c.resume(new(e.IDs.Common(&c.backingOff)), m.out)
	parked := e.IDs.Common(&c.retries.waiting)
	c.retries.waiting.RemoveSet(&parked)
	c.makeReady(&parked)

	early := e.IDs.Common(c.scheduled())
	switch {
	case early.Len() == 0:
	case c.config.Scheduled:
		c.dying.doomed[Expired].addSet(&early, share(c.queuedBytes(), early.Len(), c.queued()))
		c.ready.RemoveSet(&early)
		m.schedule.rebuild()
	default:
		m.schedule.release.hastened.AddSet(&early)
		m.schedule.sortIsVoid = true // It would give them other IDs.
	}
}
