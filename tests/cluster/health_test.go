package cluster

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// command runs warren against a member, and returns its exit code and its output with single spaces.
func command(t *testing.T, m *node.Member, args ...string) (code int, output string) {
	t.Helper()
	run := exec.CommandContext(t.Context(), node.Binary(t), append(args, "--url", m.HTTPURL())...)
	printed, err := run.CombinedOutput()
	if run.ProcessState == nil {
		t.Fatal(err)
	}
	return run.ProcessState.ExitCode(), strings.Join(strings.Fields(string(printed)), " ")
}

func TestHealthNamesTheQueuesOfANodeThatIsDown(t *testing.T) {
	a, b, c := three(t)
	stock(a, "orders", "one", "two")
	stock(a, "mail", "one")
	stock(b, "elsewhere")
	a.Dial().Declare("replicated", amqp.Table{"x-queue-type": "quorum"})
	a.Dial().Fill("replicated", "one")
	code, _ := command(t, b, "health")
	client.Equal(t, "the exit code with every node up", code, 0)

	a.Kill()
	node.AwaitCluster(b, c)
	const reason = `no node in reach serves "mail" in vhost "/", "orders" in vhost "/"`
	client.Await(t, "health to name the two queues", func() (string, bool) {
		code, output := command(t, b, "health")
		return output, code == 2 && strings.HasSuffix(strings.Split(output, " warren:")[0], "queues failed "+reason)
	})
	code, output := command(t, b, "status")
	client.Equal(t, "the exit code of status", code, 2)
	contains(t, output, reason)
	_, output = command(t, b, "queues", "list")
	contains(t, output, "orders classic down - - - - ")
	contains(t, output, "elsewhere classic running 0 0 0 0 ")

	for _, query := range []string{"", "?disable_stats=true&enable_queue_totals=true", "?columns=state,messages,consumers"} {
		queue := b.API().Get("/api/queues/%2F/orders" + query)
		client.Equal(t, "the state", queue["state"], any("down"))
		for _, figure := range []string{"messages", "messages_ready", "messages_unacknowledged", "message_bytes", "consumers"} {
			if value, present := queue[figure]; present {
				t.Errorf("%q gives %s as %v", query, figure, value)
			}
		}
	}
	metrics := string(b.API().Expect(http.StatusOK, http.MethodGet, "/metrics/per-object", nil))
	contains(t, metrics, `queue="elsewhere"`)
	client.Equal(t, "it is in the metrics", strings.Contains(metrics, `queue="orders"`), false)

	// No client uses them after this, and a queue that is only unopened is not down.
	node.KillAll(b, c)
	for _, m := range []*node.Member{a, b, c} {
		m.Begin()
	}
	node.AwaitCluster(a, b, c)
	client.Eventually(t, "health to pass", func() bool {
		code, _ := command(t, b, "health")
		return code == 0
	})
	client.Equal(t, "the depth", b.API().Get("/api/queues/%2F/orders")["messages"], any(2.0))
}
