//go:build external && linux

package links

import (
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/rabbit"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// oneReturn is a queue that allows the return which a link cannot help when its source drops it.
var oneReturn = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1}

type checks = map[string]func(*testing.T, route)

// againstRabbitMQ runs checks of Warren's shovel against each release, which boots once. Each has a vhost of its own at both ends.
func againstRabbitMQ(t *testing.T, config string, to, from checks) {
	t.Parallel()
	for _, release := range []rabbit.Release{rabbit.V3, rabbit.V4} {
		t.Run(string(release), func(t *testing.T) {
			peer := rabbit.Start(t, release, rabbit.Options{Config: config})
			uri, err := url.Parse(peer.URL())
			if err != nil {
				t.Fatal(err)
			}
			warren, rabbitMQ := start(t), &site{api: peer.API(), address: uri.Host}
			for p, all := range map[placement]checks{pushed: to, pulled: from} {
				for name, check := range all {
					t.Run(string(p)+"/"+name, func(t *testing.T) {
						r := route{p, warren.tenant(t, t.Name()), rabbitMQ.tenant(t, t.Name())}
						defer r.source.api.Delete(client.Path("vhosts", t.Name())) // The shovel goes with it.
						if p == pulled {
							r.source, r.destination = r.destination, r.source
						}
						check(t, r)
					})
				}
			}
		})
	}
}

func TestNothingIsLostToOrFromRabbitMQ(t *testing.T) {
	to := checks{
		"odd properties": crossOddProperties, "a policymaker as guest": refuseGuest,
	}
	from := checks{
		"odd properties": crossOddProperties, "small queue": throughSmallQueue("on-confirm", 1000), "too deep": passTooDeep, "too deep for long": spareTooDeep,
		"count": takeOnlyTheCount, "destination flaps": outlastDestination, "source flaps": outlastSource,
		"federated queue": federateFragileQueue, "single active consumer": countFromSingleActive,
	}
	for _, mode := range ackModes {
		to["small queue "+mode] = throughSmallQueue(mode, 5000)
	}
	for _, queueType := range []string{"classic", "quorum"} {
		for name, check := range bufferChecks(queueType) {
			from[queueType+" buffer "+name] = check
		}
	}
	againstRabbitMQ(t, "", to, from)
}

func TestMisfitsForRabbitMQ(t *testing.T) {
	againstRabbitMQ(t, smallMessages, checks{"misfits": passMisfits}, nil)
}

func TestRabbitMQWithAnAlarm(t *testing.T) {
	againstRabbitMQ(t, diskAlarm, checks{"alarm": func(t *testing.T, r route) {
		r.destination.Declare("in", nil)
		owner := r.awaitAlarm(numbered(1000), keys{"dest-uri": r.destination.uri() + "?heartbeat=1"})
		time.Sleep(5 * time.Second) // Nothing may happen in several heartbeats.
		if log := owner.node.Log(); strings.Contains(log, "a link is down") {
			t.Errorf("the link did not keep its connection: %s", log)
		}
		client.Equal(t, "ready at the source", r.source.Inspect("out").Messages, 1000)
	}}, nil)
}

func TestRabbitMQsConsumerTimeoutCostsOneReturn(t *testing.T) {
	t.Parallel()
	peer := rabbit.Start(t, rabbit.V4, rabbit.Options{Config: "consumer_timeout = 1000"})
	uri, err := url.Parse(peer.URL())
	if err != nil {
		t.Fatal(err)
	}
	source := (&site{api: peer.API(), address: uri.Host}).tenant(t, "/")
	r, full, bodies := route{pulled, source, start(t)}, obstacles[0], numbered(5)
	owner := full.block(r, oneReturn, bodies)
	// RabbitMQ looks once a minute.
	for deadline := time.Now().Add(3 * time.Minute); !strings.Contains(owner.node.Log(), "timed out"); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("the timeout never came")
		}
	}
	owner.awaitTrouble(full.reason)
	source.AwaitReady("out", len(bodies))
	client.Equal(t, "consumers", source.Inspect("out").Consumers, 0)
	full.lift(r.destination)
	owner.awaitForwarded(len(bodies))
}

func refuseGuest(_ *testing.T, r route) {
	maker := r.source.addUser("maker", "policymaker")
	r.source.refusesLogin(maker, r.destination.uri())
}

