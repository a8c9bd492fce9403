package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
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
	// schedule is nil unless the queue is scheduled, or has had delayed messages.
	schedule *schedule
	// incoming is the batch whose admission waits for Claims.
	incoming Published
	stopped  bool

	// choresFirst has the next question be about delays or groups, so that neither they nor deliveries starve.
	// AskedChore says that the last one was.
	choresFirst, askedChore bool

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
	m.contents.setAside()
	if config.Scheduled || m.contents.delayed.Len() > 0 {
		m.startSchedule()
	}
	m.contents.configureGate()
	return m
}

// setAside takes the messages that wait for a time out of the ready ones.
func (c *contents) setAside() {
	c.backingOff = c.state.postponed.all.Clone()
	c.ready.RemoveSet(&c.backingOff)
	if !c.config.Scheduled {
		c.delayed = c.ready.Part(delayLanes)
		c.ready.Remove(delayLanes)
	}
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
	m.contents.gate.awaitRecorded(out)
	m.out = nil
	m.contents.seen = nil
}

// advance delivers, expires, drops and forwards until it has a question or nothing left to do.
func (m *Machine) advance() {
	c, out := &m.contents, m.out
	c.resumeDue(out)
	c.trimKeys(out)
	for again := true; again; {
		if m.halt == HaltNone {
			m.serve()
		}
		if out.AsksQuestion() {
			return
		}
		// Dead messages are logged last, so that each fate takes one entry however many questions came first.
		c.flush(&m.forwarder.outbox, out)
		again = c.retries.release(m.now, c, out) && m.halt == HaltNone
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
	if c.config.Scheduled {
		m.forwarder.collectDueAnswers(m.now, c, out)
		m.schedule.advance(m.now, c, m.forwarder.isIdle(m.now), out)
		return
	}
	if m.choresFirst && len(c.seen) == 0 {
		m.doChores()
	}
	if !out.AsksQuestion() {
		m.serveHead()
	}
	if !out.AsksQuestion() {
		m.doChores()
	}
}

// doChores sees to the delayed messages, and finds out the groups of the others.
func (m *Machine) doChores() {
	c, out := &m.contents, m.out
	if m.schedule != nil {
		m.schedule.advance(m.now, c, true, out)
	}
	if c.gate != nil && !out.AsksQuestion() {
		c.gate.ask(out)
	}
	m.askedChore = out.AsksQuestion()
}

// noteAnswer has the other kind of work go first next time, unless the driver had no budget left for this one.
func (m *Machine) noteAnswer(isEmpty bool, halt Halt) {
	hadNoTurn := isEmpty && halt == HaltRoundFull
	m.choresFirst = m.askedChore == hadNoTurn
	m.askedChore = false
}

// serveHead delivers, and then expires and drops.
func (m *Machine) serveHead() {
	c, out := &m.contents, m.out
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
	c.state.tentative.addCancellation(&m.out.Commands)
	if !c.config.Scheduled || c.config.Keys.Dedup.IsSet() {
		c.dropStrays()
	}
	if c.config.Scheduled {
		return
	}
	m.out.Commands.addSegmentSize(c.state, &c.config)
	c.resumeFromTheFuture(m.out)
	for run := range c.ready.Within(wholeLane(RefusedLane)) {
		c.ready.Remove(run)
		c.dying.doomed[Overflowed].add(run, 0)
	}
	if c.config.DefaultLimit {
		c.parkPastLimit()
	}
}

// dropStrays settles what is live in the lanes of the history and of keys. A restore that
// was cut short leaves such messages, and so does damage, whose IDs all count as live.
func (c *contents) dropStrays() {
	stray := c.ready.Part(wholeLane(KeyLane))
	if !c.config.Scheduled {
		stray.AddSet(new(c.ready.Part(wholeLane(HistoryLane))))
	}
	c.ending(NotKept).addSet(&stray, share(c.queuedBytes(), stray.Len(), c.queued()))
	c.ready.RemoveSet(&stray)
}

func (e *Configured) apply(m *Machine) {
	c := &m.contents
	c.config, c.heads = e.Config, nil
	m.out.Commands.addSegmentSize(c.state, &c.config)
	if !c.config.DefaultLimit {
		c.retries.releaseAll(c)
	}
	if c.configureGate(); c.gate != nil {
		m.dispatcher.promises.withdraw(nil, m.out)
	}
}

func (*Purged) apply(m *Machine) {
	c := &m.contents
	queued, heldUp := m.Queued(), m.forwarder.outbox.heldUp()
	m.out.count(stats.Purged, queued.Len()+heldUp.Len())
	c.ending(EndPurged).addSet(&queued, c.queuedBytes()+c.state.delayedBytes)
	c.ready, c.backingOff, c.delayed, c.retries = index.Set{}, index.Set{}, index.Set{}, retries{}
	m.forwarder.drop(&heldUp, true, c, m.out)
	m.rebuildSchedule()
}

func (e *Lost) apply(m *Machine) {
	c := &m.contents
	past := c.state.keptAmong(e.IDs)
	m.out.Commands.forget(&past, false)
	m.out.count(stats.Damaged, e.IDs.Len()-past.Len())
	queued := e.IDs.Common(&c.ready)
	for _, waiting := range c.waiting() {
		queued.AddSet(new(e.IDs.Common(waiting)))
	}
	c.ending(NotKept).addSet(&queued, share(c.queuedBytes()+c.state.delayedBytes, queued.Len(), c.queued()+c.delayed.Len()))
	c.ready.RemoveSet(&queued)
	if c.gate != nil {
		c.gate.pending.RemoveSet(&queued) // A survey must not meet them again before their end is logged.
	}
	for _, waiting := range c.waiting() {
		waiting.RemoveSet(&queued)
	}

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
		m.schedule.rebuild()
	}
}

func (e *Inspected) apply(m *Machine) {
	m.halt = e.Halt
	for i := range e.Heads {
		m.contents.correctStamp(&e.Heads[i], m.now)
	}
	isSchedules := m.askedChore || m.contents.config.Scheduled
	m.noteAnswer(len(e.Heads) == 0, e.Halt)
	if isSchedules {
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
