package queue

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	// A queue that stops waits this long for its targets' answers, so that few dead letters are sent twice.
	handOverGrace = 50 * time.Millisecond
	stopGrace     = 2 * time.Second
)

// driver runs a queue's machine while this node serves it. The log's lock guards it.
type driver struct {
	log     *msglog.Log
	writer  *msglog.Writer
	outlet  Outlet
	config  *fsm.Config
	alarm   *alarm
	keys    *keyKeeper
	clock   clock
	state   *fsm.State
	machine *fsm.Machine

	consumers   map[*fsm.Consumer]*Consumer
	versions    versions
	utilisation utilisation
	// continuing says that a goroutine is on its way to finish what a turn has left.
	continuing bool
	// failing keeps a disk that goes on failing from being logged at each try.
	failing bool
	// unanswered counts the sends that are with their targets. They are abandoned once gaveUp closes.
	unanswered int
	gaveUp     chan struct{}
}

func newDriver(q *Queue, writer *msglog.Writer) *driver {
	state := stateOf(q.log)
	return &driver{
		log: q.log, writer: writer, outlet: q.outlet, config: &q.config, alarm: &q.alarm, keys: &q.keys, clock: clock{time.Now()},
		state: state, machine: fsm.New(state, q.config),
		consumers: map[*fsm.Consumer]*Consumer{}, gaveUp: make(chan struct{}),
	}
}

// run is one whole turn.
func (d *driver) run(events ...fsm.Event) {
	t := d.beginTurn()
	defer t.end()
	t.run(events...)
}

// report is run for background work, which does not hold the lock. It does nothing once the queue has stopped.
func (d *driver) report(events ...fsm.Event) {
	wake.GrowStack()
	d.log.Lock()
	defer d.log.Unlock()
	if d.log.Stopped() == nil {
		d.run(events...)
	}
}

// continueLater has another goroutine take the next turn, once the callers that wait for the lock have had theirs.
func (d *driver) continueLater() {
	if d.continuing {
		return
	}
	d.continuing = true
	go func() {
		d.log.Lock()
		defer d.log.Unlock()
		d.continuing = false
		if d.log.Stopped() == nil {
			d.run()
		}
	}()
}

// noteRead logs the first of a series of failed reads. A nil error ends the series.
func (d *driver) noteRead(doing string, err error) {
	if !d.failing {
		d.log.Warn(doing, err)
	}
	d.failing = err != nil
}

// appetite is about how many more messages the consumers of priority 0 and above would take now.
func (d *driver) appetite() (total int) {
	for c, credit := range d.machine.Credit() {
		if c.Priority >= 0 && d.consumers[c].sink.Ready() {
			total += credit
		}
	}
	return min(total, fsm.UnlimitedCredit)
}

func (d *driver) stop(reason error) {
	if !errors.Is(reason, ErrClosed) {
		for _, c := range d.consumers {
			c.sink.Cancelled()
		}
	}
	switch {
	case errors.Is(reason, ErrDeleted):
		close(d.gaveUp)
		return
	case d.unanswered == 0:
		close(d.gaveUp)
	case errors.Is(reason, ErrClosed):
		time.AfterFunc(stopGrace, func() { close(d.gaveUp) })
	default:
		time.AfterFunc(handOverGrace, func() { close(d.gaveUp) })
	}
	d.run(new(fsm.Stopped))
}
