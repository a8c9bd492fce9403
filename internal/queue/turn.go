package queue

import (
	"sync"

	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
)

// turnRounds bounds how long one caller holds the lock.
const turnRounds = 4

// turn is one caller's run of steps. It comes from a pool, so that an idle queue holds none of its buffers.
type turn struct {
	driver *driver
	now    fsm.Time
	// clockJump is one that the machine has yet to hear of.
	clockJump int64
	events    []fsm.Event
	effects   fsm.Effects
	round     round
	appender  appender
	// exits sums the steps' own.
	exits stats.Exits
	// parcel has the letters of the turn's Routed, if it has one.
	parcel *parcel

	// The frequent events are kept here, to save allocating them.
	published fsm.Published
	settled   fsm.Settled
}

var turns = sync.Pool{New: func() any { return new(turn) }}

func (d *driver) beginTurn() *turn {
	t := turns.Get().(*turn)
	t.driver = d
	t.beginRound()
	return t
}

func (t *turn) beginRound() {
	t.now, t.clockJump = t.driver.clock.read()
	t.round.begin(t.driver)
}

func (t *turn) end() {
	t.round.reset()
	t.appender.reset()
	t.driver, t.parcel, t.exits = nil, nil, stats.Exits{}
	t.published, t.settled = fsm.Published{}, fsm.Settled{}
	turns.Put(t)
}

// run steps the machine until it has no more questions, or has had its share of the lock.
func (t *turn) run(events ...fsm.Event) {
	t.runRounds(events)
	t.driver.log.NoteProgress()
}

func (t *turn) runRounds(events []fsm.Event) {
	d := t.driver
	t.step(events...)
	for rounds := 1; ; rounds++ {
		for t.effects.AsksQuestion() && d.log.Stopped() == nil {
			t.step(t.round.answer(&t.effects)...)
		}
		t.round.finish()
		if d.log.Stopped() != nil {
			return
		}
		if !t.round.isFull {
			break
		}
		if rounds == turnRounds {
			d.continueLater()
			break
		}
		t.beginRound()
		t.step()
	}
	if len(d.consumers) > 0 {
		d.utilisation.note(t.now, !d.machine.HasReady())
	}
	d.alarm.setBy(t.effects.WakeAt)
	d.log.Reader().Expect(d.machine.NextToDeliver())
}

// step tells the machine what has happened, and performs the effects that are not questions.
func (t *turn) step(events ...fsm.Event) {
	d := t.driver
	t.events = t.events[:0]
	if t.clockJump != 0 {
		t.events = append(t.events, &fsm.ClockJumped{By: t.clockJump})
		t.clockJump, d.alarm.at = 0, 0
	}
	t.events = d.versions.appendChanges(t.events, d.writer.VisibleIndex(), d.outlet.RoutesVersion())
	t.events = append(t.events, events...)
	d.machine.Step(t.now, t.events, &t.effects)
	clear(t.events)
	t.perform(&t.effects)
}

func (t *turn) perform(e *fsm.Effects) {
	d := t.driver
	if e.Commands.Len() > 0 {
		t.round.handOver() // A message that needs no ack is settled only once it has gone.
		appendAll(d.writer, &e.Commands)
	}
	for _, exit := range e.Exits {
		t.exits[exit.Reason] += exit.Count
		d.outlet.Count(exit.Reason, exit.Count)
	}
	if d.log.Stopped() != nil {
		return
	}
	for _, mark := range e.SyncMarks {
		d.writer.WhenRecorded(func() { d.report(&fsm.MarkSynced{Mark: mark}) })
	}
	if e.AwaitCommit != 0 {
		d.writer.WhenVisible(e.AwaitCommit, func() { d.report() })
	}
	if turn := e.AwaitRecorded; turn != 0 {
		d.writer.WhenRecorded(func() { d.report(&fsm.Recorded{Turn: turn}) })
	}
	for _, c := range e.Unclaim {
		if shared, ok := d.consumers[c].sink.(SharedSink); ok {
			shared.Claim(-1)
		}
	}
	for _, send := range e.Send {
		d.startSend(t.parcel, send)
	}
	if e.Route.Len() > 0 {
		d.startRouting(e.Route)
	}
	if e.Sort != nil {
		d.startSort(e.Sort)
	}
}

// getResult is what came of one try at a Get.
type getResult struct {
	delivered, roundWasFull bool
	err                     error
}

func (d *driver) get(noAck bool, deliver func(*Delivery, int)) getResult {
	t := d.beginTurn()
	defer t.end()
	t.round.getter = deliver
	t.runRounds([]fsm.Event{&fsm.Requested{NoAck: noAck}})
	// A getter that has to wait wakes nobody, or two would keep waking each other.
	if t.round.got {
		d.log.NoteProgress()
	}
	return getResult{t.round.got, t.round.wasFull, t.round.failure}
}
