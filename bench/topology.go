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

// prepare readies the queues, and notes what they hold.
func (r *run) prepare(conn *client.Conn) (err error) {
	r.broker = conn.Broker()
	if r.startsAfresh() {
		if err := r.deleteTopology(conn); err != nil {
			return err
		}
		if err := r.declareTopology(conn); err != nil {
			return err
		}
	}
	if r.initialDepth, err = r.depth(conn); err != nil {
		return err
	}
	if r.Mode == Drain && r.initialDepth < max(r.Messages, 1) {
		return fmt.Errorf("too few messages to drain: the queues hold %d", r.initialDepth)
	}
	return nil
}

func (c *Config) startsAfresh() bool { return c.Mode != Drain && c.FirstSequence == 0 }

func (c *Config) declareTopology(conn *client.Conn) error {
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
		if err := c.declareQueue(conn, c.QueueName(i)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) declareQueue(conn *client.Conn, name string) error {
	_, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name, Durable: true, Arguments: c.queueArguments()})
	if err != nil || c.ExchangeName() == "" {
		return err
	}
	bind := &wire.QueueBind{Queue: name, Exchange: c.ExchangeName(), RoutingKey: name}
	_, err = client.Call[*wire.QueueBindOk](conn, bind)
	return err
}

func (c *Config) deleteTopology(conn *client.Conn) (err error) {
	for i := 0; i < c.Queues && err == nil; i++ {
		_, err = client.Call[*wire.QueueDeleteOk](conn, &wire.QueueDelete{Queue: c.QueueName(i)})
	}
	if err == nil && c.ownsExchange() {
		_, err = client.Call[*wire.ExchangeDeleteOk](conn, &wire.ExchangeDelete{Exchange: c.ExchangeName()})
	}
	return err
}

// depth returns how many messages are ready in all the queues.
func (c *Config) depth(conn *client.Conn) (total uint64, err error) {
	for i := range c.Queues {
		queue, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: c.QueueName(i), Passive: true})
		if err != nil {
			return 0, err
		}
		total += uint64(queue.MessageCount)
	}
	return total, nil
}

// checkDepth checks that the queues hold what was put in and not taken out.
func (r *run) checkDepth(conn *client.Conn) error {
	if r.Mode == Fill && r.Delay > 0 {
		return nil // The exchange still has them.
	}
	want := r.initialDepth + r.published.Load()*uint64(r.copies()) - r.consumed.Load()
	for deadline := time.Now().Add(depthTimeout); ; time.Sleep(depthPoll) {
		got, err := r.depth(conn)
		if err != nil || got == want {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the queues hold %d messages after the run, not %d", got, int64(want))
		}
	}
}
