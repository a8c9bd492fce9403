package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

const (
	// RoundMessages bounds what one question is about.
	RoundMessages = 2048
	// readRetryMillis is how long a queue waits after a read has failed.
	readRetryMillis = 1000
)

// Machine serves one queue, from when its node begins to lead it until that ends.
type Machine struct {
	contents   contents
	dispatcher dispatcher
	trimmer    trimmer
	forwarder  forwarder
	retainer   retainer
	// schedule is nil unless the queue is scheduled.
	schedule *schedule
	// incoming is the batch whose admission waits for Claims.
	incoming *segment.Batch
	stopped  bool

	// These belong to the present step.
	now Time
	out *Effects
	// halt is why the driver could not answer the last question in full.
	halt Halt
}

// New returns a machine that starts from a state, and reads it at every step.
func New(state *State, config Config) *Machine {
	m := &Machine{contents: contents{state: state, config: config, ready: state.Contents()}}
	doomed := state.doomed.all()
	m.contents.ready.RemoveSet(&doomed)
	m.forwarder.outbox.fresh = doomed
	if config.Scheduled {
		m.schedule = new(schedule)
		m.schedule.rebuild(&m.contents.ready)
	}
	return m
}

// Step applies a batch of events, and then does all that it can without asking. It does no I/O.
func (m *Machine) Step(now Time, events []Event, out *Effects) {
	out.reset()
	m.now, m.out, m.halt = now, out, HaltNone
	m.contents.beginStep(now)
	for _, event := range events {
		event.apply(m)
	}
	switch {
	case m.stopped:
		m.forwarder.collectAnswers(now, &m.contents, out)
	case !out.AsksQuestion():
		m.advance()
	}
	m.out = nil
	m.contents.seen = nil
}

// advance delivers, expires, drops and forwards until it has a question or nothing left to do.
func (m *Machine) advance() {
	c, out := &m.contents, m.out
	for again := true; again; {
		if m.halt == HaltNone {
			m.serve()
		}
		if out.AsksQuestion() {
			return
		}
		// Dead messages are logged last, so that each fate takes one entry however many questions came first.
		c.flush(&m.forwarder.outbox, out)
		again = c.retries.release(m.now, &c.ready, out) && m.halt == HaltNone
	}
	if m.halt == HaltFailed {
		m.trimmer.busy = false
		out.wakeBy(m.now + readRetryMillis)
	}
	m.dispatcher.getter = nil
	m.forwarder.advance(m.now, c, out)
	m.retainer.advance(m.now, c, out)
}

func (m *Machine) serve() {
	c, out := &m.contents, m.out
	if c.config.IsStream() {
		return
	}
	if m.schedule != nil {
		m.forwarder.collectDueAnswers(m.now, c, out)
		m.schedule.advance(m.now, c, m.forwarder.isIdle(m.now), out)
		return
	}
	m.trimmer.busy = false
	m.trimmer.nextExpiry = 0 // The head may change before it is looked at again.
	m.dispatcher.noteWork(m.now)
	if m.dispatcher.offer(m.now, c, out) {
		return
	}
	m.trimmer.busy = true
	if m.trimmer.trim(m.now, m.dispatcher.since, c, out) {
		m.trimmer.busy = false
		m.dispatcher.since = 0
	}
}

func (e *Resumed) apply(m *Machine) {
	c := &m.contents
	c.state.SkipDelivered()
	for lane := range c.state.lanes {
		m.dispatcher.withhold(c.state, lane.Start(), e.LastIndex)
	}
	// A crash may have come between the two entries of a sort, or of a refusal.
	if staging := c.state.staging; staging != 0 {
		m.out.Commands.addRun(command{op: opStage}, wholeLane(staging))
	}
	if m.schedule != nil {
		return
	}
	m.out.Commands.addSegmentSize(c.state, &c.config)
	// A restore was cut short between some history and the entry that says how it left.
	if stray := c.ready.Part(wholeLane(HistoryLane)); stray.Len() > 0 {
		c.ending(NotKept).addSet(&stray, share(c.queuedBytes(), stray.Len(), c.queued()))
		c.ready.RemoveSet(&stray)
	}
	for run := range c.ready.Within(wholeLane(RefusedLane)) {
		c.ready.Remove(run)
		c.dying.doomed[Overflowed].add(run, 0)
	}
	if c.config.DefaultLimit {
		c.parkPastLimit()
	}
}

func (e *Configured) apply(m *Machine) {
	c := &m.contents
	c.config, c.heads = e.Config, nil
	m.out.Commands.addSegmentSize(c.state, &c.config)
	if !c.config.DefaultLimit {
		c.retries.releaseAll(&c.ready)
	}
}

