package fates

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestRepublishedMessageIsNoCycle(t *testing.T) {
	b := start(t)
	b.Declare("work", quorum)
	b.Declare("short", with(quorum, expiresNow, deadLettersTo("work")))
	b.Declare("long", with(quorum, expiresNow, deadLettersTo("short")))
	var received amqp.Table
	for range 4 {
		b.Send("", "long", amqp.Publishing{Headers: received, Body: []byte("task")})
		received = b.Holds("work", "task")[0].Headers
	}
}

func TestCycleIsDroppedAndCounted(t *testing.T) {
	b := start(t)
	b.Declare("ping", with(amqp.Table{"x-message-ttl": 0}, deadLettersTo("pong")))
	b.Declare("pong", deadLettersTo("ping"))
	b.Fill("ping", "a")
	b.AwaitReady("pong", 1)
	b.restart() // What makes it a cycle is stored.
	b.policy("p", "queues", 0, object{"max-length": 0})
	b.awaitFigure("pong", 1, "messages_dropped", "dead_letter_cycle")
}

func TestFullTargetGetsEachDeadLetterOnce(t *testing.T) {
	b := start(t)
	b.exchange("dlx", "fanout", nil)
	b.boundQueue("small", "dlx", "", refusesAbove(100))
	b.boundQueue("roomy", "dlx", "", nil)
	b.Declare("work", with(atLeastOnce, expiresNow, deadLettersVia("dlx")))
	bodies := b.pour("", "work", nil, numbered(1000))

	b.AwaitReady("roomy", 1000)
	b.awaitFigure("work", 900, "messages")
	b.restart()
	client.Equal(t, "the full target's", b.receive("small", 1000), bodies)
	b.awaitFigure("work", 0, "messages")
	b.Holds("small")
	b.Holds("roomy", bodies...)
}

func TestDeadLetterThatCanNeverFitWaitsAlone(t *testing.T) {
	b := start(t)
	b.Declare("dead", amqp.Table{"x-max-length-bytes": 1000, "x-overflow": "reject-publish"})
	b.Declare("work", with(atLeastOnce, expiresNow, deadLettersTo("dead")))
	b.pour("", "work", nil, strings.Fields(strings.Repeat(strings.Repeat("x", 2000)+" ", 100)))
	b.Fill("work", "small")
	b.Holds("dead", "small")
	b.awaitFigure("work", 100, "messages")
}

func TestUnroutableDeadLetterWaitsAlone(t *testing.T) {
	b := start(t)
	b.exchange("in", "fanout", nil)
	b.exchange("dlx", "direct", nil)
	b.boundQueue("healthy", "dlx", "good", nil)
	b.boundQueue("work", "in", "", with(atLeastOnce, expiresNow, deadLettersVia("dlx")))
	b.Send("in", "bad", client.Text("stray"))
	bodies := b.pour("in", "good", nil, numbered(1000))

	b.Holds("healthy", bodies...)
	b.awaitFigure("work", 1, "messages")
	b.boundQueue("late", "dlx", "bad", nil)
	b.Holds("late", "stray")
}

func TestRebindingFreesADeadLetterBehindOthers(t *testing.T) {
	b := start(t)
	b.exchange("in", "fanout", nil)
	b.exchange("dlx", "direct", nil)
	b.boundQueue("full", "dlx", "a", refusesAbove(0))
	b.Bind("full", "dlx", "b")
	b.boundQueue("work", "in", "", with(atLeastOnce, expiresNow, deadLettersVia("dlx")))
	b.pour("in", "a", nil, numbered(200))
	b.Send("in", "b", client.Text("last"))
	b.awaitFigure("work", 201, "messages_dlx")

	b.boundQueue("other", "dlx", "b", nil)
	b.Must(b.QueueUnbind("full", "b", "dlx", nil))
	b.Holds("other", "last")
	b.awaitFigure("work", 200, "messages_dlx")
}

