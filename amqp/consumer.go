package amqp

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// consumer is a channel's end of a subscription, and implements queue.SharedSink. The consumer
// of direct replies has neither a subscription nor a queue. A basic.get has one with only a queue, to stand for its delivery.
type consumer struct {
	set       *consumerSet
	tag       string
	noAck     bool
	exclusive bool
	arguments message.Table

	// These are set before the first delivery.
	queue        *broker.Queue
	subscription *broker.Subscription
	timeout      time.Duration
	// offsets is nil unless the queue is a stream.
	offsets *message.OffsetStamper
	// The output's lock guards changes to these. The rank is nil unless the queue has a single active consumer.
	prefetch, unacked int
	rank              *stats.Claim

	room socket.Waiter
	// acking says that the connection's goroutine is passing on its acks, and sends what it gets meanwhile.
	acking atomic.Bool
	// settling gathers its part of the deliveries that are being settled.
	settling []queue.Held
}

// Ready asks the channel's credit, and then the connection's socket.
func (c *consumer) Ready() bool {
	hasCredit := c.noAck || c.set.credit.HasRoom()
	return hasCredit && c.set.out.shared.HasRoom(&c.room)
}

func (c *consumer) Take() bool { return c.noAck || c.set.credit.Take() }

func (c *consumer) Shared() bool { return !c.noAck && c.set.credit.Limit() > 0 }

func (c *consumer) Claim(count int) {
	set := c.set
	switch {
	case c.noAck:
	case count >= 0:
		set.credit.Overdraw(count)
	default:
		// Another consumer may have been refused the credit that this one had reserved.
		if wasUsedUp := set.credit.Return(-count); wasUsedUp {
			set.conn.Mailbox.Post(func() error {
				set.wakeAll()
				return nil
			})
		}
	}
}

func (c *consumer) Deliver(deliveries []queue.Delivery) {
	out, unacked := c.set.out, c.set.unacked
	frames := out.shared.Begin()
	if c.acking.Load() {
		defer out.shared.EndQuietly()
	} else {
		defer out.shared.End()
	}
	deadline := unacked.deadlineFor(c)
	redelivered := 0
	for i := range deliveries {
		d := &deliveries[i]
		if d.Redelivered {
			redelivered++
		}
		tag := unacked.issue(c, d, deadline)
		frames.Buffer = wire.AppendDeliver(frames.Buffer, out.number, c.tag, tag, d.Redelivered, d.Exchange, d.RoutingKey)
		properties := c.set.propertiesOf(d)
		if c.offsets != nil {
			properties = c.offsets.Stamp(properties, uint64(d.ID))
		}
		out.appendContent(frames, properties, &d.Message)
	}
	event := stats.Deliver
	if c.noAck {
		event = stats.DeliverNoAck
	}
	c.set.conn.Session.TraceDeliveries(out.number, c.queue, deliveries...)
	out.meter.Count(c.queue, event, len(deliveries))
	out.meter.Count(c.queue, stats.Redeliver, redelivered)
	if c.rank != nil {
		c.rank.LastDelivery = time.Now().UnixNano()
	}
}

func (c *consumer) Cancelled() {
	set := c.set
	set.conn.Mailbox.Post(func() error {
		if set.byTag[c.tag] != c {
			return nil // The client has cancelled it meanwhile.
		}
		set.cancel(c.tag)
		if set.terms.wantsCancel {
			set.out.send(&wire.BasicCancel{ConsumerTag: c.tag, NoWait: true})
		}
		return nil
	})
}

// deliverGet answers a basic.get.
func (c *consumer) deliverGet(d *queue.Delivery, left int) {
	out, unacked := c.set.out, c.set.unacked
	frames := out.shared.Begin()
	defer out.shared.EndReply(frames.Size())
	c.timeout = c.queue.ConsumerTimeout()
	tag := unacked.issue(c, d, unacked.deadlineFor(c))
	frames.Buffer = wire.AppendMethod(frames.Buffer, out.number, &wire.BasicGetOk{
		DeliveryTag: tag, Redelivered: d.Redelivered, Exchange: string(d.Exchange), RoutingKey: string(d.RoutingKey), MessageCount: uint32(left),
	})
	out.appendContent(frames, c.set.propertiesOf(d), &d.Message)
	event := stats.Get
	if c.noAck {
		event = stats.GetNoAck
	}
	c.set.conn.Session.TraceDeliveries(out.number, c.queue, *d)
	out.meter.Count(c.queue, event, 1)
	if d.Redelivered {
		out.meter.Count(c.queue, stats.Redeliver, 1)
	}
}

// deliverReply is a broker.ReplySink. It drops a reply to a client that has stopped reading, as there is no queue to keep it in.
func (c *consumer) deliverReply(m *message.Message) bool {
	out := c.set.out
	if out.shared.IsBacklogged() || m.Large != nil && m.Large.Err() != nil {
		out.meter.CountDroppedReply()
		return false
	}
	frames := out.shared.Begin()
	defer out.shared.EndReply(frames.Size())
	tag := c.set.unacked.issue(c, nil, 0)
	frames.Buffer = wire.AppendDeliver(frames.Buffer, out.number, c.tag, tag, false, m.Exchange, m.RoutingKey)
	out.appendContent(frames, m.AMQP091(), m)
	out.meter.Count(nil, stats.DeliverNoAck, 1)
	return true
}

// propertiesOf returns the properties that a consumer gets: those that were stored, with a count of the message's returns and the mark of a replay.
func (s *consumerSet) propertiesOf(d *queue.Delivery) []byte {
	properties := d.Properties
	if d.Format != message.FormatAMQP091 {
		if s.converter == nil {
			s.converter = new(message.Converter)
		}
		properties = s.converter.Properties(&d.Message)
	}
	if d.Returns == 0 && !d.Replayed {
		return properties
	}
	return withMarks(properties, d)
}

func withMarks(properties []byte, d *queue.Delivery) []byte {
	marked := message.Message{Properties: properties}
	marked.EditHeaders(func(headers message.Table) message.Table {
		if d.Replayed {
			headers = headers.With(message.ReplayedHeader, message.Bool(true))
		}
		if d.Returns > 0 {
			returns := message.Int64(int64(d.Returns))
			headers = headers.With("x-delivery-count", returns).With("x-acquired-count", returns)
		}
		return headers
	})
	return marked.Properties
}
