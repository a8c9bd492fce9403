package queue

import (
	"errors"
	"maps"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// PinLease is how long a pin outlasts its last use, so that a backup that died holds no disk.
const PinLease = 2 * time.Minute

var errPinGone = errors.New("the queue's leader has changed, or it was not read for too long")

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

type pin struct {
	set index.Set
	// lanes is where each was at the beginning.
	lanes  map[segment.Lane]laneState
	fixed  bool
	usedAt time.Time
}

// Pin takes a step for the pin with a token of the caller's, and returns how many messages it has.
func (q *Queue) Pin(token uint64, step PinStep) (uint64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.serve(); err != nil {
		return 0, err
	}
	if step == BeginPin {
		if q.pins == nil {
			q.pins = map[uint64]*pin{}
		}
		q.pins[token] = &pin{set: q.machine.stored(), lanes: maps.Clone(q.machine.lanes)}
	}
	p := q.pins[token]
	switch {
	case p == nil:
		return 0, errPinGone
	case step == EndPin:
		delete(q.pins, token)
		q.touch()
	case step == FixPin && !p.fixed:
		for number, lane := range q.machine.lanes {
			// A scheduled queue's other lanes get only copies.
			if !q.config.Scheduled || number == inbox {
				p.set.Add(index.Run{First: max(number.Start(), p.lanes[number].next), Next: lane.next})
			}
		}
		p.fixed = true
	}
	p.usedAt = time.Now()
	return p.set.Len(), nil
}

func (q *Queue) pinned(token uint64) (index.Set, error) {
	p := q.pins[token]
	if p == nil {
		return index.Set{}, errPinGone
	}
	p.usedAt = time.Now()
	return p.set.Clone(), nil
}

// needed returns the messages whose bodies must stay: the live and the pinned.
func (q *Queue) needed() index.Set {
	set := q.machine.live.Clone()
	maps.DeleteFunc(q.pins, func(_ uint64, p *pin) bool { return time.Since(p.usedAt) > PinLease })
	for _, p := range q.pins {
		for run := range p.set.Runs() {
			set.Add(run)
		}
		for number, lane := range q.machine.lanes {
			if !p.fixed {
				set.Add(index.Run{First: max(number.Start(), p.lanes[number].next), Next: lane.next})
			}
		}
	}
	return set
}
