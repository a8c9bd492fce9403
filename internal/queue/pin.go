package queue

import (
	"cmp"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

// PinStep is a step in keeping a queue's messages of one moment readable.
type PinStep uint8

// To pin several queues at one moment, begin on all and then fix all. A message
// that passes from one to another meanwhile is then in at least one.
const (
	// BeginPin takes the live messages, and FixPin adds those that have arrived since.
	BeginPin PinStep = iota + 1
	FixPin
	RenewPin
	EndPin
)

// pinToken gives a pin's history a token of its own, so that a message which leaves meanwhile still counts as live.
func pinToken(token uint64, ofHistory bool) uint64 {
	if ofHistory {
		return ^token
	}
	return token
}

// Pin takes a step for the pin with a token of the caller's. It returns how many messages that has, with the history's.
func (q *Queue) Pin(token uint64, step PinStep) (uint64, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return 0, err
	}
	pins, state, historyToken := q.log.Pins(), q.driver.state, pinToken(token, true)
	if step == BeginPin {
		pins.Begin(token, state.Contents())
		pins.Begin(historyToken, state.History(fsm.NotKept))
		pins.Fix(historyToken)
	}
	live, err := pins.Use(token)
	history, historyErr := pins.Use(historyToken)
	if err = cmp.Or(err, historyErr); err != nil {
		return 0, err
	}
	switch step {
	case FixPin:
		pins.Fix(token)
	case EndPin:
		pins.End(token)
		pins.End(historyToken)
		q.log.Touch()
	}
	return live.Len() + history.Len(), nil
}
