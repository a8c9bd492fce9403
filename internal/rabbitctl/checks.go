package rabbitctl

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/config"
)

const running = "RabbitMQ on node %s is fully booted and running"

var checkCommands = map[string]command{
	"ping":                {run: ping},
	"check_running":       {run: check("Checking if RabbitMQ is running on node %s", running, "virtual-hosts")},
	"is_running":          {run: check("Asking node %s for its status", running, "virtual-hosts")},
	"node_health_check":   {run: check("Checking health of node %s", "Health check of %s passed", "local-alarms")},
	"check_alarms":        {run: check(askingForAlarms, "Node %s reported no alarms, local or clusterwide", "alarms")},
	"check_local_alarms":  {run: check(askingForAlarms, "Node %s reported no local alarms", "local-alarms")},
	"check_virtual_hosts": {run: check("Checking if all vhosts are running on node %s", "Node %s reported all vhosts as running", "virtual-hosts")},
	"check_port_listener": {least: 1, most: 1, run: check("Asking node %s about its listeners", "Node %s has that listener", "port-listener")},
	"check_protocol_listener": {
		least: 1, most: 1, run: check("Asking node %s about its listeners", "Node %s has that listener", "protocol-listener"),
	},
	"check_port_connectivity": {run: checkPorts},
	"check_if_node_is_quorum_critical": {
		run: check("Checking if node %s is critical for quorum of any queues/streams", "Node %s reported no queues/streams with minimum quorum", quorumCheck),
	},
	"check_if_node_is_mirror_sync_critical": {
		run: check("Checking if node %s is critical for data safety of any classic mirrored queues", "Node %s reported no such queues", mirrorCheck),
	},
	"status":         {run: showStatus},
	"cluster_status": {run: showStatus},

	"wait":                             {most: 1, waits: true, run: awaitCheck("virtual-hosts")},
	"await_startup":                    {waits: true, run: awaitCheck("virtual-hosts")},
	"await_online_quorum_plus_one":     {waits: true, run: awaitCheck(quorumCheck)},
	"await_online_synchronized_mirror": {waits: true, run: awaitCheck(mirrorCheck)},
	"await_online_nodes":               {least: 1, most: 1, waits: true, run: countNodes},
	"drain":                            {run: act("Will put node %s into maintenance mode", "maintenance", "drain")},
	"revive":                           {run: act("Will put node %s back into regular operating mode", "maintenance", "revive")},
	"rebalance":                        {most: 1, run: act("Re-balancing leaders of all queues through node %s", "rebalance", "queues")},
}

const (
	askingForAlarms = "Asking node %s to report any local resource alarms"
	quorumCheck     = "node-is-quorum-critical"
	mirrorCheck     = "node-is-mirror-sync-critical"
)

// ping has nothing left to do, as the node has answered.
func ping(c *call) error {
	c.announce("Will ping %s", c.node)
	c.say("Ping succeeded")
	return nil
}

func check(before, after, name string) func(*call) error {
	return func(c *call) error {
		c.announce(before, c.node)
		err := c.send(http.MethodGet, append([]string{"health", "checks", name}, c.args...)...)
		if err == nil && !c.silent {
			c.say(after, c.node)
		}
		return err
	}
}

func awaitCheck(name string) func(*call) error {
	return func(c *call) error { return c.send(http.MethodGet, "health", "checks", name) }
}

func act(before string, path ...string) func(*call) error {
	return func(c *call) error {
		c.announce(before, c.node)
		return c.send(http.MethodPost, path...)
	}
}

func runningNodes(c *call) (names []string, err error) {
	status, err := admin.Get[admin.ClusterStatus](c.ctx, c.client, "cluster")
	for _, member := range status.Members {
		if member.Running {
			names = append(names, member.Name)
		}
	}
	return names, err
}

func countNodes(c *call) error {
	wanted, err := strconv.Atoi(c.args[0])
	if err != nil {
		return err
	}
	names, err := runningNodes(c)
	if err == nil && len(names) < wanted {
		err = fmt.Errorf("%d nodes are running", len(names))
	}
	return err
}

func showStatus(c *call) error {
	c.announce("Status of node %s", c.node)
	names, err := runningNodes(c)
	if err == nil {
		c.say("This is Warren. For more, run: warren status\n\nRunning Nodes\n\n%s", strings.Join(names, "\n"))
	}
	return err
}

func checkPorts(c *call) error {
	c.announce("Testing TCP connections to all active listeners on node %s", c.node)
	type listener struct {
		Node    string
		Address netip.Addr `json:"ip_address"`
		Port    uint16
	}
	overview, err := admin.Get[struct{ Listeners []listener }](c.ctx, c.client, "overview")
	if err != nil {
		return err
	}
	var ports []string
	for _, l := range slices.DeleteFunc(overview.Listeners, func(l listener) bool { return l.Node != c.node }) {
		socket, err := new(net.Dialer).DialContext(c.ctx, "tcp", netip.AddrPortFrom(l.Address, l.Port).String())
		if err != nil {
			return err
		}
		_ = socket.Close() // Nothing was written.
		ports = append(ports, strconv.Itoa(int(l.Port)))
	}
	c.say("Successfully connected to ports %s on node %s", strings.Join(ports, ", "), c.node)
	return nil
}

var pluginCommands = map[string]command{
	"list":       {most: 1, offline: true, run: listPlugins},
	"enable":     {least: 1, most: many, offline: true, run: enablePlugins},
	"is_enabled": {least: 1, most: many, offline: true, run: enablePlugins},
}

// pluginSettings has the keys of the plugins that are off until something turns them on.
var pluginSettings = map[string]string{config.EventPlugin: "event_exchange.vhost = /", config.MetricsPlugin: "prometheus.tcp.port = 15692"}

func listPlugins(c *call) error {
	for _, name := range config.BuiltInPlugins {
		if pluginSettings[name] == "" {
			c.say("[E*] %s", name)
		}
	}
	return nil
}

// enablePlugins has nothing to do for those that are always on.
func enablePlugins(c *call) error {
	for _, name := range c.args {
		if setting := pluginSettings[name]; setting != "" {
			return &failure{exitSoftware, fmt.Sprintf("Nothing was changed. For %s, list it in enabled_plugins or set %s, and restart.", name, setting)}
		}
		if !slices.Contains(config.BuiltInPlugins, name) {
			return &failure{exitSoftware, fmt.Sprintf("This is Warren, which has nothing like the plugin %s. Clients that need it will fail.", name)}
		}
	}
	c.announce("These plugins are built into Warren: %s", strings.Join(c.args, ", "))
	return nil
}
