//go:build external && linux

package tools

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

// broker is Warren or RabbitMQ.
type broker interface {
	URL() string
	HTTPURL() string
}

func TestWarrenWithRabbitHole(t *testing.T) {
	t.Parallel()
	driveWithRabbitHole(t, node.Start(t, node.Options{}))
}

func TestWarrensLinksWithRabbitHole(t *testing.T) {
	t.Parallel()
	driveLinksWithRabbitHole(t, node.Start(t, node.Options{}))
}

func TestWarrenWithRabbitmqadmin(t *testing.T) {
	t.Parallel()
	for _, release := range []rabbit.Release{rabbit.V3, rabbit.V4} {
		t.Run(string(release), func(t *testing.T) {
			driveWithRabbitmqadmin(t, node.Start(t, node.Options{}), release)
		})
	}
}

func TestRabbitMQ3(t *testing.T) {
	t.Parallel()
	carryDefinitions(t, rabbit.Start(t, rabbit.V3, rabbit.Options{}), rabbit.V3)
}

// promptStatistics spares each wait for a figure RabbitMQ's usual 5 seconds.
const promptStatistics = `collect_statistics_interval = 200
management.sample_retention_policies.global.minute = 1
management.sample_retention_policies.basic.minute = 1
management.sample_retention_policies.detailed.10 = 1`

// TestRabbitMQ4 has subtests in order to boot only once.
func TestRabbitMQ4(t *testing.T) {
	t.Parallel()
	peer := rabbit.Start(t, rabbit.V4, rabbit.Options{Config: promptStatistics, Plugins: linkPlugins})
	t.Run("definitions", func(t *testing.T) { carryDefinitions(t, peer, rabbit.V4) })
	t.Run("fields", func(t *testing.T) { compareFields(t, peer) })
	t.Run("rabbit-hole", func(t *testing.T) { driveWithRabbitHole(t, peer) })
	t.Run("links", func(t *testing.T) { driveLinksWithRabbitHole(t, peer) })
	t.Run("rabbitmqadmin", func(t *testing.T) { driveWithRabbitmqadmin(t, peer, rabbit.V4) })
}

func api(t *testing.T, b broker) client.API { return client.API{T: t, URL: b.HTTPURL()} }

func amqpURL(b broker, user, password, vhost string) string {
	return strings.Replace(b.URL(), "guest:guest", url.UserPassword(user, password).String(), 1) + url.PathEscape(vhost)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
