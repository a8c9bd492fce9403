package amqp

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// publisher gives a channel's messages to the broker, and sends their returns and confirms. It implements broker.Confirmer.
type publisher struct {
	toBroker *broker.Publisher
	out      *channelOutput

	// These are changed under the output's lock.
	confirming bool
	// publishedBefore counts the messages from before confirm.select, and confirmed is the last tag that has been answered.
	publishedBefore, confirmed uint64
}

func (p *publisher) publish(m *message.Message) error {
	mandatory := m.Mandatory
	routed, err := p.toBroker.Publish(m)
	if err == nil && !routed && mandatory {
		p.sendBack(m)
	}
	return err
}

// publishDeferred publishes a message of a transaction that is being committed.
func (p *publisher) publishDeferred(d *broker.Deferred) {
	mandatory := d.Message.Mandatory
	if routed := p.toBroker.Send(d); !routed && mandatory {
		p.sendBack(&d.Message)
	}
}

func (p *publisher) flush() { p.toBroker.Flush() }

// sendBack returns a mandatory message that has no queue to go to.
func (p *publisher) sendBack(m *message.Message) {
	returned := &wire.BasicReturn{ReplyCode: wire.NoRoute, ReplyText: "NO_ROUTE", Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey)}
	frames := p.out.shared.Begin()
	defer p.out.shared.EndReply(frames.Size())
	frames.Buffer = wire.AppendMethod(frames.Buffer, p.out.number, returned)
	p.out.appendContent(frames, m.Properties, m)
}

func (p *publisher) selectConfirms() {
	if p.confirming {
		return
	}
	p.out.shared.Locked(func() {
		p.confirming = true
		p.publishedBefore = p.out.meter.Read()[stats.Publish].Count
	})
	p.toBroker.Confirm(p)
}

// awaitConfirms returns once every message so far has its confirm in the output, if the channel has confirms.
func (p *publisher) awaitConfirms() {
	if p.confirming {
		p.toBroker.Await()
	}
}

// unconfirmed counts the messages that await a confirm. The caller holds the output's lock.
func (p *publisher) unconfirmed(published uint64) int {
	if !p.confirming {
		return 0
	}
	// A publisher that flushes by itself is confirmed before it has counted.
	return max(0, int(published-p.publishedBefore-p.confirmed))
}

// Confirmed sends a nack for each refused message, and one cumulative ack for each stretch between them.
func (p *publisher) Confirmed(through uint64, nacks []broker.Nack) {
	frames := p.out.shared.Begin()
	defer p.out.shared.EndReply(frames.Size())
	if p.out.released {
		return
	}
	for _, nack := range nacks {
		p.ackThrough(frames, nack.Tag-1)
		frames.Buffer = wire.AppendMethod(frames.Buffer, p.out.number, &wire.BasicNack{DeliveryTag: nack.Tag})
		p.confirmed = nack.Tag
	}
	p.ackThrough(frames, through)
}

func (p *publisher) ackThrough(frames *socket.Outgoing, tag uint64) {
	if tag <= p.confirmed {
		return
	}
	frames.Buffer = wire.AppendAck(frames.Buffer, p.out.number, tag, tag-p.confirmed > 1)
	p.confirmed = tag
}