func (*Purged) apply(m *Machine) {
	c := &m.contents
	c.retries.releaseAll(&c.ready)
	heldUp := m.forwarder.outbox.heldUp()
	m.out.count(stats.Purged, c.ready.Len()+heldUp.Len())
	c.ending(EndPurged).addSet(&c.ready, c.queuedBytes())
	c.ready.Clear()
	c.urgentTurn = 0
	m.forwarder.drop(&heldUp, true, c, m.out)
	m.rebuildSchedule()
}

func (e *Lost) apply(m *Machine) {
	c := &m.contents
	past := c.state.InHistory(e.IDs)
	m.out.Commands.forget(&past, false)
	m.out.count(stats.Damaged, e.IDs.Len()-past.Len())
	queued := e.IDs.Common(&c.ready)
	queued.AddSet(new(e.IDs.Common(&c.retries.waiting)))
	c.ending(NotKept).addSet(&queued, share(c.queuedBytes(), queued.Len(), c.queued()))
	c.ready.RemoveSet(&queued)
	c.retries.waiting.RemoveSet(&queued)

	doomed := e.IDs.Clone()
	doomed.RemoveSet(&queued)
	doomed.RemoveSet(&past)
	m.forwarder.drop(&doomed, false, c, m.out)
	if queued.Len() > 0 {
		m.rebuildSchedule()
	}
}

func (m *Machine) rebuildSchedule() {
	if m.schedule != nil {
		m.schedule.rebuild(&m.contents.ready)
	}
}

func (e *Inspected) apply(m *Machine) {
	m.halt = e.Halt
	for i := range e.Heads {
		m.contents.correctStamp(&e.Heads[i], m.now)
	}
	if m.schedule != nil {
		m.schedule.see(e.Heads)
		return
	}
	m.contents.seen = e.Heads
	if len(e.Heads) > 0 {
		m.halt = HaltNone // What was read is used first, and the next question meets the same obstacle.
	}
}

func (*Pausing) apply(m *Machine) { m.dispatcher.lowerMarks(m.out) }

func (*Stopped) apply(m *Machine) { m.stopped = true }

// Status is a queue's counts at one moment.
type Status struct {
	Ready, Unacked, Consumers int
	// Retrying counts messages past the default delivery limit, and Forwarding those that wait to be dead-lettered.
	Retrying, Forwarding int
	// These count bodies. ReadyBytes includes the messages that are retrying.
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
		Retrying:        int(c.retries.waiting.Len()),
		Forwarding:      int(c.state.doomed.count()),
		ForwardingBytes: c.state.doomedBytes,
		Consumers:       m.dispatcher.consumers.count,
	}
}

// Alarm is when the queue would next have work, if it were closed now and opened again.
func (m *Machine) Alarm() Alarm {
	c := &m.contents
	alarm := Alarm{At: m.trimmer.nextExpiry, InheritedTTL: c.config.InheritedTTL}
	if m.schedule != nil {
		alarm.At = m.schedule.nextDue(&c.ready)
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
	return run.First, found && m.schedule == nil && !m.contents.config.IsStream()
}

// HasReady reports whether any message is ready.
func (m *Machine) HasReady() bool { return m.contents.ready.Len() > 0 }

// Queued returns the messages that are ready or retrying.
func (m *Machine) Queued() index.Set {
	queued := m.contents.ready.Clone()
	queued.AddSet(&m.contents.retries.waiting)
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
)

// Describe returns a live message's place, and its fate as only the leader knows it.
func (m *Machine) Describe(id segment.MessageID) (Place, Fate) {
	c := &m.contents
	fate := c.state.Fate(id)
	if lane := m.dispatcher.lanes[id.Lane()]; lane != nil {
		fate.Delivered = id < lane.undelivered
	}
	switch {
	case fate.Doomed:
		return Forwarding, fate
	case c.ready.Contains(id):
		return Ready, fate
	case c.retries.waiting.Contains(id):
		return Retrying, fate
	}
	return Unacked, fate
}

// Unheld returns those of some messages that are retained, and that no consumer holds.
func (m *Machine) Unheld(ids *index.Set) index.Set {
	c := &m.contents
	unheld := ids.Common(&c.ready)
	unheld.AddSet(new(c.state.InHistory(ids)))
	unheld.AddSet(new(ids.Common(&c.retries.waiting)))
	for reason := range reasons {
		unheld.AddSet(new(ids.Common(&c.state.doomed[reason])))
	}
	return unheld
}
