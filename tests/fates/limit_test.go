package fates

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// pastDefaultLimit is the first number of returns that a quorum queue does not simply requeue.
const pastDefaultLimit = 21

func (b *broker) poison(queue string) {
	b.t.Helper()
	b.Fill(queue, "poison")
	for range pastDefaultLimit {
		b.crashWith(queue)
	}
}

func TestDefaultLimitKeepsAMessageThatHasNowhereToGo(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]amqp.Table{
		"no exchange":      nil,
		"missing exchange": deadLettersVia("missing"),
		"no route":         deadLettersTo("missing"),
		"only itself":      deadLettersTo("work"),
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			b.Declare("work", with(quorum, args))
			b.poison("work")
			b.awaitFigure("work", 1, "messages")
			d := b.crashWith("work")
			client.Equal(t, "returns", d.Headers["x-delivery-count"], any(int64(pastDefaultLimit)))
			b.restart()
			client.Equal(t, "the message", b.receive("work", 1), []string{"poison"})
			b.awaitFigure("work", 0, "messages")
		})
	}
}

func TestKeptMessageGoesBehindTheOthers(t *testing.T) {
	b := start(t)
	b.Declare("work", quorum)
	b.Fill("work", "poison", "a", "b")
	for range pastDefaultLimit {
		client.Equal(t, "the head", string(b.crashWith("work").Body), "poison")
	}
	b.awaitFigure("work", 1, "messages_retrying")
	client.Equal(t, "the count of a declare", b.Inspect("work").Messages, 3)
	client.Equal(t, "the order", b.receive("work", 3), []string{"a", "b", "poison"})
}

func TestMessagesHeldWithAPoisonOneAreRetriedApart(t *testing.T) {
	b := start(t)
	b.Declare("work", quorum)
	b.Fill("work", "poison", "a", "b", "c")
	for done := map[string]bool{}; len(done) < 3; {
		worker := b.Sibling()
		deliveries := worker.Subscribe("work", "", nil)
		for len(done) < 3 {
			d := client.Receive(t, deliveries)
			if string(d.Body) == "poison" {
				break
			}
			done[string(d.Body)] = true
			b.Must(d.Ack(false))
		}
		b.Must(worker.Close())
	}
	b.awaitFigure("work", 1, "messages")
}

func TestDefaultLimitDeadLettersAndWaitsForRoom(t *testing.T) {
	b := start(t)
	b.Declare("dead", refusesAbove(1))
	b.Fill("dead", "first")
	b.Declare("work", with(quorum, deadLettersTo("dead")))
	b.poison("work")
	b.awaitFigure("work", 1, "messages_dlx")
	client.Equal(t, "the dead letters", b.receive("dead", 1), []string{"first"})
	client.Equal(t, "the reason", b.Take("dead").Headers["x-first-death-reason"], any("delivery_limit"))
}

func TestDefaultLimitStartsNoCycle(t *testing.T) {
	b := start(t)
	b.Declare("retry", with(expiresNow, deadLettersTo("work")))
	b.Declare("work", with(quorum, deadLettersTo("retry")))
	b.poison("work")
	client.Equal(t, "the message", b.receive("work", 1), []string{"poison"})
}

func TestKeptMessageCountsInLimitsAndIsPurged(t *testing.T) {
	b := start(t)
	b.Declare("work", with(quorum, refusesAbove(1)))
	b.poison("work")
	client.Equal(t, "another is taken", b.Offer("", "work", false, client.Text("more")), false)
	b.api.Expect(http.StatusBadRequest, http.MethodDelete, client.Path("queues", "/", "work")+"?if-empty=true", nil)
	purged, err := b.QueuePurge("work", false)
	b.Must(err)
	client.Equal(t, "purged", purged, 1)
	b.awaitFigure("work", 0, "messages")
}

func TestChosenLimitDropsAndSaysSo(t *testing.T) {
	b := start(t)
	b.Declare("work", with(quorum, amqp.Table{"x-delivery-limit": 20}))
	b.poison("work")
	b.awaitFigure("work", 1, "messages_dropped", "delivery_limit")
	b.awaitFigure("work", 0, "messages")
	client.Eventually(t, "a log line", func() bool { return strings.Contains(b.node.Log(), "delivery_limit") })
}

func TestReturnsThatWarrenCausesAreNotCounted(t *testing.T) {
	b := start(t)
	b.Declare("work", with(quorum, amqp.Table{"x-delivery-limit": 0}))
	b.Fill("work", "a")

	b.Take("work")
	b.restart()
	b.AwaitReady("work", 1)

	b.api.Succeed(http.MethodPost, client.Path("queues", "/", "work", "get"), object{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"})
	b.AwaitReady("work", 1)

	link := b.Sibling()
	link.Expect(link.Subscribe("work", "", amqp.Table{"x-count-returns": false}), "a")
	b.Must(link.Close())
	client.Equal(t, "returns", b.Holds("work", "a")[0].Headers["x-delivery-count"], nil)
}

func TestLosingAConsumersNodeIsNotCounted(t *testing.T) {
	members, a, b, _ := startThree(t)
	a.Declare("work", with(quorum, amqp.Table{"x-delivery-limit": 0}))
	a.awaitCopies(3)
	a.Fill("work", "a")
	b.Take("work")
	members[1].Kill()
	a.Holds("work", "a")
}

func TestRejectPublishIsExactBesideAConsumerOfUnlimitedPrefetch(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]amqp.Table{"classic": nil, "quorum": quorum} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			b.Declare("work", with(args, refusesAbove(5)))
			consumer := b.Sibling()
			b.Must(consumer.Qos(3, 0, true))
			consumer.Subscribe("work", "", nil)
			client.Equal(t, "accepted", b.pour("", "work", nil, numbered(500)), numbered(8))
			client.Equal(t, "ready", b.Inspect("work").Messages, 5)
		})
	}
}

func TestCommitFailsForAnAckThatAFailoverVoided(t *testing.T) {
	members, a, b, _ := startThree(t)
	a.Declare("work", quorum)
	a.awaitCopies(3)
	a.Fill("work", "a", "b")
	b.Must(b.Tx())
	b.Must(b.Take("work").Ack(false))
	b.Must(b.TxCommit())

	held := b.Take("work")
	members[0].Kill()
	b.Sibling().AwaitReady("work", 1)
	b.Must(held.Ack(false))
	client.Equal(t, "the commit's reply code", client.Code(b.TxCommit()), amqp.PreconditionFailed)
	b.Sibling().Holds("work", "b")
}
