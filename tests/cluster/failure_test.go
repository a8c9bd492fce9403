package cluster

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestOwnerDown(t *testing.T) {
	members := byRole(three(t))
	owner, b, c := members[0], members[1], members[2]
	stock(owner, "durable", "held", "ready")
	_, err := owner.Dial().QueueDeclare("transient", false, false, false, false, nil)
	client.Equal(t, "declaring", err, nil)
	consumer := b.Dial()
	consumer.Must(consumer.Qos(1, 0, false))
	cancels := consumer.NotifyCancel(make(chan string, 2))
	held := consumer.Expect(consumer.Subscribe("durable", "tag", nil), "held")[0]

	owner.Kill()
	client.Equal(t, "cancelled", client.Receive(t, cancels), "tag")
	client.Equal(t, "a publish is acked", c.Dial().Offer("", "durable", false, client.Text("nacked")), false)
	node.AwaitCluster(b, c)
	err = tryDeclare(c, "durable")
	client.Equal(t, "redeclaring", client.Code(err), amqp.NotFound)
	contains(t, fmt.Sprint(err), "home node '"+owner.Name+"'")
	stock(c, "transient", "anew")

	owner.Restart()
	node.AwaitCluster(members...)
	consumer.Must(held.Ack(false)) // It is too late to settle anything, and no error.
	consumer.Holds("durable", "held", "ready")
	owner.Dial().Holds("transient", "anew")
}

func TestClientsNodeDown(t *testing.T) {
	a, b, c := three(t)
	stock(a, "q", "got", "delivered")
	_, err := a.Dial().QueueDeclare("auto", false, true, false, false, nil)
	client.Equal(t, "declaring", err, nil)
	doomed, observer := c.Dial(), b.Dial()
	doomed.Take("q")
	doomed.Expect(doomed.Subscribe("q", "", nil), "delivered")
	doomed.Subscribe("auto", "", nil)
	declareExclusive(doomed, "exclusive")

	c.Kill()
	for _, d := range observer.Holds("q", "got", "delivered") {
		client.Equal(t, "redelivered", d.Redelivered, true)
	}
	client.Eventually(t, "the consumer to go", func() bool { return observer.Inspect("q").Consumers == 0 })
	awaitExclusiveGone(observer, "exclusive")
	client.Eventually(t, "the auto-delete queue to go", func() bool { return !observer.Exists("auto") })
}

func TestExclusiveQueueGoesThoughItsNodeIsBackAtOnce(t *testing.T) {
	a, _, c := three(t)
	declareExclusive(c.Dial(), "exclusive")
	c.Kill()
	c.Restart()
	awaitExclusiveGone(a.Dial(), "exclusive")
}

func TestKilledOwnerLosesNothingConfirmed(t *testing.T) {
	a, b, c := three(t)
	stock(a, "q")
	const window, beforeKill = 500, 3000
	publisher, sent, confirmed := b.Dial(), 0, map[string]bool{}
	publisher.Must(publisher.Confirm(false))
	confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, window))
	publish := func() {
		sent++
		publisher.Must(publisher.Publish("", "q", false, false, amqp.Publishing{Body: fmt.Append(nil, sent), DeliveryMode: amqp.Persistent}))
	}
	record := func() {
		if confirm := client.Receive(t, confirms); confirm.Ack {
			confirmed[fmt.Sprint(confirm.DeliveryTag)] = true
		}
	}
	for range 3 {
		for range window {
			publish()
		}
		for i := range beforeKill + window {
			if i == beforeKill {
				a.Kill()
			}
			record()
			publish()
		}
		for range window {
			record()
		}
		a.Restart()
		node.AwaitCluster(a, b, c)
	}
	if len(confirmed) < 3*beforeKill || len(confirmed) == sent {
		t.Fatalf("%d of %d were confirmed", len(confirmed), sent)
	}
	consumer := c.Dial()
	stored, deliveries := consumer.Inspect("q").Messages, consumer.Subscribe("q", "", nil)
	for range stored {
		delete(confirmed, string(client.Receive(t, deliveries).Body))
	}
	client.Equal(t, "confirmed and lost", len(confirmed), 0)
}
