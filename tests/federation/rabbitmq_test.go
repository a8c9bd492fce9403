//go:build external && linux

package federation

import (
	"net/url"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

func startRabbit(t *testing.T, release rabbit.Release, plugins ...string) *site {
	n := rabbit.Start(t, release, rabbit.Options{Plugins: plugins})
	address, err := url.Parse(n.URL())
	if err != nil {
		t.Fatal(err)
	}
	return site{api: n.API(), address: address.Host}.enter(t, "/")
}

// scenario is given a new vhost on each of some brokers.
type scenario func(t *testing.T, in func(*site) *site)

func withEachRelease(t *testing.T, plugins []string, scenarios func(r, w *site) map[string]scenario) {
	t.Parallel()
	for _, release := range []rabbit.Release{rabbit.V3, rabbit.V4} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			for name, run := range scenarios(startRabbit(t, release, plugins...), start(t)) {
				t.Run(name, func(t *testing.T) { run(t, func(s *site) *site { return s.enter(t, name) }) })
			}
		})
	}
}

func TestRabbitMQWithItsPlugin(t *testing.T) {
	withEachRelease(t, []string{"rabbitmq_federation", "rabbitmq_federation_management"}, func(r, w *site) map[string]scenario {
		other := start(w.t)
		return map[string]scenario{
			"exchange-from":      func(t *testing.T, in func(*site) *site) { bindingsPropagate(t, in(r), in(w), 1) },
			"exchange-from-hops": func(t *testing.T, in func(*site) *site) { bindingsPropagate(t, in(r), in(w), 2) },
			"exchange-to":        func(t *testing.T, in func(*site) *site) { bindingsPropagate(t, in(w), in(r), 2) },
			"queue-from":         func(t *testing.T, in func(*site) *site) { queuesShareWork(t, in(r), in(w)) },
			"queue-to":           func(t *testing.T, in func(*site) *site) { queuesShareWork(t, in(w), in(r)) },
			"pair":               func(t *testing.T, in func(*site) *site) { ringDeliversOnce(t, in(r), in(w)) },
			"ring":               func(t *testing.T, in func(*site) *site) { ringDeliversOnce(t, in(r), in(w), in(other)) },
			"ring-of-two-rabbits": func(t *testing.T, in func(*site) *site) {
				ringDeliversOnce(t, in(r), r.enter(t, "second"), in(w))
			},
		}
	})
}

func TestRabbitMQWithoutItsPlugin(t *testing.T) {
	withEachRelease(t, nil, func(r, w *site) map[string]scenario {
		return map[string]scenario{
			"auto-delete": func(t *testing.T, in func(*site) *site) { sparesAutoDeleteQueue(t, in(r), in(w)) },
			"exchange": func(t *testing.T, in func(*site) *site) {
				up, down := in(r), in(w)
				bindingsPropagate(t, up, down, 2)
				travelled := client.Text("too far")
				travelled.Headers = map[string]any{"x-received-from": []any{"one", "two"}}
				up.Send(exchange, "c", travelled)
				up.emit("c")
				down.Holds("seen", "c")
			},
		}
	})
}
