package amqp

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// consumer is a channel's end of a subscription, and implements queue.Sink. A
// basic.get has one too, with no subscription, to stand for its delivery.
type consumer struct {
	channel *channel
	tag     string
	noAck   bool
	// Set before the first delivery.
	queue        *broker.Queue
	subscription *broker.Subscription
	timeout      time.Duration
	prefetch     int
	exclusive    bool
	arguments    message.Table
	// claim is nil unless the queue has a single active consumer. The output's lock guards it.
	claim *stats.Claim
	// starved says that it is in the output's list.
	starved atomic.Bool
	// held gathers its part of a settlement.
	held []queue.Held
}

// sharedPrefetch is the channel's global prefetch, which many queues draw on at once.
type sharedPrefetch struct{ limit, used atomic.Int64 }

func (s *sharedPrefetch) exceededBy(used int64) bool {
	limit := s.limit.Load()
	return limit > 0 && used > limit
}

func (c *consumer) wake() { c.queue.Wake() }

// Ready implements queue.Sink.
func (c *consumer) Ready() bool {
	shared := &c.channel.shared
	return (c.noAck || !shared.exceededBy(shared.used.Load()+1)) && c.channel.out.hasRoom(c)
}

// Take implements queue.Sink.
func (c *consumer) Take() bool {
	for shared := &c.channel.shared; !c.noAck; {
		used := shared.used.Load()
		if shared.exceededBy(used + 1) {
			return false
		} else if shared.used.CompareAndSwap(used, used+1) {
			break
		}
	}
	return true
}

// Shared implements queue.SharedSink.
func (c *consumer) Shared() bool { return !c.noAck && c.channel.shared.limit.Load() > 0 }

// Claim implements queue.SharedSink.
func (c *consumer) Claim(count int) {
	ch := c.channel
	if c.noAck {
		return
	}
	used := ch.shared.used.Add(int64(count))
	// Room that was all reserved is free again, and another consumer may have been refused it.
	if count < 0 && ch.shared.exceededBy(used-int64(count)+1) {
		ch.post(func() error {
			ch.wakeConsumers()
			return nil
		})
	}
}

// Deliver implements queue.Sink.
func (c *consumer) Deliver(deliveries []queue.Delivery) {
	ch := c.channel
	out := ch.out.begin()
	defer ch.out.end()
	deadline, redelivered := c.armTimeout(), 0
	for i := range deliveries {
		d := &deliveries[i]
		if d.Redelivered {
			redelivered++
		}
		tag := ch.unacked.issue(c, d, deadline)
		out.buffer = wire.AppendDeliver(out.buffer, ch.number, c.tag, tag, d.Redelivered, d.Exchange, d.RoutingKey)
		out.appendContent(ch.number, propertiesOf(d), d.Body, ch.frameMax)
	}
	if c.countDeliveries(stats.Deliver, stats.DeliverNoAck, len(deliveries), redelivered); c.claim != nil {
		c.claim.LastDelivery = time.Now().UnixNano()
	}
}

func propertiesOf(d *queue.Delivery) []byte {
	if d.Returns == 0 {
		return d.Properties
	}
	var properties message.Properties
	if properties.Parse(d.Properties) != nil {
		return d.Properties
	}
	return broker.EditHeaders(properties, func(headers message.Table) message.Table {
		return headers.With("x-delivery-count", message.Int64(int64(d.Returns)))
	})
}

// Cancelled implements queue.Sink.
func (c *consumer) Cancelled() {
	ch := c.channel
	ch.post(func() error {
		if ch.consumers[c.tag] == c {
			if ch.cancel(c.tag); ch.client.wantsCancel {
				ch.send(&wire.BasicCancel{ConsumerTag: c.tag, NoWait: true})
			}
		}
		return nil
	})
}

func (ch *channel) consume(m *wire.BasicConsume) (err error) {
	c := &consumer{channel: ch, tag: m.ConsumerTag, noAck: m.NoAck, exclusive: m.Exclusive, arguments: m.Arguments}
	if c.tag == "" {
		c.tag = broker.GenerateName("amq.ctag-")
	}
	switch limit := ch.server.options.MaxConsumersPerChannel; {
	case ch.consumers[c.tag] != nil:
		return wire.Errorf(wire.NotAllowed, "attempt to reuse consumer tag '%s'", c.tag)
	case limit > 0 && len(ch.consumers) >= limit:
		return wire.Errorf(wire.NotAllowed, "reached maximum (%d) of consumers per channel", limit)
	case m.Queue == broker.ReplyQueue:
		err = ch.consumeReplies(c)
	default:
		if err = ch.resolveQueue(&m.Queue); err == nil {
			c.subscription, err = ch.session.Subscribe(m, c)
		}
	}
	if err != nil {
		return err
	}
	ch.visibly(func() { ch.add(c) })
	if !m.NoWait {
		ch.send(&wire.BasicConsumeOk{ConsumerTag: c.tag})
	}
	if s := c.subscription; s != nil {
		c.queue.Start(s.Consumer, c.prefetch)
	}
	return nil
}

