package federation

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// The scenarios here run between Warrens, and with RabbitMQ in each place.

func bindingsPropagate(t *testing.T, up, down *site, maxHops int) {
	down.listen("a.*", "b")
	down.federate(up.uri(), keys{"max-hops": maxHops})
	up.awaitBound("a.*", "b")
	up.emit("a.1", "unwanted", "b")
	first := down.Holds("seen", "a.1", "b")[0]
	client.Equal(t, "where it came from", trail(first, "cluster-name"), []any{up.clusterName()})
	client.Equal(t, "its vhost there", trail(first, "vhost"), []any{up.vhost})
	client.Equal(t, "its address", first.Exchange+" "+first.RoutingKey, "events a.1")

	down.Declare("other", nil)
	down.Bind("other", exchange, "b")
	down.listen("c")
	down.Must(down.QueueUnbind("seen", "a.*", exchange, nil))
	down.Must(down.QueueUnbind("seen", "b", exchange, nil))
	up.awaitBound("b", "c")
	up.emit("a.2", "b", "c")
	down.Holds("other", "b")
	down.Holds("seen", "c")
}

// ringDeliversOnce has more hops than links, so that only the trail can stop a message.
func ringDeliversOnce(t *testing.T, ring ...*site) {
	var bindingKeys []string
	for i, s := range ring {
		s.listen("#")
		s.federate(ring[(i+1)%len(ring)].uri(), keys{"max-hops": 10})
		bindingKeys = append(bindingKeys, "#")
	}
	for _, s := range ring {
		s.awaitRunning(1)
		s.awaitBound(bindingKeys[1:]...)
	}
	// Each message follows the last round the ring, so a copy of one would come before the next.
	for round := range 2 {
		for i, origin := range ring {
			key := fmt.Sprint("m", round, i)
			origin.emit(key)
			for _, s := range ring {
				s.Holds("seen", key)
			}
		}
	}
	for _, s := range ring {
		s.Must(s.QueueUnbind("seen", "#", exchange, nil))
	}
	for _, s := range ring {
		s.awaitBound()
		client.Equal(t, "copies left over", s.Inspect("seen").Messages, 0)
	}
}

func queuesShareWork(t *testing.T, up, down *site) {
	bodies := numbered(50)
	up.Declare(workQueue, nil)
	down.Declare(workQueue, nil)
	up.Fill(workQueue, bodies...)
	down.federate(up.uri(), nil)
	down.awaitRunning(2)
	client.Equal(t, "messages upstream, with no consumer downstream", up.Inspect(workQueue).Messages, len(bodies))

	worker, deliveries := down.work(0)
	first := down.Expect(deliveries, bodies...)[0]
	client.Equal(t, "the queue that it left", trail(first, "queue"), []any{workQueue})
	client.Equal(t, "its first key", first.Headers["x-original-routing-key"], any(workQueue))

	_, own := up.work(0)
	up.awaitConsumers(workQueue, 2)
	up.Fill(workQueue, "x", "y", "z")
	up.Expect(own, "x", "y", "z")
	worker.Must(worker.Close())
	up.awaitConsumers(workQueue, 1)
}

// consumeOnce takes and acks from several consumers until each body has come, and fails on a repeat.
func consumeOnce(t *testing.T, bodies []string, sources ...<-chan amqp.Delivery) (all []amqp.Delivery) {
	merged := make(chan amqp.Delivery, 2*len(bodies))
	for _, source := range sources {
		go func() {
			for d := range source {
				_ = d.Ack(false) // A failure shows as a message that never comes.
				merged <- d
			}
		}()
	}
	for range bodies {
		all = append(all, client.Receive(t, merged))
	}
	client.Equal(t, "bodies", slices.Sorted(slices.Values(client.Bodies(all))), slices.Sorted(slices.Values(bodies)))
	return all
}
