package platform

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/control"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// script has what RabbitMQ 4.2.5's tools print and exit with, less the advice that they add.
var script = []struct {
	command, output string
	code            int
}{
	{"rabbitmq-diagnostics -q ping", "Ping succeeded\n", 0},
	{"rabbitmq-diagnostics check_running", "Checking if RabbitMQ is running on node rabbit@box ...\nRabbitMQ on node rabbit@box is fully booted and running\n", 0},
	{"rabbitmq-diagnostics -q check_local_alarms", "Node rabbit@box reported no local alarms\n", 0},
	{"rabbitmq-diagnostics -q check_port_listener 1", "", 69},
	{"rabbitmqctl await_startup", "", 0},
	{"rabbitmqctl add_user u p", "Adding user \"u\" ...\n", 0},
	{"rabbitmqctl -q add_user u other", "", 70},
	{"rabbitmqctl set_user_tags u administrator x", "Setting tags for user \"u\" to [administrator, x] ...\n", 0},
	{"rabbitmqctl -q change_password nobody q", "", 67},
	{"rabbitmqctl add_vhost v", "Adding vhost \"v\" ...\n", 0},
	{"rabbitmqctl -q add_vhost v", "", 0},
	{"rabbitmqctl set_permissions -p v u a b c", "Setting permissions for user \"u\" in vhost \"v\" ...\n", 0},
	{"rabbitmqctl list_permissions -p v", "Listing permissions for vhost \"v\" ...\nuser\tconfigure\twrite\tread\nu\ta\tb\tc\n", 0},
	{"rabbitmqctl list_users", "Listing users ...\nuser\ttags\nguest\t[administrator]\nu\t[administrator, x]\n", 0},
	{`rabbitmqctl -q set_policy -p v pol ^a {"max-length":1} --priority 2`, "", 0},
	{"rabbitmqctl clear_policy -p v pol", "Clearing policy \"pol\" on vhost \"v\" ...\n", 0},
	{"rabbitmqctl -s list_queues name messages", "q\t2\n", 0},
	{"rabbitmqctl -q purge_queue q", "", 0},
	{"rabbitmqctl list_queues --formatter json", `[{"messages":0,"name":"q"}]` + "\n", 0},
	{"rabbitmqctl trace_off", "Stopping tracing for vhost \"/\" ...\nTrace disabled for vhost /\n", 0},
	{"rabbitmqctl -q delete_user nobody", "", 0},
	{"rabbitmqctl add_vhost", "", 64},
	// The rest are Warren's refusals.
	{"rabbitmqctl -n rabbit@elsewhere delete_vhost v", "", 64},
	{"rabbitmqctl -q list_queues memory", "", 64},
	{"rabbitmqctl stop_app", "", 64},
	{"rabbitmqctl -t 1 await_online_nodes 2", "", 75},
	{"rabbitmq-plugins -q enable --offline rabbitmq_management rabbitmq_shovel", "", 0},
	{"rabbitmq-plugins enable rabbitmq_mqtt", "", 70},
}

func TestRabbitMQsCommands(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{Config: "node_name = rabbit@box"})
	c := client.Dial(t, n.URL())
	c.Declare("q", nil)
	c.Fill("q", "1", "2")
	for _, line := range script {
		words := strings.Fields(line.command)
		if output, code := beside(t, n, words[0], words[1:]...); output != line.output || code != line.code {
			t.Errorf("%s: got %q and %d, want %q and %d", line.command, output, code, line.output, line.code)
		}
	}
	client.API{T: t, URL: "http://u:p@" + n.Address("http")}.Get("/api/overview")
	if output, _ := beside(t, n, "rabbitmq-diagnostics", "check_port_connectivity"); !strings.Contains(output, "Successfully connected") {
		t.Errorf("check_port_connectivity: %s", output)
	}
	key := filepath.Join(n.DataDir(), "control.key")
	info, err := os.Stat(key)
	must(t, err)
	client.Equal(t, "the key's mode", info.Mode().Perm(), 0o600)
	door, err := control.Find(n.DataDir())
	must(t, err)
	keyless := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return door.Dial() }}}
	response, err := keyless.Get("http://guest:guest@localhost/api/users")
	must(t, err)
	must(t, response.Body.Close())
	client.Equal(t, "a request without the key", response.StatusCode, http.StatusUnauthorized)
	n.Kill()
	must(t, os.CopyFS(t.TempDir(), os.DirFS(n.DataDir()))) // That refuses any file which is not a plain one.
	_, code := beside(t, n, "rabbitmq-diagnostics", "ping")
	client.Equal(t, "a ping of a dead node", code, 69)
	n.Restart()
	_, code = beside(t, n, "rabbitmq-diagnostics", "ping")
	client.Equal(t, "a ping after a crash", code, 0)
}