func passTooDeep(t *testing.T, r route) {
	const deep = 5
	r.source.Declare("out", fragile)
	r.destination.Declare("in", nil)
	publisher := raw.Dial(t, r.source.uri(), raw.Options{})
	for range deep {
		publisher.Publish(&wire.BasicPublish{RoutingKey: "out"}, raw.Headers(message.Table{{Name: "deep", Value: nested(message.MaxTableDepth)}}), nil)
	}
	r.source.AwaitReady("out", deep)
	bodies := numbered(100)
	r.source.flood("out", bodies)
	owner := r.shovel(keys{"src-prefetch-count": 2})
	r.destination.Holds("in", bodies...)
	owner.awaitForwarded(len(bodies))
	client.Equal(t, "held", owner.awaitTrouble("nested more than").Pending, deep)

	// The same with Warren at the far end, which would close the connection.
	r.source.Declare("far", nil)
	publisher.Publish(&wire.BasicPublish{RoutingKey: "far"}, raw.Headers(message.Table{{Name: "deep", Value: nested(message.MaxTableDepth)}}), nil)
	r.source.AwaitReady("far", 1)
	r.source.flood("far", bodies)
	r.shovel(keys{"src-queue": "far", "dest-uri": r.destination.uri()})
	r.destination.Holds("in", bodies...)
	owner.awaitTrouble("nested more than")
}

func spareTooDeep(t *testing.T, r route) {
	r.source.Declare("out", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20})
	r.destination.Declare("in", nil)
	publisher := raw.Dial(t, r.source.uri(), raw.Options{})
	publisher.Publish(&wire.BasicPublish{RoutingKey: "out"}, raw.Headers(message.Table{{Name: "deep", Value: nested(message.MaxTableDepth)}}), nil)
	network, uri := r.through(t)
	owner := r.shovel(uri)
	for cuts := 0; !strings.Contains(owner.awaitTrouble("nested more than").Reason, "takes no more"); cuts++ {
		if cuts > 20 {
			t.Fatal("the link keeps taking the message")
		}
		network.Cut()
		owner.awaitTrouble("lost")
	}
	r.source.AwaitReady("out", 1)
	r.source.Fill("out", "later")
	owner.restartShovel()
	r.destination.Holds("in", "later")
}

func takeOnlyTheCount(t *testing.T, r route) { takeCount(t, r, fragile) }

func countFromSingleActive(t *testing.T, r route) {
	takeCount(t, r, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0, "x-single-active-consumer": true})
}

func takeCount(t *testing.T, r route, arguments amqp.Table) {
	bodies := numbered(300)
	r.source.Declare("out", arguments)
	r.source.flood("out", bodies)
	r.shovel(keys{"src-delete-after": 170, "src-prefetch-count": 40}).awaitGone()
	client.Equal(t, "moved", client.Bodies(r.destination.Drain("in")), bodies[:170])
	r.source.AwaitReady("out", 130)
}

func outlastDestination(t *testing.T, r route) {
	bodies, full := numbered(5), obstacles[0]
	network, uri := route{pushed, r.source, r.destination}.through(t)
	full.keys = uri
	owner := full.block(r, fragile, bodies)
	for range 3 {
		network.Cut()
		owner.awaitTrouble("lost")
		owner.awaitTrouble(full.reason)
	}
	full.lift(r.destination)
	owner.awaitForwarded(len(bodies))
}

func outlastSource(t *testing.T, r route) {
	bodies, full := numbered(5), obstacles[0]
	network, uri := r.through(t)
	full.keys = uri
	owner := full.block(r, oneReturn, bodies)
	for range 3 {
		network.Cut()
		owner.awaitTrouble("lost")
		owner.awaitTrouble(full.reason)
		owner.restartShovel()
		owner.awaitTrouble(full.reason)
	}
	r.source.AwaitReady("out", len(bodies))
	full.lift(r.destination)
	owner.awaitForwarded(len(bodies))
}

func federateFragileQueue(t *testing.T, r route) {
	const count = 500
	r.source.Declare("work", fragile)
	r.source.flood("work", numbered(count))
	r.destination.Declare("work", nil)
	r.destination.api.Put(client.Path("parameters", "federation-upstream", r.destination.vhost, "far"), keys{"value": keys{"uri": r.source.uri()}})
	r.destination.api.Put(client.Path("policies", r.destination.vhost, "federate"), keys{"pattern": "^work$", "definition": keys{"federation-upstream": "far"}})
	r.destination.Must(r.destination.Qos(7, 0, false))
	deliveries := r.destination.Subscribe("work", "", nil)
	for _, body := range numbered(count) {
		r.destination.Must(r.destination.Expect(deliveries, body)[0].Ack(false))
	}
}
