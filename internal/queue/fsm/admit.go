package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

const (
	// RefusedLane stores refused messages only so that they can be dead-lettered. No consumer reads it.
	RefusedLane segment.Lane = 256
	// NoLane is for a refused message that is not stored.
	NoLane = RefusedLane + 1
	// RepeatLane is for a duplicate, which is confirmed and not stored.
	RepeatLane = DelayLane - 1
)

// IsRefusal reports whether an Admission's lane is for a message that is nacked.
func IsRefusal(lane segment.Lane) bool { return lane == RefusedLane || lane == NoLane }

// Admission says what to append of a batch.
type Admission struct {
	Verdict AdmissionVerdict
	// Lanes has each message's, for Split.
	Lanes []segment.Lane
}

// AdmissionVerdict is the kind of an Admission.
type AdmissionVerdict uint8

// The verdicts.
const (
	Undecided AdmissionVerdict = iota
	// Whole appends the batch to lane 0 as it is.
	Whole
	// Split appends a record for each lane, lowest first, and skips those that are resends.
	Split
	// Duplicate appends nothing, as the log has the whole batch.
	Duplicate
	// Uncertain is a resent batch of which some part was refused, and nobody knows which.
	Uncertain
)

func (e *Published) apply(m *Machine) {
	m.incoming = *e
	m.dispatcher.noteWork(e.Batch.Time())
	m.admit()
}

func (e *Claimed) apply(m *Machine) {
	m.dispatcher.promises.confirm(e.Asked, e.Succeeded, &m.dispatcher.consumers)
	m.admit()
}

// admit decides on the incoming batch, unless it has to claim consumers' room first.
func (m *Machine) admit() {
	c, batch, admission := &m.contents, m.incoming.Batch, &m.out.Admission
	resent := c.state.sources.has(batch.Publish)
	switch {
	case batch.Len() == 0:
		admission.Verdict = Duplicate
	case resent && c.state.sources.wasRefused(batch.Publish):
		admission.Verdict = Uncertain
	case resent && !c.config.splits(batch):
		admission.Verdict = Duplicate
	case !resent && c.config.refuses(batch) && !m.room().fits(batch, &c.config):
		if c.gate == nil && m.claim(batch) { // A consumer with room may not get a message that waits for its key.
			return
		}
		m.refuseExcess(batch)
	case m.incoming.Repeats != nil || c.config.splits(batch):
		admission.Verdict = Split
		batch.Each(func(position int, one *message.Message) {
			admission.Lanes = append(admission.Lanes, m.laneOf(position, one))
		})
	default:
		admission.Verdict = Whole
	}
	m.incoming = Published{}
}

// laneOf is for the next message of the incoming batch. A repeat of one that has just been refused is refused too.
func (m *Machine) laneOf(position int, one *message.Message) segment.Lane {
	repeats := m.incoming.Repeats
	switch {
	case repeats == nil || repeats[position] == NoRepeat:
		return m.contents.config.Lane(one)
	case repeats[position] < position && IsRefusal(m.out.Admission.Lanes[repeats[position]]):
		return NoLane
	}
	m.out.count(stats.Duplicate, 1)
	return RepeatLane
}

// room is what counts against a limit that refuses publishes.
type room struct {
	count uint64
	bytes int64
	// promises counts the consumers that wait for messages which have yet to be admitted.
	promises uint64
}

func (r room) fits(batch *segment.Batch, config *Config) bool {
	return !config.Exceeded(r.count+uint64(batch.Len()), r.bytes+batch.BodyBytes)
}

func (m *Machine) room() room {
	c, p := &m.contents, &m.dispatcher.promises
	promised := min(uint64(p.count()), c.ready.Len())
	r := room{
		count:    c.queued() - promised + c.delayed.Len(),
		bytes:    max(0, c.queuedBytes()-p.bytesOfFirst(int(promised))) + c.state.delayedBytes,
		promises: uint64(p.count()) - promised,
	}
	doomed := c.state.doomed.count()
	if doomed > 0 && (c.config.AtLeastOnce || m.forwarder.outbox.isHeldUp()) {
		// Refused messages were never in the queue. If they counted, each refusal would cause the next.
		held := doomed - c.state.doomed[Overflowed].CountWithin(wholeLane(RefusedLane))
		r.count += held
		r.bytes += share(c.state.doomedBytes, held, doomed)
	}
	return r
}

// claim asks for a consumer for each message that is ready or incoming and has none. It reports whether it asked.
func (m *Machine) claim(batch *segment.Batch) bool {
	c, d := &m.contents, &m.dispatcher
	propose := func(size int64) bool {
		return d.promises.propose(size, &d.consumers, c.config.SingleActiveConsumer, m.out)
	}
	more := true
	for more && uint64(d.promises.count()) < c.ready.Len() {
		more = propose(c.queuedBytes() / int64(c.queued()))
	}
	if more {
		promised := d.promises.count() - int(c.ready.Len())
		batch.Each(func(position int, one *message.Message) {
			if more && position >= promised {
				more = propose(int64(one.BodySize()))
			}
		})
	}
	return len(m.out.Claims) > 0
}

// refuseExcess admits the messages that fit, or that have a consumer waiting.
func (m *Machine) refuseExcess(batch *segment.Batch) {
	config, admission, r := &m.contents.config, &m.out.Admission, m.room()
	refusedTo, refusals := NoLane, 0
	if config.Overflow == RejectPublishDLX && config.DeadLetters && !batch.MustFit {
		refusedTo = RefusedLane
	}
	batch.Each(func(position int, one *message.Message) {
		lane, size := m.laneOf(position, one), int64(one.BodySize())
		isAwaited := r.promises > 0 && lane != DelayLane
		passesThrough := config.LooseLimit && r.count == 0 && isAwaited
		switch {
		case lane == RepeatLane || lane == NoLane:
		case !passesThrough && config.Exceeded(r.count+1, r.bytes+size):
			lane = refusedTo
			refusals++
		case isAwaited:
			r.promises--
		default:
			r.count++
			r.bytes += size
		}
		admission.Lanes = append(admission.Lanes, lane)
	})
	admission.Verdict = Split
	if refusals > 0 {
		m.noteRefusal(batch.Publish)
	}
}

// noteRefusal logs that some of a batch was kept out, as the answer that says which may be lost in a failover.
func (m *Machine) noteRefusal(publish segment.Publish) {
	if publish.Source != 0 && !m.contents.state.sources.wasRefused(publish) {
		m.out.Commands.addRun(command{opRefuse, publish.Source, publish.Sequence}, index.Run{})
	}
}

func (e *Appended) apply(m *Machine) {
	c := &m.contents
	switch {
	case c.config.Scheduled || c.config.IsStream():
		c.ready.Add(e.Run)
	case e.Run.First.Lane() == RefusedLane:
		c.dying.doomed[Overflowed].add(e.Run, e.Bytes)
	case e.Run.First.Lane() == DelayLane:
		c.delayed.Add(e.Run)
		m.startSchedule()
	default:
		c.ready.Add(e.Run)
		if c.gate != nil && e.Run.First.Lane() == 0 {
			c.gate.pending.Add(e.Run)
			m.choresFirst = true
		}
		m.dispatcher.withhold(c.state, e.Run.First, e.Index)
	}
}

func (e *AppendFailed) apply(m *Machine) {
	if e.Spent.Len() > 0 {
		m.contents.state.spend(e.Spent.Next)
	}
	m.noteRefusal(e.Publish)
}
