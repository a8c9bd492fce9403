package links

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

const diskAlarm = "disk_free_limit.absolute = 1000000GB"

// fragile is a queue that drops a message on its first return.
var fragile = sourceKinds["quorum"]

var ackModes = []string{"on-confirm", "on-publish", "no-ack"}

func (s *site) restartShovel() {
	s.t.Helper()
	s.api.Delete(client.Path("shovels", "vhost", s.vhost, "link", "restart"))
}

func (s *site) awaitForwarded(count int) status {
	s.t.Helper()
	return s.await(fmt.Sprint(count, " to be forwarded"), func(now status) bool { return now.Forwarded == count })
}

func TestASmallRefusingQueueGetsEachMessageOnce(t *testing.T) {
	t.Parallel()
	for _, mode := range ackModes {
		t.Run(mode, func(t *testing.T) { eachWay(t, throughSmallQueue(mode, 600)) })
	}
}

// throughSmallQueue has acks and nacks cross, as a consumer keeps making room.
func throughSmallQueue(mode string, count int) func(*testing.T, route) {
	return func(t *testing.T, r route) {
		bodies := numbered(count)
		r.source.Declare("out", fragile)
		r.source.flood("out", bodies)
		r.destination.Declare("in", amqp.Table{"x-max-length": 50, "x-overflow": "reject-publish"})
		consumer := r.destination.Sibling()
		consumer.Must(consumer.Qos(10, 0, false))
		deliveries := consumer.Subscribe("in", "", nil)
		owner := r.shovel(keys{"ack-mode": mode})
		var arrived []string
		for range bodies {
			d := client.Receive(t, deliveries)
			consumer.Must(d.Ack(false))
			arrived = append(arrived, string(d.Body))
		}
		owner.awaitForwarded(count)
		client.Equal(t, "distinct messages", len(slices.Compact(slices.Sorted(slices.Values(arrived)))), count)
		client.Equal(t, "copies", len(deliveries)+r.destination.Inspect("in").Messages, 0)
	}
}

func TestALinkTakesNothingDuringAnAlarm(t *testing.T) {
	t.Parallel()
	for _, mode := range ackModes {
		t.Run(mode, func(t *testing.T) {
			eachWay(t, func(t *testing.T, r route) {
				bodies := numbered(100)
				r.destination.Declare("in", nil)
				r.destination.reconfigure(diskAlarm)
				owner := r.awaitAlarm(bodies, keys{"ack-mode": mode})
				r.destination.reconfigure("")
				r.destination.Holds("in", bodies...)
				owner.awaitRunning()
			})
		})
	}
}

func (s *site) reconfigure(config string) {
	s.node.Options.Config = config
	s.restart()
}

// awaitAlarm sets a shovel to a destination that has one, and checks that the source keeps its messages.
func (r route) awaitAlarm(bodies []string, more keys) (owner *site) {
	r.source.Declare("out", fragile)
	r.source.flood("out", bodies)
	owner = r.shovel(more)
	blocked := owner.awaitTrouble("low on disk")
	client.Equal(owner.t, "the status", fmt.Sprint(blocked.State, " ", blocked.Pending), "blocked 0")
	client.Equal(owner.t, "ready at the source", r.source.Inspect("out").Messages, len(bodies))
	return owner
}

func TestWhatALinkGivesBackToWarrenCountsTowardsNoLimit(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		bodies := numbered(5)
		network, uri := r.through(t)
		full := obstacles[0]
		full.keys = uri
		owner := full.block(r, fragile, bodies)
		owner.restartShovel()
		owner.awaitTrouble(full.reason)
		network.Cut()
		owner.await("the cut", func(now status) bool { return now.State == "terminated" })
		owner.awaitTrouble(full.reason)
		owner.unshovel(r.source)
		r.source.holdsInAnyOrder("out", bodies...)
	})
}

func nested(depth int) message.Value {
	value := message.Bool(true)
	for range depth {
		value = message.Nested(message.Table{{Name: "in", Value: value}})
	}
	return value
}

// oddProperties are valid, and beyond what some client libraries take or give back unchanged.
func oddProperties() (all []message.Properties) {
	for _, headers := range []message.Table{
		{{Name: "n", Value: message.Fixed(message.KindSpecInt64, 1<<40)}},
		{{Name: "list", Value: message.Array(slices.Repeat([]message.Value{message.Bool(true)}, 8193)...)}},
		{{Name: "deep", Value: nested(40)}},
		{{Name: "z", Value: message.Int32(1)}, {Name: "a", Value: message.Int32(2)}},
	} {
		all = append(all, raw.Headers(headers))
	}
	return append(all, message.Properties{Flags: message.FlagContentType | message.FlagPriority | message.FlagTimestamp | message.FlagClusterID, ClusterID: []byte("c")})
}

func TestPropertiesCrossAsBytes(t *testing.T) { eachWay(t, crossOddProperties) }

