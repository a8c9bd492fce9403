package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// maxClockLag bounds how long the queue's own stall shields messages from expiry.
const maxClockLag = 250

// dispatcher decides which consumer gets which message.
type dispatcher struct {
	consumers consumers
	promises  promises
	// getter is a Requested that has yet to be served.
	getter *Requested
	lanes  map[segment.Lane]*lane
	// committed is the last index that clients may see, and awaited the one that a step has been asked for.
	committed, awaited uint64
	// since is when the work arrived that the queue has yet to finish, or zero.
	// Messages that were alive then still go to a consumer, even with a TTL of 0.
	since Time
	// cautiousOffer, unless zero, bounds the next offers, as the driver did not get through the last.
	cautiousOffer uint64
}

func (d *dispatcher) noteWork(arrived Time) {
	if d.since == 0 {
		d.since = arrived
	}
}

// offer plans the next deliveries. It reports false if there are none to make or to wait for.
func (d *dispatcher) offer(now Time, c *contents, out *Effects) (busy bool) {
	single := c.config.SingleActiveConsumer
	if single {
		d.consumers.elect()
	}
	if c.ready.Len() == 0 {
		d.promises.withdraw(nil, out) // The messages that they were for have gone another way.
		return false
	}
	if d.getter == nil && d.promises.count() == 0 && !d.consumers.anyHungry(single) {
		return false
	}
	from, head := d.source(c, out)
	if from == nil {
		return false
	}
	most := uint64(RoundMessages)
	l := d.lane(c.state, head.First.Lane())
	bounds := index.Run{First: head.First, Next: d.deliverableBelow(l, head.First, &c.config, out)}
	out.Cutoff = max(d.since, now-maxClockLag)
	if d.getter != nil {
		most, out.Cutoff = 1, now+1
	} else if d.cautiousOffer > 0 {
		most = min(most, d.cautiousOffer)
	}
	promised := 0
	for run := range from.Within(bounds) {
		for run.Len() > 0 {
			offer, count := d.nextTaker(single, &promised)
			if count == 0 {
				return true
			}
			offer.Run = firstOf(run, min(uint64(count), most))
			offer.Redelivered = run.First < l.undelivered
			if offer.Redelivered {
				offer.Run.Next = min(offer.Run.Next, l.undelivered)
				offer.Run, offer.Redelivered = c.gate.splitUnsent(offer.Run)
			}
			if offer.Consumer != nil && !offer.Claimed {
				offer.Consumer.unacked += int(offer.Run.Len())
			}
			out.Offers = append(out.Offers, offer)
			run.First = offer.Run.Next
			most -= offer.Run.Len()
			if most == 0 {
				return true
			}
		}
	}
	return true
}

// source returns the messages that may be delivered next, with the first of them, or nil if all wait for their keys.
func (d *dispatcher) source(c *contents, out *Effects) (*index.Set, index.Run) {
	head, _ := c.highest()
	if c.gate == nil || head.First.Lane() != 0 {
		return &c.ready, head
	}
	passed := c.gate.offerable(d.appetite(c.config.SingleActiveConsumer), c, out)
	if first, found := passed.Seek(0); found {
		return passed, first
	}
	if lower, _ := c.lastLane(); lower.First.Lane() != 0 {
		return &c.ready, lower
	}
	return nil, index.Run{}
}

// appetite guesses how many messages would go at once. It errs low, so that a new key need not wait behind many.
func (d *dispatcher) appetite(single bool) int {
	if d.getter != nil {
		return 1
	}
	_, count, place := d.consumers.pick(single)
	place.undo()
	return min(max(count, d.consumers.count), RoundMessages)
}

// nextTaker returns an offer for whoever is next, and how many messages it may have. Promised counts the promises used so far.
func (d *dispatcher) nextTaker(single bool, promised *int) (Offer, int) {
	switch {
	case d.getter != nil:
		return Offer{}, 1
	case *promised < d.promises.count():
		*promised++
		return Offer{Consumer: d.promises.pending[*promised-1].consumer, Claimed: true}, 1
	}
	c, count, place := d.consumers.pick(single)
	return Offer{Consumer: c, turn: place}, count
}

func (e *Requested) apply(m *Machine) { m.dispatcher.getter = &Requested{e.NoAck} }

func (e *Offered) apply(m *Machine) {
	d, c := &m.dispatcher, &m.contents
	var taken uint64
	halted := len(e.Offers)
	for i := range e.Offers {
		offer := &e.Offers[i]
		if offer.Taken > 0 {
			d.deliver(offer, c, m.out)
			taken += uint64(offer.Taken)
		}
		if uint64(offer.Taken) < offer.Run.Len() {
			halted = i
			break
		}
	}
	m.choresFirst = m.choresFirst || taken > 0
	d.takeBack(e.Offers[halted:])
	d.adaptOfferSize(taken, halted < len(e.Offers))
	switch e.Halt {
	case HaltNoRoom:
		d.consumers.noteFull(e.Offers[halted].Consumer)
	case HaltStale:
		c.kill(e.Stale, Expired)
	default:
		m.halt = e.Halt
	}
}

// deliver moves an offer's taken messages from ready to held, or for a consumer that does not ack to dying.
func (d *dispatcher) deliver(offer *Offer, c *contents, out *Effects) {
	run := firstOf(offer.Run, uint64(offer.Taken))
	c.ready.Remove(run)
	c.gate.noteDelivered(run)
	c.retries.noteDelivered(run.Len())
	if !offer.Redelivered {
		l := d.lanes[run.First.Lane()]
		l.undelivered = max(l.undelivered, run.Next)
		if !c.config.Transient {
			l.keepMarkAhead(run.Next-1, out)
		}
	}
	var noAck bool
	if offer.Consumer == nil {
		noAck, d.getter = d.getter.NoAck, nil
	} else {
		noAck = offer.Consumer.NoAck
	}
	if offer.Claimed {
		d.promises.keepFirst()
	}
	if !noAck {
		c.held += offer.Taken
		c.heldBytes += offer.Bytes
		return
	}
	c.ending(EndAcked).add(run, offer.Bytes)
	if offer.Consumer != nil {
		offer.Consumer.unacked -= offer.Taken
	}
}

// takeBack undoes the planning of what was not delivered, last first.
func (*dispatcher) takeBack(offers []Offer) {
	for i := len(offers) - 1; i >= 0; i-- {
		offer := &offers[i]
		if offer.Consumer == nil || offer.Claimed {
			continue
		}
		offer.Consumer.unacked -= int(offer.Run.Len()) - offer.Taken
		if offer.Taken == 0 {
			offer.turn.undo()
		}
	}
}

// adaptOfferSize keeps the planning that is thrown away in proportion to the deliveries that are made.
func (d *dispatcher) adaptOfferSize(taken uint64, halted bool) {
	switch {
	case halted:
		d.cautiousOffer = 2*taken + 1
	case taken == d.cautiousOffer:
		d.cautiousOffer *= 2
	}
	if d.cautiousOffer >= RoundMessages {
		d.cautiousOffer = 0
	}
}
