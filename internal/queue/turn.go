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
	*driver
	now fsm.Time
	// clockJump is one that the machine has yet to hear of.
	clockJump int64
	events    []fsm.Event
	effects   fsm.Effects
	round     round
	// exits sums the steps' own.
	exits stats.Exits
	// parcel has the letters of the turn's Routed, if it has one.
	parcel *parcel

	// The frequent events are kept here, to save allocating them.
	committed     fsm.Committed
	routesChanged fsm.RoutesChanged
	published     fsm.Published
	settled       fsm.Settled
	appended      []fsm.Appended
}

var turns = sync.Pool{New: func() any { return new(turn) }}

func (d *driver) beginTurn() *turn {
	t := turns.Get().(*turn)
	t.driver = d
	t.beginRound()
	return t
}

func (t *turn) beginRound() {
	t.now, t.clockJump = t.clock.read()
	t.round.begin(t.driver)
}

func (t *turn) end() {
	t.round.reset()
	t.driver, t.parcel, t.exits = nil, nil, stats.Exits{}
	t.published.Batch, t.settled = nil, fsm.Settled{}
	turns.Put(t)
}

// run steps the machine until it has no more questions, or has had its share of the lock.
func (t *turn) run(events ...fsm.Event) {
	t.runRounds(events)
	t.log.NoteProgress()
}

func (t *turn) runRounds(events []fsm.Event) {
	t.step(events...)
	for rounds := 1; ; rounds++ {
		for t.effects.AsksQuestion() && t.log.Stopped() == nil {
			t.step(t.round.answer(&t.effects)...)
		}
		t.round.finish()
		if t.log.Stopped() != nil {
			return
		}
		if !t.round.isFull {
			break
		}
		if rounds == turnRounds {
			t.continueLater()
			break
		}
		t.beginRound()
		t.step()
	}
	t.alarm.setBy(t.effects.WakeAt)
	t.log.Reader().Expect(t.machine.NextToDeliver())
}

// step tells the machine what has happened, and performs the effects that are not questions.
func (t *turn) step(events ...fsm.Event) {
	t.events = t.events[:0]
	if t.clockJump != 0 {
		t.events = append(t.events, &fsm.ClockJumped{By: t.clockJump})
		t.clockJump, t.alarm.at = 0, 0
	}
	if index := t.writer.VisibleIndex(); index != t.visibleIndex {
		t.visibleIndex, t.committed.Index = index, index
		t.events = append(t.events, &t.committed)
	}
	if version := t.outlet.RoutesVersion(); version != t.routesVersion {
		t.routesVersion, t.routesChanged.Version = version, version
		t.events = append(t.events, &t.routesChanged)
	}
	t.events = append(t.events, events...)
	t.machine.Step(t.now, t.events, &t.effects)
	clear(t.events)
	t.perform(&t.effects)
}

func (t *turn) perform(e *fsm.Effects) {
	d := t.driver
	if e.Commands.Len() > 0 {
		t.round.handOver() // A message that needs no ack is settled only once it has gone.
		appendAll(t.writer, &e.Commands)
	}
	for _, exit := range e.Exits {
		t.exits[exit.Reason] += exit.Count
		t.outlet.Count(exit.Reason, exit.Count)
	}
	if t.log.Stopped() != nil {
		return
	}
	for _, mark := range e.SyncMarks {
		t.writer.WhenRecorded(func() { d.report(&fsm.MarkSynced{Mark: mark}) })
	}
	if e.AwaitCommit != 0 {
		t.writer.WhenVisible(e.AwaitCommit, func() { d.report() })
	}
	for _, c := range e.Unclaim {
		if shared, ok := t.consumers[c].sink.(SharedSink); ok {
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
