package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// A link looks at its queue's consumers after these pauses, at least and at most.
const (
	minDemandPause = time.Millisecond
	maxDemandPause = 100 * time.Millisecond
)

// The end of a link's first batch would delete its twin upstream, with all that it holds.
var errAutoDelete = errors.New("an auto-delete queue cannot be federated")

// queueLink federates one queue from one upstream.
//
// It consumes there at priority -1, so the upstream's own consumers come first. And it
// counts no such consumer here as demand, so two linked queues never pass messages to and fro.
type queueLink struct {
	upstream
	downstream *meta.Queue
}

func (l *queueLink) run(ctx context.Context, a *attempt) error {
	from, to, err := l.dialEnds(a)
	if err != nil {
		return err
	} else if isOwnVHost(from, l.downstream.VHost) && l.queue == l.downstream.Name {
		return errors.New("the queue is its own upstream")
	} else if err = l.declareSource(from); err != nil {
		return fmt.Errorf("preparing %s: %w", from.URI(), err)
	} else if _, err = l.demand(a); err != nil {
		return err
	}
	a.running()
	pump := Pump{
		From: from, To: to, Queue: l.queue, Prefetch: int(l.prefetch), AckMode: l.ackMode, Meter: a.meter, Mandatory: true,
		Arguments: wire.Table{{Name: "x-priority", Value: wire.Int64(-1)}}, Rewrite: l.rewriter(from),
	}
	for batch := int64(0); err == nil && ctx.Err() == nil; {
		batch, err = l.moveBatch(ctx, a, pump, batch)
	}
	return err
}

func (l *queueLink) declareSource(from Conn) error {
	q := l.downstream
	_, err := from.DeclareQueue(&wire.QueueDeclare{Queue: l.queue, Passive: true})
	if refusedWith(err, wire.NotFound) {
		arguments := q.Arguments
		if q.Type == "quorum" { // A default may have chosen it.
			arguments = arguments.With("x-queue-type", wire.String(q.Type))
		}
		_, err = from.DeclareQueue(&wire.QueueDeclare{Queue: l.queue, Durable: q.Durable, Arguments: arguments})
	}
	return err
}

// demand is how many messages the queue's consumers are waiting for.
func (l *queueLink) demand(a *attempt) (int64, error) {
	status, err := a.broker.QueueStatus(l.downstream.VHost, l.downstream.Name)
	return int64(max(0, status.Appetite-status.Ready)), err
}

// moveBatch waits for demand, and meets it. While the consumers keep up, each batch
// is twice the last, so that a small prefetch does not cost a round trip a message.
func (l *queueLink) moveBatch(ctx context.Context, a *attempt, pump Pump, last int64) (int64, error) {
	wanted, waited, err := l.awaitDemand(ctx, a, pump)
	if wanted == 0 {
		return 0, err
	} else if waited {
		last /= 4
	}
	pump.Limit = min(max(wanted, 2*last), l.prefetch)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go l.stopWhenSated(ctx, a, stop)
	before := a.meter.Moved()
	err = pump.Run(ctx)
	if moved := a.meter.Moved() - before; moved < pump.Limit {
		return 0, err
	}
	return pump.Limit, err
}

// awaitDemand returns none if ctx ends.
func (l *queueLink) awaitDemand(ctx context.Context, a *attempt, pump Pump) (wanted int64, waited bool, err error) {
	for pause := minDemandPause; ; pause = min(2*pause, maxDemandPause) {
		if wanted, err = l.demand(a); err != nil || wanted > 0 {
			return wanted, pause > 8*minDemandPause, err
		}
		select {
		case <-ctx.Done():
			return 0, true, nil
		case <-pump.From.Done():
			return 0, true, fmt.Errorf("lost %s: %w", pump.From.URI(), pump.From.Err())
		case <-pump.To.Done():
			return 0, true, fmt.Errorf("lost %s: %w", pump.To.URI(), pump.To.Err())
		case <-time.After(pause):
		}
	}
}

// stopWhenSated ends a batch whose consumers have left, or have been given other work.
func (l *queueLink) stopWhenSated(ctx context.Context, a *attempt, stop func()) {
	defer stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(maxDemandPause):
		}
		status, err := a.broker.QueueStatus(l.downstream.VHost, l.downstream.Name)
		if err != nil || status.Appetite == 0 {
			return
		}
	}
}

func (l *queueLink) rewriter(from Conn) func(*segment.Message, bool) bool {
	origin, name := stepFrom(from, "queue", l.queue), []byte(l.downstream.Name)
	return func(m *segment.Message, redelivered bool) bool {
		var p wire.Properties
		if p.Parse(m.Properties) == nil { // Otherwise the destination refuses it with the reason.
			l.vouch(&p)
			m.Properties = broker.EditHeaders(p, func(headers wire.Table) wire.Table {
				return noteVisit(keepAddress(headers, m), origin, redelivered)
			})
		}
		m.Exchange, m.RoutingKey = nil, name
		return true
	}
}

// keepAddress records where a message was first published. Its CC must not route it again.
func keepAddress(headers wire.Table, m *segment.Message) wire.Table {
	if _, moved := headers.Get("x-original-routing-key"); !moved || len(trailOf(headers, broker.ReceivedFromHeader)) == 0 {
		headers = headers.With("x-original-exchange", wire.String(string(m.Exchange))).With("x-original-routing-key", wire.String(string(m.RoutingKey)))
	}
	if cc, has := headers.Get("CC"); has {
		headers = headers.Without("CC").With("x-original-cc", cc)
	}
	return headers.Without("BCC")
}

// noteVisit keeps one step for each queue, however often a message leaves it.
func noteVisit(headers, origin wire.Table, redelivered bool) wire.Table {
	var visits int64
	trail := slices.DeleteFunc(trailOf(headers, broker.ReceivedFromHeader), func(step wire.Value) bool {
		fields, _ := step.AsTable()
		same := fields.Without("redelivered").Without("visit-count").Equal(origin)
		if count, _ := fields.Get("visit-count"); same {
			visits, _ = count.AsInt()
		}
		return same
	})
	step := origin.With("redelivered", wire.Bool(redelivered)).With("visit-count", wire.Int64(visits+1))
	return withStep(headers, broker.ReceivedFromHeader, wire.Nested(step), trail)
}
