package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func wantError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want an error with %q", what, err, text)
	}
}

func mustLoad(t *testing.T, path string, environment ...string) *Config {
	t.Helper()
	c, err := Load(Sources{Path: path, Environment: environment})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// imageVariables returns those that the Dockerfile sets, with its directories moved under a root.
func imageVariables(t *testing.T, root string) []string {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`WARREN_\w+=\S+`).FindAllString(strings.ReplaceAll(string(dockerfile), "/etc/", root+"/"), -1)
}

func TestTheImagesDefaultsLoseToTheFile(t *testing.T) {
	root := t.TempDir()
	image := imageVariables(t, root)
	shows(t, mustLoad(t, "", image...), "listeners.tcp = :5672", "listeners.http = :15672", "data_dir = /var/lib/warren")
	for content, want := range map[string]string{
		"listeners.tcp = none":                                         "listeners.tcp = none",
		"listeners.tcp.local = 10.0.0.1:1":                             "listeners.tcp = 10.0.0.1:1",
		"management.tcp.ip = 127.0.0.1":                                "listeners.http = 127.0.0.1:15672",
		"data_dir = /data":                                             "data_dir = /data",
		"management.ssl.port = 15671\nmanagement.ssl.certfile = c.pem": "listeners.http = none",
	} {
		shows(t, mustParse(t, content, image...), want)
	}
	shows(t, mustParse(t, "", append(image, "RABBITMQ_NODE_PORT=5673")...), "listeners.tcp = :5673")
	write(t, filepath.Join(root, "rabbitmq", "conf.d", "20-tls.conf"), "listeners.tcp = none")
	shows(t, mustLoad(t, "", image...), "listeners.tcp = none")
}

func TestHTTPSReplacesHTTPUnlessBothAreSet(t *testing.T) {
	const secure = "management.ssl.port = 15671\nmanagement.ssl.certfile = c.pem\n"
	shows(t, mustParse(t, secure), "listeners.http = none")
	shows(t, mustParse(t, secure+"management.tcp.port = 1"), "listeners.http = :1")
}

func TestSettingsThatCannotBeHonouredStopTheBoot(t *testing.T) {
	for line := range strings.Lines(`cluster_formation.peer_discovery_backend = rabbit_peer_discovery_k8s
		cluster_formation.peer_discovery_backend = consul
		cluster_formation.peer_discovery_backend = etcd
		cluster_formation.peer_discovery_backend = aws
		cluster_formation.peer_discovery_backend = dns
		http_dispatch.auth_backends.1 = ldap
		prevent_startup_if_node_was_reset = true
		queue_types.classic.enabled = false
		deprecated_features.permit.transient_nonexcl_queues = false
		quorum_queue.initial_cluster_size = 5
		quorum_queue.continuous_membership_reconciliation.target_group_size = 5
		shovel.operating_mode = library
		shovel.topology.predeclared = true
		default_users.a.vhost_patern = a
		default_limits.vhosts.a.max_channels = 1
		default_limits.vhosts.a.pattern = (
		default_policies.operator.a.expires = soon
		default_permissions.read = (?<=a*)`) {
		key := strings.Fields(line)[0]
		for _, before := range []string{"", member} {
			_, err := parse(before + line)
			wantError(t, line, err, key)
		}
	}
}

func TestVariablesThatCannotBeHonouredStopTheBoot(t *testing.T) {
	for _, variable := range []string{
		"RABBITMQ_SSL_VERIFY=verify_peer", "RABBITMQ_MANAGEMENT_SSL_CERTFILE=c.pem", "RABBITMQ_VM_MEMORY_HIGH_WATERMARK=0.2",
		"RABBITMQ_MNESIA_BASE=/volume", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 2 -rabbit loopback_users [hunter2]",
		"RABBITMQ_SERVER_START_ARGS=-kernel inet_dist_use_interface {127,0,0,1}", "RABBITMQ_DEFAULT_PASS_FILE=absent",
		"RABBITMQ_CONFIG_FILE=absent", "RABBITMQ_CONFIG_FILES=absent", "RABBITMQ_ADVANCED_CONFIG_FILE=absent", "RABBITMQ_NODE_IP_ADDRESS=1.2",
	} {
		name, _, _ := strings.Cut(variable, "=")
		_, err := Load(Sources{Environment: []string{variable}})
		if wantError(t, variable, err, name); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the value is repeated: %v", err)
		}
	}
}

