package platform

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const metricsProtocol = "http/prometheus"

func TestTheMetricsPortNamesQueuesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{Env: []string{"WARREN_FALLBACK_PROMETHEUS_TCP_LISTENER=127.0.0.1:0"}})
	c := client.Dial(t, n.URL())
	c.Declare("orders", nil)
	c.Fill("orders", "1")
	has := func(path, text string) bool {
		_, body := fetch("http://" + n.Address(metricsProtocol) + path)
		return strings.Contains(body, text)
	}
	const coarse = "/metrics/detailed?family=queue_coarse_metrics"
	client.Equal(t, "the sum", has("/metrics", "\nrabbitmq_queue_messages 1\n"), true)
	client.Equal(t, "the name", has("/metrics", "orders") || has("/metrics/per-object", "orders") || has(coarse, "orders"), false)
	client.Equal(t, "the API", statusOf("http://"+n.Address(metricsProtocol)+"/api/overview"), http.StatusNotFound)

	n.Options.Config = "prometheus.tcp.ip = 127.0.0.1\nprometheus.tcp.port = 0"
	n.Stop()
	n.Restart()
	const series = `queue_messages{queue="orders",vhost="/"} 1`
	client.Eventually(t, "it names the queue", func() bool { return has("/metrics/per-object", "rabbitmq_"+series) })
	client.Equal(t, "the family", has(coarse+"&vhost=%2F", "rabbitmq_detailed_"+series), true)
	client.Equal(t, "other families and vhosts", has(coarse, "queue_consumers") || has(coarse+"&vhost=other", "orders"), false)
	client.Equal(t, "an unknown family", has("/metrics/detailed?family=vhost_status", "no family"), true)
}

func TestAPathPrefixMovesAllButTheProbes(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{Config: "management.path_prefix = /mq/"})
	client.Equal(t, "the metrics port", n.Address(metricsProtocol), "")
	for path, want := range map[string]int{
		"/mq/api/overview": 200, "/mq/js/main.js": 200, "/mq/login/options": 200, "/mq": 200, "/": 200, "/livez": 200, "/readyz": 200,
		"/api/overview": 404, "/js/main.js": 404, "/mqapi/overview": 404,
	} {
		client.Equal(t, path, statusOf(n.HTTPURL()+path), want)
	}
}
