package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
)

// consumer reads, checks and acks on one goroutine, with one write per read.
type consumer struct {
	*run
	conn    *client.Conn
	quota   uint64
	ledgers []*ledger // By consumer tag.
	latency *latencies

	// The delivery under way.
	ledger *ledger
	tag    uint64
	size   uint64
	body   []byte // Used only if it spans frames.

	received    uint64
	finishedTag uint64
	unacked     int
	acks        []byte
	first, last time.Duration // When deliveries came.
}

func newConsumer(r *run, number int, conn *client.Conn) (*consumer, error) {
	c := &consumer{run: r, conn: conn, quota: math.MaxUint64, latency: newLatencies()}
	if r.partialDrain() {
		c.quota = r.Messages
	}
	for i := number; i < max(r.Consumers, r.Queues); i += r.Consumers {
		c.ledgers = append(c.ledgers, newLedger(&r.Config, i%r.Queues))
	}
	if err := c.setPrefetch(); err != nil || !c.subscribesEarly() {
		return c, err
	}
	if err := c.subscribe(); err != nil {
		return c, err
	}
	return c, c.setPrefetch() // Its answer follows the subscriptions.
}

// subscribesEarly keeps the cost of subscribing to many queues off the clock, where no delivery can come of it yet.
func (c *consumer) subscribesEarly() bool { return c.initialDepth == 0 }

func (c *consumer) setPrefetch() error {
	_, err := client.Call[*wire.BasicQosOk](c.conn, &wire.BasicQos{PrefetchCount: uint16(c.Prefetch)})
	return err
}

func (c *consumer) subscribe() error {
	var frames []byte
	for tag, l := range c.ledgers {
		consume := &wire.BasicConsume{Queue: c.QueueName(l.queue), ConsumerTag: strconv.Itoa(tag), NoWait: true}
		frames = wire.AppendMethod(frames, client.Channel, consume)
	}
	return c.conn.Write(frames)
}

// consume runs until its quota is reached or its connection is interrupted.
func (c *consumer) consume() error {
	if !c.subscribesEarly() {
		if err := c.subscribe(); err != nil {
			return err
		}
	}
	for c.received < c.quota {
		if err := c.conn.Read(); errors.Is(err, client.ErrInterrupted) {
			break
		} else if err != nil {
			return err
		}
		if err := c.takeBatch(c.clock()); err != nil {
			return err
		}
	}
	if c.unacked > 0 {
		c.ack()
		c.flushAcks()
	}
	// In a RabbitMQ cluster a closing channel can overtake its last acks, but a cancel follows them.
	for tag := range c.ledgers {
		if _, err := client.Call[*wire.BasicCancelOk](c.conn, &wire.BasicCancel{ConsumerTag: strconv.Itoa(tag)}); err != nil {
			return err
		}
	}
	return c.conn.Close()
}

func (c *consumer) takeBatch(now time.Duration) error {
	before, nowMicros := c.received, now.Microseconds()
	for c.received < c.quota {
		frame, ok, err := c.conn.Next()
		if ok {
			err = c.take(frame, nowMicros)
		}
		if err != nil {
			return err
		}
		if !ok {
			break
		}
	}
	if c.received > before {
		if c.last = now; before == 0 {
			c.first = now
		}
		c.flushAcks()
		c.countConsumed(c.received - before)
	}
	return nil
}

func (c *consumer) take(frame wire.Frame, nowMicros int64) (err error) {
	if (frame.Type == wire.FrameMethod) != (c.ledger == nil) {
		return fmt.Errorf("the broker sent a frame of type %d out of turn", frame.Type)
	}
	switch frame.Type {
	case wire.FrameMethod:
		return c.begin(frame.Payload)
	case wire.FrameHeader:
		if c.size, _, err = wire.ParseContentHeader(frame.Payload); err == nil && c.size != uint64(c.BodyBytes) {
			return fmt.Errorf("got a body of %d bytes, not %d", c.size, c.BodyBytes)
		}
		return err
	}
	body := frame.Payload
	if len(c.body) > 0 || uint64(len(body)) < c.size {
		if c.body = append(c.body, body...); uint64(len(c.body)) < c.size {
			return nil
		}
		body, c.body = c.body, c.body[:0]
	}
	return c.finish(body, nowMicros)
}

// begin takes the two fields that matter from a basic.deliver, without copying.
func (c *consumer) begin(payload []byte) error {
	const consumerTagAt = 5
	if id, _ := wire.PeekMethodID(payload); id != wire.IDBasicDeliver {
		return fmt.Errorf("the broker sent an unexpected %s", id)
	}
	if len(payload) < consumerTagAt || len(payload) < consumerTagAt+int(payload[consumerTagAt-1])+8 {
		return errors.New("the broker sent a truncated basic.deliver")
	}
	deliveryTagAt := consumerTagAt + int(payload[consumerTagAt-1])
	var subscription uint
	for _, digit := range payload[consumerTagAt:deliveryTagAt] {
		subscription = subscription*10 + uint(digit-'0')
	}
	if subscription >= uint(len(c.ledgers)) {
		return fmt.Errorf("the broker delivered to unknown consumer %q", payload[consumerTagAt:deliveryTagAt])
	}
	c.ledger, c.tag = c.ledgers[subscription], binary.BigEndian.Uint64(payload[deliveryTagAt:])
	return nil
}

func (c *consumer) finish(body []byte, nowMicros int64) error {
	s, intact := c.bodies.parse(body)
	if !intact {
		return fmt.Errorf("delivery %d is damaged, or was published with other settings or another seed", c.tag)
	}
	if err := c.ledger.enter(s); err != nil {
		return err
	}
	if c.Mode == Flow {
		c.latency.record(nowMicros - s.sentMicros)
	}
	c.ledger, c.finishedTag = nil, c.tag
	c.received++
	if c.unacked++; c.unacked == c.AckEvery {
		c.ack()
	}
	return nil
}

func (c *consumer) ack() {
	c.acks = wire.AppendAck(c.acks, client.Channel, c.finishedTag, c.unacked > 1)
	c.unacked = 0
}

func (c *consumer) flushAcks() {
	if len(c.acks) > 0 {
		// If the write fails so does the next read, which may find the broker's reason.
		_ = c.conn.Write(c.acks)
		c.acks = c.acks[:0]
	}
}
