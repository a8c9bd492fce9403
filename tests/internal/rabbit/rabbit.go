//go:build external && linux

package rabbit

import (
	"testing"

	"github.com/warrenmq/warren/internal/rabbitmq"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// Options adds to the way RabbitMQ is started. The zero value has the management plugin alone.
type Options struct {
	Plugins []string // Such as rabbitmq_shovel.
	Config  string   // More lines of rabbitmq.conf.
	Erlang  string   // More flags for the Erlang machine.
}

// Node is a RabbitMQ that belongs to one test, and is killed when that ends.
type Node struct {
	*rabbitmq.Node
	t testing.TB
}

// Start starts RabbitMQ, and waits until it has booted.
func Start(t testing.TB, release Release, options Options) *Node {
	t.Helper()
	addresses := rabbitmq.Addresses{AMQP: node.ReserveAddress(t), Distribution: node.ReserveAddress(t), HTTP: node.ReserveAddress(t)}
	cluster, err := rabbitmq.Start(t.Context(), rabbitmq.Options{
		Installation: release.installation(t), Dir: t.TempDir(), EPMD: node.ReserveAddress(t),
		Nodes: []rabbitmq.Addresses{addresses}, Plugins: options.Plugins, Config: options.Config, Erlang: options.Erlang,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Kill)
	return &Node{cluster.Nodes[0], t}
}

// API returns the management API.
func (n *Node) API() client.API { return client.API{T: n.t, URL: n.HTTPURL()} }
