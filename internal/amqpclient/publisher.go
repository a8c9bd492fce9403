package amqpclient

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
)

// Outcome is what a broker did with a message.
type Outcome uint8

// The outcomes.
const (
	Acked Outcome = iota
	Nacked
	// Returned is for a mandatory message that no queue took.
	Returned
)

// Confirm is the outcome of the message that was published with a token.
type Confirm[T any] struct {
	Token   T
	Outcome Outcome
}

// Publisher is a channel with confirms. One goroutine publishes on it.
type Publisher[T any] struct {
	*Channel
	mandatory bool
	confirm   func([]Confirm[T])
	// route is the last basic.publish, and routeFrame its encoding.
	route      wire.BasicPublish
	routeFrame []byte
	// settled is the reader's.
	settled []Confirm[T]

	mu          sync.Mutex
	unconfirmed map[uint64]flight[T]
	// No tag through settledThrough is unconfirmed.
	lastTag, settledThrough uint64
	returns                 returns
	// idle closes when nothing is unconfirmed. It is nil if nobody waits for that.
	idle chan struct{}
}

type flight[T any] struct {
	token   T
	message Message
}

// OpenPublisher opens a channel whose outcomes go to confirm, which must not keep the slice.
// Each message has one outcome, unless the channel ends first.
func OpenPublisher[T any](ctx context.Context, c *Conn, mandatory bool, confirm func([]Confirm[T])) (p *Publisher[T], err error) {
	p = &Publisher[T]{mandatory: mandatory, confirm: confirm, unconfirmed: map[uint64]flight[T]{}}
	if p.Channel, err = c.openChannel(ctx, p); err != nil {
		return nil, err
	}
	if _, err = Call[*wire.ConfirmSelectOk](ctx, p.Channel, &wire.ConfirmSelect{}); err != nil {
		return nil, err
	}
	return p, nil
}

// CheckSize refuses properties that do not fit in a frame, for which a broker would close the connection.
func (c *Conn) CheckSize(properties []byte) error {
	const headerFrameOverhead = wire.FrameOverhead + 12
	if room := c.frameMax - headerFrameOverhead; len(properties) > room {
		return wire.Errorf(wire.PreconditionFailed, "message properties take %d bytes, and the broker's frame_max has room for %d", len(properties), room)
	}
	return nil
}

// Publish buffers a message until the next Flush, and keeps its bytes until its outcome.
// It waits while the socket is behind. If it fails, nothing of the message was sent.
func (p *Publisher[T]) Publish(ctx context.Context, token T, m Message) error {
	if err := p.await(ctx, p.conn.out.crowded(publishRoomBytes)); err != nil {
		return err
	}
	if p.routeFrame == nil || p.route.Exchange != string(m.Exchange) || p.route.RoutingKey != string(m.RoutingKey) {
		p.route = wire.BasicPublish{Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey), Mandatory: p.mandatory}
		p.routeFrame = wire.AppendMethod(p.routeFrame[:0], p.number, &p.route)
	}
	p.mu.Lock()
	p.lastTag++
	p.unconfirmed[p.lastTag] = flight[T]{token, m}
	p.mu.Unlock()
	p.add(func(dst []byte) []byte { return p.appendContent(append(dst, p.routeFrame...), &m) })
	return nil
}

// AwaitConfirms flushes, and waits until every message has its outcome.
func (p *Publisher[T]) AwaitConfirms(ctx context.Context) error {
	p.Flush()
	p.mu.Lock()
	if len(p.unconfirmed) > 0 && p.idle == nil {
		p.idle = make(chan struct{})
	}
	idle := p.idle
	p.mu.Unlock()
	return p.await(ctx, idle)
}

// await waits for a signal, unless it is nil, and fails if the channel has ended.
func (p *Publisher[T]) await(ctx context.Context, signal <-chan struct{}) error {
	if signal != nil {
		select {
		case <-signal:
		case <-p.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return p.Err()
}

// Unconfirmed returns the tokens of the messages that have no outcome, in order.
func (p *Publisher[T]) Unconfirmed() (tokens []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, tag := range slices.Sorted(maps.Keys(p.unconfirmed)) {
		tokens = append(tokens, p.unconfirmed[tag].token)
	}
	return tokens
}

func (p *Publisher[T]) method(m wire.Method) (bool, error) {
	switch m := m.(type) {
	case *wire.BasicAck:
		return true, p.settle(m.DeliveryTag, m.Multiple, Acked)
	case *wire.BasicNack:
		return true, p.settle(m.DeliveryTag, m.Multiple, Nacked)
	}
	return false, nil
}

func (p *Publisher[T]) settle(tag uint64, multiple bool, outcome Outcome) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case tag > p.lastTag:
		return protocolError("a confirm of message %d, where only %d were published", tag, p.lastTag)
	case !multiple:
		p.settleOne(tag, outcome)
		p.skipSettled()
		return nil
	case tag == 0:
		tag = p.lastTag
	}
	for p.settledThrough < tag {
		p.settledThrough++
		p.settleOne(p.settledThrough, outcome)
	}
	return nil
}

func (p *Publisher[T]) skipSettled() {
	for p.settledThrough < p.lastTag {
		if _, isUnconfirmed := p.unconfirmed[p.settledThrough+1]; isUnconfirmed {
			return
		}
		p.settledThrough++
	}
}

func (p *Publisher[T]) settleOne(tag uint64, outcome Outcome) {
	f, isUnconfirmed := p.unconfirmed[tag]
	if !isUnconfirmed {
		return
	}
	delete(p.unconfirmed, tag)
	if p.returns.remove(tag) && outcome == Acked {
		outcome = Returned
	}
	p.settled = append(p.settled, Confirm[T]{f.token, outcome})
}

func (p *Publisher[T]) message(m wire.Method, message Message) error {
	returned, isReturn := m.(*wire.BasicReturn)
	if !isReturn {
		return unexpected(m)
	}
	message.Exchange, message.RoutingKey = []byte(returned.Exchange), []byte(returned.RoutingKey)
	p.mu.Lock()
	defer p.mu.Unlock()
	for tag := max(p.returns.lastTag, p.settledThrough) + 1; tag <= p.lastTag; tag++ {
		if f, isUnconfirmed := p.unconfirmed[tag]; isUnconfirmed {
			p.returns.add(tag, f.message)
		}
	}
	p.returns.note(message)
	return nil
}

func (p *Publisher[T]) report() {
	if len(p.settled) == 0 {
		return
	}
	p.confirm(p.settled)
	clear(p.settled)
	p.settled = p.settled[:0]
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unconfirmed) == 0 && p.idle != nil {
		close(p.idle)
		p.idle = nil
	}
}
