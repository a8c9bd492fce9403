package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// drainTime is how long a flow that is closing waits for each of its ends.
const drainTime = 3 * time.Second

// Flow is a pump at work. It moves messages only during Run and Close, and one goroutine uses it.
//
// A parcel that it has taken and not acked is waiting for room, in flight to the destination, or
// among the retries. It is never given back while the flow lasts: that would count against a
// delivery limit, and the source would drop it in the end.
type Flow struct {
	pump    Pump
	inbox   *inbox
	ledger  ledger
	intake  *intake
	retries *retries
	outlet  *outlet

	// waiting is in order of arrival.
	waiting  []*parcel
	inFlight int
	// room is what is left of the allowance, and committed the parcels in flight or among the retries.
	room                      Allowance
	committed, committedBytes int64
	// failure is why it cannot go on.
	failure error
}

// Run moves messages within an allowance. It returns when that is used up and confirmed, after
// the longest time, or when ctx ends. A destination that takes nothing can keep it for longer,
// and it then returns without using the allowance, which will be out of date.
func (f *Flow) Run(ctx context.Context, allowed Allowance, longest time.Duration) error {
	timeout := time.NewTimer(longest)
	defer timeout.Stop()
	f.room = allowed
	for f.failure == nil && ctx.Err() == nil {
		if f.outlet.isLost() || f.wantsConsumer() && !f.outlet.isProven() {
			f.failure = f.awaitDestination(ctx)
			break
		}
		f.step()
		hasMoved := f.room.Messages < allowed.Messages
		if f.failure != nil || f.inFlight == 0 && (hasMoved && !f.HasRoom() || allowed.Finish && f.IsIdle()) {
			break
		}
		select {
		case <-f.inbox.ready:
		case <-f.retries.due.C:
			f.offerAgain()
		case <-f.outlet.conn.Done():
		case <-f.pump.From.Done():
			f.failure = lost(f.pump.From)
		case <-timeout.C:
			return nil
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Stopping is what closes the ends, and no failure.
	}
	return f.failure
}

func lost(c Conn) error { return fmt.Errorf("lost %s: %w", c.URI(), c.Err()) }

// HasRoom reports whether what is left of the last allowance has room for the next message.
func (f *Flow) HasRoom() bool {
	return f.left() > 0 && (len(f.waiting) == 0 || f.fits(f.waiting[0]))
}

// IsIdle reports whether the flow neither holds a message nor has a consumer.
func (f *Flow) IsIdle() bool {
	return f.ledger.unacked == 0 && f.intake.current == 0 && !f.inbox.hasDeliveries()
}

// InFlight counts the messages that await the destination's answer.
func (f *Flow) InFlight() int { return f.inFlight }

// left is how many more messages may be forwarded.
func (f *Flow) left() int64 {
	if f.room.Loose {
		return f.room.Messages - f.committed + int64(f.intake.unfitCount)
	}
	return f.room.Messages - f.committed
}

func (f *Flow) fits(p *parcel) bool {
	return f.room.Loose || f.left() > 0 && f.committedBytes+int64(len(p.Body)) <= f.room.Bytes
}

// wanted is how many more messages to take from the source.
func (f *Flow) wanted() int64 {
	if f.room.Finish || f.intake.current == 0 && f.isBehind() {
		return 0
	}
	return f.left() - int64(len(f.waiting))
}

// isBehind reports whether the flow should get on with what it holds before it starts a consumer.
func (f *Flow) isBehind() bool {
	held := f.ledger.unacked - f.intake.unfitCount
	return len(f.waiting) > 0 || held >= f.pump.Prefetch || held > 0 && f.outlet.conn.alarm() != ""
}

func (f *Flow) wantsConsumer() bool { return f.intake.current == 0 && f.wanted() > 0 }

// step does all that the inbox calls for.
func (f *Flow) step() {
	post := f.inbox.take()
	done := f.takeAnswers(post.answers)
	if err := loadBodies(post.delivered); err != nil {
		post.delivered, post.failure = nil, err // The source takes them back when the link starts again.
	}
	done = append(done, f.admit(post.delivered)...)
	f.failure = cmp.Or(f.failure, post.failure)
	if f.failure == nil {
		f.forward()
		f.failure = f.regulate(done)
	}
	f.ledger.ack(done)
	f.retries.schedule()
	f.inbox.heldBytes.Store(f.committedBytes)
	f.pump.Meter.noteHeld(f.ledger.unacked, f.retries.reason)
}

// loadBodies reads large bodies into memory, which a local source cannot do under its queue's lock.
func loadBodies(parcels []*parcel) error {
	for _, p := range parcels {
		large := p.Large
		if large == nil {
			continue
		}
		if !large.TryHold() {
			return errCancelled
		}
		err := p.Load()
		large.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// takeAnswers returns the parcels that the destination now has.
func (f *Flow) takeAnswers(answers []answer) (done []*parcel) {
	waited, roomBytes := len(f.waiting), f.room.Bytes
	for _, a := range answers {
		a.inFlight = false
		f.inFlight--
		f.retries.answered(a)
		switch {
		case a.refusal == nil:
			f.commit(a.parcel, -1)
			f.room.Messages--
			f.room.Bytes -= int64(len(a.Body))
			done = append(done, a.parcel)
		case errors.Is(a.refusal, errInterrupted):
			f.commit(a.parcel, -1)
			f.waiting = append(f.waiting, a.parcel)
		case blamesMessage(a.refusal):
			f.intake.setAside(a.parcel)
		}
	}
	if len(f.waiting) > waited {
		slices.SortFunc(f.waiting, compareTags)
	}
	f.pump.Meter.moved.Add(int64(len(done)))
	f.pump.Meter.movedBytes.Add(roomBytes - f.room.Bytes)
	return done
}

func (f *Flow) commit(p *parcel, sign int64) {
	f.committed += sign
	f.committedBytes += sign * int64(len(p.Body))
}

// admit takes new parcels in, and returns those that are not to be forwarded.
func (f *Flow) admit(delivered []*parcel) (skipped []*parcel) {
	f.ledger.add(delivered)
	for _, p := range delivered {
		if p.redelivered {
			f.pump.Meter.noteReturns(p.returns())
		}
		if f.pump.Rewrite == nil || f.pump.Rewrite(&p.Message, p.redelivered) {
			f.waiting = append(f.waiting, p)
		} else {
			skipped = append(skipped, p)
		}
	}
	return skipped
}

// forward sends the waiting parcels that there is room for.
func (f *Flow) forward() {
	var out []*parcel
	count := 0
	for _, p := range f.waiting {
		if f.outlet.isLost() || f.inFlight+len(out) >= f.pump.Prefetch || !f.fits(p) {
			break
		}
		count++
		f.commit(p, 1)
		if !f.retries.lineUp(p) {
			out = append(out, p)
		}
	}
	f.waiting = slices.Delete(f.waiting, 0, count)
	f.publish(out)
}

func (f *Flow) publish(parcels []*parcel) {
	for _, p := range parcels {
		p.inFlight = true
	}
	if len(parcels) > 0 {
		f.inFlight += len(parcels)
		f.outlet.sink.publish(parcels)
	}
}

func (f *Flow) offerAgain() {
	if errors.Is(f.retries.reason, errUnroutable) || refusedWith(f.retries.reason, wire.NotFound) {
		f.outlet.repair()
	}
	f.publish(f.retries.nextOffer())
}

// regulate adjusts the consumers before some parcels are acked.
func (f *Flow) regulate(done []*parcel) error {
	wanted := f.wanted()
	if f.intake.current == 0 && !f.outlet.isProven() {
		if wanted > 0 {
			signal(f.inbox.ready) // Run goes round again, and proves the destination first.
		}
		wanted = 0
	}
	if err := f.intake.regulate(demand{wanted: wanted, loose: f.room.Loose, finish: f.room.Finish, unacked: f.ledger.unacked, acking: done}); err != nil {
		return fmt.Errorf("consuming from %s: %w", f.pump.From.URI(), err)
	}
	return nil
}

// awaitDestination returns nil once the destination takes messages, as far as that can be told.
func (f *Flow) awaitDestination(ctx context.Context) error {
	ctx, stop := keepQueue(ctx, f.pump.From, f.pump.Queue)
	defer stop()
	for ctx.Err() == nil {
		if !f.outlet.isLost() {
			if f.outlet.prove(ctx) {
				return nil
			}
			continue
		}
		reason := f.outlet.conn.Err()
		f.reclaim()
		if !f.holdsOn(reason) {
			return lost(f.outlet.conn)
		}
		if err := f.outlet.redial(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// reclaim takes the last answers of a lost destination, and has all else that was in flight wait for the next.
func (f *Flow) reclaim() {
	f.outlet.sink.close()
	f.step()
	var interrupted []answer
	for _, p := range f.ledger.parcels {
		if p.inFlight {
			interrupted = append(interrupted, answer{p, errInterrupted})
		}
	}
	f.takeAnswers(interrupted)
}

// holdsOn reports whether to keep the source while the destination is dialled again.
func (f *Flow) holdsOn(reason error) bool {
	switch {
	case f.pump.Redial == nil || f.failure != nil:
		return false
	case f.pump.KeepsSource || f.pump.Place != nil:
		return true
	case blamesMessage(reason):
		return true // A new flow would not know which message to send alone.
	case !f.pump.From.CountsReturns():
		return false
	case f.ledger.unacked == 0:
		f.stopTaking()
	}
	return f.ledger.unacked > 0
}

// stopTaking cancels the consumer, and takes in its last deliveries.
func (f *Flow) stopTaking() {
	f.room.Finish = true
	f.step()
	f.step()
}

// Close waits a moment for the messages in flight, and gives back those that are then unconfirmed.
// It fails if the source may not have had all the acks.
func (f *Flow) Close() error {
	f.stopTaking()
	f.awaitAnswers()
	f.outlet.close()
	f.retries.due.Stop()
	if p := f.retries.obstruction(); p != nil && f.pump.From.CountsReturns() && !errors.Is(f.failure, errCancelled) {
		f.pump.Meter.swapRefused(&parcel{Message: p.Message, unfit: p.unfit})
	}
	f.pump.Meter.noteEnd(f.ledger.unacked > 0)
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	return f.ledger.source.close(ctx)
}

func (f *Flow) awaitAnswers() {
	timeout := time.After(drainTime)
	for f.inFlight > 0 && f.failure == nil {
		select {
		case <-f.inbox.ready:
			f.step()
		case <-f.outlet.conn.Done():
			f.reclaim()
		case <-timeout:
			return
		}
	}
}
