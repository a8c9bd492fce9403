package link

import (
	"context"
	"fmt"
	"sync"

	"github.com/warrenmq/warren/amqp/v1/client"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
)

// amqp10Source receives on one link. The flow's consumers are only ways of counting that link's credit.
type amqp10Source struct {
	conn  *amqp10Conn
	link  *client.Link
	inbox *inbox
	// These belong to the connection's goroutine. Arrived has the parcels of the present read.
	splitter message.Splitter
	arrived  []*parcel

	mu      sync.Mutex
	current consumerID
	// received counts the deliveries, and allowed is what the credit lets that reach. Most is the highest that it has been.
	received, allowed, most uint32
	lastTag                 uint64
}

// openSource gives a stream's arguments as RabbitMQ's filters.
func (c *amqp10Conn) openSource(ctx context.Context, address string, arguments message.Table, to *inbox) (_ source, err error) {
	var filter amqptype.Value
	if start, given := arguments.Get(message.OffsetHeader); given {
		name := amqptype.Symbol("rabbitmq:stream-offset-spec")
		filter = amqptype.Map(name, amqptype.Describe(name, start.AMQP10()))
	}
	s := &amqp10Source{conn: c, inbox: to}
	if s.link, err = c.Attach(ctx, address, filter, client.Events{Message: s.take, ReadEnded: s.deliver}); err != nil {
		return nil, asAMQP091(err)
	}
	go func() {
		<-s.link.Done()
		to.fail(fmt.Errorf("lost %s: %w", c.uri, s.link.Err()))
	}()
	return s, nil
}

// take passes on a message that does not decode as a body of bytes, so that it is neither lost nor in the way.
func (s *amqp10Source) take(id uint32, encoded []byte) {
	var m message.Message
	if s.splitter.Split(encoded, &m) != nil {
		m = message.Message{Format: message.FormatOpaque, Body: encoded}
	}
	sections := m.Sections()
	m.Exchange, m.RoutingKey = sections.Route()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.received++; int32(s.most-s.received) < 0 {
		s.conn.Abort(errOverrun)
		return
	}
	s.lastTag += uint64(id - uint32(s.lastTag)) // A tag's low half is the delivery's ID.
	s.arrived = append(s.arrived, &parcel{Message: m.Clone(), consumer: s.current, tag: s.lastTag})
}

func (s *amqp10Source) deliver() {
	if len(s.arrived) > 0 {
		s.inbox.deliver(s.arrived)
		s.arrived = nil
	}
}

// allow is called with the lock held.
func (s *amqp10Source) allow(total uint32) {
	if s.allowed = total; int32(total-s.most) > 0 {
		s.most = total
	}
	s.link.AllowUpTo(total)
}

func (s *amqp10Source) consume(id consumerID, prefetch int) error {
	defer s.conn.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = id
	s.allow(s.received + uint32(prefetch))
	return s.link.Err()
}

func (s *amqp10Source) cancel(id consumerID) error {
	s.mu.Lock()
	isCurrent := s.current == id
	if isCurrent {
		s.current = 0
	}
	s.mu.Unlock()
	if !isCurrent {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	return s.link.Stop(ctx)
}

// setAside has nothing to do, as only the credit bounds what a remote broker delivers.
func (*amqp10Source) setAside(*parcel) {}

func (s *amqp10Source) ack(parcels []*parcel, _ bool) {
	defer s.conn.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	renewed, first := uint32(0), 0
	for i, p := range parcels {
		if p.consumer == s.current && s.current != 0 {
			renewed++
		}
		if i == len(parcels)-1 || parcels[i+1].tag != p.tag+1 {
			s.link.Accept(uint32(parcels[first].tag), uint32(p.tag))
			first = i + 1
		}
	}
	if renewed > 0 {
		s.allow(s.allowed + renewed)
	}
}

func (s *amqp10Source) close(ctx context.Context) error { return s.link.Close(ctx) }
