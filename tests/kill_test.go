package tests

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const publishWindow = 200

// loadedQueue is a queue under load. One that is not consumed in every round
// builds a backlog.
type loadedQueue struct {
	*ledger
	consumeEvery int
}

func TestKillUnderLoadLosesNothingConfirmed(t *testing.T) {
	n, c := start(t, node.Options{})
	var queues []loadedQueue
	for i, args := range []amqp.Table{
		nil, {"x-queue-mode": "lazy"}, {"x-queue-type": "quorum", "x-delivery-limit": 1000}, {"x-max-priority": 3},
	} {
		name := fmt.Sprint("q", i)
		c.Declare(name, args)
		queues = append(queues, loadedQueue{&ledger{t: t, queue: name, delivered: map[uint64]bool{}}, 1 + i%3})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; round < killRounds && !t.Failed(); round++ {
		killUnderLoad(t, n, queues, round, 1+random.IntN(1500))
		if round%4 == 3 {
			deleteIndexes(t, n)
		}
		n.Restart()
	}

	c = client.Dial(t, n.URL())
	for _, q := range queues {
		q.beginRun()
		ready := c.Inspect(q.queue).Messages
		deliveries := c.Subscribe(q.queue, "", nil)
		for i := 0; i < ready && q.deliver(client.Receive(t, deliveries)); i++ {
		}
		if lost := q.lost(); len(lost) > 0 {
			t.Errorf("queue %s lost %d confirmed messages, the first being %d", q.queue, len(lost), lost[0])
		}
		t.Logf("queue %s: %d confirmed over %d kills", q.queue, q.confirmedCount(), killRounds)
	}
}

// killUnderLoad kills the broker once every queue has had that many more confirms.
func killUnderLoad(t *testing.T, n *node.Node, queues []loadedQueue, round, confirms int) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer n.Kill()
	goals := make([]int, len(queues))
	for i, q := range queues {
		goals[i] = q.confirmedCount() + confirms
		if round%q.consumeEvery == 0 {
			startConsumer(client.Dial(t, n.URL()), q.ledger, &workers)
		}
		startPublisher(client.Dial(t, n.URL()), q.ledger, &workers)
	}
	for i, q := range queues {
		client.Eventually(t, fmt.Sprintf("confirms from %s in round %d", q.queue, round), func() bool { return q.confirmedCount() >= goals[i] })
	}
}

// startPublisher publishes until the connection breaks.
func startPublisher(c *client.Client, l *ledger, workers *sync.WaitGroup) {
	type pending struct {
		number  uint64
		confirm *amqp.DeferredConfirmation
	}
	c.Must(c.Confirm(false))
	window := make(chan pending, publishWindow)
	workers.Go(func() {
		defer close(window)
		for {
			number := l.nextNumber()
			confirm, err := c.PublishWithDeferredConfirm("", l.queue, false, false, numberedMessage(number))
			if err != nil {
				return
			}
			window <- pending{number, confirm}
		}
	})
	workers.Go(func() {
		for p := range window {
			if p.confirm.Wait() {
				l.confirm(p.number)
			}
		}
	})
}

// startConsumer consumes and acks until the connection breaks.
func startConsumer(c *client.Client, l *ledger, workers *sync.WaitGroup) {
	c.Must(c.Qos(publishWindow, 0, false))
	l.beginRun()
	deliveries := c.Subscribe(l.queue, "", nil)
	workers.Go(func() {
		for d := range deliveries {
			if !l.deliver(d) || d.Ack(false) != nil {
				return
			}
		}
	})
}
