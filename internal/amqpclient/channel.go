package amqpclient

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
)

// Channel is one channel of a connection. It is safe for concurrent use.
type Channel struct {
	conn     *Conn
	number   uint16
	receiver receiver
	ctx      context.Context
	end      context.CancelCauseFunc
	// content is the reader's.
	content content

	// calling is held from a request until its reply.
	calling sync.Mutex
	replies chan wire.Method

	// mu is held while frames are added, as a frame after a close would fail the whole connection.
	mu      sync.Mutex
	closing bool
}

// receiver takes what a broker sends on a channel unasked. Only the reader calls it.
type receiver interface {
	// method reports whether the method was the receiver's to take.
	method(wire.Method) (taken bool, err error)
	// message takes a method that has content.
	message(wire.Method, Message) error
	// report runs the callbacks for all that has been taken since the last call.
	report()
}

// callsOnly is the receiver of a channel that neither consumes nor publishes with confirms.
type callsOnly struct{}

func (callsOnly) method(wire.Method) (bool, error)       { return false, nil }
func (callsOnly) message(m wire.Method, _ Message) error { return unexpected(m) }
func (callsOnly) report()                                {}

// OpenChannel opens a channel for calls.
func (c *Conn) OpenChannel(ctx context.Context) (*Channel, error) {
	return c.openChannel(ctx, callsOnly{})
}

func (c *Conn) openChannel(ctx context.Context, r receiver) (*Channel, error) {
	ch := &Channel{conn: c, receiver: r, replies: make(chan wire.Method, 1)}
	ch.ctx, ch.end = context.WithCancelCause(context.Background())
	if err := c.register(ch); err != nil {
		return nil, err
	}
	if _, err := Call[*wire.ChannelOpenOk](ctx, ch, &wire.ChannelOpen{}); err != nil {
		return nil, err
	}
	return ch, nil
}

// Done closes when the channel has ended, after its last callback.
func (ch *Channel) Done() <-chan struct{} { return ch.ctx.Done() }

// Err says why Done is closed, or is nil.
func (ch *Channel) Err() error { return context.Cause(ch.ctx) }

// Call sends a request and waits for its reply, which must be an R. A refusal
// closes the channel. So does the end of ctx, as the reply may still come.
func Call[R wire.Method](ctx context.Context, ch *Channel, request wire.Method) (reply R, err error) {
	ch.calling.Lock()
	defer ch.calling.Unlock()
	replies := ch.replies
	if !ch.add(func(dst []byte) []byte { return wire.AppendMethod(dst, ch.number, request) }) {
		replies = nil // Any reply is to a call that was given up.
	}
	ch.Flush()
	select {
	case method := <-replies:
		reply, expected := method.(R)
		if !expected {
			err = unexpected(method)
			ch.conn.Abort(err)
		}
		return reply, err
	case <-ch.Done():
		return reply, ch.Err()
	case <-ctx.Done():
		ch.Close()
		return reply, context.Cause(ctx)
	}
}

// Send buffers a publish until the next Flush or Call. It is for a channel without confirms.
func (ch *Channel) Send(m Message) {
	ch.add(func(dst []byte) []byte {
		dst = wire.AppendMethod(dst, ch.number, &wire.BasicPublish{Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey)})
		return ch.appendContent(dst, &m)
	})
}

func (ch *Channel) appendContent(dst []byte, m *Message) []byte {
	dst = wire.AppendContentHeader(dst, ch.number, uint64(len(m.Body)), m.Properties)
	return wire.AppendBody(dst, ch.number, m.Body, ch.conn.frameMax)
}

// Flush has the buffered frames written. It does not wait for that.
func (ch *Channel) Flush() { ch.conn.out.flush() }

// Close asks the broker to close the channel. Done closes once it has, and so has taken all that was sent before.
func (ch *Channel) Close() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.closing {
		ch.closing = true
		ch.conn.out.send(ch.number, &wire.ChannelClose{ReplyCode: wire.ReplySuccess})
	}
}

// add buffers frames, unless the channel is closing.
func (ch *Channel) add(encode func(dst []byte) []byte) (added bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.closing {
		ch.conn.out.add(encode)
	}
	return !ch.closing
}

func (ch *Channel) handle(frame wire.Frame) error {
	if ch.content.method != nil {
		method, message, err := ch.content.add(frame)
		if method == nil {
			return err
		}
		return ch.receiver.message(method, message)
	}
	method, err := decode(frame)
	if err != nil {
		return err
	}
	switch method := method.(type) {
	case *wire.BasicDeliver, *wire.BasicReturn:
		ch.content.method = method
		return nil
	case *wire.ChannelClose:
		ch.finish(&wire.Error{Code: method.ReplyCode, Text: method.ReplyText}, true)
		return nil
	case *wire.ChannelCloseOk:
		ch.finish(ErrClosed, false)
		return nil
	}
	if taken, err := ch.receiver.method(method); taken || err != nil {
		return err
	}
	ch.receiver.report() // A caller may count on having had all that came before its reply.
	select {
	case ch.replies <- method:
		return nil
	default:
		return ch.refuseExtra(method)
	}
}

// refuseExtra fails on a reply that nobody awaits, unless its caller has given up.
func (ch *Channel) refuseExtra(method wire.Method) error {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.closing {
		return nil
	}
	return unexpected(method)
}

func (ch *Channel) finish(reason error, byBroker bool) {
	ch.mu.Lock()
	ch.closing = true
	if byBroker {
		ch.conn.out.send(ch.number, &wire.ChannelCloseOk{})
	}
	ch.mu.Unlock()
	ch.receiver.report()
	ch.conn.unregister(ch)
	ch.end(reason)
}
