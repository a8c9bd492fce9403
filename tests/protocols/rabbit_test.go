//go:build external && linux

package protocols

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

func startRabbit(t *testing.T) endpoints {
	streams := node.ReserveAddress(t)
	host, port, _ := net.SplitHostPort(streams)
	config := fmt.Sprintf("stream.listeners.tcp.1 = %s\nstream.advertised_host = %s\nstream.advertised_port = %s\n", streams, host, port)
	r := rabbit.Start(t, rabbit.V4, rabbit.Options{Plugins: []string{"rabbitmq_stream"}, Config: config})
	address, _ := url.Parse(r.URL())
	return endpoints{address.Host, streams, r.HTTPURL()}
}

// One RabbitMQ serves all that is compared with it, as it takes long to start.
func TestAgainstRabbitMQ(t *testing.T) {
	theirs := startRabbit(t)
	t.Run("the same checks", func(t *testing.T) { runChecks(t, theirs, theirs, allChecks...) })
	t.Run("the same conversions", func(t *testing.T) {
		ours := endpointsOf(node.Start(t, withStreams))
		want, got := convertAll(newTarget(t, theirs, theirs)), convertAll(newTarget(t, ours, ours))
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if got[name] != want[name] {
				t.Errorf("%s:\n  Warren %s\nRabbitMQ %s", name, got[name], want[name])
			}
		}
	})
	t.Run("shovels", func(t *testing.T) { shovelBetween(newTarget(t, endpointsOf(node.Start(t, withStreams)), theirs)) })
	for name, on := range map[string]endpoints{"RabbitMQ": theirs, "Warren": endpointsOf(startCluster(t)[1].Node)} {
		t.Run("scripts on "+name, func(t *testing.T) { runScripts(t, on) })
	}
}
