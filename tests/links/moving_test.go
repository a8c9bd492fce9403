package links

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestBacklogAndLaterMessagesCrossInOrder(t *testing.T) { eachWay(t, crossInOrder) }

func crossInOrder(t *testing.T, r route) {
	backlog := numbered(300)
	stock(r.source, r.destination, backlog...)
	owner := r.shovel(keys{"src-prefetch-count": 64})
	r.destination.Holds("in", backlog...)
	r.source.Fill("out", "later")
	r.destination.Holds("in", "later")
	if owner.node != nil {
		owner.await("a count of all", func(now status) bool {
			return now.State == "running" && now.Forwarded == len(backlog)+1 && now.Pending == 0
		})
		owner.unshovel(r.source)
		r.source.Holds("out")
	}
}

func TestAcrossVHosts(t *testing.T) {
	t.Parallel()
	source := start(t)
	destination := source.tenant(t, "far/away")
	stock(source, destination, "a", "b")
	source.shovel(between(local, destination.localURI()))
	destination.Holds("in", "a", "b")
	client.Equal(t, "connections, of which the test has two", len(source.api.List("/api/connections")), 2)
}

func TestBareURIMeansTheDefaultVHostAsInRabbitMQ(t *testing.T) {
	t.Parallel()
	root := start(t)
	own := root.tenant(t, "own")
	stock(root, own, "from the default")
	stock(own, own, "from its own")
	own.shovel(between(local, own.localURI()))
	own.Holds("in", "from the default")
	own.Holds("out", "from its own")
}

func TestBetweenTwoRemoteBrokers(t *testing.T) {
	source, destination := pair(t)
	stock(source, destination, "a", "b")
	third := start(t)
	third.shovel(between(source.uri(), destination.uri()))
	destination.Holds("in", "a", "b")
	client.Equal(t, "queues where the shovel runs", len(third.api.List("/api/queues")), 0)
}

func TestFromExchangeToExchange(t *testing.T) { eachWay(t, crossExchanges) }

func crossExchanges(t *testing.T, r route) {
	r.destination.Declare("in", nil)
	r.destination.Bind("in", "amq.direct", "eu.orders")
	r.shovel(keys{"src-queue": nil, "src-exchange": "amq.topic", "src-exchange-key": "eu.*", "dest-queue": nil, "dest-exchange": "amq.direct"})
	client.Eventually(t, "the shovel's binding", func() bool {
		return len(r.source.api.List(client.Path("exchanges", r.source.vhost, "amq.topic", "bindings", "source"))) == 1
	})
	r.source.Send("amq.topic", "us.orders", client.Text("unwanted"))
	r.source.Send("amq.topic", "eu.orders", client.Text("wanted"))
	d := r.destination.Holds("in", "wanted")[0]
	client.Equal(t, "route", d.Exchange+" "+d.RoutingKey, "amq.direct eu.orders")
}

func TestStaticShovelAndDynamicOneOutlastARestart(t *testing.T) {
	t.Parallel()
	destination := start(t)
	source := start(t, "shovel.fixed.src-uri = amqp://", "shovel.fixed.src-queue = fixed",
		"shovel.fixed.dest-uri = "+destination.uri(), "shovel.fixed.dest-queue = in")
	source.Declare("fixed", nil)
	stock(source, destination, "dynamic")
	source.shovel(between(local, destination.uri()))
	destination.Holds("in", "dynamic")
	source.restart()
	for _, queue := range []string{"out", "fixed"} {
		source.Fill(queue, queue)
		destination.Holds("in", queue)
	}
}

func TestPropertiesArrive(t *testing.T) { eachWay(t, crossProperties) }

func crossProperties(t *testing.T, r route) {
	stock(r.source, r.destination)
	r.shovel()
	for _, sent := range []amqp.Publishing{{DeliveryMode: amqp.Transient, Body: []byte{}}, {
		Headers: amqp.Table{"k": "v"}, ContentType: "text/plain", ContentEncoding: "gzip", DeliveryMode: amqp.Persistent, Priority: 3,
		CorrelationId: "c", ReplyTo: "r", Expiration: "600000", MessageId: "m", Timestamp: time.Unix(1700000000, 0),
		Type: "t", UserId: "guest", AppId: "a", Body: []byte("body"),
	}} {
		r.source.Send("", "out", sent)
		d := r.destination.Holds("in", string(sent.Body))[0]
		if len(d.Headers) == 0 {
			d.Headers = nil
		}
		client.Equal(t, "message", amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
			Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
			MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: sent.Body,
		}, sent)
	}
}