func TestRabbitMQsVariables(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "main", "r.conf"), "heartbeat = 1\nchannel_max = 1\ndefault_user = file")
	write(t, filepath.Join(dir, "more", "a.conf"), "channel_max = 2")
	c := mustLoad(t, "", "RABBITMQ_CONFIG_FILE="+filepath.Join(dir, "main", "r"), "RABBITMQ_CONFIG_FILES="+filepath.Join(dir, "more"),
		"RABBITMQ_DEFAULT_USER=variable\r", "RABBITMQ_DEFAULT_PASS_FILE="+write(t, filepath.Join(dir, "secret"), "sesame\n"),
		"RABBITMQ_DEFAULT_VHOST=weaker", "WARREN_DEFAULT_VHOST=stronger", "RABBITMQ_NODENAME=rabbit@a", "RABBITMQ_NODE_IP_ADDRESS=10.0.0.1",
		"RABBITMQ_PORT=tcp://10.0.0.2:5672", "RABBITMQ_URL=amqp://", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 2:2")
	shows(t, c, "heartbeat = 1", "channel_max = 2", "default_user = variable", "default_vhost = stronger", "node_name = rabbit@a", "listeners.tcp = 10.0.0.1:5672")
	if c.Seed.Password != "sesame" || len(c.Warnings) != 1 {
		t.Errorf("the password is %q, and the warnings %q", c.Seed.Password, c.Warnings)
	}
	shows(t, mustParse(t, "listeners.tcp = none", "RABBITMQ_NODE_PORT=1"), "listeners.tcp = none")
}

func TestRabbitMQsFileOfVariables(t *testing.T) {
	dir := t.TempDir()
	path, variables := write(t, filepath.Join(dir, "rabbitmq.conf"), ""), filepath.Join(dir, "rabbitmq-env.conf")
	write(t, variables, "# A comment.\r\nexport NODE_IP_ADDRESS='10.0.0.1' # Inside.\r\nRABBITMQ_NODE_PORT=1\r\nLOG_BASE=$HOME/log\r\n")
	for _, named := range []string{path, dir} {
		shows(t, mustLoad(t, named, "RABBITMQ_NODE_PORT=2"), "listeners.tcp = 10.0.0.1:2")
	}
	for content, want := range map[string]string{
		"NODENAME=rabbit@$(hostname)": "rabbitmq-env.conf:1", "\n. /etc/default/rabbitmq": "rabbitmq-env.conf:2", "SERVER_START_ARGS='-rabbit a b'": "SERVER_START_ARGS",
		"DEFAULT_USER=a NODE_IP_ADDRESS=127.0.0.1": "needs a shell",
	} {
		write(t, variables, content)
		_, err := Load(Sources{Path: path})
		wantError(t, content, err, want)
	}
}

func TestErlangSettingsBesideTheFileStopTheBoot(t *testing.T) {
	for _, name := range []string{"advanced.config", "rabbitmq.config"} {
		dir := t.TempDir()
		path := write(t, filepath.Join(dir, "rabbitmq.conf"), "heartbeat = 20")
		for _, empty := range []string{"", "%% [{rabbit, [{a, b}]}].\n[].\n", "\ufeff[\r\n {rabbit, [\r\n %% Nothing.\r\n ]},\r\n {kernel, []}\r\n]."} {
			write(t, filepath.Join(dir, name), empty)
			mustLoad(t, path)
		}
		write(t, filepath.Join(dir, name), "% A comment.\r[{rabbit, [{auth_backends, [rabbit_auth_backend_ldap]}]}].\r")
		for _, named := range []string{path, dir} {
			_, err := Load(Sources{Path: named})
			wantError(t, name, err, name+" has settings")
		}
		mustLoad(t, path, "WARREN_IGNORE_ADVANCED_CONFIG=true")
	}
}

func TestTheClusterPortKeepsToTheDistributionInterface(t *testing.T) {
	const inside = "distribution.listener.interface = 10.0.0.1\n"
	shows(t, mustParse(t, member+inside), "cluster_listen = 10.0.0.1:25672", "cluster_advertise = 10.0.0.1:25672")
	shows(t, mustParse(t, "cluster_listen = 10.0.0.2:1\n"+inside), "cluster_listen = 10.0.0.2:1")
}

func TestPauseIfAllDownIsRead(t *testing.T) {
	const mode = "cluster_partition_handling = pause_if_all_down\ncluster_partition_handling.pause_if_all_down.recover = autoheal\n"
	const nodes = "cluster_partition_handling.pause_if_all_down.nodes"
	shows(t, mustParse(t, mode+nodes+".1 = rabbit@one\n"+nodes+".2 = rabbit@two"), nodes+" = rabbit@one, rabbit@two")
	_, err := parse(mode)
	wantError(t, "with no nodes", err, nodes)
}
