package platform

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func warren(t *testing.T, m *node.Member, args ...string) string {
	t.Helper()
	output, code := beside(t, m.Node, "warren", args...)
	client.Equal(t, "the exit code of "+strings.Join(args, " "), code, 0)
	return output
}

func nodeOf(m *node.Member, queue string) string {
	return fmt.Sprint(m.API().Get(client.Path("queues", "/", queue))["node"])
}

func TestADrainedNodeHandsOverUnderLoad(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	a, b := members[0], members[1]
	c := a.Dial()
	c.Declare("quorum", amqp.Table{"x-queue-type": "quorum"})
	c.Declare("busy", nil)
	c.Declare("backlog", nil)
	c.Fill("backlog", "1", "2", "3")
	beside(t, a.Node, "rabbitmq-upgrade", "await_online_quorum_plus_one")
	loads := []*load{startLoad(t, "quorum", a.URL(), b.URL()), startLoad(t, "busy", a.URL(), b.URL())}
	loads[0].awaitProgress()
	closed := c.Conn.NotifyClose(make(chan *amqp.Error, 1))

	if output := warren(t, a, "cluster", "drain"); !strings.Contains(output, "'backlog'") || strings.Contains(output, "'quorum'") {
		t.Errorf("it says that it still serves: %s", output)
	}
	client.Equal(t, "the reason", client.Receive(t, closed).Reason, "CONNECTION_FORCED - Node was put into maintenance mode")
	_, err := amqp.Dial(a.URL())
	client.Equal(t, "it refuses clients", err != nil, true)
	client.Equal(t, "the probes", []int{statusOf(a.HTTPURL() + "/livez"), statusOf(a.HTTPURL() + "/readyz")}, []int{http.StatusOK, http.StatusServiceUnavailable})
	client.Equal(t, "being_drained", b.API().Get("/api/nodes/a")["being_drained"], any(true))
	client.Equal(t, "it leads", nodeOf(b, "quorum") == "a", false)
	warren(t, b, "cluster", "drain")
	client.Equal(t, "the leader while two are drained", nodeOf(b, "quorum"), "c")
	warren(t, b, "cluster", "revive")
	warren(t, a, "cluster", "revive")
	a.Dial()

	if output := warren(t, a, "cluster", "drain", "--move-queues"); strings.Contains(output, "Still serves") {
		t.Error(output)
	}
	a.Kill()
	for _, l := range loads {
		l.finish()
	}
	a.Restart()
	node.AwaitCluster(members...)
	warren(t, b, "queues", "move", "backlog", "a")
	client.Equal(t, "its node", nodeOf(b, "backlog"), "a")
	a.Dial().Holds("backlog", "1", "2", "3")

	b.API().Put(client.Path("policies", "/", "ha"), client.Object{"pattern": "backlog", "definition": client.Object{"ha-mode": "exactly", "ha-params": 3}})
	client.Eventually(t, "a policy mirrors a queue that has been moved", func() bool {
		return len(b.API().Get(client.Path("replicas", "/", "backlog"))["members"].([]any)) == 3
	})
	_, code := beside(t, b.Node, "warren", "queues", "move", "backlog", "b")
	client.Equal(t, "moving a mirrored queue", code, 1)
}
