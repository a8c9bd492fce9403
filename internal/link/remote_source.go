package link

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqpclient"
	"github.com/warrenmq/warren/segment"
)

// consumerTag starts the tag of each consumer, which ends in its number.
const consumerTag = "warren-link"

var errOverrun = errors.New("the source delivers more than the prefetch allows")

// remoteSource consumes on one channel of another broker.
type remoteSource struct {
	conn    *remoteConn
	channel *amqpclient.Consumer
	request wire.BasicConsume
	inbox   *inbox
	// unacked may not pass allowed, or a broker that ignores the prefetch could fill the memory.
	unacked, allowed atomic.Int64
}

func (c *remoteConn) openSource(ctx context.Context, queue string, arguments wire.Table, to *inbox) (_ source, err error) {
	s := &remoteSource{conn: c, request: wire.BasicConsume{Queue: queue, Arguments: arguments}, inbox: to}
	if s.channel, err = c.OpenConsumer(ctx, s.deliver, func() { to.fail(errCancelled) }); err != nil {
		return nil, err
	}
	go func() {
		<-s.channel.Done()
		to.fail(fmt.Errorf("lost %s: %w", c.uri, s.channel.Err()))
	}()
	return s, nil
}

func tagOf(id consumerID) string { return consumerTag + "-" + strconv.Itoa(int(id)) }

func (s *remoteSource) consume(id consumerID, prefetch int) error {
	// The consumer that this one replaces may still use up its window, and a failover repeats one.
	const slack = 100
	s.allowed.Store(max(s.allowed.Load(), s.unacked.Load()+3*int64(prefetch)+slack))
	s.request.ConsumerTag = tagOf(id)
	return s.channel.Consume(context.Background(), &s.request, uint16(prefetch))
}

func (s *remoteSource) cancel(id consumerID) error {
	return s.channel.Cancel(context.Background(), tagOf(id))
}

func (s *remoteSource) deliver(deliveries []amqpclient.Delivery) {
	if s.unacked.Add(int64(len(deliveries))) > s.allowed.Load() {
		s.conn.Abort(errOverrun)
		return
	}
	parcels := make([]*parcel, len(deliveries))
	for i, d := range deliveries {
		id, _ := strconv.Atoi(strings.TrimPrefix(d.ConsumerTag, consumerTag+"-")) // An unknown tag is no consumer's.
		parcels[i] = &parcel{
			Message:     segment.Message{Exchange: d.Exchange, RoutingKey: d.RoutingKey, Properties: d.Properties, Body: d.Body},
			redelivered: d.Redelivered, consumer: consumerID(id), tag: d.Tag,
		}
	}
	s.inbox.deliver(parcels)
}

func (s *remoteSource) ack(parcels []*parcel, inOrder bool) {
	s.unacked.Add(-int64(len(parcels)))
	if inOrder {
		parcels = parcels[len(parcels)-1:]
	}
	for _, p := range parcels {
		s.channel.Ack(p.tag, inOrder)
	}
	s.channel.Flush()
}

func (s *remoteSource) close(ctx context.Context) error { return closeChannel(ctx, s.channel.Channel) }