func TestTargetWhoseNodeIsDownWaitsAlone(t *testing.T) {
	t.Parallel()
	ways := map[string]func(a *broker) amqp.Table{
		"dead letters": func(a *broker) amqp.Table {
			a.exchange("in", "fanout", nil)
			a.exchange("out", "direct", nil)
			a.boundQueue("work", "in", "", with(quorum, expiresNow, deadLettersVia("out")))
			return nil
		},
		"delayed messages": func(a *broker) amqp.Table {
			a.exchange("in", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
			a.exchange("out", "direct", nil)
			a.Must(a.ExchangeBind("out", "", "in", false, nil))
			return amqp.Table{"x-delay": 20}
		},
	}
	for name, prepare := range ways {
		t.Run(name, func(t *testing.T) {
			members, a, _, c := startThree(t)
			headers := prepare(a)
			a.boundQueue("near", "out", "near", nil)
			a.Bind("near", "out", "both")
			c.boundQueue("far", "out", "both", nil)
			a.awaitCopies(3)
			members[2].Kill()

			a.pour("in", "both", headers, []string{"shared"})
			bodies := a.pour("in", "near", headers, numbered(1000))
			a.receiveAnyOrder("near", append(bodies, "shared"))

			members[2].Restart()
			a.awaitFigure("far", 1, "messages")
			a.Holds("far", "shared")
			a.Holds("near")
		})
	}
}

func TestDelayedMessageWaitsForRoom(t *testing.T) {
	b := start(t)
	b.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	b.boundQueue("small", "later", "", refusesAbove(10))
	b.boundQueue("roomy", "later", "", nil)
	bodies := b.pour("later", "", amqp.Table{"x-delay": 20}, numbered(200))
	b.Holds("roomy", bodies...)
	b.restart()
	client.Equal(t, "the full target's", b.receive("small", 200), bodies)
	b.Holds("roomy")
}

func TestMandatoryDelayedMessageWaitsForARoute(t *testing.T) {
	b := start(t)
	b.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"})
	for body, mandatory := range map[string]bool{"wanted": true, "optional": false} {
		b.Offer("later", "k", mandatory, amqp.Publishing{Headers: amqp.Table{"x-delay": 10}, Body: []byte(body)})
	}
	client.Eventually(t, "the optional one to be counted as dropped", func() bool {
		dropped, _ := b.api.Get("/api/overview")["messages_dropped"].(object)
		return dropped["unroutable"] == 1.0
	})
	b.boundQueue("late", "later", "k", nil)
	b.Holds("late", "wanted")
}

func TestHeldDeadLettersCount(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]amqp.Table{"length": {"x-max-length": 10}, "bytes": {"x-max-length-bytes": 30}} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			b.Declare("work", with(atLeastOnce, expiresNow, limit, deadLettersVia("missing")))
			accepted := 0
			for range 200 {
				if b.Offer("", "work", false, client.Text("abc")) {
					accepted++
				}
			}
			client.Equal(t, "accepted", accepted, 10)
			b.restart()
			b.awaitFigure("work", 10, "messages")
			b.awaitFigure("work", 30, "message_bytes")
			b.api.Expect(http.StatusBadRequest, http.MethodDelete, client.Path("queues", "/", "work")+"?if-empty=true", nil)

			purged, err := b.QueuePurge("work", false)
			b.Must(err)
			client.Equal(t, "purged", purged, 10)
			b.Fill("work", "abc")
		})
	}
}

func TestUnusedQueueOutlivesItsDeadLetters(t *testing.T) {
	b := start(t)
	b.Declare("wait", with(atLeastOnce, expiresNow, deadLettersTo("work"), amqp.Table{"x-expires": 300}))
	b.Fill("wait", "a")
	b.Declare("clock", amqp.Table{"x-expires": 600})
	client.Eventually(t, "a later queue to expire", func() bool {
		status, _ := b.api.Do(http.MethodGet, client.Path("queues", "/", "clock"), nil)
		return status == http.StatusNotFound
	})
	b.Declare("work", nil)
	b.Holds("work", "a")
	client.Eventually(t, "the empty queue to expire", func() bool { return len(b.api.List("/api/queues")) == 1 })
}

func TestDeletingAQueueSparesWhatItHasJustRejected(t *testing.T) {
	b := start(t)
	b.Declare("dead", nil)
	for range 30 {
		b.Declare("work", deadLettersTo("dead"))
		b.Fill("work", "a")
		b.Must(b.Take("work").Reject(false))
		_, err := b.QueueDelete("work", false, false, false)
		b.Must(err)
	}
	b.AwaitReady("dead", 30)
}

func TestMoveGivesEachTargetOneCopy(t *testing.T) {
	b := start(t)
	b.exchange("out", "fanout", nil)
	b.boundQueue("roomy", "out", "", nil)
	b.boundQueue("small", "out", "", amqp.Table{"x-max-length": 2})
	b.Declare("from", nil)
	b.Fill("from", "a", "b", "c", "d")
	move := func() {
		b.api.Succeed(http.MethodPost, client.Path("messages", "/", "from", "move"), object{"all": true, "exchange": "out"})
	}

	move()
	move()
	b.AwaitReady("from", 2)
	b.Holds("small", "a", "b")
	b.restart()
	move()
	b.Holds("from")
	b.Holds("small", "c", "d")
	b.Holds("roomy", "a", "b", "c", "d")
}
