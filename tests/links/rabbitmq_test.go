//go:build external && linux

package links

import (
	"net/url"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

type namedCheck struct {
	name string
	run  func(*testing.T, route)
}

// anyShovelChecks hold for RabbitMQ's shovel as well as Warren's.
var anyShovelChecks = []namedCheck{
	{"order", crossInOrder}, {"exchanges", crossExchanges}, {"properties", crossProperties},
	{"headers", crossHeaders}, {"large body", crossLargeBody},
}

// TestWithRabbitMQ has subtests in order to boot only once. Each has a vhost of its own at both ends.
func TestWithRabbitMQ(t *testing.T) {
	t.Parallel()
	peer := rabbit.Start(t, rabbit.V4, rabbit.Options{Plugins: []string{"rabbitmq_shovel"}})
	uri, err := url.Parse(peer.URL())
	if err != nil {
		t.Fatal(err)
	}
	warren, rabbitMQ := start(t), &site{api: peer.API(), address: uri.Host}
	run := func(name string, near, far *site, checks []namedCheck) {
		for _, p := range []placement{pushed, pulled} {
			for _, check := range checks {
				t.Run(name+"/"+string(p)+"/"+check.name, func(t *testing.T) {
					r := route{p, near.tenant(t, t.Name()), far.tenant(t, t.Name())}
					defer r.source.api.Delete(client.Path("vhosts", t.Name())) // The shovel goes with it.
					if p == pulled {
						r.source, r.destination = r.destination, r.source
					}
					check.run(t, r)
				})
			}
		}
	}
	run("RabbitMQ's shovel", rabbitMQ, warren, anyShovelChecks)
	run("Warren's shovel", warren, rabbitMQ, anyShovelChecks)
	run("Warren's shovel", warren, rabbitMQ, recoveryChecks())
}

func recoveryChecks() []namedCheck {
	checks := []namedCheck{{"deleted source", surviveDeletedSource}}
	for _, o := range obstacles {
		checks = append(checks, namedCheck{o.name, func(t *testing.T, r route) { o.overcome(t, r, sourceKinds["quorum"]) }})
	}
	return checks
}
