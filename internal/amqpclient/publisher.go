package amqpclient

import (
	"context"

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
	confirms  *confirmTracker[T]
	mandatory bool
	// route is the last basic.publish, and routeFrame its encoding.
	route      wire.BasicPublish
	routeFrame []byte
}

// OpenPublisher opens a channel whose outcomes go to confirm, which must not keep the slice.
// Each message has one outcome, unless the channel ends first.
func OpenPublisher[T any](ctx context.Context, c *Conn, mandatory bool, confirm func([]Confirm[T])) (*Publisher[T], error) {
	confirms := &confirmTracker[T]{confirm: confirm, unconfirmed: map[uint64]inFlight[T]{}}
	channel, err := c.openChannel(ctx, confirms)
	if err != nil {
		return nil, err
	}
	if _, err = Call[*wire.ConfirmSelectOk](ctx, channel, &wire.ConfirmSelect{}); err != nil {
		return nil, err
	}
	return &Publisher[T]{Channel: channel, confirms: confirms, mandatory: mandatory}, nil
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
	p.confirms.add(token, m)
	p.add(func(dst []byte) []byte { return p.appendContent(append(dst, p.routeFrame...), &m) })
	return nil
}

// AwaitConfirms flushes, and waits until every message has its outcome.
func (p *Publisher[T]) AwaitConfirms(ctx context.Context) error {
	p.Flush()
	return p.await(ctx, p.confirms.whenIdle())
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
func (p *Publisher[T]) Unconfirmed() []T { return p.confirms.unconfirmedTokens() }
