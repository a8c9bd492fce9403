package link

import (
	"fmt"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// consumerTag is enough, as each consumer has a channel of its own.
const consumerTag = "warren-link"

type remoteSource struct {
	conn     *remoteConn
	channel  *amqp.Channel
	stopping atomic.Bool
	// ended closes after the last delivery.
	ended chan struct{}
}

func (c *remoteConn) subscribe(p *Pump, to *inbox) (source, error) {
	ch, err := c.client.Channel()
	if err != nil {
		return nil, refusalOf(err)
	}
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	var deliveries <-chan amqp.Delivery
	if err = ch.Qos(p.Prefetch, 0, false); err == nil {
		deliveries, err = ch.Consume(p.Queue, consumerTag, false, p.Exclusive, false, false, tableToClient(p.Arguments))
	}
	if err != nil {
		c.closeChannel(ch)
		return nil, refusalOf(err)
	}
	s := &remoteSource{conn: c, channel: ch, ended: make(chan struct{})}
	go s.receive(deliveries, closed, to)
	return s, nil
}

func (s *remoteSource) receive(deliveries <-chan amqp.Delivery, closed <-chan *amqp.Error, to *inbox) {
	defer close(s.ended)
	for d := range deliveries {
		arrived := &parcel{Message: messageFromClient(&d), redelivered: d.Redelivered, tag: d.DeliveryTag}
		to.add(func(p *post) { p.delivered = append(p.delivered, arrived) })
	}
	if s.stopping.Load() {
		return
	}
	select {
	case reason := <-closed:
		if reason != nil {
			to.fail(fmt.Errorf("lost %s: %s", s.conn.uri, reason.Reason))
		}
	default:
	}
	to.fail(errCancelled)
}

// ack leaves a failure to receive, which sees the channel close.
func (s *remoteSource) ack(parcels []*parcel, inOrder bool) {
	if inOrder {
		parcels = parcels[len(parcels)-1:]
	}
	for _, p := range parcels {
		_ = s.channel.Ack(p.tag, inOrder)
	}
}

func (s *remoteSource) stop() {
	if s.stopping.Store(true); s.channel.Cancel(consumerTag, false) != nil {
		s.conn.abort()
	}
	<-s.ended
}

func (s *remoteSource) close() {
	s.stopping.Store(true)
	s.conn.closeChannel(s.channel)
}