func (ch *channel) add(c *consumer) {
	if ch.consumers == nil {
		ch.consumers = map[string]*consumer{}
	}
	ch.consumers[c.tag] = c
	if s := c.subscription; s != nil {
		if c.queue, c.timeout, c.prefetch = s.Queue, s.Timeout, ch.prefetch; s.Queue.HasSingleActiveConsumer() {
			c.claim = &stats.Claim{Priority: s.Consumer.Priority, Subscribed: time.Now().UnixNano()}
		}
	}
}

func (ch *channel) consumeReplies(c *consumer) error {
	if ch.publisher.ReplyTo != "" {
		return wire.Errorf(wire.PreconditionFailed, "reply consumer already set")
	} else if !c.noAck {
		return wire.Errorf(wire.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	ch.publisher.ReplyTo = ch.session.ListenForReplies(c.deliverReply)
	return nil
}

// deliverReply drops a reply to a client that has stopped reading, as there is no queue to keep it in.
func (c *consumer) deliverReply(m *message.Message) bool {
	ch, body := c.channel, m.Body
	if ch.out.backlogged.Load() {
		return false
	} else if len(body) > segment.MaxRecordBytes {
		body = bytes.Clone(body)
	}
	out := ch.out.begin()
	defer ch.out.endReply(out.size())
	out.buffer = wire.AppendDeliver(out.buffer, ch.number, c.tag, ch.unacked.issue(c, nil, 0), false, m.Exchange, m.RoutingKey)
	out.appendContent(ch.number, m.Properties, body, ch.frameMax)
	ch.count(nil, stats.DeliverNoAck, 1)
	return true
}

// cancel ends a consumer, if there is one with the tag. What it holds stays unacked.
func (ch *channel) cancel(tag string) {
	c := ch.consumers[tag]
	if ch.visibly(func() { delete(ch.consumers, tag) }); c != nil && c.subscription != nil {
		ch.session.Unsubscribe(c.subscription)
	} else if c != nil {
		ch.session.StopReplies(ch.publisher.ReplyTo)
		ch.publisher.ReplyTo = ""
	}
}

func (ch *channel) stopConsumers() {
	for tag := range ch.consumers {
		ch.cancel(tag)
	}
}

func (ch *channel) get(m *wire.BasicGet) error {
	if ch.aborted.Load() != nil {
		return net.ErrClosed // The answer would be discarded, and a no-ack message with it.
	}
	if err := ch.resolveQueue(&m.Queue); err != nil {
		return err
	}
	found, err := ch.session.Get(m.Queue, m.NoAck, func(from *broker.Queue, d *queue.Delivery, left int) {
		if c := ch.getter; c == nil || c.queue != from || c.noAck != m.NoAck {
			ch.getter = &consumer{channel: ch, noAck: m.NoAck, queue: from}
		}
		out := ch.out.begin()
		defer ch.out.endReply(out.size())
		ch.getter.timeout = from.ConsumerTimeout()
		out.buffer = wire.AppendMethod(out.buffer, ch.number, &wire.BasicGetOk{
			DeliveryTag: ch.unacked.issue(ch.getter, d, ch.getter.armTimeout()), Redelivered: d.Redelivered,
			Exchange: string(d.Exchange), RoutingKey: string(d.RoutingKey), MessageCount: uint32(left),
		})
		out.appendContent(ch.number, propertiesOf(d), d.Body, ch.frameMax)
		if ch.getter.countDeliveries(stats.Get, stats.GetNoAck, 1, 0); d.Redelivered {
			ch.count(from, stats.Redeliver, 1)
		}
	})
	if !found && err == nil {
		ch.count(nil, stats.GetEmpty, 1)
	}
	return ch.reply(err, found, &wire.BasicGetEmpty{})
}

func (ch *channel) setPrefetch(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return wire.Errorf(wire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	ch.send(&wire.BasicQosOk{})
	if m.Global {
		ch.shared.limit.Store(int64(m.PrefetchCount))
	} else {
		ch.visibly(func() { ch.prefetch = int(m.PrefetchCount) })
		ch.shared.limit.Store(0) // RabbitMQ lifts the global limit here too.
	}
	for _, c := range ch.consumers {
		if ch.client.livePrefetch {
			ch.visibly(func() { c.prefetch = ch.prefetch })
		}
		if c.subscription != nil {
			c.queue.Start(c.subscription.Consumer, c.prefetch)
		}
	}
	return nil
}

// wakeConsumers offers shared room to every queue, in the map's random order so that none starves.
func (ch *channel) wakeConsumers() {
	for _, c := range ch.consumers {
		if c.subscription != nil {
			c.wake()
		}
	}
}
