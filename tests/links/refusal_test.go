package links

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/proxy"
)

// obstacle is a way for a destination to turn messages down.
type obstacle struct {
	name, reason string
	keys         keys
	raise, lift  func(destination *site)
}

var obstacles = []obstacle{{
	name: "nacked", reason: "nack",
	raise: func(d *site) {
		d.api.Put(client.Path("policies", d.vhost, "full"), keys{"pattern": "^in$", "definition": keys{"max-length": 1, "overflow": "reject-publish"}})
		client.Eventually(d.t, "the queue to be full", func() bool { return !d.Offer("", "in", false, client.Text(filler)) })
	},
	lift: func(d *site) { d.api.Delete(client.Path("policies", d.vhost, "full")) },
}, {
	name: "unroutable", reason: "no queue", keys: toExchange("amq.direct", "key"),
	raise: func(*site) {},
	lift:  func(d *site) { d.Bind("in", "amq.direct", "key") },
}, {
	name: "missing", reason: "absent", keys: toExchange("absent", "key"),
	raise: func(*site) {},
	lift: func(d *site) {
		d.Must(d.ExchangeDeclare("absent", "direct", true, false, false, false, nil))
		d.Bind("in", "absent", "key")
	},
}, {
	name: "forbidden", reason: "refused",
	raise: func(d *site) { d.permit("guest", ".*", "^$", ".*") },
	lift:  func(d *site) { d.permit("guest", ".*", ".*", ".*") },
}}

const filler = "filler"

// sourceKinds has a queue that drops a message on its first return.
var sourceKinds = map[string]amqp.Table{"classic": nil, "quorum": {"x-queue-type": "quorum", "x-delivery-limit": 0}}

func TestRefusedMessagesMoveOnceTheyCan(t *testing.T) {
	t.Parallel()
	for _, o := range obstacles {
		for kind, arguments := range sourceKinds {
			t.Run(o.name+"/"+kind, func(t *testing.T) {
				eachWay(t, func(t *testing.T, r route) { o.overcome(t, r, arguments) })
			})
		}
	}
}

func (o obstacle) block(r route, arguments amqp.Table, bodies []string) (owner *site) {
	r.source.Declare("out", arguments)
	r.destination.Declare("in", nil)
	r.source.Fill("out", bodies...)
	o.raise(r.destination)
	owner = r.shovel(o.keys, keys{"src-prefetch-count": 3})
	client.Equal(owner.t, "forwarded", owner.awaitTrouble(o.reason).Forwarded, 0)
	return owner
}

func (o obstacle) overcome(t *testing.T, r route, arguments amqp.Table) {
	bodies := numbered(5)
	owner := o.block(r, arguments, bodies)
	o.lift(r.destination)
	owner.await("all to move", func(now status) bool { return now.State == "running" && now.Forwarded == len(bodies) })
	arrived := slices.DeleteFunc(client.Bodies(r.destination.Drain("in")), func(body string) bool { return body == filler })
	client.Equal(t, "arrived", slices.Sorted(slices.Values(arrived)), bodies)
	owner.unshovel(r.source)
	r.source.Holds("out")
}

func TestRefusedMessagesStayAtTheSource(t *testing.T) {
	t.Parallel()
	for _, o := range obstacles {
		t.Run(o.name, func(t *testing.T) {
			eachWay(t, func(_ *testing.T, r route) {
				bodies := numbered(5)
				o.block(r, nil, bodies).unshovel(r.source)
				r.source.Holds("out", bodies...)
			})
		})
	}
}

func TestOnlyTheRefusedOfAWindowAreSentAgain(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		r.source.Declare("out", nil)
		r.destination.Declare("in", nil)
		r.destination.Bind("in", "amq.direct", "known")
		for _, key := range []string{"known", "unknown"} {
			r.source.Bind("out", "amq.direct", key)
		}
		for _, body := range []string{"known 1", "unknown 2", "known 3", "unknown 4", "known 5"} {
			r.source.Send("amq.direct", strings.Fields(body)[0], client.Text(body))
		}
		owner := r.shovel(keys{"dest-queue": nil, "dest-exchange": "amq.direct"})
		owner.awaitTrouble("no queue")
		r.destination.Bind("in", "amq.direct", "unknown")
		owner.await("all to move", func(now status) bool { return now.Forwarded == 5 })
		r.destination.holdsInAnyOrder("in", "known 1", "unknown 2", "known 3", "unknown 4", "known 5")
	})
}

func TestDeletedDestinationQueueLosesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		stock(r.source, r.destination)
		owner := r.shovel()
		owner.awaitRunning()
		_, err := r.destination.QueueDelete("in", false, false, false)
		r.destination.Must(err)
		r.source.Fill("out", "kept")
		owner.await("the message to be refused", func(now status) bool { return now.LastError != "" })
		r.destination.Declare("in", nil)
		r.destination.Holds("in", "kept")
	})
}

func TestQueueLengthWaitsForOutstandingConfirms(t *testing.T) {
	source, destination := pair(t)
	bodies := numbered(400)
	stock(source, destination, bodies...)
	network := proxy.Start(t, destination.address)
	stalled := network.Allow(4 << 10) // Enough to connect, and too little for all the messages.
	source.shovel(between(local, destination.uriAt(network.Address()), keys{"src-delete-after": "queue-length"}))
	source.AwaitReady("out", 0)
	client.Eventually(t, "the stall", func() bool { return isClosed(stalled) })
	source.await("outstanding confirms", func(now status) bool { return now.Pending > 0 && now.Forwarded < len(bodies) })
	source.Fill("out", "later")

	network.Resume()
	source.awaitGone()
	client.Equal(t, "moved when the shovel ended", client.Bodies(destination.Drain("in")), bodies)
	source.Holds("out", "later")
}

func TestDeleteAfter(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		bodies := numbered(30)
		stock(r.source, r.destination, bodies...)
		r.shovel(keys{"src-delete-after": 12, "src-prefetch-count": 5}).awaitGone()
		client.Equal(t, "moved by count", client.Bodies(r.destination.Drain("in")), bodies[:12])
		r.source.AwaitReady("out", 18)
		for _, want := range [][]string{bodies[12:], nil} {
			r.shovel(keys{"src-delete-after": "queue-length"}).awaitGone()
			client.Equal(t, "moved by length", client.Bodies(r.destination.Drain("in")), want)
		}
		r.source.Holds("out")
	})
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
