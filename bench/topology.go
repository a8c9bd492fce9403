package bench

import (
	"fmt"
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// A broker's queue counts may trail its confirms and acks for a moment.
	depthTimeout = 5 * time.Second
	depthPoll    = 20 * time.Millisecond
)

func (c *Config) ownsExchange() bool { return c.Exchange == "" && c.ExchangeType != "" }

// ExchangeName returns the exchange that the run publishes through, given that Name is set.
func (c *Config) ExchangeName() string {
	if c.ownsExchange() {
		return namePrefix + c.Name
	}
	return c.Exchange
}

func (c *Config) queueArguments() (arguments message.Table) {
	if c.QueueType != "" {
		arguments = arguments.With("x-queue-type", message.String(c.QueueType))
	}
	if c.QueueMode != "" {
		arguments = arguments.With("x-queue-mode", message.String(c.QueueMode))
	}
	if c.Priorities > 1 && c.QueueType != "quorum" { // RabbitMQ's quorum queues refuse it.
		arguments = arguments.With("x-max-priority", message.Int32(int32(c.Priorities-1)))
	}
	if c.Groups > 0 {
		arguments = arguments.With("x-group-header", message.String(groupHeader))
	}
	if c.Dedup > 0 {
		arguments = arguments.With("x-message-deduplication", message.Bool(true)).
			With("x-deduplicate-by", message.String("message_id")).With("x-cache-ttl", message.Int64(c.Dedup.Milliseconds()))
	}
	for name, text := range c.QueueArguments {
		arguments = arguments.With(name, typedValue(text))
	}
	return arguments.Sorted()
}

func typedValue(text string) message.Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return message.Int64(n)
	}
	if text == "true" || text == "false" {
		return message.Bool(text == "true")
	}
	return message.String(text)
}

// topology declares, counts and deletes a run's queues, and its exchange if it has one of its own.
type topology struct{ config *Config }

// prepare readies the queues, and returns how many messages they hold.
func (t topology) prepare(conn *client.Conn) (depth uint64, err error) {
	startsAfresh := t.config.Mode != Drain && t.config.FirstSequence == 0
	if startsAfresh {
		if err := t.delete(conn); err != nil {
			return 0, err
		}
		if err := t.declare(conn); err != nil {
			return 0, err
		}
	}
	if t.config.isStream() && t.config.Mode != Drain {
		return 0, nil
	}
	if t.config.isStream() && t.config.partialDrain() {
		return t.config.Messages, nil // RabbitMQ's count is some seconds old.
	}
	if depth, err = t.depth(conn); err != nil {
		return 0, err
	}
	if t.config.Mode == Drain && depth < max(t.config.Messages, 1) {
		return 0, fmt.Errorf("too few messages to drain: the queues hold %d", depth)
	}
	return depth, nil
}

func (t topology) declare(conn *client.Conn) error {
	c := t.config
	if c.ownsExchange() {
		declare := &wire.ExchangeDeclare{Exchange: c.ExchangeName(), Type: c.ExchangeType, Durable: true}
		if c.ExchangeType == "x-delayed-message" {
			declare.Arguments = message.Table{{Name: "x-delayed-type", Value: message.String("direct")}}
		}
		if _, err := client.Call[*wire.ExchangeDeclareOk](conn, declare); err != nil {
			return err
		}
	}
	for i := range c.Queues {
		if err := t.declareQueue(conn, c.QueueName(i)); err != nil {
			return err
		}
	}
	return nil
}

func (t topology) declareQueue(conn *client.Conn, name string) error {
	_, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name, Durable: true, Arguments: t.config.queueArguments()})
	if err != nil || t.config.ExchangeName() == "" {
		return err
	}
	bind := &wire.QueueBind{Queue: name, Exchange: t.config.ExchangeName(), RoutingKey: name}
	_, err = client.Call[*wire.QueueBindOk](conn, bind)
	return err
}

func (t topology) delete(conn *client.Conn) error {
	for i := range t.config.Queues {
		if _, err := client.Call[*wire.QueueDeleteOk](conn, &wire.QueueDelete{Queue: t.config.QueueName(i)}); err != nil {
			return err
		}
	}
	if !t.config.ownsExchange() {
		return nil
	}
	_, err := client.Call[*wire.ExchangeDeleteOk](conn, &wire.ExchangeDelete{Exchange: t.config.ExchangeName()})
	return err
}

// depth returns how many messages are ready in all the queues.
func (t topology) depth(conn *client.Conn) (total uint64, err error) {
	for i := range t.config.Queues {
		queue, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: t.config.QueueName(i), Passive: true})
		if err != nil {
			return 0, err
		}
		total += uint64(queue.MessageCount)
	}
	return total, nil
}

// checkDepth checks that the queues hold what was put in and not taken out.
func (t topology) checkDepth(conn *client.Conn, want uint64) error {
	if t.config.Mode == Fill && t.config.Delay > 0 {
		return nil // The exchange still has them.
	}
	if t.config.isStream() {
		return nil
	}
	deadline := time.Now().Add(depthTimeout)
	for {
		got, err := t.depth(conn)
		if err != nil || got == want {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the queues hold %d messages after the run, not %d", got, int64(want))
		}
		time.Sleep(depthPoll)
	}
}
