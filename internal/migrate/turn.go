package migrate

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/link"
)

const (
	// minRoomPause is the first wait for room in a full queue. It doubles up to the drain's poll interval.
	minRoomPause = 5 * time.Millisecond
	redialPause  = 500 * time.Millisecond
)

// turn is a mover's goroutine.
type turn struct {
	*mover
	drain *drain
	to    link.Conn
}

func (t *turn) run(ctx context.Context) error {
	d, queue := t.drain, string(t.Name)
	if _, err := d.limitsOf(t.queueID); err != nil {
		return err
	}
	from, err := d.from.conn(ctx, string(t.VHost))
	if err != nil {
		return err
	}
	t.countsReturns.Store(from.CountsReturns())
	if err = t.connect(ctx); err != nil {
		return err
	}
	funnel := funnelOf(queue)
	defer func() { _ = t.to.DeleteExchange(broker.ExchangeDeletion{Name: funnel}) }() // Else the next drain does.
	pump := link.Pump{
		From: from, To: t.to, Queue: queue, Prefetch: d.Prefetch, Meter: &t.meter,
		Rewrite: redirect(funnel, d.UserIDToHeader), Target: link.Target{Exchange: &funnel, OneQueue: true, Mandatory: true},
		// Another drain may have deleted the funnel. If the queue has gone, the next count says so.
		Repair: func(to link.Conn) { _ = declareFunnel(to, queue) },
		Redial: t.redial,
	}
	if t.isStream {
		if err = t.copyStream(ctx, &pump); err != nil {
			return err
		}
	}
	flow, err := pump.Start(ctx)
	if err != nil {
		return err
	}
	t.pumping.Store(true)
	defer t.pumping.Store(false)
	err = t.move(ctx, flow)
	_ = flow.Close() // The source delivers again what it has had no ack for.
	return err
}

func (t *turn) connect(ctx context.Context) error {
	to, err := t.drain.to.conn(ctx, string(t.VHost))
	if err != nil {
		return err
	}
	t.to = to
	return declareFunnel(to, string(t.Name))
}

func (t *turn) redial(ctx context.Context, _ error) (link.Conn, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(redialPause):
		}
		if t.connect(ctx) == nil {
			return t.to, nil
		}
	}
}

// move runs the flow within the destination's room, until ctx ends or the mover has given up its place.
func (t *turn) move(ctx context.Context, flow *link.Flow) error {
	for pause := minRoomPause; ctx.Err() == nil; pause = min(2*pause, t.drain.pollInterval()) {
		allowed, whyFull := t.allowance(ctx)
		// A mover that cannot deliver what it holds keeps its messages, and so goes on.
		allowed.Finish = t.yielding.Load() && (t.meter.Pending() == 0 || t.trouble() == "")
		before := t.meter.Moved()
		if err := flow.Run(ctx, allowed, pause); err != nil {
			return err
		}
		hasMoved := t.meter.Moved() > before
		if hasMoved || flow.HasRoom() || flow.InFlight() > 0 {
			whyFull = nil
		}
		t.noteFull(whyFull)
		if hasMoved && !flow.HasRoom() {
			pause = minRoomPause
		}
		if allowed.Finish && flow.IsIdle() {
			break
		}
	}
	return nil
}

// allowance returns what may be moved now, and the reason to give if that is too little.
func (t *turn) allowance(ctx context.Context) (link.Allowance, error) {
	l, err := t.drain.limitsOf(t.queueID)
	if err != nil {
		return link.Allowance{}, err
	}
	if t.meter.Alarm() != "" && (l.messages != noLimit || l.bytes != noLimit) {
		return link.Allowance{}, nil // A blocked connection would not say how full the queue is.
	}
	return t.gauge.room(ctx, t.drain.to, t.to, l)
}
