package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
)

// Events are a link's callbacks. What they are given lasts until they return.
type Events struct {
	// Message makes it a receiver.
	Message func(id uint32, encoded []byte)
	// Outcome is a sender's. It hears of all the session's deliveries, by a range of IDs.
	Outcome func(first, last uint32, state amqptype.Value)
	// ReadEnded, if set, follows each batch of those.
	ReadEnded func()
}

// Link is a sender or a receiver.
type Link struct {
	conn   *Conn
	asked  frame.Attach
	events Events
	ctx    context.Context
	end    context.CancelCauseFunc
	// Answer is the broker's attach.
	Answer *frame.Attach

	// The connection's lock guards these. Flows counts the broker's for the link.
	count, credit, flows uint32
	isDetaching          bool

	// These belong to the connection's goroutine, and have a message of several transfers.
	isArriving bool
	arrivingID uint32
	arriving   []byte
}

// Attach opens a link to an address, or from it if the events have Message. The filter may be nil.
func (c *Conn) Attach(ctx context.Context, address string, filter amqptype.Value, events Events) (*Link, error) {
	l := &Link{conn: c, events: events}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	var own frame.Terminus
	far := frame.Terminus{frame.Address: amqptype.String(address), frame.Durable: amqptype.Uint(2), frame.Filter: filter} // That is the most durable.
	l.asked = frame.Attach{Name: rand.Text(), Source: own.Encode(frame.CodeSource), Target: far.Encode(frame.CodeTarget)}
	if events.Message != nil {
		l.asked.Receives, l.asked.Source, l.asked.Target = true, far.Encode(frame.CodeSource), own.Encode(frame.CodeTarget)
	}
	c.mu.Lock()
	for c.links[l.asked.Handle] != nil {
		l.asked.Handle++
	}
	c.links[l.asked.Handle] = l
	c.mu.Unlock()
	c.Send(l.asked.Encode())

	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.await(ctx, func() bool { return l.Err() != nil || l.isAccepted() })
	return l, cmp.Or(err, l.Err())
}

// isAccepted is false for an answer with no terminus, which a detach follows.
func (l *Link) isAccepted() bool {
	return l.Answer != nil && (l.asked.Receives && !l.Answer.Source.IsNull() || !l.asked.Receives && !l.Answer.Target.IsNull())
}

// Done closes when the link has ended, and Err then says why.
func (l *Link) Done() <-chan struct{} { return l.ctx.Done() }

// Err is nil while it works.
func (l *Link) Err() error { return context.Cause(l.ctx) }

func (l *Link) takeFlow(f *frame.Flow) {
	l.flows++
	if !l.asked.Receives {
		l.credit = frame.Left(f.Credit, f.DeliveryCount, l.count)
	}
}

func (l *Link) takeDetach(reason *frame.Error) {
	delete(l.conn.links, l.asked.Handle)
	if l.isDetaching && reason == nil {
		l.end(ErrClosed)
		return
	}
	if !l.isDetaching {
		l.isDetaching = true
		l.conn.out = frame.Append(l.conn.out, 0, new(frame.Detach{Handle: l.asked.Handle, Closed: true}).Encode())
	}
	l.end(cmp.Or(reason, frame.Errorf(frame.ResourceDeleted, "the broker has detached the link")))
}

// Close returns nil once the broker has taken all that was sent on the link.
func (l *Link) Close(ctx context.Context) error {
	c := l.conn
	c.mu.Lock()
	if !l.isDetaching {
		l.isDetaching = true
		c.out = frame.Append(c.out, 0, new(frame.Detach{Handle: l.asked.Handle, Closed: true}).Encode())
	}
	c.mu.Unlock()
	go c.Flush()
	select {
	case <-l.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if errors.Is(l.Err(), ErrClosed) {
		return nil
	}
	return l.Err()
}

// Send gathers a message, once there is credit, until Flush. It gives the delivery's ID to numbered, if that is set, before any outcome can come.
// Only one message is sent at a time on a connection.
func (l *Link) Send(ctx context.Context, encoded []byte, numbered func(id uint32)) error {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	t := frame.Transfer{Handle: l.asked.Handle, ID: c.nextDelivery}
	for isFirst := true; isFirst || t.More; isFirst = false {
		if c.room == 0 || isFirst && l.credit == 0 || len(c.out) > flushBytes || l.isDetaching {
			if err := l.awaitRoom(ctx, isFirst); err != nil {
				return err
			}
		}
		if isFirst {
			l.credit, l.count, c.nextDelivery = l.credit-1, l.count+1, c.nextDelivery+1
		}
		if isFirst && numbered != nil {
			numbered(t.ID)
		}
		size := min(len(encoded), int(c.Open.MaxFrameBytes)-frame.TransferBytes)
		t.More = size < len(encoded)
		c.out, encoded = append(t.AppendHead(c.out, 0, size), encoded[:size]...), encoded[size:]
		c.room, c.nextOutgoing = c.room-1, c.nextOutgoing+1
	}
	return nil
}

// awaitRoom releases the lock to flush.
func (l *Link) awaitRoom(ctx context.Context, needsCredit bool) error {
	c := l.conn
	c.mu.Unlock()
	c.Flush()
	c.mu.Lock()
	err := c.await(ctx, func() bool { return l.isDetaching || c.room > 0 && (l.credit > 0 || !needsCredit) })
	if l.isDetaching {
		return cmp.Or(l.Err(), ErrClosed)
	}
	return err
}

// AllowUpTo gathers a flow that lets the broker have delivered so many messages in all, until Flush.
func (l *Link) AllowUpTo(total uint32) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	l.appendFlow(uint32(max(int32(l.Answer.InitialCount+total-l.count), 0)), false)
}

func (l *Link) appendFlow(credit uint32, echo bool) {
	if !l.isDetaching {
		l.conn.appendFlow(frame.Flow{HasHandle: true, Handle: l.asked.Handle, DeliveryCount: l.count, Credit: credit, Echo: echo})
	}
}

// Stop takes a receiver's credit away, and returns after its last delivery.
func (l *Link) Stop(ctx context.Context) error {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	before := l.flows
	l.appendFlow(0, true)
	go l.conn.Flush()
	return l.conn.await(ctx, func() bool { return l.flows != before || l.isDetaching })
}

var accepted = amqptype.Composite(frame.Accepted)

// Accept gathers the outcome of a range of deliveries, until Flush.
func (l *Link) Accept(first, last uint32) {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = frame.Append(c.out, 0, new(frame.Disposition{OfReceiver: true, First: first, Last: last, Settled: true, State: accepted}).Encode())
}

// Refusal returns nil for the outcome accepted, and otherwise what it says.
func Refusal(state amqptype.Value) error {
	switch code, fields := frame.Composite(state); code {
	case frame.Accepted:
		return nil
	case frame.Rejected:
		reason := fields.Items()
		return cmp.Or(frame.DecodeErrorField(reason.Next()), frame.Errorf(frame.InternalError, "the broker has rejected a message"))
	}
	return ErrReleased
}

// ErrReleased is the outcome of a message that the broker has no queue for.
var ErrReleased = errors.New("the broker has released a message")
