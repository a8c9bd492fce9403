package v1

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/v1/filter"
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/internal/unacked"
)

// A drain looks this often whether the queue has more, and stops waiting for what it has after drainPatience with no delivery.
const drainInterval, drainPatience = 5 * time.Millisecond, 250 * time.Millisecond

// consumer feeds a sender from a queue or a stream, and implements queue.SharedSink.
type consumer struct {
	sender       *sender
	subscription *broker.Subscription
	queue        *broker.Queue
	arguments    message.Table
	tests        []filter.Test
	// tested reads messages for the tests.
	tested message.Encoder
	// filtering says that some messages are being tested, which a drain waits for.
	filtering atomic.Bool
	waiter    socket.Waiter
	cancelled bool
	// settling gathers its part of the deliveries that are being settled.
	settling []queue.Held

	// The output's lock guards the rest. The rank is nil unless the queue has a single active consumer.
	rank *stats.Claim
	// sent has the messages that went settled, until the queue is told. Those that never go are so not lost.
	sent    []queue.Held
	unacked int
	// seen counts the messages that it has been given, whatever its filters made of them.
	seen     uint64
	draining bool
}

func newConsumer(s *sender, wanted *selection) (c *consumer, err error) {
	c = &consumer{sender: s, arguments: wanted.request.Arguments, tests: wanted.tests}
	session := s.session.conn.client.Session
	if declared, _ := broker.TopologyOf(session).Queue(wanted.request.Queue); declared != nil && declared.Type != policy.Stream && len(c.tests) > 0 {
		return nil, frame.Errorf(frame.NotImplemented, "only a stream has filters, and %q is a %s queue", declared.Name, declared.Type)
	}
	wanted.request.Prefetch = stream.Unlimited
	if c.subscription, err = session.Subscribe(wanted.request, c); err != nil {
		return nil, err
	}
	c.queue, c.waiter.Wake = c.subscription.Queue(), c.subscription.Wake
	if c.queue.HasSingleActiveConsumer() {
		c.rank = &stats.Claim{Priority: c.subscription.Priority(), Subscribed: time.Now().UnixNano()}
	}
	return c, nil
}

// start leaves the link's credit as the only limit.
func (c *consumer) start() {
	c.sender.session.conn.client.AnnounceConsumer("consumer.created", c.describe)
	if c.queue.IsStream() {
		c.subscription.Start(stream.Unlimited)
	} else {
		c.subscription.Start(0)
	}
}

func (c *consumer) Ready() bool {
	s := c.sender
	return s.room.Load() > 0 && s.session.window.Load() > 0 && s.session.out().HasRoom(&c.waiter)
}

func (c *consumer) Take() bool {
	room := &c.sender.room
	for left := room.Load(); left > 0; left = room.Load() {
		if room.CompareAndSwap(left, left-1) {
			return true
		}
	}
	return false
}

func (*consumer) Shared() bool { return true }

func (c *consumer) Claim(count int) {
	if left := c.sender.room.Add(-int64(count)); count < 0 && left > 0 && left <= -int64(count) {
		// The queue may have been refused the room that was reserved.
		c.sender.session.conn.client.Mailbox.Post(func() error {
			c.subscription.Wake()
			return nil
		})
	}
}

func (c *consumer) Deliver(deliveries []queue.Delivery) {
	s, session, isStream := c.sender, c.sender.session, c.queue.IsStream()
	seen := len(deliveries)
	deliveries = c.passing(deliveries)
	frames := session.out().Begin()
	defer session.out().End()
	c.filtering.Store(false)
	s.room.Add(int64(seen - len(deliveries)))
	var redelivered int
	for i := range deliveries {
		d := &deliveries[i]
		stamp := message.Stamp{Redelivered: d.Redelivered, Replayed: d.Replayed, Returns: d.Returns, HasOffset: isStream}
		s.send(frames, session.encoder.Encode(&d.Message, stamp, uint64(d.ID)), &d.Message, d.Held())
		redelivered += int(field.Flag(d.Redelivered))
	}
	c.seen += uint64(seen)
	event, meter := stats.Deliver, session.toBroker.Meter()
	if s.settled {
		event = stats.DeliverNoAck
	}
	session.conn.client.Session.TraceDeliveries(session.channel, c.queue, deliveries...)
	meter.Count(c.queue, event, len(deliveries))
	meter.Count(c.queue, stats.Redeliver, redelivered)
	if c.rank != nil {
		c.rank.LastDelivery = time.Now().UnixNano()
	}
}

