package federation

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/proxy"
)

func TestBindingsPropagate(t *testing.T) {
	up, down := pair(t)
	for _, hops := range []int{1, 2} {
		t.Run(fmt.Sprint(hops, " hops"), func(t *testing.T) {
			bindingsPropagate(t, up.enter(t, fmt.Sprint("up", hops)), down.enter(t, fmt.Sprint("down", hops)), hops)
		})
	}
	t.Run("between vhosts", func(t *testing.T) {
		near, far := up.enter(t, "near"), up.enter(t, "far")
		near.listen("k")
		near.federate("amqp:///far", nil)
		far.awaitBound("k")
		far.emit("k")
		near.Holds("seen", "k")
	})
}

func TestAPairDeliversOnce(t *testing.T) {
	a, b := pair(t)
	ringDeliversOnce(t, a, b)
}

// The brokers have one node name, as they are on one host.
func TestARingDeliversOnce(t *testing.T) {
	a, b := pair(t)
	ringDeliversOnce(t, a, b, start(t))
}

func TestMaxHopsEndsAChain(t *testing.T) {
	a, b := pair(t)
	c := start(t)
	b.listen("shared")
	c.listen("shared", "far")
	b.federate(a.uri(), keys{"max-hops": 5})
	c.federate(b.uri(), nil)
	b.awaitBound("far", "shared")
	a.awaitBound("shared")
	a.emit("shared")
	b.Holds("seen", "shared")
	b.emit("far")
	c.Holds("seen", "far")

	c.federate(b.uri(), keys{"max-hops": 2})
	a.awaitBound("far", "shared", "shared")
	a.emit("far")
	client.Equal(t, "the trail", trail(c.Holds("seen", "far")[0], "cluster-name"), []any{b.clusterName(), a.clusterName()})
}

func TestTheBufferFillsWhileTheDownstreamIsAway(t *testing.T) {
	up, down := pair(t)
	down.listen("#")
	down.federate(up.uri(), nil)
	up.awaitBound("#")
	buffer := bufferOf(down)
	down.node.Stop()
	up.emit(numbered(20)...)
	up.restart()
	client.Equal(t, "buffered", up.Inspect(buffer).Messages, 20)
	down.restart()
	down.Holds("seen", numbered(20)...)
}

func TestBindingsChangedWhileTheLinkIsDown(t *testing.T) {
	up, down := pair(t)
	network := proxy.Start(t, up.address)
	down.listen("kept", "dropped")
	down.federate(up.uriAt(network.Address()), nil)
	up.awaitBound("dropped", "kept")
	network.Stall()
	network.Cut()
	down.awaitError("error", network.Address())
	down.listen("added")
	down.Must(down.QueueUnbind("seen", "dropped", exchange, nil))
	// As if a replacement had been cut short.
	for _, gate := range []string{bufferOf(down) + " A", bufferOf(down) + " B"} {
		if status, _ := up.api.Do(http.MethodGet, client.Path("exchanges", "/", gate), nil); status == http.StatusNotFound {
			up.Must(up.ExchangeDeclare(gate, "fanout", true, true, true, false, nil))
			up.Must(up.ExchangeBind(gate, "stale", exchange, false, nil))
		}
	}
	network.Resume()
	up.awaitBound("added", "kept")
	up.emit("dropped", "added", "kept")
	down.Holds("seen", "added", "kept")
}

func TestReplacingTheGateLosesAndRepeatsNothing(t *testing.T) {
	up, down := pair(t)
	down.listen("steady.*")
	down.federate(up.uri(), keys{"max-hops": 2})
	up.awaitBound("steady.*")
	var sent []string
	gates := func() (names []string) {
		for _, b := range up.api.List(client.Path("exchanges", "/", exchange, "bindings", "source")) {
			names = append(names, b["destination"].(string))
		}
		return names
	}
	for range 4 {
		before, link := gates()[0], down.awaitRunning(1)[0]
		down.api.Delete(client.Path("federation-links", "vhost", "/", link["id"].(string), link["node"].(string), "restart"))
		for i := 0; i%50 != 0 || slices.Contains(gates(), before); i++ {
			sent = append(sent, fmt.Sprint("steady.", len(sent)))
			up.Must(up.Publish(exchange, sent[len(sent)-1], false, false, client.Text(sent[len(sent)-1])))
		}
	}
	down.Holds("seen", sent...)
}

func TestAnExchangeThatIsDeclaredAnewIsBoundAgain(t *testing.T) {
	up, down := pair(t)
	down.listen("k")
	down.federate(up.uri(), nil)
	down.awaitRunning(1)
	up.Must(up.ExchangeDelete(exchange, false, false))
	up.Must(up.ExchangeDeclare(exchange, "topic", true, false, false, false, nil))
	up.awaitBound("k")
}

func TestTheBufferExpiresAndSoDoItsMessages(t *testing.T) {
	up, down := pair(t)
	down.listen("#")
	down.federate(up.uri(), keys{"message-ttl": 200, "expires": 2000})
	up.awaitBound("#")
	buffer := bufferOf(down)
	down.node.Kill()
	up.awaitConsumers(buffer, 0)
	client.Equal(t, "routed to the buffer", up.Offer(exchange, "k", true, client.Text("late")), true)
	up.AwaitReady(buffer, 0)
	up.awaitBound() // The gate goes with the buffer. Asking after that would keep it.
	client.Equal(t, "the buffer is there", up.Exists(buffer), false)
}

