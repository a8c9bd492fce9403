package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Status is a queue's counts at one moment.
type Status struct {
	Ready, Unacked, Consumers int
	// Retrying counts the messages that wait for another try, Delayed those that are not due, and Forwarding the dead letters.
	Retrying, Delayed, Forwarding int
	// Keys counts those that it remembers for deduplication.
	Keys int
	// These count bodies. ReadyBytes includes the messages that are retrying or delayed.
	ReadyBytes, UnackedBytes, ForwardingBytes int64
	// Appetite is about how many more its consumers of priority 0 and above would take now. The driver sets it.
	Appetite int
	// History counts the messages that have left and are kept, and HistoryBytes their bodies.
	History      int
	HistoryBytes int64
	// Offsets and Segments are a stream's.
	Offsets  index.Run
	Segments int
}

// Queued counts the messages that consumers have yet to get.
func (s Status) Queued() int { return s.Ready + s.Retrying }

// Total counts the messages in every state.
func (s Status) Total() int { return s.Queued() + s.Delayed + s.Unacked + s.Forwarding }

// Status counts a message that is promised to a consumer as unacked.
func (m *Machine) Status() Status {
	c, promised := &m.contents, &m.dispatcher.promises
	stored := c.state.Status()
	return Status{
		History: stored.History, HistoryBytes: stored.HistoryBytes, Offsets: stored.Offsets, Segments: stored.Segments,

		Ready:           max(0, int(c.ready.Len())-promised.count()),
		ReadyBytes:      max(0, c.state.bytes-c.heldBytes-c.dying.bytes()-promised.bytes),
		Unacked:         c.held + promised.count(),
		UnackedBytes:    c.heldBytes + promised.bytes,
		Retrying:        int(c.retries.waiting.Len() + c.backingOff.Len()),
		Delayed:         int(c.delayed.Len()),
		Keys:            stored.Keys,
		Forwarding:      int(c.state.doomed.count()),
		ForwardingBytes: c.state.doomedBytes,
		Consumers:       m.dispatcher.consumers.count,
	}
}

// Alarm is when the queue would next have work, if it were closed now and opened again.
func (m *Machine) Alarm() Alarm {
	c := &m.contents
	alarm := Alarm{At: m.trimmer.nextExpiry, InheritedTTL: c.config.InheritedTTL}
	if c.config.Scheduled {
		alarm.At = m.schedule.nextDue()
	}
	if c.held > 0 || c.retries.waiting.Len() > 0 {
		alarm.At = 0 // A restart makes them ready, and they may expire sooner.
	}
	return alarm
}

// IsTrimming reports whether messages at the head may be due to go, and are still being looked at.
func (m *Machine) IsTrimming() bool { return m.trimmer.busy }

// HasLettersInTransit reports whether some dead letter is on its first try.
func (m *Machine) HasLettersInTransit() bool { return m.forwarder.inTransit() }

// NextToDeliver returns the oldest ready message of the highest priority.
func (m *Machine) NextToDeliver() (segment.MessageID, bool) {
	run, found := m.contents.highest()
	return run.First, found && !m.contents.config.Scheduled && m.contents.gate == nil && !m.contents.config.IsStream()
}

// HasReady reports whether a message can be had without waiting for a consumer or a time.
func (m *Machine) HasReady() bool {
	c := &m.contents
	run, found := c.lastLane()
	return found && (c.gate == nil || run.First.Lane() != 0 || c.gate.mayOpen())
}

// Queued returns the messages that are ready, retrying or delayed.
func (m *Machine) Queued() index.Set {
	queued := m.contents.ready.Clone()
	for _, waiting := range m.contents.waiting() {
		queued.AddSet(waiting)
	}
	return queued
}

// Place is where a live message is.
type Place uint8

// The places.
const (
	Ready Place = iota
	Unacked
	Retrying
	Forwarding
	Delayed
)

// Describe returns a live message's place, and its fate as only the leader knows it.
func (m *Machine) Describe(id segment.MessageID) (Place, Fate) {
	c := &m.contents
	fate := c.state.Fate(id)
	if lane := m.dispatcher.lanes[id.Lane()]; lane != nil {
		fate.Delivered = id < lane.undelivered && !c.gate.isUnsent(id)
	}
	switch {
	case fate.Doomed:
		return Forwarding, fate
	case c.ready.Contains(id):
		return Ready, fate
	case c.retries.waiting.Contains(id) || c.backingOff.Contains(id):
		return Retrying, fate
	case c.delayed.Contains(id):
		return Delayed, fate
	}
	return Unacked, fate
}

// Unheld returns those of some messages that are retained, and that no consumer holds.
func (m *Machine) Unheld(ids *index.Set) index.Set {
	c := &m.contents
	unheld := ids.Common(&c.ready)
	unheld.AddSet(new(c.state.keptAmong(ids)))
	for _, waiting := range c.waiting() {
		unheld.AddSet(new(ids.Common(waiting)))
	}
	for reason := range reasons {
		unheld.AddSet(new(ids.Common(&c.state.doomed[reason])))
	}
	return unheld
}