// passing runs without the output's lock, for which queues wait, as a filter may be slow.
func (c *consumer) passing(deliveries []queue.Delivery) (passed []queue.Delivery) {
	if len(c.tests) == 0 {
		return deliveries
	}
	c.filtering.Store(true)
	for i := range deliveries {
		if filter.All(c.tests, c.tested.Sections(&deliveries[i].Message)) {
			passed = append(passed, deliveries[i])
		}
	}
	return passed
}

func (c *consumer) Cancelled() {
	c.sender.session.failLater(c.sender.link, frame.Errorf(frame.ResourceDeleted, "the queue has been deleted, or may no longer be read"))
}

// noteSent has a message that went settled acked, on the connection's goroutine. The caller holds the output's lock.
func (c *consumer) noteSent(held queue.Held) {
	if c.queue.IsStream() {
		return
	}
	if len(c.sent) == 0 {
		c.sender.session.conn.client.Mailbox.Post(func() error {
			c.ackSent()
			return nil
		})
	}
	c.sent = append(c.sent, held)
}

func (c *consumer) ackSent() {
	var sent []queue.Held
	c.sender.session.out().Locked(func() { sent, c.sent = c.sent, nil })
	c.settle(sent, queue.Ack)
}

// settle tells the queue. A stream, which only credit paces, need not know.
func (c *consumer) settle(held []queue.Held, outcome queue.Outcome) {
	if c.queue.IsStream() {
		return
	}
	for batch := range slices.Chunk(held, unacked.Batch) {
		c.subscription.Settle(batch, outcome)
	}
}

func (c *consumer) cancel() {
	if !c.cancelled {
		c.cancelled = true
		c.subscription.Cancel()
		c.sender.session.conn.client.AnnounceConsumer("consumer.deleted", c.describe)
	}
}

// giveBack ends all its deliveries, given those that were never sent.
func (c *consumer) giveBack(unsent []queue.Held) {
	c.ackSent()
	c.sender.session.settler.requeue(c)
	c.settle(unsent, queue.Release)
}

// startDrain is called under the output's lock.
func (c *consumer) startDrain() {
	if !c.draining {
		c.draining = true
		go c.drain()
	}
}

// drainState is what a drain has last seen.
type drainState struct {
	flows, seen uint64
	quietSince  time.Time
	// atEnd says that the queue had nothing more, after the last flow.
	atEnd bool
}

// drain uses up the link's credit once the queue has nothing more for it. Only the queue's node knows that, so it asks.
func (c *consumer) drain() {
	var state drainState
	for {
		done, isHeldUp := c.tryDrain(&state)
		if done {
			return
		}
		if state.atEnd = !isHeldUp && c.subscription.IsAtEnd(); !state.atEnd {
			time.Sleep(drainInterval)
		}
	}
}

func (c *consumer) tryDrain(last *drainState) (done, isHeldUp bool) {
	s := c.sender
	frames := s.session.out().Begin()
	defer s.session.out().End()
	isHeldUp = s.credit > 0 && (len(s.waiting) > 0 || s.session.window.Load() <= 0 || s.session.out().IsCongested() || c.filtering.Load()) || s.session.halfSent == s
	isNews := s.flows != last.flows
	if isNews || isHeldUp || c.seen != last.seen {
		last.flows, last.seen, last.quietSince = s.flows, c.seen, time.Now()
	}
	switch {
	case !s.drain || s.halted:
	case !isHeldUp && (s.credit == 0 || last.atEnd && !isNews || time.Since(last.quietSince) > drainPatience):
		s.finishDrain(frames)
	default:
		return false, isHeldUp
	}
	c.draining = false
	return true, false
}
