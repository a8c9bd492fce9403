//go:build external && linux

package protocols

import (
	"fmt"
	"net"
	"net/url"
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
}