func TestChangingAnUpstreamKeepsItsBuffer(t *testing.T) {
	up, down := pair(t)
	down.listen("#")
	down.federate(up.uri(), nil)
	up.awaitBound("#")
	down.federate(up.uriAt(node.ReserveAddress(t)), nil)
	down.awaitError("error", "connecting")
	up.emit("held")
	down.federate(up.uri(), keys{"message-ttl": 60000})
	down.Holds("seen", "held")
}

func TestADeletedBufferShowsAndComesBack(t *testing.T) {
	up, down := pair(t)
	down.listen("#")
	down.federate(up.uri(), keys{"queue-type": "quorum"})
	down.awaitRunning(1)
	up.awaitConsumers(bufferOf(down), 1)
	client.Equal(t, "its type", up.api.Get(client.Path("queues", "/", bufferOf(down)))["type"], any("quorum"))
	_, err := up.QueueDelete(bufferOf(down), false, false, false)
	up.Must(err)
	down.awaitError("last_error", "deleted")
	down.awaitRunning(1)
	up.emit("again")
	down.Holds("seen", "again")
}

func TestASilentCutShowsAndHeals(t *testing.T) {
	up, down := pair(t)
	network := proxy.Start(t, up.address)
	down.listen("#")
	down.federate(up.uriAt(network.Address())+"?heartbeat=1", nil)
	up.awaitBound("#")
	up.awaitConsumers(bufferOf(down), 1)
	network.Silence()
	network.Stall()
	up.emit("during")
	down.awaitError("error", network.Address())
	network.Resume()
	down.Holds("seen", "during")
	down.awaitRunning(1)
}

func TestRemovingALinkCleansUpUnlessToldNever(t *testing.T) {
	up, down := pair(t)
	down.listen("k")
	down.federate(up.uri(), keys{"resource-cleanup-mode": "never"})
	up.awaitBound("k")
	down.api.Delete(client.Path("policies", "/", "federate"))
	down.awaitRunning(0)
	up.emit("k")
	down.federate(up.uri(), nil)
	down.Holds("seen", "k")
	down.api.Delete(client.Path("policies", "/", "federate"))
	up.awaitBound()
	client.Equal(t, "the buffer is there", up.Exists(bufferOf(down)), false)
}

func TestABufferThatHoldsMessagesOutlastsItsLink(t *testing.T) {
	t.Parallel()
	upstream := client.Path("parameters", "federation-upstream", "/", "up")
	for name, removed := range map[string]string{"upstream": upstream, "policy": client.Path("policies", "/", "federate"), "discarded": upstream + "?discard=true"} {
		t.Run(name, func(t *testing.T) {
			up, down := pair(t)
			down.Declare("seen", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
			down.Bind("seen", exchange, "#")
			down.federate(up.uri(), keys{"prefetch-count": 2})
			up.awaitBound("#")
			bodies := numbered(10)
			up.emit(bodies...)
			down.awaitError("error", "nack")
			down.api.Delete(removed)
			up.awaitBound()
			if name == "discarded" {
				client.Eventually(t, "the buffer to go", func() bool { return !up.Exists(bufferOf(down)) })
				return
			}
			client.Eventually(t, "the log to name the buffer", func() bool { return strings.Contains(down.node.Log(), "stays at its source") })
			up.Holds(bufferOf(down), bodies...)
		})
	}
}

func TestPoliciesChooseUpstreams(t *testing.T) {
	up, down := pair(t)
	for _, name := range []string{"east-1", "east-2", "west"} {
		down.set("federation-upstream", name, keys{"uri": []string{up.uriAt(node.ReserveAddress(t)), up.uri()}, "exchange": name})
	}
	down.set("federation-upstream-set", "some", []keys{{"upstream": "west"}, {"upstream": "west", "exchange": "more"}, {"upstream": "absent"}})
	for _, c := range []struct{ key, value, want string }{
		{"federation-upstream-set", "all", "east-1 east-2 west"},
		{"federation-upstream-pattern", "^east", "east-1 east-2"},
		{"federation-upstream", "west", "west"},
		{"federation-upstream-set", "some", "more west"},
	} {
		down.policy(keys{c.key: c.value})
		client.Await(t, c.want, func() (got []string, done bool) {
			for _, link := range down.links() {
				if link["status"] == "running" {
					got = append(got, link["upstream_exchange"].(string))
				}
			}
			slices.Sort(got)
			return got, strings.Join(got, " ") == c.want
		})
	}
	for _, bad := range []keys{{"federation-upstream-pattern": "("}, {"federation-upstream": "west", "federation-upstream-set": "all"}} {
		answer := down.api.Expect(http.StatusBadRequest, http.MethodPut, client.Path("policies", "/", "bad"), keys{"pattern": "", "definition": bad})
		client.Equal(t, "the refusal names the key", strings.Contains(string(answer), "federation-upstream-pattern"), true)
	}
}

func TestAUserIDCrossesOnlyIfTrusted(t *testing.T) {
	up, down := pair(t)
	down.listen("#")
	for trusted, want := range map[bool]string{false: "", true: "guest"} {
		down.federate(up.uri(), keys{"trust-user-id": trusted})
		up.awaitBound("#")
		up.Send(exchange, "k", amqp.Publishing{UserId: "guest", Body: []byte("signed")})
		client.Equal(t, "user-id", down.Holds("seen", "signed")[0].UserId, want)
		down.api.Delete(client.Path("policies", "/", "federate"))
		up.awaitBound()
	}
}
