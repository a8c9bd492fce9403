package cluster

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func numbers(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i))
	}
	return bodies
}

func TestRouteHoldsEverywhereOnceAnswered(t *testing.T) {
	a, b, c := three(t)
	clients := []*client.Client{a.Dial(), b.Dial(), c.Dial()}
	for i, name := range numbers(90) {
		declarer, binder, publisher := clients[i%3], clients[i/3%3], clients[i/9%3]
		declarer.Declare(name, nil)
		publisher.Fill(name, "declared")
		binder.Bind(name, "amq.direct", name)
		publisher.Send("amq.direct", name, client.Text("bound"))
		binder.Must(binder.QueueUnbind(name, name, "amq.direct", nil))
		publisher.Send("amq.direct", name, client.Text("unbound"))
		client.Equal(t, "messages", client.Bodies(binder.Drain(name)), []string{"declared", "bound"})
	}
}

func TestLocatorsPlaceQueues(t *testing.T) {
	a, _, _ := three(t)
	c := a.Dial()
	declare := func(prefix string, count int, args amqp.Table) []int {
		for _, name := range numbers(count) {
			c.Declare(prefix+name, args)
		}
		return []int{seenBy(a, "a").Queues, seenBy(a, "b").Queues, seenBy(a, "c").Queues}
	}
	client.Equal(t, "by default", declare("local", 2, nil), []int{2, 0, 0})
	client.Equal(t, "balanced", declare("balanced", 4, amqp.Table{"x-queue-leader-locator": "balanced"}), []int{2, 2, 2})
	a.API().Put("/api/policies/%2F/p", client.Object{"pattern": "^policy", "definition": client.Object{"queue-master-locator": "min-masters"}})
	client.Equal(t, "by policy", declare("policy", 3, nil), []int{3, 3, 3})
	for _, count := range declare("random", 60, amqp.Table{"x-queue-master-locator": "random"}) {
		client.Equal(t, "a node got a random queue", count > 3, true)
	}
}

func TestOrderAndConfirmsThroughOtherNodes(t *testing.T) {
	a, b, c := three(t)
	stock(a, "q")
	publisher, consumer, bodies := b.Dial(), c.Dial(), numbers(5000)
	deliveries := consumer.Subscribe("q", "", nil)
	publisher.Must(publisher.Confirm(false))
	confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, len(bodies)))
	for _, body := range bodies {
		publisher.Must(publisher.Publish("", "q", false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}))
	}
	for range bodies {
		client.Equal(t, "ack", client.Receive(t, confirms).Ack, true)
	}
	consumer.Must(consumer.Expect(deliveries, bodies...)[len(bodies)-3].Ack(true))
	consumer.Must(consumer.Close())
	publisher.Holds("q", bodies[len(bodies)-2:]...)

	stock(a, "purged", "x", "y")
	purged, err := publisher.QueuePurge("purged", false)
	publisher.Must(err)
	client.Equal(t, "purged", purged, 2)
}

func TestPrefetchThroughAnotherNode(t *testing.T) {
	a, b, c := three(t)
	stock(a, "q", numbers(10)...)
	consumer := c.Dial()
	consumer.Must(consumer.Qos(3, 0, false))
	deliveries := consumer.Subscribe("q", "", nil)
	held := consumer.Expect(deliveries, "0", "1", "2")
	client.Equal(t, "ready", b.Dial().Inspect("q").Messages, 7)
	consumer.Must(held[1].Ack(true))
	consumer.Expect(deliveries, "3", "4")
	client.Equal(t, "ready", b.Dial().Inspect("q").Messages, 5)
}

func TestGlobalPrefetchSpansNodes(t *testing.T) {
	a, b, c := three(t)
	const each, limit = 40, 4
	consumer, all := c.Dial(), make(chan amqp.Delivery, 3*each)
	consumer.Must(consumer.Qos(limit, 0, true))
	for _, m := range []*node.Member{a, b, c} {
		stock(m, m.Name, numbers(each)...)
		deliveries := consumer.Subscribe(m.Name, "", nil)
		go func() {
			for d := range deliveries {
				all <- d
			}
		}()
	}
	observer := a.Dial()
	for left := 3*each - limit; left >= 0; left -= limit {
		var last amqp.Delivery
		for range limit {
			if d := client.Receive(t, all); d.DeliveryTag > last.DeliveryTag {
				last = d
			}
		}
		client.Equal(t, "ready", observer.Inspect("a").Messages+observer.Inspect("b").Messages+observer.Inspect("c").Messages, left)
		consumer.Must(last.Ack(true))
	}
}

func TestLargeBodiesThroughOtherNodes(t *testing.T) {
	a, b, c := three(t)
	stock(a, "q")
	publisher, consumer, random := b.Dial(), c.Dial(), rand.NewChaCha8([32]byte{})
	var bodies [][]byte
	for _, size := range []int{12 << 20, 0, 300 << 10, 1 << 20, 5 << 20, 1} {
		body := make([]byte, size)
		_, _ = random.Read(body)
		bodies = append(bodies, body)
		publisher.Send("", "q", amqp.Publishing{Body: body})
	}
	client.Equal(t, "the got body is whole", bytes.Equal(consumer.Take("q").Body, bodies[0]), true)
	deliveries := consumer.Subscribe("q", "", nil)
	for _, body := range bodies[1:] {
		client.Equal(t, "the delivered body is whole", bytes.Equal(client.Receive(t, deliveries).Body, body), true)
	}
}

func TestDirectReplyToAcrossNodes(t *testing.T) {
	a, b, c := three(t)
	stock(a, "requests")
	caller, server := b.Dial(), c.Dial()
	replies, err := caller.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
	caller.Must(err)
	caller.Send("", "requests", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
	address := server.Take("requests").ReplyTo
	client.Equal(t, "the caller listens", server.Exists(address), true)
	server.Fill(address, "one", "two")
	caller.Expect(replies, "one", "two")
	caller.Must(caller.Close())
	client.Equal(t, "the caller listens", server.Exists(address), false)
}

func TestAlarmAppliesAcrossTheCluster(t *testing.T) {
	a, b, c := three(t)
	stock(a, "q")
	c.Options.Config = "disk_free_limit.absolute = 1000000GB\n"
	for _, clearAlarm := range []func(){c.Kill, func() { c.Options.Config = ""; c.Restart() }} {
		c.Restart()
		node.AwaitCluster(a, b, c)
		client.Eventually(t, "the alarm to spread", func() bool {
			status, _ := b.API().Do("GET", "/api/health/checks/alarms", nil)
			return status != 200
		})
		publisher := b.Dial()
		notices := publisher.Conn.NotifyBlocked(make(chan amqp.Blocking, 4))
		publisher.Must(publisher.Publish("", "q", false, false, client.Text("m")))
		client.Equal(t, "notice", client.Receive(t, notices), amqp.Blocking{Active: true, Reason: "low on disk"})
		clearAlarm()
		client.Equal(t, "blocked", client.Receive(t, notices).Active, false)
		publisher.Holds("q", "m")
	}
}
