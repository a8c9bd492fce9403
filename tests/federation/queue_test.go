package federation

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestQueuesShareWork(t *testing.T) {
	up, down := pair(t)
	queuesShareWork(t, up, down)
}

func linkQueues(a, b *site) {
	a.Declare(workQueue, nil)
	b.Declare(workQueue, nil)
	a.federate(b.uri(), nil)
	b.federate(a.uri(), nil)
	a.awaitRunning(2)
	b.awaitRunning(2)
}

func TestABusyConsumerDrawsNoMore(t *testing.T) {
	a, b := pair(t)
	linkQueues(a, b)
	a.Fill(workQueue, numbered(100)...)
	_, deliveries := b.work(3)
	b.Expect(deliveries, "m0", "m1", "m2")
	a.awaitConsumers(workQueue, 0)
	client.Equal(t, "messages left upstream", a.Inspect(workQueue).Messages, 97)
	client.Equal(t, "consumers downstream", b.Inspect(workQueue).Consumers, 1)
}

func TestAPairConsumesEachMessageOnceAndNoneGoesBack(t *testing.T) {
	a, b := pair(t)
	linkQueues(a, b)
	bodies := numbered(500)
	a.Fill(workQueue, bodies...)
	_, deliveries := b.work(5)
	for _, d := range consumeOnce(t, bodies, deliveries) {
		client.Equal(t, "visits", trail(d, "visit-count"), []any{int64(1)})
	}
}

func TestBothEndsOfAPairConsumeEachMessageOnce(t *testing.T) {
	a, b := pair(t)
	linkQueues(a, b)
	bodies := numbered(500)
	a.Fill(workQueue, bodies...)
	_, near := a.work(1)
	_, far := b.work(1)
	client.Eventually(t, "the busy upstream to give way", func() bool { return a.Inspect(workQueue).Messages <= len(bodies)-2 })
	consumeOnce(t, bodies, near, far)
	client.Equal(t, "messages left", a.Inspect(workQueue).Messages+b.Inspect(workQueue).Messages, 0)
}

func TestMovingDoesNotRouteByCCAgain(t *testing.T) {
	up, down := pair(t)
	linkQueues(up, down)
	down.Declare("copy", nil)
	up.Send("", workQueue, amqp.Publishing{Body: []byte("m"), Headers: amqp.Table{"CC": []any{"copy"}}})
	_, deliveries := down.work(1)
	client.Equal(t, "x-original-cc", down.Expect(deliveries, "m")[0].Headers["x-original-cc"], any([]any{"copy"}))
	client.Equal(t, "copies", down.Inspect("copy").Messages, 0)
}

func TestADeletedUpstreamQueueShowsAndComesBack(t *testing.T) {
	up, down := pair(t)
	linkQueues(up, down)
	_, deliveries := down.work(1)
	up.awaitConsumers(workQueue, 1)
	_, err := up.QueueDelete(workQueue, false, false, false)
	up.Must(err)
	down.awaitError("last_error", "deleted")
	down.awaitRunning(2)
	up.Fill(workQueue, "again")
	down.Expect(deliveries, "again")
}

func TestAnAutoDeleteQueueSaysWhyItIsNotFederated(t *testing.T) {
	up, down := pair(t)
	_, err := down.QueueDeclare(workQueue, true, true, false, false, nil)
	down.Must(err)
	down.federate(up.uri(), nil)
	down.awaitError("error", "auto-delete")
}

func TestAnAutoDeleteQueueUpstreamKeepsItsMessages(t *testing.T) {
	up, down := pair(t)
	sparesAutoDeleteQueue(t, up, down)
}

func sparesAutoDeleteQueue(_ *testing.T, up, down *site) {
	_, err := up.QueueDeclare(workQueue, false, true, false, false, nil)
	up.Must(err)
	up.Fill(workQueue, "a", "b", "c")
	down.Declare(workQueue, nil)
	down.work(1)
	down.federate(up.uri(), nil)
	down.awaitError("error", "auto-delete")
	up.Holds(workQueue, "a", "b", "c")
}
