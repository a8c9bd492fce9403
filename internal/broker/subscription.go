package broker

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stream"
)

// SubscribeRequest asks for a queue's messages as they come.
type SubscribeRequest struct {
	Queue string
	// NoAck settles each message as it is delivered.
	NoAck bool
	// Exclusive keeps other consumers off the queue.
	Exclusive bool
	Arguments message.Table
	// Tag is the name that the client has given the consumer, if it has.
	Tag string
	// Prefetch is the one that it is going to start with.
	Prefetch int
	// Start, if set, is where a stream's reader begins, whatever the arguments say.
	Start *stream.Start
	// Bulk has a stream's reader take large rounds.
	Bulk bool
}

// feed is how a subscription gets its messages: as a queue's consumer, or as a stream's reader.
type feed interface {
	Start(prefetch int)
	Wake()
	Settle(held []queue.Held, outcome queue.Outcome)
	Cancel()
	IsAtEnd() bool
}

type queueFeed struct {
	handle   QueueHandle
	consumer *queue.Consumer
}

func (f queueFeed) Start(prefetch int) { f.handle.Start(f.consumer, prefetch) }
func (f queueFeed) Wake()              { f.handle.Wake() }
func (f queueFeed) Cancel()            { f.handle.Unsubscribe(f.consumer) }
func (f queueFeed) IsAtEnd() bool {
	status, err := f.handle.Status()
	return err == nil && status.Ready == 0
}

func (f queueFeed) Settle(held []queue.Held, outcome queue.Outcome) {
	f.handle.Settle(f.consumer, held, outcome)
}

// Subscription is a consumer on a queue. It gets a message when it has room in both of its credits:
// its own prefetch, which the queue counts, and whatever its sink says, such as a SharedCredit.
type Subscription struct {
	session  *Session
	queue    *Queue
	feed     feed
	settings policy.Consumer
	sink     revocableSink
}

// Subscribe adds a consumer, which gets nothing until Start.
func (s *Session) Subscribe(request SubscribeRequest, sink queue.Sink) (*Subscription, error) {
	q, err := s.findReadable(request.Queue)
	if err != nil {
		return nil, err
	}
	sub := &Subscription{session: s, queue: q}
	if sub.settings, err = policy.ParseConsumer(q.resource, request.Arguments, q.ConsumerTimeout()); err != nil {
		return nil, invalid(err)
	}
	sub.sink.Sink = sink
	sub.sink.shared, _ = sink.(queue.SharedSink)
	if q.IsStream() {
		sub.feed, err = streamHandle{q, s.broker.copies}.subscribe(&request, &sub.sink)
	} else {
		sub.feed, err = sub.consume(&request)
	}
	if err != nil {
		return nil, s.broker.tables.explain(q, err)
	}
	if err = s.broker.sessions.addSubscription(sub); err != nil {
		sub.feed.Cancel()
		return nil, err
	}
	return sub, nil
}

func (sub *Subscription) consume(request *SubscribeRequest) (feed, error) {
	q := sub.queue
	if err := policy.CheckQueueConsumer(q.resource, q.definition.Type, request.Arguments); err != nil {
		return nil, invalid(err)
	}
	options := queue.ConsumerOptions{
		NoAck: request.NoAck, Exclusive: request.Exclusive, Priority: sub.settings.Priority, CancelOnFailover: sub.settings.CancelOnFailover,
	}
	consumer, err := q.handle.Consume(options, &sub.sink)
	return queueFeed{q.handle, consumer}, err
}

// Queue is the one that it consumes from.
func (sub *Subscription) Queue() *Queue { return sub.queue }

// Priority is the consumer's.
func (sub *Subscription) Priority() int64 { return sub.settings.Priority }

// Timeout is how long a delivery may stay unacked, or zero.
func (sub *Subscription) Timeout() time.Duration { return sub.settings.Timeout }

// Start lets it have so many unsettled deliveries, or any number with zero. It may be called again to change that.
func (sub *Subscription) Start(prefetch int) { sub.feed.Start(prefetch) }

// Wake says that its sink has room again.
func (sub *Subscription) Wake() { sub.feed.Wake() }

// Settle ends some of its deliveries, before or after Cancel.
func (sub *Subscription) Settle(held []queue.Held, outcome queue.Outcome) {
	if outcome.IsReturn() && !sub.settings.CountsReturns {
		outcome = queue.Release
	}
	sub.feed.Settle(held, sub.session.excuse(outcome))
}

// Annotate adds an AMQP 1.0 map to a delivery that is about to be given back or rejected.
func (sub *Subscription) Annotate(held queue.Held, annotations []byte) {
	if !sub.queue.IsStream() {
		sub.queue.handle.Annotate(held, annotations)
	}
}

// IsAtEnd asks the queue's node whether it has nothing more to deliver now.
func (sub *Subscription) IsAtEnd() bool { return sub.feed.IsAtEnd() }

// Cancel removes the consumer, and with the last one an auto-delete queue. It returns after the last delivery.
func (sub *Subscription) Cancel() {
	sub.feed.Cancel()
	sub.session.broker.sessions.removeSubscription(sub)
}

// revocableSink is a client's sink that can be closed without the queue's lock. It implements queue.SharedSink.
type revocableSink struct {
	queue.Sink
	// shared is the sink again, if it can draw on a credit that others share.
	shared  queue.SharedSink
	revoked atomic.Bool
}

// revoke leaves the sink with no room for good, and tells the client, whose Cancel follows.
func (s *revocableSink) revoke() {
	s.revoked.Store(true)
	s.Cancelled()
}

func (s *revocableSink) Ready() bool  { return !s.revoked.Load() && s.Sink.Ready() }
func (s *revocableSink) Shared() bool { return s.shared != nil && s.shared.Shared() }

func (s *revocableSink) Claim(count int) {
	if s.shared != nil {
		s.shared.Claim(count)
	}
}

// SharedCredit limits the unsettled deliveries of several subscriptions together. Their
// sinks draw on it, from many queues at once. The zero value has no limit.
type SharedCredit struct{ limit, used atomic.Int64 }

// SetLimit changes the limit. Zero is none.
func (c *SharedCredit) SetLimit(limit int) { c.limit.Store(int64(limit)) }

// Limit returns it.
func (c *SharedCredit) Limit() int { return int(c.limit.Load()) }

func (c *SharedCredit) hasRoomWith(used int64) bool {
	limit := c.limit.Load()
	return limit == 0 || used < limit
}

// HasRoom reports whether Take would succeed now.
func (c *SharedCredit) HasRoom() bool { return c.hasRoomWith(c.used.Load()) }

// Take uses the credit for one delivery, if there is any.
func (c *SharedCredit) Take() bool {
	for {
		used := c.used.Load()
		if !c.hasRoomWith(used) {
			return false
		}
		if c.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
}

// Overdraw uses the credit for some deliveries, whether or not there is any.
func (c *SharedCredit) Overdraw(count int) { c.used.Add(int64(count)) }

// Return gives back the credit of some deliveries. It reports whether all had been used, so that a sink may be waiting.
func (c *SharedCredit) Return(count int) (wasUsedUp bool) {
	before := c.used.Add(-int64(count)) + int64(count)
	return !c.hasRoomWith(before)
}
