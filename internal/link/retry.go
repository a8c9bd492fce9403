package link

import (
	"errors"
	"math"
	"slices"
	"time"
)

// A refused message is offered again after these pauses, at least and at most.
const (
	minRetryPause = 50 * time.Millisecond
	maxRetryPause = 2 * time.Second
)

// retries are the messages that a destination has refused.
//
// One that was refused for where it goes, as by a full queue, waits in that address's queue, and
// later messages to the address line up behind it. Any other refused message is passed by the rest.
// The queues take turns to offer one message, and twice as many after each success:
// an offer that fails may still have reached some of a remote exchange's queues.
type retries struct {
	// oneQueue says that all messages have the same address, whatever their keys.
	oneQueue  bool
	byAddress map[address]*retryQueue
	passed    retryQueue
	// turns has the queues that are in use, the next to offer first.
	turns []*retryQueue
	// reason is the last refusal, until all are through.
	reason error

	// offering made the current offer. Awaited counts the answers that it lacks, and failed says that it has had a refusal.
	offering *retryQueue
	awaited  int
	failed   bool
	pause    time.Duration
	due      *time.Timer
	isDue    bool
}

type address struct{ exchange, key string }

type retryQueue struct {
	address address
	parcels []*parcel
	// burst is the size of its next offer, and zero while it is not in use.
	burst  int
	nacked bool
}

func newRetries(oneQueue bool) *retries {
	return &retries{oneQueue: oneQueue, byAddress: map[address]*retryQueue{}, due: time.NewTimer(math.MaxInt64)}
}

func (r *retries) addressOf(p *parcel) address {
	if r.oneQueue {
		return address{}
	}
	return address{string(p.Exchange), string(p.RoutingKey)}
}

// lineUp keeps a parcel if earlier ones to its address are waiting, and reports whether it did.
func (r *retries) lineUp(p *parcel) bool {
	if len(r.byAddress) == 0 {
		return false
	}
	q := r.byAddress[r.addressOf(p)]
	if q != nil {
		q.parcels = append(q.parcels, p)
	}
	return q != nil
}

// answered takes a parcel's outcome, and keeps the parcel if it was refused.
func (r *retries) answered(a answer) {
	isRefusal := a.refusal != nil && !errors.Is(a.refusal, errInterrupted)
	if a.offered {
		a.offered = false
		r.awaited--
		if a.refusal == nil {
			r.pause = 0
		} else {
			r.failed = true
			r.offering.burst = min(r.offering.burst, 1)
		}
	}
	if isRefusal {
		r.hold(a)
	}
}

func (r *retries) hold(a answer) {
	if r.reason == nil {
		r.failed = true
	}
	r.reason = a.refusal
	q := &r.passed
	// With a choice of queues, a message's headers may be why it has none.
	if !blamesMessage(a.refusal) && (r.oneQueue || !errors.Is(a.refusal, errUnroutable)) {
		to := r.addressOf(a.parcel)
		if r.byAddress[to] == nil {
			r.byAddress[to] = &retryQueue{address: to}
		}
		q = r.byAddress[to]
	}
	if q.burst == 0 {
		q.burst = 1
		r.turns = append(r.turns, q)
	}
	q.parcels = append(q.parcels, a.parcel)
	q.nacked = errors.Is(a.refusal, errNacked)
}

// schedule sets the time of the next offer, once the last has all its answers.
func (r *retries) schedule() {
	if r.reason == nil || r.awaited > 0 || r.isDue {
		return
	}
	r.turns = slices.DeleteFunc(r.turns, func(q *retryQueue) bool {
		if len(q.parcels) == 0 {
			r.retire(q)
		}
		return len(q.parcels) == 0
	})
	if len(r.turns) == 0 {
		r.reason, r.pause, r.failed = nil, 0, false
		return
	}
	wait := time.Duration(0)
	if r.failed {
		r.pause = min(max(2*r.pause, minRetryPause), maxRetryPause)
		wait = r.pause
	}
	r.failed, r.isDue = false, true
	r.due.Reset(wait)
}

func (r *retries) retire(q *retryQueue) {
	q.burst = 0
	if q != &r.passed {
		delete(r.byAddress, q.address)
	}
}

// nextOffer takes the parcels whose turn it is. It is called when due fires.
func (r *retries) nextOffer() []*parcel {
	q := r.turns[0]
	r.isDue, r.turns = false, r.turns[1:]
	if q != &r.passed {
		slices.SortFunc(q.parcels, compareTags)
	}
	count := min(q.burst, len(q.parcels))
	offer := slices.Clone(q.parcels[:count])
	q.parcels = slices.Delete(q.parcels, 0, count)
	for _, p := range offer {
		p.offered = true
	}
	r.offering, r.awaited = q, count
	if len(q.parcels) == 0 && q.burst > 2 {
		// It has caught up, so new messages need no longer wait for each offer's answers.
		r.retire(q)
		return offer
	}
	q.burst *= 2
	r.turns = append(r.turns, q)
	return offer
}

// obstruction returns a parcel that has to get through before the source is consumed from again, or nil.
// That is one which shows the destination to be full, or closed to the whole link. Any other
// refused message must not stop the rest, until a few more returns would have it dropped.
func (r *retries) obstruction() *parcel {
	const manyReturns = 15 // RabbitMQ's default limit is 20.
	for _, q := range r.turns {
		isGeneral := q != &r.passed && (r.oneQueue || q.nacked)
		for _, p := range slices.SortedFunc(slices.Values(q.parcels), compareTags) {
			if isGeneral || p.returns() >= manyReturns {
				return p
			}
		}
	}
	return nil
}
