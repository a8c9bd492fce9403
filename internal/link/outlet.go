package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

// keepInterval is how often a flow that is not consuming shows its source queue that it is still wanted.
const keepInterval = time.Second

// outlet is a flow's destination. It finds out whether that takes messages, without taking any from the source to try.
type outlet struct {
	pump  *Pump
	inbox *inbox
	conn  Conn
	sink  sink
	// probed says that the present connection has passed its probe.
	probed bool
	// pause is the last after a probe that failed.
	pause    time.Duration
	repaired time.Time
}

func newOutlet(pump *Pump, to *inbox) *outlet {
	o := &outlet{pump: pump, inbox: to}
	o.use(pump.To)
	return o
}

func (o *outlet) use(conn Conn) {
	o.conn, o.probed = conn, false
	o.sink = conn.openSink(o.pump.Target.Mandatory, o.inbox)
	o.pump.Meter.watch(conn)
}

func (o *outlet) isLost() bool   { return o.conn.Err() != nil }
func (o *outlet) isProven() bool { return o.probed && !o.isLost() && o.conn.alarm() == "" }

func (o *outlet) redial(ctx context.Context) error {
	reason := lost(o.conn)
	o.pump.Meter.watch(nil)
	o.pump.Meter.noteRefusal(reason)
	o.conn.Close()
	conn, err := o.pump.Redial(ctx, reason)
	if err == nil {
		o.use(conn)
		o.pump.Meter.noteRefusal(nil)
	}
	return err
}

// repair runs the pump's Repair, but not for each of a series of quick retries.
func (o *outlet) repair() {
	if o.pump.Repair != nil && time.Since(o.repaired) >= time.Second {
		o.pump.Repair(o.conn)
		o.repaired = time.Now()
	}
}

// prove reports whether the destination takes messages. If not, it has paused, or the connection or ctx has ended.
func (o *outlet) prove(ctx context.Context) bool {
	refusal := o.probe(ctx)
	if refusal == nil {
		refusal = o.offerRefused(ctx)
	}
	if ctx.Err() != nil || o.isLost() {
		return false
	}
	o.pump.Meter.noteRefusal(refusal)
	if refusal == nil {
		o.probed, o.pause = true, 0
		return true
	}
	o.repair()
	o.pause = min(max(2*o.pause, minRetryPause), maxRetryPause)
	sleep(ctx, o.pause)
	return false
}

// probe waits out an alarm, and returns a refusal only if every message would meet it.
func (o *outlet) probe(ctx context.Context) error {
	target := o.pump.Target
	err := o.conn.probe(ctx, textOrEmpty(target.Exchange), target.Key)
	if target.Exchange != nil && refusedWith(err, wire.NotFound, wire.AccessRefused) && !refusesTopic(err) {
		return err
	}
	return nil
}

// offerRefused offers a copy of a message that the link had to give back, until the destination takes it.
//
// Only a real message shows that a full queue has room again. To take one from the source for
// that, on each reconnect, would use up its delivery limit. The price is that this one arrives twice.
func (o *outlet) offerRefused(ctx context.Context) error {
	refused := o.pump.Meter.swapRefused(nil)
	if refused == nil {
		return nil
	}
	refusal := o.offer(ctx, &refused.Message)
	if refusal == nil || o.pause == maxRetryPause && o.isSourceEmpty() {
		return nil
	}
	if !errors.Is(refusal, errInterrupted) {
		refused.unfit = blamesMessage(refusal)
	}
	o.pump.Meter.swapRefused(refused)
	if refused.unfit {
		return fmt.Errorf("%w; the link takes no more, as the source's delivery limit would drop that message: remove it there, and restart the link", refusal)
	}
	return refusal
}

func (o *outlet) offer(ctx context.Context, refused *message.Message) error {
	answers := newInbox()
	through := o.conn.openSink(o.pump.Target.Mandatory, answers)
	defer through.close()
	through.publish([]*parcel{{Message: *refused}})
	for {
		select {
		case <-answers.ready:
		case <-o.conn.Done():
			return errInterrupted
		case <-ctx.Done():
			return errInterrupted
		}
		if post := answers.take(); len(post.answers) > 0 {
			return post.answers[0].refusal
		}
	}
}

// isSourceEmpty tells that the original of the copy has been purged, or taken by another consumer.
func (o *outlet) isSourceEmpty() bool {
	queue, err := o.pump.From.DeclareQueue(broker.QueueDeclaration{Name: o.pump.Queue, Passive: true})
	return err == nil && queue.Messages == 0
}

func (o *outlet) close() {
	o.sink.close()
	o.pump.Meter.watch(nil)
}

// keepQueue keeps a queue that may have no consumer from expiring. The context that it returns ends if the queue or its connection does.
func keepQueue(ctx context.Context, c Conn, queue string) (context.Context, func()) {
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.Done():
				end(lost(c))
				return
			case <-time.After(keepInterval):
			}
			if _, err := c.DeclareQueue(broker.QueueDeclaration{Name: queue, Passive: true}); refusedWith(err, wire.NotFound) {
				end(errCancelled)
			}
		}
	}()
	return ctx, func() { end(nil) }
}
