package queue

import (
	"errors"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
)

const openRetryMillis = 10_000

// Survey is a stored queue's first look after a boot. If it was closed cleanly
// and nothing is due, it stays closed and notes when to wake.
func (q *Queue) Survey() {
	snapshot, sealed := q.log.ReadSeal()
	var state fsm.State
	sealed = sealed && state.Restore(snapshot) == nil
	q.log.Lock()
	defer q.log.Unlock()
	if q.log.IsOpen() || q.log.Refusal() != nil {
		return
	}
	idleUntil := state.IdleUntil(&q.config)
	if !sealed || idleUntil <= now() {
		q.openOrRetry()
		return
	}
	q.surveyed, q.surveyedPositions = new(state.Status()), state.Positions()
	q.alarm.setBy(idleUntil)
}

// Protect gives parity to the messages of a queue that Survey left closed.
func (q *Queue) Protect() {
	q.log.Lock()
	hasMessages := q.surveyed != nil && q.surveyed.Ready+q.surveyed.History+q.surveyed.Keys > 0
	q.log.Unlock()
	if hasMessages {
		q.log.ProtectSealed()
	}
}

func (q *Queue) openOrRetry() {
	if q.log.Open() != nil && q.log.Stopped() == nil {
		q.alarm.setBy(now() + openRetryMillis)
	}
}

// ring is the alarm's. It takes the lock.
func (q *Queue) ring() {
	q.log.Lock()
	defer q.log.Unlock()
	q.alarm.at = 0 // If the wall clock was set back, the turn sets the same one again.
	switch {
	case q.isServing():
		q.driver.run()
	case !q.log.IsOpen():
		q.openOrRetry()
	}
}

// configure changes the queue's behaviour, and applies it to the messages already there.
func (q *Queue) configure(config fsm.Config) {
	q.log.Lock()
	defer q.log.Unlock()
	before := q.config
	q.config = config
	switch {
	case config == before || q.log.IsBlank():
	case q.isServing():
		q.log.Reader().SetLazy(config.Lazy)
		q.log.Touch()
		q.driver.run(&fsm.Configured{Config: config})
	case q.surveyed != nil && !takesFrom(q.surveyed, &before, &config):
		// One policy may change every queue, so those that it takes no message from stay closed.
	default:
		_ = q.log.Open() // It has been logged, and the next call tries again.
	}
}

// takesFrom reports whether a change of configuration may remove some of a closed queue's messages.
func takesFrom(closed *Status, before, after *fsm.Config) bool {
	if after.Keep != before.Keep && (closed.History > 0 || closed.Segments > 1) || after.Keys != before.Keys && closed.Keys > 0 {
		return true
	}
	return closed.Ready > 0 && (after.InheritedTTL != before.InheritedTTL || after.Exceeded(uint64(closed.Ready), closed.ReadyBytes))
}

// Conditions are what must hold for a queue to be deleted.
type Conditions struct{ Unused, Empty, NoDeadLetters bool }

// Shut is the first half of deleting the queue: it stops serving, cancels its
// consumers and returns how many messages were queued. Slot.Destroy must follow.
func (q *Queue) Shut(only Conditions) (int, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if q.surveyed == nil && !q.log.IsBlank() {
		// A queue too damaged to open can still be deleted, unless it has to be empty.
		if err := q.log.Open(); err != nil && only.Empty {
			return 0, err
		}
	}
	if err := q.log.Refusal(); err != nil {
		return 0, err
	}
	status := q.currentStatus()
	switch {
	case only.Empty && status.Total() > status.Unacked:
		return 0, ErrNotEmpty
	case only.Unused && status.Consumers > 0:
		return 0, ErrInUse
	case only.NoDeadLetters && status.Forwarding > 0:
		return 0, ErrNotEmpty
	}
	q.log.Stop(ErrDeleted)
	return status.Queued() + status.Delayed, nil
}

// logOwner is a Queue as its log sees it, and implements msglog.Owner.
type logOwner struct{ q *Queue }

func (logOwner) NewState() msglog.State { return new(fsm.State) }

func (o logOwner) Start(writer *msglog.Writer) {
	q := o.q
	q.surveyed, q.surveyedPositions = nil, nil
	q.driver = newDriver(q, writer)
	q.log.Reader().SetLazy(q.config.Lazy)
	q.driver.run(&fsm.Resumed{LastIndex: writer.LastIndex()})
}

func (o logOwner) Stop(reason error) {
	q := o.q
	q.alarm.stop()
	q.keys.close()
	if errors.Is(reason, ErrDeleted) {
		s := q.currentStatus()
		if messages := s.Total(); messages > 0 {
			q.outlet.Count(stats.QueueDeleted, uint64(messages))
		}
	}
	if q.driver != nil {
		q.driver.stop(reason)
	}
}

func (o logOwner) Pause() {
	if d := o.q.driver; d != nil {
		d.run(new(fsm.Pausing))
		d.state.Alarm = d.machine.Alarm()
	}
}

func (o logOwner) Maintain() { o.q.keys.tend(o.q.isServing()) }

func (o logOwner) Wake() {
	q := o.q
	q.log.Lock()
	defer q.log.Unlock()
	if q.isServing() {
		q.driver.run()
	}
}

// Discard spares the messages that consumers hold.
func (o logOwner) Discard(writer *msglog.Writer, lost *index.Set) index.Set {
	q := o.q
	if q.driver != nil {
		unheld := q.driver.machine.Unheld(lost)
		q.driver.run(&fsm.Lost{IDs: &unheld})
		return unheld
	}
	// A leader that lacks messages does not serve until they are given up.
	state := stateOf(q.log)
	retained, live := lost.Common(state.Retained()), lost.Common(state.Unsettled())
	appendAll(writer, state.LossCommands(&retained))
	if live.Len() > 0 {
		q.outlet.Count(stats.Damaged, live.Len())
	}
	return retained
}

// stateOf returns an open log's state, which is one that NewState made.
func stateOf(log *msglog.Log) *fsm.State { return log.State().(*fsm.State) }

func appendAll(writer *msglog.Writer, commands *fsm.Commands) {
	for i := range commands.Len() {
		writer.AppendCommand(commands.At(i))
	}
}
