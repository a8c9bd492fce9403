//go:build external

package replication

import (
	"crypto/rand"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func deadLetteringTo(queue string, args amqp.Table) amqp.Table {
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", queue
	return args
}

// outlive returns once a node's own clock has run on by that much.
func (f *fleet) outlive(m *node.Member, milliseconds int) {
	f.t.Helper()
	c, timer, rung := m.Dial(), rand.Text(), rand.Text()
	for name, args := range map[string]amqp.Table{rung: nil, timer: deadLetteringTo(rung, amqp.Table{"x-message-ttl": milliseconds})} {
		_, err := c.QueueDeclare(name, false, false, true, false, args)
		c.Must(err)
	}
	c.Fill(timer, "ring")
	c.Expect(c.Subscribe(rung, "", nil), "ring")
}

func deathReason(d amqp.Delivery) string {
	reason, _ := d.Headers["x-first-death-reason"].(string)
	return reason
}

func TestExpiryGoesOnAfterAFailover(t *testing.T) {
	const ttl = 3 * time.Second // Long enough for the group to go to sleep.
	f, a, b, _ := three(t)
	f.quorum(b, "dead", nil)
	f.quorum(a, "by queue", deadLetteringTo("dead", amqp.Table{"x-message-ttl": ttl.Milliseconds()}))
	f.quorum(a, "by message", deadLetteringTo("dead", amqp.Table{}))
	c, began := b.Dial(), time.Now()
	c.Fill("by queue", "m")
	c.Send("", "by message", amqp.Publishing{Body: []byte("m"), Expiration: "3000"})
	c.Fill("by message", "stays")
	a.Kill()
	deliveries := c.Subscribe("dead", "", nil)
	for range 2 {
		client.Equal(t, "reason", deathReason(c.Expect(deliveries, "m")[0]), "expired")
		if lived := time.Since(began); lived < ttl-10*time.Millisecond {
			t.Errorf("a message expired after %v", lived)
		}
	}
	c.Holds("by queue")
	c.Holds("by message", "stays")
}

func TestDeadLettersAreNotLostInAFailover(t *testing.T) {
	const count = 500
	f, a, b, c := three(t)
	f.quorum(a, "dead", nil)
	q := f.quorum(a, "q", deadLetteringTo("dead", amqp.Table{}))
	q.fill(b, 0, count)
	rejecting := c.Dial()
	deliveries := rejecting.Subscribe("q", "", nil)
	rejecting.Must(expectNumbers(t, deliveries, 0, count).Nack(true, false))
	a.Kill()
	go func() {
		for d := range deliveries { // The rejections may have died with the leader.
			_ = d.Reject(false)
		}
	}()
	reader, seen := b.Dial(), map[int]bool{}
	for dead := reader.Subscribe("dead", "", nil); len(seen) < count; {
		d := client.Receive(t, dead)
		number := numberOf(d.Body, kib)
		if seen[number] = true; number < 0 || deathReason(d) != "rejected" {
			t.Fatalf("dead letter %d has the headers %v", number, d.Headers)
		}
	}
	reader.AwaitReady("q", 0)
}

func TestLengthLimitsHoldAcrossAFailover(t *testing.T) {
	f, a, b, _ := three(t)
	f.quorum(b, "dead", nil)
	f.quorum(a, "dropping", deadLetteringTo("dead", amqp.Table{"x-max-length": 2}))
	f.quorum(a, "refusing", amqp.Table{"x-max-length-bytes": 3, "x-overflow": "reject-publish"})
	c := b.Dial()
	c.Fill("dropping", "1", "2")
	c.Fill("refusing", "1", "2")
	a.Kill()
	c.Fill("dropping", "3")
	c.Fill("refusing", "3")
	client.Equal(t, "a fourth byte is acked", c.Offer("", "refusing", false, client.Text("4")), false)
	client.Equal(t, "reason", deathReason(c.Holds("dead", "1")[0]), "maxlen")
	c.Holds("dropping", "2", "3")
	c.Holds("refusing", "1", "2", "3")
}

func TestDelayedMessagesOutliveTheNodeThatTookThem(t *testing.T) {
	f, a, b, _ := three(t)
	f.quorum(b, "q", nil)
	publisher := a.Dial()
	publisher.Must(publisher.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	publisher.Bind("q", "later", "")
	delay := func(c *client.Client, text string, milliseconds int) {
		c.Send("later", "", amqp.Publishing{Body: []byte(text), Headers: amqp.Table{"x-delay": milliseconds}})
	}
	status := queue{fleet: f, name: "later", isExchange: true}.awaitCopies(3)
	client.Equal(t, "type and leader", []string{status.Type, status.Leader}, []string{"exchange", "a"})
	began := time.Now()
	delay(publisher, "second", 3000)
	delay(publisher, "first", 1500)
	a.Kill()

	c := b.Dial()
	delay(c, "third", 3100)
	deliveries := c.Subscribe("q", "", nil)
	c.Expect(deliveries, "first", "second")
	if waited := time.Since(began); waited < 2990*time.Millisecond {
		t.Errorf("a delay of 3 s took %v", waited)
	}
	c.Expect(deliveries, "third")
}

func TestDeliveryCountAndLimitSurviveAFailover(t *testing.T) {
	f, a, b, _ := three(t)
	f.quorum(b, "dead", nil)
	f.quorum(a, "q", deadLetteringTo("dead", amqp.Table{"x-delivery-limit": 3}))
	c := b.Dial()
	c.Fill("q", "m")
	requeue := func(count int64) {
		d := c.Take("q")
		got, _ := d.Headers["x-delivery-count"].(int64)
		client.Equal(t, "x-delivery-count", got, count)
		c.Must(d.Reject(true))
	}
	requeue(0)
	requeue(1)
	c.AwaitReady("q", 1)
	c.Fill("q", "behind") // Its confirm shows that the returns before it are logged too.
	a.Kill()
	requeue(2)
	requeue(3)
	client.Equal(t, "reason", deathReason(c.Holds("dead", "m")[0]), "delivery_limit")
	c.Holds("q", "behind")
}

func TestPrioritiesPurgesAndTransactionsSurviveAFailover(t *testing.T) {
	f, a, b, _ := three(t)
	f.quorum(a, "q", amqp.Table{"x-max-priority": 9})
	c := b.Dial()
	c.Fill("q", "purged")
	_, err := c.QueuePurge("q", false)
	c.Must(err)
	tx := c.Sibling()
	tx.Must(tx.Tx())
	for _, digit := range []byte("1935") {
		tx.Must(tx.Publish("", "q", false, false, amqp.Publishing{Body: []byte{digit}, Priority: digit - '0', DeliveryMode: amqp.Persistent}))
	}
	tx.Must(tx.TxCommit())
	a.Kill()
	c.Holds("q", "9", "5", "3", "1")
}

func TestSingleActiveConsumerStaysSingleAcrossAFailover(t *testing.T) {
	f, a, b, c := three(t)
	f.quorum(a, "q", amqp.Table{"x-single-active-consumer": true})
	one, other := b.Dial(), c.Dial()
	streams := []<-chan amqp.Delivery{one.Subscribe("q", "", nil), other.Subscribe("q", "", nil)}
	a.Kill()
	client.Eventually(t, "both consumers to be back", func() bool { return one.Inspect("q").Consumers == 2 })
	one.Fill("q", "1", "2", "3", "4")
	select {
	case <-streams[0]:
		one.Expect(streams[0], "2", "3", "4")
	case <-streams[1]:
		other.Expect(streams[1], "2", "3", "4")
	case <-time.After(client.Patience):
		t.Fatal("neither consumer is active")
	}
}
