//go:build external

package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// episode is the short life of a few clients and of what they declare. It is
// their testing.TB: they are cleaned up when it ends, and a failure ends only it.
type episode struct {
	testing.TB
	*rand.Rand
	soak  *soak
	title string
	// name is for what it declares. No other episode has it, so what is kept by name adds up.
	name     string
	cleanups []func()
}

type plot struct {
	title string
	play  func(*episode)
}

func (s *soak) newEpisode(title string, seeds *rand.Rand) *episode {
	name := fmt.Sprint("e", s.episodes.Add(1))
	return &episode{TB: s.t, Rand: rand.New(rand.NewPCG(seeds.Uint64(), 0)), soak: s, title: title, name: name}
}

// play returns when the episode and its cleanups have ended, however they do.
func (e *episode) play(story func(*episode)) {
	survive(func() { story(e) })
	for _, cleanup := range slices.Backward(e.cleanups) {
		survive(cleanup)
	}
}

// survive runs a function that may end its goroutine.
func survive(run func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	<-done
}

func (e *episode) Cleanup(cleanup func()) { e.cleanups = append(e.cleanups, cleanup) }

func (e *episode) Fatal(args ...any) {
	e.Helper()
	e.Fatalf("%s", fmt.Sprint(args...))
}

func (e *episode) Fatalf(format string, args ...any) {
	e.Helper()
	e.soak.failures.Add(1)
	e.Errorf("%s %s (%s): %s", time.Now().Format(time.TimeOnly), e.name, e.title, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func pick[T any](e *episode, from ...T) T { return from[e.IntN(len(from))] }

func (e *episode) member() *node.Member { return pick(e, e.soak.members...) }

func (e *episode) api() client.API { return client.API{T: e, URL: e.member().HTTPURL()} }

// dial opens a connection to any node.
func (e *episode) dial() *client.Client { return client.Dial(e, e.member().URL()) }

// channel opens a channel to any node, on a new connection or on a resident one.
func (e *episode) channel() *client.Client {
	if e.IntN(2) == 0 {
		return e.dial()
	}
	c := (&client.Client{Conn: pick(e, e.soak.residents...).Conn, T: e}).Sibling()
	e.Cleanup(func() { _ = c.Close() })
	return c
}

// declare declares a queue that is deleted when the episode ends.
func (e *episode) declare(c *client.Client, queue string, durable bool, args amqp.Table) {
	e.deleteLater(client.Path("queues", "/", queue))
	_, err := c.QueueDeclare(queue, durable, false, false, false, args)
	c.Must(err)
}

// exchange declares the episode's exchange, which is deleted when it ends.
func (e *episode) exchange(c *client.Client, kind string, durable bool, args amqp.Table) {
	e.deleteLater(client.Path("exchanges", "/", e.name))
	c.Must(c.ExchangeDeclare(e.name, kind, durable, false, false, false, args))
}

func (e *episode) deleteLater(path string) {
	e.Cleanup(func() {
		if status, answer := e.api().Do(http.MethodDelete, path, nil); status != http.StatusNoContent && status != http.StatusNotFound {
			e.Fatalf("DELETE %s: status %d: %s", path, status, answer)
		}
	})
}

// eventually is client.Eventually at a pace that costs the nodes little.
func (e *episode) eventually(what string, holds func() bool) {
	e.Helper()
	for deadline := time.Now().Add(client.Patience); !holds(); time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.Fatalf("waited %v for %s", client.Patience, what)
		}
	}
}

// awaitGone waits for the broker to remove something by itself.
func (e *episode) awaitGone(path string) {
	e.Helper()
	api := e.api()
	e.eventually(path+" to go", func() bool {
		status, _ := api.Do(http.MethodGet, path, nil)
		return status == http.StatusNotFound
	})
}

// message is mostly small, and now and then larger than a record.
func (e *episode) message() amqp.Publishing {
	size := pick(e, 0, 16, 200, 200, 1000, 4000)
	if e.IntN(100) == 0 {
		size = 300 << 10
	}
	return amqp.Publishing{Body: filler(size), Priority: uint8(e.IntN(6)), DeliveryMode: pick(e, amqp.Transient, amqp.Persistent)}
}

func filler(size int) []byte { return []byte(strings.Repeat("soak", size/4)) }

// publish sends count messages at once, and waits for their acks.
func (e *episode) publish(c *client.Client, exchange, key string, count int, message func() amqp.Publishing) {
	e.Helper()
	c.Must(c.Confirm(false))
	confirms := make([]*amqp.DeferredConfirmation, count)
	for i := range confirms {
		var err error
		confirms[i], err = c.PublishWithDeferredConfirm(exchange, key, false, false, message())
		c.Must(err)
	}
	for _, confirm := range confirms {
		if !e.acked(confirm) {
			e.Fatalf("a publish to %q with key %q was nacked", exchange, key)
		}
	}
}

func (e *episode) acked(confirm *amqp.DeferredConfirmation) bool {
	e.Helper()
	select {
	case <-confirm.Done():
	case <-time.After(client.Patience):
		e.Fatalf("waited %v for a confirm", client.Patience)
	}
	return confirm.Acked()
}

// consume receives count messages, and acks, drops, requeues or keeps each.
func (e *episode) consume(c *client.Client, queue string, count int) {
	e.Helper()
	deliveries := c.Subscribe(queue, e.name, nil)
	for range count {
		switch d := client.Receive(e, deliveries); e.IntN(8) {
		case 0:
			c.Must(d.Reject(false))
		case 1:
			c.Must(d.Nack(false, true))
		case 2:
		default:
			c.Must(d.Ack(false))
		}
	}
}
