package amqp

import (
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// consumerSet is a channel's consumers, and the credit that they have.
type consumerSet struct {
	conn *socket.Conn
	// replies is the channel's publisher, whose direct replies one consumer may take.
	replies *broker.Publisher
	terms   *terms
	out     *channelOutput
	unacked *deliveries
	// limit is how many there may be, or zero.
	limit int

	// These are changed under the output's lock. The prefetch is for each new consumer.
	byTag    map[string]*consumer
	prefetch int
	// credit is the global prefetch, which they share.
	credit broker.SharedCredit
	// getter stands for the last basic.get, and for the next if that is like it.
	getter *consumer
	// converter is nil until a message of another protocol comes. The output's lock guards it.
	converter *message.Converter
}

// consume starts a consumer. It looks the queue's name up through queueNamed.
func (s *consumerSet) consume(m *wire.BasicConsume, queueNamed func(string) (string, error)) (err error) {
	c := &consumer{set: s, tag: m.ConsumerTag, noAck: m.NoAck, exclusive: m.Exclusive, arguments: m.Arguments}
	if c.tag == "" {
		c.tag = broker.GenerateName("amq.ctag-")
	}
	switch {
	case s.byTag[c.tag] != nil:
		err = wire.Errorf(wire.NotAllowed, "attempt to reuse consumer tag '%s'", c.tag)
	case s.limit > 0 && len(s.byTag) >= s.limit:
		err = wire.Errorf(wire.NotAllowed, "reached maximum (%d) of consumers per channel", s.limit)
	case m.Queue == routing.ReplyQueue:
		err = s.replies.ListenForReplies(c.deliverReply, c.noAck)
	default:
		var name string
		if name, err = queueNamed(m.Queue); err == nil {
			err = s.subscribe(c, name, m.ConsumerTag)
		}
	}
	if err != nil {
		return err
	}
	s.out.shared.Locked(func() {
		if s.byTag == nil {
			s.byTag = map[string]*consumer{}
		}
		s.byTag[c.tag] = c
	})
	// The client must have its consume-ok before the first delivery.
	if !m.NoWait {
		s.out.send(&wire.BasicConsumeOk{ConsumerTag: c.tag})
	}
	if c.subscription != nil {
		s.conn.AnnounceConsumer("consumer.created", c.describe)
		c.subscription.Start(c.prefetch)
	}
	return nil
}

func (s *consumerSet) subscribe(c *consumer, queueName, ownTag string) error {
	request := broker.SubscribeRequest{
		Queue: queueName, NoAck: c.noAck, Exclusive: c.exclusive, Arguments: c.arguments, Tag: ownTag, Prefetch: s.prefetch,
	}
	subscription, err := s.conn.Session.Subscribe(request, c)
	if err != nil {
		return err
	}
	s.out.shared.Locked(func() {
		c.room.Wake = subscription.Wake
		c.subscription, c.queue = subscription, subscription.Queue()
		c.timeout, c.prefetch = subscription.Timeout(), s.prefetch
		if c.queue.IsStream() {
			c.offsets = new(message.OffsetStamper)
		}
		if c.queue.HasSingleActiveConsumer() {
			c.rank = &stats.Claim{Priority: subscription.Priority(), Subscribed: time.Now().UnixNano()}
		}
	})
	return nil
}

// cancel ends a consumer, if there is one with the tag. What it holds stays unacked.
func (s *consumerSet) cancel(tag string) {
	c := s.byTag[tag]
	if c == nil {
		return
	}
	s.out.shared.Locked(func() { delete(s.byTag, tag) })
	if c.subscription != nil {
		c.subscription.Cancel()
		s.conn.AnnounceConsumer("consumer.deleted", c.describe)
	} else {
		s.replies.StopReplies()
	}
}

func (s *consumerSet) cancelAll() {
	for tag := range s.byTag {
		s.cancel(tag)
	}
}

func (s *consumerSet) get(queueName string, noAck bool) error {
	found, err := s.conn.Session.Get(queueName, noAck, s.out.meter, func(from *broker.Queue, d *queue.Delivery, left int) {
		if c := s.getter; c == nil || c.queue != from || c.noAck != noAck {
			s.getter = &consumer{set: s, noAck: noAck, queue: from}
		}
		s.getter.deliverGet(d, left)
	})
	if !found && err == nil {
		s.out.send(&wire.BasicGetEmpty{})
	}
	return err
}

func (s *consumerSet) setPrefetch(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return wire.Errorf(wire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	s.out.send(&wire.BasicQosOk{})
	if m.Global {
		s.credit.SetLimit(int(m.PrefetchCount))
	} else {
		s.out.shared.Locked(func() { s.prefetch = int(m.PrefetchCount) })
		s.credit.SetLimit(0) // RabbitMQ lifts the global limit here too.
	}
	for _, c := range s.byTag {
		if s.terms.livePrefetch {
			s.out.shared.Locked(func() { c.prefetch = s.prefetch })
		}
		if c.subscription != nil {
			c.subscription.Start(c.prefetch)
		}
	}
	return nil
}

// wakeAll offers the shared credit to every queue, in the map's random order so that none starves.
func (s *consumerSet) wakeAll() {
	for _, c := range s.byTag {
		if c.subscription != nil {
			c.subscription.Wake()
		}
	}
}
