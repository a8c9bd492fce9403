package platform

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestBackupsOfOneVHostOrQueue(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	a, b, file := members[0], members[1], filepath.Join(t.TempDir(), "backup")
	c := a.Dial()
	c.Declare("orders", amqp.Table{"x-max-priority": 3})
	c.Bind("orders", "amq.direct", "new")
	c.Fill("orders", "1", "2")
	b.Dial().Declare("far", nil)
	c.Fill("far", "3")
	fails := func(code int, args ...string) {
		t.Helper()
		_, got := beside(t, a.Node, "warren", append([]string{"backup"}, args...)...)
		client.Equal(t, "the exit code of "+strings.Join(args, " "), got, code)
	}

	warren(t, a, "backup", "create", file, "--vhost", "/")
	warren(t, a, "backup", "restore", file, "--vhost", "/", "--to-vhost", "copy")
	a.API().Put("/api/permissions/copy/guest", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
	copied := client.Dial(t, strings.TrimSuffix(a.URL(), "/")+"/copy")
	copied.Send("amq.direct", "new", client.Text("bound"))
	copied.Holds("orders", "1", "2", "bound")
	copied.Holds("far", "3")

	fails(1, "restore", file, "--queue", "orders")
	fails(1, "restore", file, "--queue", "missing", "--to-queue", "x")
	fails(1, "restore", file, "--to-queue", "x")
	if output := warren(t, a, "backup", "restore", file, "--queue", "orders", "--to-queue", "then"); !strings.Contains(output, "2 messages in 1 queue") {
		t.Error(output)
	}
	c.Send("amq.direct", "new", client.Text("only for the original"))
	c.Declare("then", amqp.Table{"x-max-priority": 3})
	c.Holds("then", "1", "2")

	b.Stop()
	must(t, os.Remove(file))
	fails(1, "create", file, "--queue", "missing")
	warren(t, a, "backup", "create", file, "--queue", "orders")
	fails(1, "create", file)
	fails(2, "create", file, "--partial")
	if output, code := beside(t, a.Node, "warren", "backup", "verify", file); !strings.Contains(output, "'far'") || code != 2 {
		t.Errorf("exit code %d: %s", code, output)
	}
}
