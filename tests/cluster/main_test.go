package cluster

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// three marks the test parallel, and returns a new cluster.
func three(t *testing.T) (a, b, c *node.Member) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	return members[0], members[1], members[2]
}

// byRole returns the leader first.
func byRole(members ...*node.Member) []*node.Member {
	leader := members[0].Status().Leader
	at := max(0, slices.IndexFunc(members, func(m *node.Member) bool { return m.Name == leader }))
	return slices.Concat(members[at:], members[:at])
}

func seenBy(observer *node.Member, name string) cluster.Member {
	for _, m := range observer.Status().Members {
		if m.Name == name {
			return m
		}
	}
	return cluster.Member{}
}

func nodePath(name string, more ...string) string {
	return client.Path(append([]string{"cluster", "nodes", name}, more...)...)
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("want %q in:\n%s", want, text)
	}
}

func isRefused(t *testing.T, m *node.Member, method, path string, body any, reason string) {
	t.Helper()
	contains(t, string(m.API().Expect(400, method, path, body)), reason)
}

func failsToBoot(t *testing.T, m *node.Member, reason string) {
	t.Helper()
	m.Begin()
	log, exit := m.AwaitExit()
	if contains(t, log, reason); exit == nil {
		t.Error("it exited with status 0")
	}
}

func awaitLog(t *testing.T, m *node.Member, want string) {
	t.Helper()
	client.Eventually(t, m.Name+" to log "+want, func() bool { return strings.Contains(m.Log(), want) })
}

// stock declares a durable queue on a node, and fills it.
func stock(m *node.Member, queue string, bodies ...string) {
	c := m.Dial()
	c.Declare(queue, nil)
	c.Fill(queue, bodies...)
}

// tryDeclare declares a durable queue on a connection of its own, which a refusal may close.
func tryDeclare(m *node.Member, queue string) error {
	_, err := m.Dial().QueueDeclare(queue, true, false, false, false, nil)
	return err
}

func declareExclusive(c *client.Client, queue string) {
	c.T.Helper()
	_, err := c.QueueDeclare(queue, false, false, true, false, nil)
	c.Must(err)
}

// isListed asks the metadata alone, where a passive declare would ask the queue's node.
func isListed(m *node.Member, queue string) bool {
	queues, _ := m.API().Get("/api/definitions")["queues"].([]any)
	return slices.ContainsFunc(queues, func(q any) bool { return q.(client.Object)["name"] == queue })
}

func awaitExclusiveGone(c *client.Client, queue string) {
	c.T.Helper()
	client.Eventually(c.T, "exclusive queue "+queue+" to go", func() bool {
		_, err := c.Sibling().QueueDeclarePassive(queue, false, false, false, false, nil)
		return client.Code(err) == amqp.NotFound
	})
}
