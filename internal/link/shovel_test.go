package link

import (
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	client "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// yard is a broker that runs shovels, and a client of it.
type yard struct {
	*testing.T
	broker  *broker.Broker
	links   *Manager
	channel *client.Channel
	// uri leads to it over a socket.
	uri  string
	conn Conn
}

func newYard(t *testing.T, static ...StaticShovel) *yard {
	t.Parallel()
	y := &yard{T: t}
	hash, err := auth.HashPassword("", "s3cret")
	y.must(err)
	y.broker, err = broker.Open(broker.Options{Dir: t.TempDir(), ClusterName: "east", FirstBoot: []meta.Entity{
		&meta.VHost{Name: "/"}, &meta.User{Name: "u", PasswordHash: hash},
		&meta.Permission{VHost: "/", User: "u", Configure: "^(in|out|amq\\.gen.*)$", Write: ".*", Read: ".*"},
	}})
	y.must(err)
	t.Cleanup(func() { y.must(y.broker.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	y.must(err)
	server := socket.NewServer(y.broker, socket.DefaultOptions())
	server.Serve(socket.Listener{Listener: listener, Greet: amqp.Greeter(amqp.DefaultOptions())})
	t.Cleanup(server.Shutdown)
	y.uri = "amqp://u:s3cret@" + listener.Addr().String()
	connection, err := client.Dial(y.uri)
	y.must(err)
	t.Cleanup(func() { _ = connection.Close() })
	y.channel, err = connection.Channel()
	y.must(err)
	y.must(y.channel.Confirm(false))
	y.conn, err = (&Options{Broker: y.broker}).dialLocal(URI{Local: true}, "/", owner{})
	y.must(err)
	t.Cleanup(y.conn.Close)
	y.links = Start(Options{Broker: y.broker, Static: static})
	t.Cleanup(y.links.Close)
	return y
}

func (y *yard) must(err error) {
	y.Helper()
	if err != nil {
		y.Fatal(err)
	}
}

func (y *yard) await(what string, holds func() bool) {
	y.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			y.Fatalf("gave up waiting for %s: %+v", what, y.status())
		}
	}
}

var yardShovel = (&meta.Parameter{VHost: "/", Component: "shovel", Name: "s"}).Key()

func (y *yard) set(more string) {
	y.Helper()
	y.must(y.broker.Definitions.Define(&meta.Parameter{VHost: "/", Component: "shovel", Name: "s", JSON: shovelJSON(more)}))
}

func (y *yard) status() stats.Link {
	var report stats.Report
	y.links.Report(stats.Query{Parts: stats.Links}, &report)
	return append(report.Links, stats.Link{})[0]
}

func (y *yard) awaitState(state, problem string) {
	y.Helper()
	y.await(state+" "+problem, func() bool { s := y.status(); return s.State == state && strings.Contains(s.Error, problem) })
}

func (y *yard) awaitEnd() {
	y.Helper()
	y.await("the shovel to delete itself", func() bool { return y.broker.Definitions.Lookup(yardShovel) == nil })
}

func (y *yard) declare(name string, arguments ...message.Field) {
	y.Helper()
	_, err := y.conn.DeclareQueue(broker.QueueDeclaration{Name: name, Durable: true, Arguments: arguments})
	y.must(err)
}

func (y *yard) publish(exchange, key string, count int) {
	y.Helper()
	var confirm *client.DeferredConfirmation
	for i := range count {
		var err error
		confirm, err = y.channel.PublishWithDeferredConfirm(exchange, key, false, false, client.Publishing{Body: []byte(strconv.Itoa(i))})
		y.must(err)
	}
	confirm.Wait()
}

func (y *yard) awaitLength(queue string, want int) {
	y.Helper()
	y.await(fmt.Sprint(want, " in ", queue), func() bool {
		q, err := y.conn.DeclareQueue(broker.QueueDeclaration{Name: queue, Passive: true})
		return err == nil && q.Messages == want
	})
}

func (y *yard) get(queue string) client.Delivery {
	y.Helper()
	d, _, err := y.channel.Get(queue, true)
	y.must(err)
	return d
}

func (y *yard) buffers() (names []string) {
	for _, entity := range y.broker.Definitions.List(meta.KindQueue) {
		if name := entity.Key().Name; strings.HasPrefix(name, "shovel: ") {
			names = append(names, name)
		}
	}
	return names
}

func TestShovelKeepsTheOrderInEachAckMode(t *testing.T) {
	for _, mode := range []string{"on-confirm", "on-publish", "no-ack"} {
		for _, remote := range []string{"src-uri", "dest-uri"} {
			t.Run(mode+" "+remote, func(t *testing.T) {
				y := newYard(t)
				y.declare("in", message.Field{Name: "x-max-length", Value: message.Int64(999)})
				y.publish("", "in", 50)
				y.set(fmt.Sprintf(`"ack-mode":%q,%q:%q,"src-prefetch-count":7,"src-delete-after":"queue-length"`, mode, remote, y.uri))
				y.awaitEnd()
				y.awaitLength("out", 50)
				y.awaitLength("in", 0)
				for i := range 50 {
					if body := y.get("out").Body; string(body) != strconv.Itoa(i) {
						t.Fatalf("message %d is %q", i, body)
					}
				}
			})
		}
	}
}

func TestShovelWritesRabbitMQsHeaders(t *testing.T) {
	y := newYard(t)
	y.declare("in")
	earlier := client.Table{"shovel-name": "earlier"}
	y.must(y.channel.Publish("", "in", false, false, client.Publishing{Type: "kept", AppId: "old", Headers: client.Table{"x-shovelled": []any{earlier}, "own": "kept"}}))
	y.set(`"dest-uri":"` + y.uri + `","dest-add-forward-headers":true,"dest-add-timestamp-header":true,"dest-publish-properties":{"app_id":"new","delivery_mode":2,"expiration":"600000"}`)
	y.awaitLength("out", 1)
	d := y.get("out")
	want := []any{client.Table{
		"shovelled-by": "east", "shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": "/", "src-uri": "amqp://",
		"dest-uri": strings.Replace(y.uri, "u:s3cret@", "", 1), "src-queue": "in", "dest-queue": "out",
	}, earlier}
	if seconds, _ := d.Headers["x-shovelled-timestamp"].(int64); !reflect.DeepEqual(d.Headers["x-shovelled"], want) || d.Headers["own"] != "kept" ||
		seconds < 1e9 || seconds > 1e11 || d.Type != "kept" || d.AppId != "new" || d.DeliveryMode != 2 || d.Expiration != "600000" {
		t.Errorf("got %+v", d)
	}
}

func TestShovelCountsAcrossReconnectsAndWaitsForConfirms(t *testing.T) {
	for _, deleteAfter := range []string{`10`, `"queue-length"`} {
		t.Run(deleteAfter, func(t *testing.T) {
			y := newYard(t)
			y.declare("in")
			y.declare("out", message.Field{Name: "x-max-length", Value: message.Int64(6)}, message.Field{Name: "x-overflow", Value: message.String("reject-publish")})
			y.publish("", "in", 10)
			y.set(`"src-delete-after":` + deleteAfter)
			y.awaitState(stats.LinkBlocked, "")
			y.await("six to move", func() bool { return y.status().Moved.Count == 6 })
			y.publish("", "in", 20)
			y.links.Restart(y.status().LinkID)
			y.awaitState(stats.LinkBlocked, "")
			if y.broker.Definitions.Lookup(yardShovel) == nil {
				t.Fatal("it ended with messages unconfirmed")
			}
			for range 6 {
				y.get("out")
			}
			y.awaitEnd()
			y.awaitLength("out", 4)
			y.awaitLength("in", 20)
		})
	}
}

func TestAFinishedShovelCanBeSetAgainAtOnce(t *testing.T) {
	y := newYard(t)
	y.declare("in")
	y.publish("", "in", 10)
	for range 3 {
		y.set(`"src-delete-after":2`)
		y.awaitEnd()
	}
	y.set(`"src-delete-after":0`)
	y.awaitEnd()
	y.awaitLength("out", 6)
	y.awaitLength("in", 4)
}

func TestShovelFromAnExchangeBuffersWhileItsDestinationIsDown(t *testing.T) {
	y := newYard(t)
	const fromExchange = `"src-queue":null,"src-exchange":"amq.topic","dest-predeclared":true,"src-exchange-key":`
	y.set(fromExchange + `"a.*"`)
	y.awaitState(stats.LinkTerminated, "destination: NOT_FOUND")
	y.publish("amq.topic", "a.b", 5)
	y.publish("amq.topic", "b.b", 3)
	y.declare("out")
	y.awaitLength("out", 5)

	first := y.buffers()[0]
	y.set(fromExchange + `"b.*"`)
	y.await("a new buffer alone", func() bool { names := y.buffers(); return len(names) == 1 && names[0] != first })
	_, err := y.broker.Definitions.Undefine(yardShovel)
	y.must(err)
	y.await("no buffer", func() bool { return len(y.buffers()) == 0 })
}

func TestShovelThatMayNotDeclareItsBufferUsesAnExclusiveQueue(t *testing.T) {
	y := newYard(t)
	y.set(`"src-uri":"` + y.uri + `","src-queue":null,"src-exchange":"amq.fanout"`)
	y.awaitState(stats.LinkRunning, "")
	y.publish("amq.fanout", "", 3)
	y.awaitLength("out", 3)
}

func TestShovelHoldsAnUnroutableMessageAndKeepsItsKey(t *testing.T) {
	y := newYard(t)
	y.declare("in")
	y.declare("out")
	y.publish("", "in", 3)
	y.set(`"dest-queue":null,"dest-exchange":"amq.direct"`)
	y.awaitState(stats.LinkBlocked, "no queue")
	y.must(y.conn.Bind(meta.Binding{Source: "amq.direct", Destination: "out", RoutingKey: "in"}))
	y.awaitLength("out", 3)
}

func TestShovelRestoresItsQueues(t *testing.T) {
	for _, deleted := range []string{"in", "out"} {
		t.Run(deleted, func(t *testing.T) {
			y := newYard(t)
			y.set("")
			y.awaitState(stats.LinkRunning, "")
			y.must(y.conn.DeleteQueue(broker.QueueDeletion{Name: deleted}))
			y.awaitLength("in", 0)
			y.publish("", "in", 3)
			y.awaitLength("out", 3)
		})
	}
}

func TestStaticShovel(t *testing.T) {
	var definition message.Table
	for key, value := range map[string]string{"src-uri": "amqp://", "dest-uri": "amqp://", "src-queue": "in", "dest-queue": "out", "src-delete-after": "2"} {
		definition = definition.With(key, message.String(value))
	}
	y := newYard(t, StaticShovel{Name: "s", VHost: "/", Definition: definition})
	y.awaitState(stats.LinkRunning, "")
	y.publish("", "in", 5)
	y.awaitState(stats.LinkTerminated, "")
	y.awaitLength("out", 2)
	y.awaitLength("in", 3)
}
