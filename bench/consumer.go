package bench

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

// consumer reads, checks and acks on one goroutine, with one write per read.
type consumer struct {
	config    *Config
	bodies    *bodies
	tally     *tally
	conn      *client.Conn
	quota     uint64
	assembler assembler
	ledgers   []*ledger // By consumer tag.
	latency   *latencies

	received    uint64
	finishedTag uint64
	unacked     int
	acks        []byte
	first, last time.Duration // When deliveries came.
}

func newConsumer(config *Config, bodies *bodies, tally *tally, number int, conn *client.Conn) (*consumer, error) {
	c := &consumer{config: config, bodies: bodies, tally: tally, conn: conn, quota: math.MaxUint64, latency: newLatencies()}
	if config.partialDrain() {
		c.quota = config.Messages
	}
	for i := number; i < max(config.Consumers, config.Queues); i += config.Consumers {
		c.ledgers = append(c.ledgers, newLedger(config, i%config.Queues))
	}
	c.assembler = assembler{subscriptions: uint(len(c.ledgers)), bodyBytes: uint64(config.BodyBytes)}
	if err := c.setPrefetch(); err != nil || !c.subscribesEarly() {
		return c, err
	}
	if err := c.subscribe(); err != nil {
		return c, err
	}
	return c, c.setPrefetch() // Its answer follows the subscriptions.
}

// subscribesEarly keeps the cost of subscribing to many queues off the clock, where no delivery can come of it yet.
func (c *consumer) subscribesEarly() bool { return c.tally.initialDepth == 0 }

func (c *consumer) setPrefetch() error {
	_, err := client.Call[*wire.BasicQosOk](c.conn, &wire.BasicQos{PrefetchCount: uint16(c.config.Prefetch)})
	return err
}

func (c *consumer) subscribe() error {
	var frames []byte
	for tag, l := range c.ledgers {
		consume := &wire.BasicConsume{Queue: c.config.QueueName(l.queue), ConsumerTag: strconv.Itoa(tag), NoWait: true}
		if c.config.isStream() && c.config.Mode == Drain {
			consume.Arguments = consume.Arguments.With(message.OffsetHeader, message.Int64(int64(c.config.FirstSequence)))
		}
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
		err := c.conn.Read()
		if errors.Is(err, client.ErrInterrupted) {
			break
		}
		if err != nil {
			return err
		}
		if err := c.takeBatch(c.tally.clock()); err != nil {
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
	before := c.received
	if err := c.takeFrames(now.Microseconds()); err != nil {
		return err
	}
	if c.received == before {
		return nil
	}
	if before == 0 {
		c.first = now
	}
	c.last = now
	if c.config.Groups > 0 && c.unacked > 0 {
		c.ack() // Their keys' next messages may be all that is left.
	}
	c.flushAcks()
	c.tally.countConsumed(c.received - before)
	return nil
}

// takeFrames takes those that have been read, up to the quota.
func (c *consumer) takeFrames(nowMicros int64) error {
	for c.received < c.quota {
		frame, ok, err := c.conn.Next()
		if !ok {
			return err
		}
		if err = c.take(frame, nowMicros); err != nil {
			return err
		}
	}
	return nil
}

// take checks and counts a delivery, once a frame completes it.
func (c *consumer) take(frame wire.Frame, nowMicros int64) error {
	body, complete, err := c.assembler.add(frame)
	if !complete {
		return err
	}
	s, intact := c.bodies.parse(body)
	if !intact {
		return fmt.Errorf("delivery %d is damaged, or was published with other settings or another seed", c.assembler.tag)
	}
	if err := c.ledgers[c.assembler.subscription].enter(s); err != nil {
		return err
	}
	if c.config.Mode == Flow {
		c.latency.record(nowMicros - s.sentMicros)
	}
	c.finishedTag = c.assembler.tag
	c.received++
	c.unacked++
	if c.unacked == c.config.AckEvery {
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
