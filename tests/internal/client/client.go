// Package client wraps amqp091-go in the few steps that broker tests repeat.
// Whatever goes wrong fails the test.
package client

import (
	"context"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Patience bounds every wait, so that a hang fails its own test.
const Patience = 20 * time.Second

// Client is a connection with one channel, closed when its test ends.
type Client struct {
	*amqp.Channel
	Conn *amqp.Connection
	T    testing.TB

	confirming bool
}

// Dial connects to the broker at an AMQP URL.
func Dial(t testing.TB, url string) *Client {
	t.Helper()
	conn, err := amqp.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(Patience)) })
	return (&Client{Conn: conn, T: t}).Sibling()
}

// Sibling opens another channel on the same connection.
func (c *Client) Sibling() *Client {
	c.T.Helper()
	channel, err := c.Conn.Channel()
	c.Must(err)
	return &Client{Channel: channel, Conn: c.Conn, T: c.T}
}

// Must fails the test on an error.
func (c *Client) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Declare declares a durable queue.
func (c *Client) Declare(queue string, args amqp.Table) {
	c.T.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, args)
	c.Must(err)
}

// Bind binds a queue with no arguments.
func (c *Client) Bind(queue, exchange, key string) {
	c.T.Helper()
	c.Must(c.QueueBind(queue, key, exchange, false, nil))
}

// Offer publishes a message, persistent unless it says otherwise, and reports
// whether the broker acked it.
func (c *Client) Offer(exchange, key string, mandatory bool, m amqp.Publishing) bool {
	c.T.Helper()
	if !c.confirming {
		c.Must(c.Confirm(false))
		c.confirming = true
	}
	if m.DeliveryMode == 0 {
		m.DeliveryMode = amqp.Persistent
	}
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, mandatory, false, m)
	c.Must(err)
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	acked, err := confirm.WaitContext(ctx)
	c.Must(err)
	if c.IsClosed() {
		c.T.Fatalf("the channel closed on a publish to %q with key %q", exchange, key)
	}
	return acked
}

// Send publishes a message that the broker must ack.
func (c *Client) Send(exchange, key string, m amqp.Publishing) {
	c.T.Helper()
	if !c.Offer(exchange, key, false, m) {
		c.T.Fatalf("message %.40q was nacked", m.Body)
	}
}

// Text returns a message with only a body.
func Text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

// Fill sends a message for each body straight to a queue.
func (c *Client) Fill(queue string, bodies ...string) {
	c.T.Helper()
	for _, body := range bodies {
		c.Send("", queue, Text(body))
	}
}

// Inspect returns a queue's counts.
func (c *Client) Inspect(queue string) amqp.Queue {
	c.T.Helper()
	state, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	c.Must(err)
	return state
}

// Exists reports whether a passive declare finds the queue.
func (c *Client) Exists(queue string) bool {
	c.T.Helper()
	probe := c.Sibling()
	_, err := probe.QueueDeclarePassive(queue, false, false, false, false, nil)
	if Code(err) == amqp.NotFound {
		return false
	}
	c.Must(err)
	c.Must(probe.Close())
	return true
}

// AwaitReady waits until a queue has exactly that many ready messages.
func (c *Client) AwaitReady(queue string, want int) {
	c.T.Helper()
	var got int
	if !poll(func() bool { got = c.Inspect(queue).Messages; return got == want }) {
		c.T.Fatalf("queue %q has %d ready messages, want %d", queue, got, want)
	}
}

// Take waits for a message, gets it and leaves it unacked.
func (c *Client) Take(queue string) (delivery amqp.Delivery) {
	c.T.Helper()
	Eventually(c.T, "a message in "+queue, func() (found bool) {
		var err error
		delivery, found, err = c.Get(queue, false)
		c.Must(err)
		return found
	})
	return delivery
}

// Drain removes and returns the messages that are ready now.
func (c *Client) Drain(queue string) (deliveries []amqp.Delivery) {
	c.T.Helper()
	for {
		delivery, found, err := c.Get(queue, true)
		c.Must(err)
		if !found {
			return deliveries
		}
		deliveries = append(deliveries, delivery)
	}
}

// Holds waits for a queue to have as many messages as there are bodies, then
// drains it and checks them in order.
func (c *Client) Holds(queue string, bodies ...string) []amqp.Delivery {
	c.T.Helper()
	poll(func() bool { return c.Inspect(queue).Messages == len(bodies) })
	deliveries := c.Drain(queue)
	if got := Bodies(deliveries); !slices.Equal(got, bodies) {
		c.T.Fatalf("queue %q held %.40q, want %.40q", queue, got, bodies)
	}
	return deliveries
}

// Subscribe starts a consumer that must ack. An empty tag stands for a new one.
func (c *Client) Subscribe(queue, tag string, args amqp.Table) <-chan amqp.Delivery {
	c.T.Helper()
	deliveries, err := c.Consume(queue, tag, false, false, false, false, args)
	c.Must(err)
	return deliveries
}

// Expect receives one delivery for each body, and checks them in order.
func (c *Client) Expect(from <-chan amqp.Delivery, bodies ...string) (deliveries []amqp.Delivery) {
	c.T.Helper()
	for _, want := range bodies {
		delivery := Receive(c.T, from)
		if string(delivery.Body) != want {
			c.T.Fatalf("after %.40q came %.40q, want %.40q", Bodies(deliveries), delivery.Body, want)
		}
		deliveries = append(deliveries, delivery)
	}
	return deliveries
}

// Bodies returns the deliveries' bodies.
func Bodies(deliveries []amqp.Delivery) (bodies []string) {
	for _, delivery := range deliveries {
		bodies = append(bodies, string(delivery.Body))
	}
	return bodies
}
