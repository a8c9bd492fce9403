package link

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqpclient"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// consumerTag starts the tag of each consumer, which ends in its number.
	consumerTag = "warren-link"
	// A consumer that is to be cancelled gets this many pauses for the deliveries that are on their way.
	settlePauses, settlePause = 20, 5 * time.Millisecond
)

var errOverrun = errors.New("the source delivers more than the prefetch allows")

// remoteSource consumes on one channel of another broker.
type remoteSource struct {
	conn    *remoteConn
	channel *amqpclient.Consumer
	request wire.BasicConsume
	inbox   *inbox

	mu sync.Mutex
	// credit is how many more each consumer may be delivered.
	credit map[consumerID]int
	// unacked may not pass allowed, or a broker that ignores the prefetch could fill the memory.
	unacked, allowed int
}

func (c *remoteConn) openSource(ctx context.Context, queue string, arguments message.Table, to *inbox) (_ source, err error) {
	s := &remoteSource{conn: c, request: wire.BasicConsume{Queue: queue, Arguments: arguments}, inbox: to, credit: map[consumerID]int{}}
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
	s.mu.Lock()
	s.allowed = max(s.allowed, s.unacked+3*prefetch+slack)
	s.credit[id] = prefetch
	s.mu.Unlock()
	s.request.ConsumerTag = tagOf(id)
	return s.channel.Consume(context.Background(), &s.request, uint16(prefetch))
}

func (s *remoteSource) cancel(id consumerID) error {
	if s.conn.CountsReturns() {
		s.awaitDeliveries(id)
	}
	err := s.channel.Cancel(context.Background(), tagOf(id))
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.credit, id)
	return err
}

// awaitDeliveries waits until a consumer has used up its credit, or its queue is empty and quiet. A quorum queue
// of RabbitMQ takes back what is on its way to a consumer that is cancelled, and counts that as a return.
func (s *remoteSource) awaitDeliveries(id consumerID) {
	for range settlePauses {
		before := s.creditOf(id)
		if before <= 0 {
			return
		}
		queue, err := s.conn.DeclareQueue(broker.QueueDeclaration{Name: s.request.Queue, Passive: true})
		if err != nil || s.creditOf(id) <= 0 {
			return
		}
		time.Sleep(settlePause)
		if queue.Messages == 0 && s.creditOf(id) == before {
			return
		}
	}
}

func (s *remoteSource) creditOf(id consumerID) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credit[id]
}

func (s *remoteSource) deliver(deliveries []amqpclient.Delivery) {
	parcels := make([]*parcel, len(deliveries))
	for i, d := range deliveries {
		id, _ := strconv.Atoi(strings.TrimPrefix(d.ConsumerTag, consumerTag+"-")) // An unknown tag is no consumer's.
		parcels[i] = &parcel{
			Message:     message.Message{Exchange: d.Exchange, RoutingKey: d.RoutingKey, Properties: d.Properties, Body: d.Body},
			redelivered: d.Redelivered, consumer: consumerID(id), tag: d.Tag,
		}
	}
	if s.count(parcels, 1) {
		s.inbox.deliver(parcels)
	} else {
		s.conn.Abort(errOverrun)
	}
}

// count adds parcels to the unacked, or with a sign of -1 takes them away. It reports whether no more are unacked than allowed.
func (s *remoteSource) count(parcels []*parcel, sign int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range parcels {
		if credit, isConsuming := s.credit[p.consumer]; isConsuming {
			s.credit[p.consumer] = credit - sign
		}
	}
	s.unacked += sign * len(parcels)
	return s.unacked <= s.allowed
}

// setAside has nothing to do, as only the prefetch bounds what a remote broker delivers.
func (*remoteSource) setAside(*parcel) {}

func (s *remoteSource) ack(parcels []*parcel, inOrder bool) {
	s.count(parcels, -1)
	if inOrder {
		parcels = parcels[len(parcels)-1:]
	}
	for _, p := range parcels {
		s.channel.Ack(p.tag, inOrder)
	}
	s.channel.Flush()
}

func (s *remoteSource) close(ctx context.Context) error { return closeChannel(ctx, s.channel.Channel) }