func crossOddProperties(t *testing.T, r route) {
	r.source.Declare("out", nil)
	r.destination.Declare("in", nil)
	publisher := raw.Dial(t, r.source.uri(), raw.Options{})
	for _, properties := range oddProperties() {
		publisher.Publish(&wire.BasicPublish{RoutingKey: "out"}, properties, []byte("odd"))
	}
	r.source.AwaitReady("out", len(oddProperties()))
	r.source.flood("out", numbered(100))
	r.shovel()
	r.destination.AwaitReady("in", len(oddProperties())+100)
	consumer := raw.Dial(t, r.destination.uri(), raw.Options{})
	raw.Call[*wire.BasicConsumeOk](consumer, &wire.BasicConsume{Queue: "in"})
	for i, sent := range oddProperties() {
		raw.Expect[*wire.BasicDeliver](consumer)
		got, _ := consumer.Content()
		if r.source.node == nil || r.destination.node == nil {
			// RabbitMQ 4 itself sorts the headers, and writes an L as an l.
			gotHeaders, _ := message.DecodeTable(got.Headers)
			if sentHeaders, _ := message.DecodeTable(sent.Headers); gotHeaders.Equal(sentHeaders) {
				got.Headers = sent.Headers
			}
		}
		if !bytes.Equal(got.Append(nil), sent.Append(nil)) {
			t.Errorf("message %d has the properties %.100q, want %.100q", i, got.Append(nil), sent.Append(nil))
		}
	}
}

// misfits are messages for which a destination closes the channel, by the words of its refusal.
var misfits = map[string]amqp.Publishing{
	"user_id":      {UserId: "another", Body: []byte("misfit")},
	"message size": {Body: bytes.Repeat([]byte("x"), 2*smallMessageBytes)},
}

const smallMessageBytes = 4096

var smallMessages = fmt.Sprint("max_message_size = ", smallMessageBytes)

func TestMisfitsNeitherStallNorRepeatTheOthers(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		r.destination.reconfigure(smallMessages)
		passMisfits(t, r)
	})
}

func passMisfits(t *testing.T, r route) {
	r.source.api.Put("/api/users/guest", keys{"password": "guest", "tags": "administrator,impersonator"})
	defer r.source.api.Put("/api/users/guest", keys{"password": "guest", "tags": "administrator"})
	publisher := client.Dial(t, r.source.uri())
	publisher.Declare("out", fragile)
	r.destination.Declare("in", nil)
	const prefetch, rounds = 20, 15
	bodies := numbered(10 * rounds)
	for some := range slices.Chunk(bodies, 10) {
		publisher.Fill("out", some...)
		for _, misfit := range misfits {
			publisher.Send("", "out", misfit)
		}
	}
	owner := r.shovel(keys{"src-prefetch-count": prefetch})
	held := owner.await("all but the misfits", func(now status) bool {
		return now.Forwarded == len(bodies) && now.Pending == rounds*len(misfits)
	})
	r.destination.holdsInAnyOrder("in", bodies...)
	if !strings.Contains(held.Reason, "user_id") && !strings.Contains(held.Reason, "message size") {
		t.Errorf("the status is %+v", held)
	}
}

func TestAQueueThatRefusesCostsItsNeighbourNoCopies(t *testing.T) {
	source, destination := pair(t)
	bodies := numbered(20)
	stock(source, destination, bodies...)
	destination.Declare("small", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	destination.Bind("in", "amq.fanout", "")
	destination.Bind("small", "amq.fanout", "")
	route{pulled, source, destination}.shovel(toExchange("amq.fanout", "")).awaitTrouble("nack")
	deliveries := destination.Subscribe("small", "", nil)
	for range bodies {
		client.Receive(t, deliveries)
	}
	destination.awaitForwarded(len(bodies))
	destination.holdsInAnyOrder("in", bodies...)
}

func TestALinkHoldsFewLargeBodies(t *testing.T) {
	t.Parallel()
	s := start(t)
	const count = 100
	s.Declare("out", nil)
	s.Fill("out", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, count)...)
	s.shovel(between(local, local, toExchange("amq.direct", "key")))
	s.await("the link to fill up", func(now status) bool { return now.Pending >= 32 })
	// The link has room for about 32, so another consumer gets the rest.
	other := s.Sibling()
	deliveries := other.Subscribe("out", "", nil)
	for range count - 40 {
		client.Receive(t, deliveries)
	}
	other.Must(other.Close())
	s.Declare("in", nil)
	s.Bind("in", "amq.direct", "key")
	s.awaitForwarded(count)
}

func TestALinkEndsAMemoryAlarmThatItsOwnMessagesRaise(t *testing.T) {
	source, destination := pair(t)
	const count = 150
	destination.reconfigure("vm_memory_high_watermark.absolute = 100MiB")
	stock(source, destination)
	source.Fill("out", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, count)...)
	route{pulled, source, destination}.shovel(toExchange("amq.direct", "key")).awaitTrouble("low on memory")
	destination.Bind("in", "amq.direct", "key")
	destination.awaitForwarded(count)
}
