package link

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

// AckMode says when a message is acked at its source.
type AckMode int

// Only OnConfirm loses nothing in a failure.
const (
	OnConfirm AckMode = iota
	OnPublish
	// NoAck acks on arrival. Unlike a consumer with no acks, it so still has its prefetch for a bound.
	NoAck
)

var ackModes = map[string]AckMode{"on-confirm": OnConfirm, "on-publish": OnPublish, "no-ack": NoAck}

const (
	// drainTime is how long a pump that is stopping waits for what it holds.
	drainTime = 3 * time.Second
	// A refused message is offered again after these pauses, at least and at most.
	minRetryPause = 50 * time.Millisecond
	maxRetryPause = 2 * time.Second
)

// Pump moves messages from a queue to a broker.
type Pump struct {
	From, To Conn
	Queue    string
	// Prefetch is from 1 to 65,535.
	Prefetch int
	AckMode  AckMode
	// Exclusive and Arguments are the consumer's.
	Exclusive bool
	Arguments wire.Table
	// Limit, unless it is zero, is how many messages to move.
	Limit int64
	// Mandatory keeps an unroutable message at the source.
	Mandatory bool
	// Rewrite, if set, says where a message goes and may change it. One that is not to be forwarded is acked.
	Rewrite func(m *segment.Message, redelivered bool) (forward bool)
	// Meter may be nil.
	Meter *Meter
}

// flow is one run of a pump.
type flow struct {
	*Pump
	inbox  *inbox
	source source
	sink   sink
	// unacked is in order of arrival, and may have acked ones behind its first.
	unacked          []*parcel
	arrivals         uint64
	taken, unsettled int64
	stopped          bool
	retries
}

// Run returns nil once the limit is reached, or once ctx has ended and it has finished what it holds.
//
// A message that the destination refuses is held unacked and offered again. Giving
// it back would count against a delivery limit, and the source would drop it in the end.
func (p Pump) Run(ctx context.Context) (err error) {
	if p.Meter = cmp.Or(p.Meter, new(Meter)); p.Limit > 0 {
		p.Prefetch = int(min(int64(p.Prefetch), p.Limit))
	}
	f := &flow{Pump: &p, inbox: newInbox(), retries: retries{due: time.NewTimer(math.MaxInt64)}}
	defer f.due.Stop()
	f.sink = p.To.publisher(&p, f.inbox)
	defer f.sink.close()
	if f.source, err = p.From.subscribe(&p, f.inbox); err != nil {
		return fmt.Errorf("consuming from %s: %w", p.From.URI(), err)
	}
	defer f.source.close()
	finished := make(chan struct{})
	defer func() {
		close(finished)
		p.Meter.pending.Add(-f.unsettled)
		p.Meter.refusal.Store(nil)
	}()
	go f.watch(ctx, finished)
	return f.run(ctx)
}

// watch closes the ends if the flow is stuck in one when it has to end.
func (f *flow) watch(ctx context.Context, finished <-chan struct{}) {
	select {
	case <-finished:
		return
	case <-ctx.Done():
	case <-f.From.Done():
	case <-f.To.Done():
	}
	select {
	case <-finished:
	case <-time.After(drainTime):
		go f.From.Close()
		f.To.Close()
	}
}

func (f *flow) run(ctx context.Context) error {
	for stop := ctx.Done(); ; {
		select {
		case <-f.inbox.ready:
		case <-f.due.C:
			f.sink.publish(f.offerAgain())
		case <-stop:
			stop = nil
			f.stopSource()
		case <-f.From.Done():
			return f.lost(ctx, f.From)
		case <-f.To.Done():
			f.settle(f.inbox.take().answered) // What it confirmed need not come again.
			return f.lost(ctx, f.To)
		}
		post := f.inbox.take()
		f.settle(post.answered)
		f.forward(post.delivered)
		switch {
		case post.failure != nil:
			return post.failure
		case stop == nil && ctx.Err() != nil && f.unsettled == int64(len(f.held)), f.Limit > 0 && f.taken == f.Limit && f.unsettled == 0:
			return nil
		}
	}
}

func (*flow) lost(ctx context.Context, c Conn) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return fmt.Errorf("lost %s: %w", c.URI(), c.Err())
	}
}

func (f *flow) forward(delivered []*parcel) {
	var out, dropped []*parcel
	for _, p := range delivered {
		if f.Limit > 0 && f.taken == f.Limit {
			break // The rest go back when the consumer closes.
		}
		f.arrivals++
		if p.order, f.unacked = f.arrivals, append(f.unacked, p); f.Rewrite == nil || f.Rewrite(&p.Message, p.redelivered) {
			out, f.taken = append(out, p), f.taken+1
		} else {
			dropped = append(dropped, p)
		}
	}
	f.unsettled += int64(len(out))
	f.Meter.pending.Add(int64(len(out)))
	if f.ack(dropped); f.AckMode == NoAck {
		f.ack(out)
	}
	if f.congested {
		f.held = append(f.held, out...)
	} else if len(out) > 0 {
		f.sink.publish(out)
	}
	if f.Limit > 0 && f.taken == f.Limit {
		f.stopSource() // Or the last acks would bring more.
	}
}

func (f *flow) stopSource() {
	if !f.stopped {
		f.stopped = true
		f.source.stop()
	}
}

func (f *flow) settle(answered []*parcel) {
	if len(answered) == 0 {
		return
	}
	done := f.sortOut(answered)
	f.ack(done)
	f.unsettled -= int64(len(done))
	f.Meter.pending.Add(-int64(len(done)))
	f.Meter.moved.Add(int64(len(done)))
	if f.reason == nil {
		f.Meter.refusal.Store(nil)
	} else {
		f.Meter.refusal.Store(new(f.reason.Error()))
	}
}

// ack takes the parcels that no unsettled one is ahead of together, and the others one by one.
func (f *flow) ack(parcels []*parcel) {
	for _, p := range parcels {
		p.settled = true
	}
	count := 0
	for count < len(f.unacked) && f.unacked[count].settled {
		count++
	}
	f.ackOnce(f.unacked[:count], true)
	f.ackOnce(parcels, false)
	clear(f.unacked[:count])
	if f.unacked = f.unacked[count:]; len(f.unacked) > 2*f.Prefetch {
		f.unacked = slices.DeleteFunc(f.unacked, func(p *parcel) bool { return p.acked })
	}
}

func (f *flow) ackOnce(parcels []*parcel, inOrder bool) {
	var due []*parcel
	for _, p := range parcels {
		if !p.acked {
			p.acked, due = true, append(due, p)
		}
	}
	if len(due) > 0 {
		f.source.ack(due, inOrder)
	}
}
