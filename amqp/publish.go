package amqp

import (
	"bytes"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// keptBodyBytes bounds the buffers that are reused for bodies of several frames.
const keptBodyBytes = 4 << 20

var bodies = sync.Pool{New: func() any { return new([]byte) }}

// content is a publish whose frames are still arriving. Its slices point into
// the read buffer, unless it has to outlast that.
type content struct {
	// awaiting is the type of the next frame, or zero between messages.
	awaiting  byte
	message   message.Message
	mandatory bool
	size      int64
	body      *[]byte
	// attached says that the envelope is in the read buffer, and not in kept.
	attached bool
	kept     []byte
}

func (c *content) detach() {
	if c.awaiting == 0 {
		c.message = message.Message{} // Or an idle channel would keep the read buffer alive.
		return
	} else if !c.attached {
		return
	}
	// Its parts may be in kept already, at the very places that they go to.
	m := &c.message
	c.kept, c.attached = slices.Grow(c.kept[:0], m.EnvelopeBytes()), false
	for _, part := range [...]*[]byte{&m.Exchange, &m.RoutingKey, &m.Properties} {
		c.kept = append(c.kept, *part...)
		*part = c.kept[len(c.kept)-len(*part):]
	}
}

func (ch *channel) beginPublish(payload []byte) error {
	if reason := ch.server.broker.Alarm(); reason != "" {
		if err := ch.awaitAlarm(reason); err != nil || ch.closing {
			return err
		}
		ch.method = wire.IDBasicPublish
	}
	publish, err := wire.ParsePublish(payload)
	if err != nil {
		return err
	} else if publish.Immediate {
		return wire.Errorf(wire.NotImplemented, "immediate=true")
	}
	c := &ch.content
	c.awaiting, c.mandatory, c.attached = wire.FrameHeader, publish.Mandatory, true
	c.message.Exchange, c.message.RoutingKey, c.message.Properties = publish.Exchange, publish.RoutingKey, nil
	ch.markDirty()
	return nil
}

func (ch *channel) handleContent(frame wire.Frame) error {
	c := &ch.content
	switch {
	case frame.Type != c.awaiting && c.awaiting == wire.FrameHeader:
		return wire.Errorf(wire.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	case frame.Type != c.awaiting:
		return wire.Errorf(wire.UnexpectedFrame, "expected content body, got non content body frame instead")
	case frame.Type == wire.FrameHeader:
		return ch.takeHeader(frame.Payload)
	case c.body == nil && int64(len(frame.Payload)) == c.size:
		return ch.publish(frame.Payload)
	}
	return ch.takeBodyPart(frame.Payload)
}

func (ch *channel) takeHeader(payload []byte) error {
	size, properties, err := wire.ParseContentHeader(payload)
	if limit := ch.server.options.MaxMessageBytes; err == nil && size > uint64(limit) {
		err = wire.Errorf(wire.PreconditionFailed, "message size %d is larger than configured max size %d", size, limit)
	}
	if err != nil {
		return err
	}
	c := &ch.content
	c.awaiting, c.size, c.message.Properties, c.attached = wire.FrameBody, int64(size), properties, true
	if size == 0 {
		return ch.publish(nil)
	}
	ch.markDirty()
	return nil
}

// takeBodyPart takes memory as bytes arrive, never on the header's word alone.
func (ch *channel) takeBodyPart(part []byte) error {
	c := &ch.content
	if c.body == nil {
		c.body = bodies.Get().(*[]byte)
	}
	have := len(*c.body) + len(part)
	if int64(have) > c.size {
		return wire.Errorf(wire.FrameError, "content body is longer than the %d bytes in its header", c.size)
	}
	if err := ch.buffer(int64(len(part))); err != nil {
		return err
	}
	if have > cap(*c.body) {
		*c.body = append(make([]byte, 0, min(c.size, 4*int64(have))), *c.body...)
	}
	if *c.body = append(*c.body, part...); int64(have) < c.size {
		return nil
	}
	// It is no longer unfinished, and a transaction counts its own copy.
	body := *c.body
	ch.bufferedBytes, *c.body = ch.bufferedBytes-c.size, body[:0]
	defer ch.dropContent()
	return ch.publish(body)
}

// buffer counts bytes that the connection holds before it can hand them on.
func (c *connection) buffer(size int64) error {
	limit := max(2*c.server.options.MaxMessageBytes, 256<<20)
	if c.bufferedBytes+size > limit {
		return wire.Errorf(wire.PreconditionFailed, "unfinished messages and transactions on this connection exceed %d bytes", limit)
	}
	c.bufferedBytes += size
	return nil
}

func (ch *channel) dropContent() {
	c := &ch.content
	if c.awaiting, c.message = 0, (message.Message{}); c.body == nil {
		return
	}
	ch.bufferedBytes -= int64(len(*c.body))
	if *c.body = (*c.body)[:0]; cap(*c.body) <= keptBodyBytes {
		bodies.Put(c.body)
	}
	c.body = nil
}

func (ch *channel) publish(body []byte) error {
	c := &ch.content
	c.awaiting, c.message.Body, c.message.Time = 0, body, ch.now
	if ch.tx != nil {
		return ch.deferPublish(&c.message, c.mandatory)
	}
	ch.markDirty()
	return ch.route(&c.message, c.mandatory)
}

func (ch *channel) route(m *message.Message, mandatory bool) error {
	m.Mandatory = mandatory
	routed, err := ch.publisher.Publish(m)
	if err == nil && !routed {
		ch.handleUnroutable(m, mandatory)
	}
	return err
}

// handleUnroutable returns a message that has no queue to go to, or counts it as dropped.
func (ch *channel) handleUnroutable(m *message.Message, mandatory bool) {
	if !mandatory {
		ch.count(nil, stats.DropUnroutable, 1)
		return
	}
	ch.count(nil, stats.ReturnUnroutable, 1)
	body := m.Body
	if len(body) > segment.MaxRecordBytes {
		body = bytes.Clone(body)
	}
	out := ch.out.begin()
	defer ch.out.endReply(out.size())
	returned := &wire.BasicReturn{ReplyCode: wire.NoRoute, ReplyText: "NO_ROUTE", Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey)}
	out.buffer = wire.AppendMethod(out.buffer, ch.number, returned)
	out.appendContent(ch.number, m.Properties, body, ch.frameMax)
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	if !ch.confirming {
		ch.visibly(func() { ch.confirming, ch.publishedUnconfirmed = true, ch.publisher.Meter.Read()[stats.Publish].Count })
		ch.publisher.Confirm(ch)
	}
	return nil
}

// Confirmed implements broker.Confirmer.
func (ch *channel) Confirmed(through uint64, nacks []broker.Nack) {
	out := ch.out.begin()
	defer ch.out.endReply(out.size())
	if ch.released {
		return
	}
	for _, nack := range nacks {
		ch.ackThrough(out, nack.Tag-1)
		out.buffer, ch.confirmed = wire.AppendMethod(out.buffer, ch.number, &wire.BasicNack{DeliveryTag: nack.Tag}), nack.Tag
	}
	ch.ackThrough(out, through)
}

func (ch *channel) ackThrough(out *outgoing, tag uint64) {
	if tag > ch.confirmed {
		ch.count(nil, stats.Confirm, int(tag-ch.confirmed))
		out.buffer, ch.confirmed = wire.AppendAck(out.buffer, ch.number, tag, tag > ch.confirmed+1), tag
	}
}
