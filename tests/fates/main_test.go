package fates

import (
	"encoding/json"
	"flag"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

type object = client.Object

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// broker is a node with a client on it.
type broker struct {
	*client.Client
	t    *testing.T
	node *node.Node
	api  client.API
}

func start(t *testing.T) *broker {
	t.Parallel()
	return connect(t, node.Start(t, node.Options{}))
}

func connect(t *testing.T, n *node.Node) *broker {
	return &broker{client.Dial(t, n.URL()), t, n, client.API{T: t, URL: n.HTTPURL()}}
}

// startThree forms a cluster, and returns a client on each node.
func startThree(t *testing.T) (members []*node.Member, a, b, c *broker) {
	t.Parallel()
	members = node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	return members, connect(t, members[0].Node), connect(t, members[1].Node), connect(t, members[2].Node)
}

func (b *broker) restart() {
	b.node.Stop()
	b.node.Restart()
	*b = *connect(b.t, b.node)
}

func with(tables ...amqp.Table) amqp.Table {
	all := amqp.Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

var (
	quorum      = amqp.Table{"x-queue-type": "quorum"}
	expiresNow  = amqp.Table{"x-message-ttl": 0}
	atLeastOnce = amqp.Table{"x-queue-type": "quorum", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
)

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

func deadLettersVia(exchange string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": exchange}
}

func refusesAbove(length int) amqp.Table {
	return amqp.Table{"x-max-length": length, "x-overflow": "reject-publish"}
}

func (b *broker) exchange(name, kind string, args amqp.Table) {
	b.t.Helper()
	b.Must(b.ExchangeDeclare(name, kind, true, false, false, false, args))
}

func (b *broker) boundQueue(name, exchange, key string, args amqp.Table) {
	b.t.Helper()
	b.Declare(name, args)
	b.Bind(name, exchange, key)
}

func (b *broker) policy(name, applyTo string, priority int, definition object) {
	b.t.Helper()
	b.api.Put(client.Path("policies", "/", name), object{"pattern": ".*", "apply-to": applyTo, "priority": priority, "definition": definition})
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// pour publishes a message for each body without waiting in between, and returns the bodies that were acked.
func (b *broker) pour(exchange, key string, headers amqp.Table, bodies []string) (acked []string) {
	b.t.Helper()
	publisher := b.Sibling()
	b.Must(publisher.Confirm(false))
	confirms := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		var err error
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: headers, Body: []byte(body)}
		confirms[i], err = publisher.PublishWithDeferredConfirm(exchange, key, false, false, message)
		b.Must(err)
	}
	for i, confirm := range confirms {
		if confirm.Wait() {
			acked = append(acked, bodies[i])
		}
	}
	b.Must(publisher.Close())
	return acked
}

// receive acks the next messages of a queue one by one, and returns their bodies.
func (b *broker) receive(queue string, count int) (bodies []string) {
	b.t.Helper()
	consumer := b.Sibling()
	b.Must(consumer.Qos(10, 0, false))
	deliveries := consumer.Subscribe(queue, "", nil)
	for range count {
		d := client.Receive(b.t, deliveries)
		bodies = append(bodies, string(d.Body))
		b.Must(d.Ack(false))
	}
	b.Must(consumer.Close())
	return bodies
}

func (b *broker) receiveAnyOrder(queue string, want []string) {
	b.t.Helper()
	got := b.receive(queue, len(want))
	client.Equal(b.t, "the messages of "+queue, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func (b *broker) describe(queue string) object { return b.api.Get(client.Path("queues", "/", queue)) }

// awaitFigure waits until the API gives a queue a figure, which may be in a nested object.
func (b *broker) awaitFigure(queue string, want int, path ...string) {
	b.t.Helper()
	client.Await(b.t, queue+"'s "+path[len(path)-1]+" to be "+strconv.Itoa(want), func() (any, bool) {
		var figure any = b.describe(queue)
		for _, key := range path {
			parent, _ := figure.(object)
			figure = parent[key]
		}
		return figure, figure == float64(want)
	})
}

// awaitCopies waits until every replicated log has that many voters.
func (b *broker) awaitCopies(count int) {
	b.t.Helper()
	client.Await(b.t, "the replicas", func() (logs []cluster.Replicas, done bool) {
		b.Must(json.Unmarshal(b.api.Succeed(http.MethodGet, "/api/replicas", nil), &logs))
		voters := 0
		for _, log := range logs {
			for _, replica := range log.Members {
				if replica.Votes && replica.Synchronised {
					voters++
				}
			}
		}
		return logs, len(logs) > 0 && voters == count*len(logs)
	})
}

// crashWith plays a worker that dies holding the queue's next message, and returns that.
func (b *broker) crashWith(queue string) amqp.Delivery {
	b.t.Helper()
	worker := b.Sibling()
	d := worker.Take(queue)
	b.Must(worker.Close())
	return d
}
