package config

import (
	"net"
	"path/filepath"
	"strings"
	"testing"
)

const member = "cluster_listen = 25672\n"

func TestClusterDefaults(t *testing.T) {
	c := mustParse(t, member)
	shows(t, c, "cluster_advertise = "+net.JoinHostPort(hostname(), "25672"), "join = none", "cookie_file = "+filepath.Join("warren-data", "cookie"),
		"cluster_formation.node_type = disc", "cluster_partition_handling = hold_confirms", "net_ticktime = 5s")
	if !c.Cluster.NamedByDefault || mustParse(t, member+"node_name = a").Cluster.NamedByDefault {
		t.Error("NamedByDefault does not follow node_name")
	}
}

func TestClusterKeys(t *testing.T) {
	for content, want := range map[string]string{
		"cluster_listen = 10.0.0.1:7":                 "cluster_advertise = 10.0.0.1:7",
		"cluster_advertise = outside:7":               "cluster_advertise = outside:7",
		"join = b:1, a:1, b:1":                        "join = a:1, b:1",
		"join.1 = [::1]:2\njoin.2 = a:1":              "join = [::1]:2, a:1",
		"zone = eu-west-1a":                           "zone = eu-west-1a",
		"mirroring_sync_max_throughput = 2MiB":        "mirroring_sync_max_throughput = 2097152",
		"net_ticktime = 60":                           "net_ticktime = 1m0s",
		"net_ticktime = 200ms":                        "net_ticktime = 200ms",
		"cluster_formation.node_type = ram":           "cluster_formation.node_type = ram",
		"cluster_partition_handling = pause_minority": "cluster_partition_handling = pause_minority",
		"queue_master_locator = min-masters":          "queue_leader_locator = min-masters",
	} {
		shows(t, mustParse(t, member+content), want)
	}
	shows(t, mustParse(t, member+"join = a:1", "WARREN_JOIN=b:2"), "join = b:2")
}

func TestClusterMistakes(t *testing.T) {
	for content, want := range map[string]string{
		"join = a:1":                                  "needs --cluster-listen",
		"cluster_formation.node_type = ram":           "needs --cluster-listen",
		member + "join = a":                           "HOST:PORT",
		member + "join = 25672":                       "other nodes can connect to",
		member + "join = a:0":                         "other nodes can connect to",
		member + "cluster_advertise = 0.0.0.0:1":      "other nodes can connect to",
		member + "zone = " + strings.Repeat("z", 256): "at most 255 bytes",
		member + "mirroring_sync_max_throughput = -1": "want a size",
		member + "net_ticktime = 0":                   "200ms",
		member + "cluster_partition_handling = pause": "pause_minority",
		member + "queue_leader_locator = nearest":     "client-local",
	} {
		if _, err := parse(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestReplicationSettings(t *testing.T) {
	c := mustParse(t, member+"mirroring_sync_max_throughput = 0", "WARREN_ZONE=a", "WARREN_SYNC_RATE_LIMIT=5MB")
	if c.Cluster.Zone != "a" || c.Cluster.SyncRate != 5_000_000 || len(c.Warnings) > 0 {
		t.Errorf("got %+v with the warnings %q", c.Cluster, c.Warnings)
	}
	for key, instead := range setElsewhere {
		value := "3"
		if key == predeclaredKey {
			value = "false"
		}
		if got := mustParse(t, key+" = "+value).Warnings; len(got) != 1 || !strings.HasSuffix(got[0], key+" is ignored: "+instead) {
			t.Errorf("%s: got the warnings %q", key, got)
		}
	}
}

const firstNode, secondNode = classicNodesKey + ".1 = rabbit@b.example\n", classicNodesKey + ".2 = "

func TestRabbitMQsWaysToFindNodes(t *testing.T) {
	for _, c := range []struct{ content, join, warning string }{
		{member + firstNode + secondNode + "rabbit@a", "a:25672, b.example:25672", ""},
		{member + firstNode + discoveryKey + " = rabbit_peer_discovery_classic_config", "b.example:25672", ""},
		{member + firstNode + "cluster_advertise = b.example:7", "b.example:7", ""},
		{member + discoveryKey + " = dns\n" + discoveryNameKey + " = all.example", "all.example:25672", ""},
		{secondNode + "rabbit@" + hostname(), "none", ""},
		{member + firstNode + "join = c:1", "c:1", "as join is set"},
		{discoveryKey + " = k8s\njoin = none", "none", "as join is set"},
	} {
		config := mustParse(t, c.content)
		shows(t, config, "join = "+c.join)
		if got := strings.Join(config.Warnings, "\n"); !strings.Contains(got, c.warning) || (got == "") != (c.warning == "") {
			t.Errorf("%q: got the warnings %q, want %q", c.content, got, c.warning)
		}
	}
}

func TestAListOfNodesThatCannotBeJoinedStopsTheBoot(t *testing.T) {
	for content, want := range map[string]string{
		firstNode: "this node has no cluster port",
		member + firstNode + secondNode + "hare@B.example": "several nodes are on B.example",
		member + firstNode + secondNode + "rabbit":         `"rabbit" is not NAME@HOST`,
		"cluster_listen = 0\n" + firstNode:                 "port is not fixed",
	} {
		_, err := parse(content)
		wantError(t, content, err, want)
	}
}