// everyFieldType encodes one field of each type, named after its type letter.
func everyFieldType() (table []byte) {
	for _, value := range []string{
		"A\x00\x00\x00\x04t\x01bz", "B\xfe", "D\x02\x00\x00\x01\x3a", "F\x00\x00\x00\x03\x01kV", "I\xff\xff\xff\xfe",
		"S\x00\x00\x00\x02\xff\x00", "T\x00\x00\x00\x00\x65\x53\xf1\x00", "V",
		"b\xfe", "d\x3f\xf8\x00\x00\x00\x00\x00\x00", "f\x3f\xc0\x00\x00", "i\xff\xff\xff\xfe",
		"l\xff\xff\xff\xff\xff\xff\xff\xfe", "s\xff\xfe", "t\x01", "u\xff\xfe", "x\x00\x00\x00\x02\x00\xce",
	} {
		table = append(append(table, 1, value[0]), value...)
	}
	return table
}

func TestEveryHeaderTypeArrives(t *testing.T) { eachWay(t, crossHeaders) }

// crossHeaders has the shovel add its own header, so that it must encode the others anew.
func crossHeaders(t *testing.T, r route) {
	flat, err := message.DecodeTable(everyFieldType())
	r.source.Must(err)
	sent := flat.With("z", message.Array(message.Nested(flat)))
	stock(r.source, r.destination)
	r.shovel(keys{"dest-add-forward-headers": true})
	raw.Dial(t, r.source.uri(), raw.Options{}).Publish(&wire.BasicPublish{RoutingKey: "out"}, raw.Headers(sent), nil)

	c := raw.Dial(t, r.destination.uri(), raw.Options{})
	raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: "in"})
	raw.Expect[*wire.BasicDeliver](c)
	properties, _ := c.Content()
	for _, want := range sent {
		if got, found := message.FindField(properties.Headers, want.Name); !found || !got.Equal(want.Value) {
			t.Errorf("field %s is %v, want %v", want.Name, got, want.Value)
		}
	}
	if _, found := message.FindField(properties.Headers, "x-shovelled"); !found {
		t.Error("there is no x-shovelled header")
	}
	if bytes.Contains(properties.Headers, []byte(":guest@")) {
		t.Errorf("a header shows a password: %q", properties.Headers)
	}
}

func TestLargeBody(t *testing.T) { eachWay(t, crossLargeBody) }

func crossLargeBody(_ *testing.T, r route) {
	large := make([]byte, 12<<20+1)
	_, _ = rand.Read(large)
	bodies := []string{"before", string(large), "after"}
	stock(r.source, r.destination, bodies...)
	r.shovel()
	r.destination.Holds("in", bodies...)
}

func TestAckModes(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		for _, mode := range ackModes {
			bodies := numbered(50)
			stock(r.source, r.destination, bodies...)
			owner := r.shovel(keys{"ack-mode": mode, "src-prefetch-count": 7})
			r.destination.Holds("in", bodies...)
			owner.unshovel(r.source)
			client.Equal(t, "left at the source by "+mode, r.source.Inspect("out").Messages, 0)
		}
	})
}

func TestURIListsSkipWhatIsDown(t *testing.T) {
	source, first := pair(t)
	second := start(t)
	stock(source, first, "a")
	second.Declare("in", nil)
	second.node.Kill()
	down := fmt.Sprintf("amqp://guest:guest@%s/%%2F", node.ReserveAddress(t))
	source.shovel(between([]string{down, source.uri()}, []string{down, second.uri(), first.uri()}))
	first.Holds("in", "a")
	source.await("the ack", func(now status) bool { return now.Forwarded == 1 })

	second.restart()
	first.node.Kill()
	source.Fill("out", "b")
	second.Holds("in", "b")
}

func TestAStatusShowsEachURIAsItWasWritten(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.shovel(between("amqp:///%2f", "amqp://guest:guest@"+s.address+"/%2f?heartbeat=7"))
	s.awaitRunning()
	shovel := s.api.List("/api/shovels")[0]
	client.Equal(t, "the URIs", fmt.Sprint(shovel["src_uri"], " ", shovel["dest_uri"]), "amqp:///%2f amqp://"+s.address+"/%2f")
}
