package amqpclient

import (
	"context"

	"github.com/warrenmq/warren/amqp/wire"
)

// Delivery is a message for a consumer. Its bytes may be kept.
type Delivery struct {
	Message
	ConsumerTag string
	Tag         uint64
	Redelivered bool
}

// Consumer is a channel on which to consume.
type Consumer struct {
	*Channel
	deliver   func([]Delivery)
	cancelled func()
	// arrived is the reader's.
	arrived []Delivery
}

// OpenConsumer opens a channel whose deliveries go to deliver, which must not keep the slice.
// It calls cancelled if the broker ends a consumer, as when its queue is deleted.
func (c *Conn) OpenConsumer(ctx context.Context, deliver func([]Delivery), cancelled func()) (consumer *Consumer, err error) {
	consumer = &Consumer{deliver: deliver, cancelled: cancelled}
	if consumer.Channel, err = c.openChannel(ctx, consumer); err != nil {
		return nil, err
	}
	return consumer, nil
}

// Consume starts a consumer that has a prefetch of its own.
func (c *Consumer) Consume(ctx context.Context, request *wire.BasicConsume, prefetch uint16) error {
	if _, err := Call[*wire.BasicQosOk](ctx, c.Channel, &wire.BasicQos{PrefetchCount: prefetch}); err != nil {
		return err
	}
	_, err := Call[*wire.BasicConsumeOk](ctx, c.Channel, request)
	return err
}

// Cancel ends a consumer. What it was delivered stays with the channel until it is acked.
func (c *Consumer) Cancel(ctx context.Context, consumerTag string) error {
	_, err := Call[*wire.BasicCancelOk](ctx, c.Channel, &wire.BasicCancel{ConsumerTag: consumerTag})
	return err
}

// Ack buffers an ack until the next Flush.
func (c *Consumer) Ack(tag uint64, multiple bool) {
	c.add(func(dst []byte) []byte { return wire.AppendAck(dst, c.number, tag, multiple) })
}

func (c *Consumer) method(m wire.Method) (bool, error) {
	if m.ID() != wire.IDBasicCancel {
		return false, nil
	}
	c.report()
	c.cancelled()
	return true, nil
}

func (c *Consumer) message(m wire.Method, message Message) error {
	deliver, isDelivery := m.(*wire.BasicDeliver)
	if !isDelivery {
		return unexpected(m)
	}
	message.Exchange, message.RoutingKey = []byte(deliver.Exchange), []byte(deliver.RoutingKey)
	c.arrived = append(c.arrived, Delivery{message, deliver.ConsumerTag, deliver.DeliveryTag, deliver.Redelivered})
	return nil
}

func (c *Consumer) report() {
	if len(c.arrived) == 0 {
		return
	}
	c.deliver(c.arrived)
	clear(c.arrived)
	c.arrived = c.arrived[:0]
}
