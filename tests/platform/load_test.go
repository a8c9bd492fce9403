package platform

import (
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// load is a publisher and a consumer of one queue for each node. They reconnect to their own node when they lose it.
type load struct {
	t       *testing.T
	stop    context.CancelFunc
	clients sync.WaitGroup

	mu sync.Mutex
	// owed has the messages that are confirmed and have not arrived, and arrived those that have.
	owed, arrived map[string]bool
	confirms      int
}

func startLoad(t *testing.T, queue string, urls ...string) *load {
	ctx, stop := context.WithCancel(context.Background())
	l := &load{t: t, stop: stop, owed: map[string]bool{}, arrived: map[string]bool{}}
	for _, url := range urls {
		l.keepConnected(ctx, url, func(ch *amqp.Channel) { l.publish(ctx, ch, queue) })
		l.keepConnected(t.Context(), url, func(ch *amqp.Channel) { l.consume(ch, queue) })
	}
	t.Cleanup(func() { stop(); l.clients.Wait() })
	return l
}

func (l *load) keepConnected(ctx context.Context, url string, use func(*amqp.Channel)) {
	l.clients.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			conn, err := amqp.DialConfig(url, amqp.Config{Dial: amqp.DefaultDial(time.Second)})
			if err != nil {
				continue
			}
			forget := context.AfterFunc(l.t.Context(), func() { _ = conn.Close() })
			if ch, err := conn.Channel(); err == nil {
				use(ch)
			}
			forget()
			_ = conn.Close()
		}
	})
}

func (l *load) publish(ctx context.Context, ch *amqp.Channel, queue string) {
	answers := ch.NotifyPublish(make(chan amqp.Confirmation, 1))
	for err := ch.Confirm(false); err == nil && ctx.Err() == nil; {
		id := rand.Text()
		err = ch.Publish("", queue, false, false, amqp.Publishing{MessageId: id, DeliveryMode: amqp.Persistent})
		answer, open := <-answers
		if !open {
			return
		}
		if !answer.Ack {
			l.t.Errorf("a publish to %s was nacked", queue)
			return
		}
		l.mu.Lock()
		if l.confirms++; !l.arrived[id] {
			l.owed[id] = true
		}
		l.mu.Unlock()
	}
}

func (l *load) consume(ch *amqp.Channel, queue string) {
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		l.mu.Lock()
		l.arrived[d.MessageId] = true
		delete(l.owed, d.MessageId)
		l.mu.Unlock()
		_ = d.Ack(false)
	}
}

func (l *load) counts() (confirms, owed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.confirms, len(l.owed)
}

func (l *load) awaitProgress() {
	l.t.Helper()
	before, _ := l.counts()
	client.Eventually(l.t, "publishes are confirmed", func() bool {
		confirms, _ := l.counts()
		return confirms > before+100
	})
}

func (l *load) finish() {
	l.t.Helper()
	l.awaitProgress()
	l.stop()
	client.Eventually(l.t, "all that was confirmed has arrived", func() bool {
		_, owed := l.counts()
		return owed == 0
	})
}
