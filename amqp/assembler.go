package amqp

import (
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

// assembler puts a published message together from its method, its header and its
// body frames. The message points into the read buffer, unless it has to outlast that.
type assembler struct {
	maxBodyBytes int64
	budget       *byteBudget
	broker       *broker.Broker

	// awaiting is the type of the next frame, or zero between messages.
	awaiting byte
	partial  message.Message
	size     int64
	// body gathers one of several frames. The budget counts it until it is whole.
	body *broker.Body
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
	case a.body == nil && int64(len(frame.Payload)) == a.size:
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

func (a *assembler) addBodyPart(part []byte) (*message.Message, error) {
	if a.body == nil {
		a.body = a.broker.NewBody(a.size)
	}
	have := a.body.Len() + int64(len(part))
	if have > a.size {
		return nil, wire.Errorf(wire.FrameError, "content body is longer than the %d bytes in its header", a.size)
	}
	if err := a.budget.take(int64(len(part))); err != nil {
		return nil, err
	}
	a.body.Add(part)
	if have < a.size {
		return nil, nil
	}
	// It is no longer unfinished, and a transaction counts its own copy.
	a.budget.giveBack(a.size)
	body, err := a.body.Bytes()
	if err != nil {
		return nil, wire.Errorf(wire.InternalError, "%v", err)
	}
	return a.complete(body), nil
}

func (a *assembler) complete(body []byte) *message.Message {
	a.awaiting = 0
	a.partial.Body = body
	return &a.partial
}

// releaseBody gives back what a body of several frames took.
func (a *assembler) releaseBody() {
	if a.body == nil {
		return
	}
	if unfinished := a.body.Len(); unfinished < a.size {
		a.budget.giveBack(unfinished)
	}
	a.body.Close()
	a.body, a.partial.Body = nil, nil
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
