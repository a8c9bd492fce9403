package amqp

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
)

// assembler puts a published message together from its method, its header and its
// body frames. The message points into the read buffer, unless it has to outlast that.
type assembler struct {
	maxBodyBytes int64
	budget       *socket.Budget
	broker       *broker.Broker

	// awaiting is the type of the next frame, or zero between messages.
	awaiting byte
	partial  message.Message
	size     int64
	// A body of several frames gathers in one of these, as it is small or large.
	small *[]byte
	large *body.Writer
	// charged is what the budget counts for it until it is whole.
	charged int64
	// attached says that some of the envelope is in the read buffer, and not in kept.
	attached bool
	kept     []byte
}

func (a *assembler) isBusy() bool { return a.awaiting != 0 }

// begin takes the payload of a basic.publish.
func (a *assembler) begin(payload []byte) error {
	publish, err := wire.ParsePublish(payload)
	if err != nil {
		return err
	}
	if publish.Immediate {
		return wire.Errorf(wire.NotImplemented, "immediate=true")
	}
	m := &a.partial
	m.Exchange, m.RoutingKey, m.Mandatory = publish.Exchange, publish.RoutingKey, publish.Mandatory
	m.Properties = nil
	a.awaiting, a.attached = wire.FrameHeader, true
	return nil
}

// add takes the next frame, and returns the message if that completes it. Then releaseBody follows.
func (a *assembler) add(frame wire.Frame) (*message.Message, error) {
	switch {
	case frame.Type != a.awaiting && a.awaiting == wire.FrameHeader:
		return nil, wire.Errorf(wire.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	case frame.Type != a.awaiting:
		return nil, wire.Errorf(wire.UnexpectedFrame, "expected content body, got non content body frame instead")
	case frame.Type == wire.FrameHeader:
		return a.addHeader(frame.Payload)
	case a.arrived() == 0 && int64(len(frame.Payload)) == a.size:
		return a.complete(frame.Payload), nil
	}
	return a.addBodyPart(frame.Payload)
}

func (a *assembler) addHeader(payload []byte) (*message.Message, error) {
	size, properties, err := wire.ParseContentHeader(payload)
	if err != nil {
		return nil, err
	}
	if size > uint64(a.maxBodyBytes) {
		return nil, wire.Errorf(wire.PreconditionFailed, "message size %d is larger than configured max size %d", size, a.maxBodyBytes)
	}
	a.partial.Properties, a.size = properties, int64(size)
	a.awaiting, a.attached = wire.FrameBody, true
	if size == 0 {
		return a.complete(nil), nil
	}
	return nil, nil
}

var smallBodies = sync.Pool{New: func() any { return new([]byte) }}

// arrived is how much of the body has.
func (a *assembler) arrived() int64 {
	switch {
	case a.small != nil:
		return int64(len(*a.small))
	case a.large != nil:
		return a.large.Len()
	}
	return 0
}

func (a *assembler) addBodyPart(part []byte) (*message.Message, error) {
	have := a.arrived() + int64(len(part))
	if have > a.size {
		return nil, wire.Errorf(wire.FrameError, "content body is longer than the %d bytes in its header", a.size)
	}
	add := a.addToSmall
	if a.size > body.PieceBytes {
		add = a.addToLarge
	}
	if err := add(part); err != nil || have < a.size {
		return nil, err
	}
	a.refund() // It is no longer unfinished, and a transaction counts its own copy.
	if a.small != nil {
		return a.complete(*a.small), nil
	}
	a.partial.Large, a.large = a.large.Finish(), nil
	return a.complete(nil), nil
}

// addToSmall takes memory as bytes arrive, never on the header's word alone.
func (a *assembler) addToSmall(part []byte) error {
	if err := a.charge(int64(len(part))); err != nil {
		return err
	}
	if a.small == nil {
		a.small = smallBodies.Get().(*[]byte)
	}
	*a.small = append(*a.small, part...)
	return nil
}

// addToLarge counts only the piece that is being filled. The rest is in a file, or within the node's budget.
func (a *assembler) addToLarge(part []byte) error {
	if a.large == nil {
		if err := a.charge(body.BufferBytes); err != nil {
			return err
		}
		a.large = a.broker.NewBody(a.size)
	}
	a.large.Add(part)
	return nil
}

func (a *assembler) charge(bytes int64) error {
	err := a.budget.Take(bytes)
	if err == nil {
		a.charged += bytes
	}
	return err
}

func (a *assembler) refund() {
	a.budget.GiveBack(a.charged)
	a.charged = 0
}

func (a *assembler) complete(whole []byte) *message.Message {
	a.awaiting = 0
	a.partial.Body = whole
	return &a.partial
}

// releaseBody gives back what a body of several frames took.
func (a *assembler) releaseBody() {
	a.refund()
	if a.small != nil {
		*a.small = (*a.small)[:0]
		smallBodies.Put(a.small)
	}
	if a.large != nil {
		a.large.Abandon()
	}
	a.partial.Large.Release()
	a.small, a.large = nil, nil
	a.partial.Body, a.partial.Large = nil, nil
}

// reset drops an unfinished message.
func (a *assembler) reset() {
	a.releaseBody()
	a.awaiting, a.partial = 0, message.Message{}
}

// detach copies an unfinished message out of the read buffer, which is about to be overwritten.
func (a *assembler) detach() {
	if !a.isBusy() {
		a.partial = message.Message{} // Or an idle channel would keep the read buffer alive.
		return
	}
	if !a.attached {
		return
	}
	a.attached = false
	// Its parts may be in kept already, at the very places that they go to.
	m := &a.partial
	a.kept = slices.Grow(a.kept[:0], m.EnvelopeBytes())
	for _, part := range [...]*[]byte{&m.Exchange, &m.RoutingKey, &m.Properties} {
		a.kept = append(a.kept, *part...)
		*part = a.kept[len(a.kept)-len(*part):]
	}
}
