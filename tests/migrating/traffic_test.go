//go:build external && linux

package migrating

import (
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

var queues = map[string]amqp.Table{"billing": {"x-queue-type": "quorum"}, "shipping": {"x-max-priority": 5}}

// traffic is an application: every order that it publishes must be handled from every queue.
type traffic struct {
	t *testing.T
	// published counts the orders, which are numbered from 1, that have been confirmed.
	published atomic.Int64
	mu        sync.Mutex
	handled   map[string]int
}

func dialAsApp(t *testing.T, broker string) (*amqp.Connection, *amqp.Channel) {
	address, err := url.Parse(broker)
	must(t, err)
	address.User = url.UserPassword("app", "app-password")
	conn, err := amqp.Dial(address.String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	return conn, channel
}

// inBackground repeats a step until the returned function is called.
func inBackground(t *testing.T, step func(stopping <-chan struct{}) error) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopping:
				return
			default:
			}
			if err := step(stopping); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() { close(stopping); running.Wait() })
	t.Cleanup(stop)
	return stop
}

func (a *traffic) publish(broker string) (stop func()) {
	_, channel := dialAsApp(a.t, broker)
	must(a.t, channel.Confirm(false))
	return inBackground(a.t, func(<-chan struct{}) error {
		order := a.published.Load() + 1
		confirm, err := channel.PublishWithDeferredConfirm("amq.topic", "order.paid", false, false,
			amqp.Publishing{Body: fmt.Append(nil, order), UserId: "app", Priority: uint8(order % 3), DeliveryMode: amqp.Persistent})
		if err != nil {
			return err
		} else if !confirm.Wait() {
			return fmt.Errorf("order %d was not confirmed", order)
		}
		a.published.Store(order)
		return nil
	})
}

// consume starts a consumer of each queue. One that sits on its first message gives it back by stopping.
func (a *traffic) consume(broker string, sitOnFirst bool) (stop func()) {
	conn, channel := dialAsApp(a.t, broker)
	must(a.t, channel.Qos(20, 0, false))
	var stops []func()
	for queue := range queues {
		deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
		must(a.t, err)
		if sitOnFirst {
			client.Receive(a.t, deliveries)
		}
		stops = append(stops, inBackground(a.t, func(stopping <-chan struct{}) error {
			select {
			case <-stopping:
				return nil
			case d := <-deliveries:
				return a.handle(queue, d)
			}
		}))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
		must(a.t, conn.Close())
	}
}

func (a *traffic) handle(queue string, d amqp.Delivery) error {
	if d.RoutingKey != "order.paid" || d.UserId != "app" {
		return fmt.Errorf("%s delivered %+v", queue, d)
	}
	a.mu.Lock()
	a.handled[queue+" "+string(d.Body)]++
	a.mu.Unlock()
	return d.Ack(false)
}

func (a *traffic) awaitOrders(more int64) {
	a.t.Helper()
	goal := a.published.Load() + more
	client.Eventually(a.t, "more orders", func() bool { return a.published.Load() >= goal })
}

// awaitHandled waits until every order confirmed so far has been handled from every queue.
func (a *traffic) awaitHandled() {
	a.t.Helper()
	last := a.published.Load()
	client.Await(a.t, "no order to be missing", func() (string, bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		for queue := range queues {
			for order := last; order > 0; order-- {
				if key := fmt.Sprint(queue, " ", order); a.handled[key] == 0 {
					return key, false
				}
			}
		}
		return "", true
	})
}
