package link

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// retries are the messages that a destination has refused. They are offered again
// one at a time, and twice as many after each success, as an offer that fails may still
// have reached some of its queues.
type retries struct {
	held []*parcel
	// reason is the last refusal, until all are through.
	reason error
	// congested says that the last was a nack, so new messages wait their turn. After
	// any other refusal, which is about one message, the others pass it.
	congested bool
	// offered has the ones whose new outcome is awaited.
	offered map[*parcel]struct{}
	burst   int
	pause   time.Duration
	due     *time.Timer
	waiting bool
}

// sortOut holds the refused parcels, and returns the others.
func (r *retries) sortOut(answered []*parcel) (done []*parcel) {
	if r.reason == nil && !slices.ContainsFunc(answered, func(p *parcel) bool { return p.refusal != nil }) {
		return answered
	}
	for _, p := range answered {
		_, again := r.offered[p]
		if delete(r.offered, p); p.refusal == nil {
			if done = append(done, p); again {
				r.burst, r.pause = r.burst+1, 0
			}
			continue
		}
		if r.held, r.reason, r.burst = append(r.held, p), p.refusal, 0; again || r.pause == 0 {
			r.pause = min(max(2*r.pause, minRetryPause), maxRetryPause)
		}
		r.congested, p.refusal = errors.Is(p.refusal, errNacked), nil
	}
	if len(r.held)+len(r.offered) == 0 {
		r.reason, r.congested, r.pause = nil, false, 0
	} else if len(r.offered) == 0 && !r.waiting {
		r.waiting = true
		r.due.Reset(r.pause)
	}
	return done
}

func (r *retries) offerAgain() []*parcel {
	if r.waiting = false; r.congested {
		slices.SortFunc(r.held, func(a, b *parcel) int { return cmp.Compare(a.order, b.order) })
	}
	count := min(r.burst+1, len(r.held))
	offer := slices.Clone(r.held[:count])
	clear(r.held[:count])
	r.held, r.offered = r.held[count:], make(map[*parcel]struct{}, count)
	for _, p := range offer {
		r.offered[p] = struct{}{}
	}
	return offer
}
