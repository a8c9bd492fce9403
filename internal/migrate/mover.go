package migrate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// The headers that keep what a move cannot.
const (
	exchangeHeader = "x-original-exchange"
	userIDHeader   = "x-original-user-id"
)

// mover moves one queue's messages, in one turn after another.
// A turn's goroutine uses only the id, the meter and pumping.
type mover struct {
	queueID
	meter link.Meter
	// pumping is set once a turn has got past all that could keep it from consuming.
	pumping atomic.Bool

	// stop and ended are nil between turns.
	stop    context.CancelFunc
	ended   chan error
	began   time.Time
	failure error // Of the last turn.

	moved int64
	// blocked is the meter's problem, which outlasts the turn here.
	blocked string
}

func (m *mover) begin(ctx context.Context, d *drain) {
	ctx, m.stop = context.WithCancel(ctx)
	m.pumping.Store(false)
	m.ended, m.began = make(chan error, 1), time.Now()
	go func(ended chan<- error) {
		err := m.move(ctx, d)
		if ctx.Err() != nil {
			err = nil
		}
		ended <- err
	}(m.ended)
}

// end waits until the turn has finished the messages that it holds.
func (m *mover) end() {
	if m.ended != nil {
		m.stop()
		if err := <-m.ended; err != nil {
			m.failure = err
		}
		m.stop, m.ended = nil, nil
	}
}

// observe catches up with the turn, and reports whether it has moved messages since the last call.
func (m *mover) observe() (progressed bool) {
	before := m.moved
	m.moved = m.meter.Moved()
	progressed = m.moved > before
	if len(m.ended) > 0 {
		m.end()
	} else if progressed || m.ended != nil && m.pumping.Load() {
		m.failure = nil
	}
	if m.ended != nil {
		m.blocked = m.meter.Trouble()
	}
	if strings.Contains(m.blocked, "no exchange '"+namePrefix) {
		// Another drain has deleted the funnel, or the queue has gone. The next turn finds out which.
		m.stop()
		m.blocked = ""
	}
	return progressed
}

func (m *mover) problem() string {
	if m.failure != nil {
		return link.Redact(m.failure.Error())
	}
	return link.Redact(m.blocked)
}

func (m *mover) move(ctx context.Context, d *drain) error {
	vhost, queue := string(m.VHost), string(m.Name)
	capacity, err := d.to.capacity(ctx, vhost, queue)
	if err != nil {
		return err
	}
	pump := link.Pump{Queue: queue, Prefetch: d.Prefetch, Mandatory: true, Meter: &m.meter}
	if pump.From, err = d.from.conn(ctx, vhost); err != nil {
		return err
	}
	if pump.To, err = d.to.conn(ctx, vhost); err != nil {
		return err
	}
	funnel, err := declareFunnel(pump.To, queue)
	if err != nil {
		return err
	}
	defer func() { _ = pump.To.DeleteExchange(&wire.ExchangeDelete{Exchange: funnel}) }() // Else the next drain does.
	pump.Rewrite = redirect(funnel, d.UserIDToHeader)
	if capacity < 0 {
		return m.run(ctx, pump)
	}
	return m.runWithin(ctx, pump, capacity)
}

func (m *mover) run(ctx context.Context, pump link.Pump) error {
	m.pumping.Store(true)
	defer m.pumping.Store(false)
	return pump.Run(ctx)
}

// runWithin moves only what there is room for, since a full queue confirms a message and drops its oldest.
func (m *mover) runWithin(ctx context.Context, pump link.Pump, capacity int64) error {
	for ctx.Err() == nil {
		state, err := pump.To.DeclareQueue(&wire.QueueDeclare{Queue: pump.Queue, Passive: true})
		if err != nil {
			return err
		}
		if pump.Limit = capacity - int64(state.MessageCount); pump.Limit <= 0 {
			return fmt.Errorf("the destination's queue is at its max-length of %d, and would drop messages", capacity)
		}
		if err = m.run(ctx, pump); err != nil {
			return err
		}
	}
	return nil
}

// capacity is a queue's max-length, or -1 if it has none.
func (s *site) capacity(ctx context.Context, vhost, name string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	queue, err := admin.Get[struct {
		Arguments definitions.Table
		Policy    definitions.Table `json:"effective_policy_definition"`
	}](ctx, s.api, "queues", vhost, name)
	if admin.IsNotFound(err) {
		return 0, errors.New("the destination has no such queue: copy the definitions first")
	}
	capacity := int64(-1)
	for _, value := range []wire.Value{valueOf(queue.Arguments, "x-max-length"), valueOf(queue.Policy, "max-length")} {
		if limit, isSet := value.AsInt(); isSet && (capacity < 0 || limit < capacity) {
			capacity = limit
		}
	}
	return capacity, err
}

// declareFunnel makes a fanout exchange that leads to the queue alone. The default exchange would
// replace the routing key, which consumers and dead-lettering go by, and would send copies to the
// queues that a CC header names. It goes if the queue does, so no alternate exchange takes over.
func declareFunnel(conn link.Conn, queue string) (name string, err error) {
	digest := sha256.Sum256([]byte(queue))
	name = fmt.Sprintf("%s%x", namePrefix, digest[:16])
	if err = conn.DeclareExchange(&wire.ExchangeDeclare{Exchange: name, Type: "fanout", AutoDelete: true}); err != nil {
		return "", err
	}
	if err = conn.Bind(meta.Binding{Source: name, Destination: queue}); err != nil {
		_ = conn.DeleteExchange(&wire.ExchangeDelete{Exchange: name}) // The refusal matters more.
	}
	return name, err
}

// redirect sends messages to the funnel. One that is moved again keeps its first exchange's name.
func redirect(funnel string, userIDToHeader bool) func(*segment.Message, bool) bool {
	exchange := []byte(funnel)
	return func(m *segment.Message, _ bool) bool {
		var properties wire.Properties
		if properties.Parse(m.Properties) == nil {
			hideUser := userIDToHeader && properties.Has(wire.FlagUserID)
			if hideUser {
				properties.Flags &^= wire.FlagUserID
			}
			m.Properties = broker.EditHeaders(properties, func(headers wire.Table) wire.Table {
				if hideUser {
					headers = headers.With(userIDHeader, wire.String(string(properties.UserID)))
				}
				if _, movedBefore := headers.Get(exchangeHeader); movedBefore && string(m.Exchange) == funnel {
					return headers
				}
				return headers.With(exchangeHeader, wire.String(string(m.Exchange)))
			})
		}
		m.Exchange = exchange
		return true
	}
}
