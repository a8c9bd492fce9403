package queue

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/pager"
)

const (
	// A round plans at most this much before it hands deliveries over.
	roundMessages = 2048
	roundBytes    = 256 << 10
	// turnRounds bounds how long one caller holds the lock.
	turnRounds = 4
	// maxClockLag bounds how long the queue's own stall shields messages from expiry.
	maxClockLag = 250
)

// errBudget ends a round that has more to do.
var errBudget = errors.New("round is full")

// errAwaitingCopy ends a round until a peer has sent a message that is damaged here.
var errAwaitingCopy = errors.New("waiting for a copy of a damaged message")

// errAwaitingMark ends a round until a delivery mark is durable, or a message committed.
var errAwaitingMark = errors.New("waiting for the delivery mark")

type turnState struct {
	// clock is when a consumer first had room that the queue has yet to fill, or
	// zero. Messages that were alive then still go to it, even with a TTL of 0.
	clock int64
	// trimming says that the head has yet to be checked for expiry or overflow.
	trimming   bool
	continuing bool
	nextExpiry int64
	readFailed bool
	// urgentTurn counts the messages that have left the head, in a cycle of urgentInARow and one.
	urgentTurn int

	planned      []*Consumer
	messagesLeft int
	bytesLeft    int
	dying        dying
}

// Wake runs a turn. It is for a sink that has room again.
func (q *Queue) Wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.opened != nil {
		q.continuing = false
		q.turn(time.Now().UnixMilli())
	} else if err := q.open(); err != nil && q.ended == nil {
		q.wakeAt(time.Now().Add(openRetryTime).UnixMilli())
	}
}

// turn delivers, expires and drops what it can without waiting. The work that
// calls for it arrived at the given time.
func (q *Queue) turn(arrived int64) {
	if q.ended != nil || q.following {
		return
	}
	defer q.progress.Broadcast()
	if q.config.Scheduled {
		q.forward()
		return
	}
	if q.clock == 0 {
		q.clock = arrived
	}
	err := errBudget
	for round := 0; round < turnRounds && errors.Is(err, errBudget); round++ {
		q.beginRound()
		q.trimming = false
		if err = q.dispatch(); err == nil {
			err = q.trim(q.clock)
			q.clock = 0
			q.trimming = errors.Is(err, errBudget) || errors.Is(err, pager.ErrPending)
		} else {
			q.nextExpiry = 0 // The head may have changed since it was last looked at.
		}
		q.endRound()
		if q.releaseRetries() && err == nil {
			err = errBudget
		}
	}
	q.noteStall(err)
}

func (q *Queue) beginRound() { q.messagesLeft, q.bytesLeft = roundMessages, roundBytes }

// endRound hands over the planned deliveries, and logs the messages that died.
func (q *Queue) endRound() {
	q.flushPlanned()
	q.reader.Release()
	q.flushDying()
	if q.messagesLeft < roundMessages {
		q.touch()
	}
	if q.machine.doomedCount() > 0 {
		q.forward()
	}
}

// noteStall makes sure that another turn follows one that did not finish.
func (q *Queue) noteStall(err error) {
	switch {
	case err == nil:
		q.readFailed = false
	case errors.Is(err, errBudget):
		if !q.continuing {
			q.continuing = true
			go q.Wake()
		}
	case errors.Is(err, pager.ErrPending), errors.Is(err, errAwaitingMark):
		q.touch() // Whatever it waits for calls Wake.
	default:
		if !q.readFailed {
			q.warn("reading a queue", err)
		}
		q.readFailed = true
		q.touch() // The keeper tries again.
	}
}

// wakeAt sets the time of the queue's next expiry, in Unix milliseconds. Zero is none.
func (q *Queue) wakeAt(at int64) {
	const maxWaitMillis = int64(24 * time.Hour / time.Millisecond)
	now := time.Now().UnixMilli()
	if at == q.expiryAt && (at == 0 || at > now) {
		return
	}
	q.expiryAt = min(at, now+maxWaitMillis)
	wait := time.Duration(q.expiryAt-now) * time.Millisecond
	switch {
	case at == 0:
		q.expiry.Stop()
	case q.expiry == nil:
		q.expiry = time.AfterFunc(wait, q.ring)
	default:
		q.expiry.Reset(wait)
	}
}

// ring forgets the alarm first: if the wall clock was set back, the turn sets the same one again.
func (q *Queue) ring() {
	q.mu.Lock()
	q.expiryAt = 0
	q.mu.Unlock()
	q.Wake()
}
