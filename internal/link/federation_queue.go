package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/routing"
)

// A link looks at its queue's consumers after these pauses, at least and at most.
const (
	minDemandPause = time.Millisecond
	maxDemandPause = 100 * time.Millisecond
)

// The end of a link's first batch would delete an auto-delete queue upstream, with all that it holds.
var (
	errAutoDelete         = errors.New("an auto-delete queue cannot be federated")
	errAutoDeleteUpstream = errors.New("the upstream's queue is auto-delete, and so cannot be federated")
)

// queueLink federates one queue from one upstream.
//
// It consumes there at priority -1, so the upstream's own consumers come first. And it
// counts no such consumer here as demand, so two linked queues never pass messages to and fro.
type queueLink struct {
	upstream
	downstream *meta.Queue
}

func (l *queueLink) run(ctx context.Context, a *attempt) error {
	pump, err := l.pump(a)
	if err != nil {
		return err
	}
	if isOwnVHost(pump.From, l.downstream.VHost) && l.queue == l.downstream.Name {
		return errors.New("the queue is its own upstream")
	}
	if err = l.declareSource(pump.From); err != nil {
		return fmt.Errorf("preparing %s: %w", pump.From.URI(), err)
	}
	if _, err = l.status(a); err != nil {
		return err
	}
	pump.Queue, pump.Rewrite = l.queue, l.rewriter(pump.From)
	pump.Arguments = message.Table{{Name: "x-priority", Value: message.Int64(-1)}}
	pump.Target = Target{Exchange: new(""), Key: l.downstream.Name, OneQueue: true, Mandatory: true}
	flow, err := pump.Start(ctx)
	if err != nil {
		return err
	}
	a.running()
	for batch := int64(0); err == nil && ctx.Err() == nil; {
		batch, err = l.moveBatch(ctx, a, flow, batch)
	}
	_ = flow.Close() // The upstream delivers again what it has had no ack for.
	return err
}

func (l *queueLink) declareSource(from Conn) error {
	q := l.downstream
	_, err := from.DeclareQueue(broker.QueueDeclaration{Name: l.queue, Passive: true})
	if err == nil && l.isAutoDelete(from) {
		return errAutoDeleteUpstream
	}
	if refusedWith(err, wire.NotFound) {
		_, err = from.DeclareQueue(l.twin(q.Durable))
	}
	return err
}

// twin declares a queue upstream that is like the one downstream.
func (l *queueLink) twin(durable bool) broker.QueueDeclaration {
	arguments := l.downstream.Arguments
	if l.downstream.Type == "quorum" { // A default may have chosen it.
		arguments = arguments.With("x-queue-type", message.String(l.downstream.Type))
	}
	return broker.QueueDeclaration{Name: l.queue, Durable: durable, Arguments: arguments}
}

// isAutoDelete declares the upstream's queue again, as only a refusal's text tells how it was declared.
// A broker names the first difference, and looks at durable and then at auto-delete.
func (l *queueLink) isAutoDelete(from Conn) bool {
	differsIn := func(err error, name string) bool {
		return refusedWith(err, wire.PreconditionFailed) && strings.Contains(err.Error(), "inequivalent arg '"+name+"'")
	}
	_, err := from.DeclareQueue(l.twin(l.downstream.Durable))
	if differsIn(err, "durable") {
		_, err = from.DeclareQueue(broker.QueueDeclaration{Name: l.queue, Durable: !l.downstream.Durable})
	}
	return differsIn(err, "auto_delete")
}

func (l *queueLink) status(a *attempt) (queue.Status, error) {
	status, err := a.broker.Inspector.QueueStatus(l.downstream.VHost, l.downstream.Name)
	return status, asRemote(err)
}

// moveBatch waits for demand, and meets it. While the consumers keep up, each batch
// is twice the last, so that a small prefetch does not cost a round trip a message.
// It returns the batch's size, or zero if its consumers left or were given other work first.
func (l *queueLink) moveBatch(ctx context.Context, a *attempt, flow *Flow, last int64) (int64, error) {
	wanted, waited, err := l.awaitDemand(ctx, a, flow)
	if wanted == 0 {
		return 0, err
	}
	if waited {
		last /= 4
	}
	size := min(max(wanted, 2*last), l.prefetch)
	end := a.meter.Moved() + size
	for ctx.Err() == nil {
		if err = flow.Run(ctx, Allowance{Messages: end - a.meter.Moved(), Loose: true}, maxDemandPause); err != nil {
			return 0, err
		}
		if a.meter.Moved() >= end {
			return size, nil
		}
		if status, err := l.status(a); err != nil || status.Appetite == 0 {
			return 0, err
		}
	}
	return 0, nil
}

// awaitDemand returns how many messages the queue's consumers are waiting for, or none if ctx ends.
// Meanwhile the flow has no consumer, and only finishes what it holds.
func (l *queueLink) awaitDemand(ctx context.Context, a *attempt, flow *Flow) (wanted int64, waited bool, err error) {
	for pause := minDemandPause; ctx.Err() == nil; pause = min(2*pause, maxDemandPause) {
		status, err := l.status(a)
		if err != nil {
			return 0, true, err
		}
		if status.Appetite > status.Ready {
			return int64(status.Appetite - status.Ready), pause > 8*minDemandPause, nil
		}
		if err = flow.Run(ctx, Allowance{Loose: true}, pause); err != nil {
			return 0, true, err
		}
	}
	return 0, true, nil
}

func (l *queueLink) rewriter(from Conn) func(*message.Message, bool) bool {
	origin, name := stepFrom(from, "queue", l.queue), []byte(l.downstream.Name)
	return func(m *message.Message, redelivered bool) bool {
		var p message.Properties
		m.ToAMQP091()
		if p.Parse(m.Properties) == nil { // Otherwise the destination refuses it with the reason.
			l.vouch(m, p)
			m.EditHeaders(func(headers message.Table) message.Table {
				return noteVisit(keepAddress(headers, m), origin, redelivered)
			})
		}
		m.Exchange, m.RoutingKey = nil, name
		return true
	}
}

// keepAddress records where a message was first published. Its CC must not route it again.
func keepAddress(headers message.Table, m *message.Message) message.Table {
	if _, moved := headers.Get("x-original-routing-key"); !moved || len(trailOf(headers, routing.ReceivedFromHeader)) == 0 {
		headers = headers.With("x-original-exchange", message.String(string(m.Exchange))).With("x-original-routing-key", message.String(string(m.RoutingKey)))
	}
	if cc, has := headers.Get("CC"); has {
		headers = headers.Without("CC").With("x-original-cc", cc)
	}
	return headers.Without("BCC")
}

// noteVisit keeps one step for each queue, however often a message leaves it.
func noteVisit(headers, origin message.Table, redelivered bool) message.Table {
	var visits int64
	trail := slices.DeleteFunc(trailOf(headers, routing.ReceivedFromHeader), func(step message.Value) bool {
		fields, _ := step.AsTable()
		same := fields.Without("redelivered").Without("visit-count").Equal(origin)
		if count, _ := fields.Get("visit-count"); same {
			visits, _ = count.AsInt()
		}
		return same
	})
	step := origin.With("redelivered", message.Bool(redelivered)).With("visit-count", message.Int64(visits+1))
	return withStep(headers, routing.ReceivedFromHeader, message.Nested(step), trail)
}
