package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// MinTickTime is the shortest net_ticktime that a cluster's timers allow for.
const MinTickTime = 200 * time.Millisecond

// QueueLocators are the ways to choose a queue's node.
var QueueLocators = []string{"client-local", "balanced", "random", "min-masters", "least-leaders"}

const (
	interfaceKey   = "distribution.listener.interface"
	holdConfirms   = "hold_confirms"
	pauseIfAllDown = "pause_if_all_down"
	pauseKeyPrefix = "cluster_partition_handling." + pauseIfAllDown + "."
)

// Cluster is how a node joins others. Listen is empty for one on its own.
type Cluster struct {
	// Advertise is how the others reach Listen. Its port is 0 if Listen's is.
	Listen, Advertise string
	Join              []string
	// FoundingSize is the fewest nodes that Join must lead to before they found a cluster.
	FoundingSize int
	// Cookie is the shared secret, or if that is empty CookieFile has it.
	Cookie, CookieFile string
	// NodeType is disc or ram.
	NodeType string
	// PartitionHandling is hold_confirms, ignore, autoheal, pause_minority or pause_if_all_down, and only the last has PauseIfAllDown.
	PartitionHandling string
	PauseIfAllDown    []string
	TickTime          time.Duration
	// Zone groups the nodes that may fail together. Replicas spread over zones.
	Zone string
	// SyncRate limits catch-up, in bytes per second. Zero is no limit.
	SyncRate int64
	// NamedByDefault says that the node's name is to be told apart by its port.
	NamedByDefault bool

	// These are how RabbitMQ finds its nodes, and where it listens for them.
	discovery, discoveryName, boundTo string
	classicNodes                      []string
	firstOrdinal                      int
}

// IgnoresPartitions reports whether a node in a minority is to confirm by the bindings that it knows.
func (c *Cluster) IgnoresPartitions() bool {
	return c.PartitionHandling == "ignore" || c.PartitionHandling == "autoheal"
}

func defaultCluster() Cluster {
	return Cluster{NodeType: "disc", PartitionHandling: holdConfirms, TickTime: 5 * time.Second}
}

func clusterSettings(c *Config) table {
	own := &c.Cluster
	return table{
		{key: "cluster_listen", field: scalar(&own.Listen, address), flag: "cluster-listen", usage: "the `address` for other nodes, without which the node is on its own"},
		{key: "cluster_advertise", field: scalar(&own.Advertise, peerAddress), flag: "cluster-advertise", usage: "the `address` at which other nodes reach this one, if not --cluster-listen"},
		{key: "join", field: list(&own.Join, peerAddress), flag: "join", usage: "the cluster `addresses` of the nodes to form a cluster with, or to join"},
		{key: discoveryKey, field: scalar(&own.discovery, nonEmpty)},
		{key: classicNodesKey, field: list(&own.classicNodes, nonEmpty)},
		{key: discoveryNameKey, field: scalar(&own.discoveryName, host)},
		{key: sizeHintKey, field: scalar(&own.FoundingSize, integer[int](maxMembers))},
		{key: ordinalKey, field: scalar(&own.firstOrdinal, integer[int](maxMembers))},
		{key: interfaceKey, field: scalar(&own.boundTo, host)},
		{key: "cookie_file", field: scalar(&own.CookieFile, nonEmpty), flag: "cookie-file", usage: "the `path` of the cluster's shared secret (default: cookie in the data directory)"},
		{key: "cluster_formation.node_type", field: scalar(&own.NodeType, oneOf("disc", "disk", "ram")), flag: "node-type", usage: "the `type` that a new node joins as: disc or ram"},
		{key: "cluster_partition_handling", field: scalar(&own.PartitionHandling, oneOf(holdConfirms, "ignore", "autoheal", "pause_minority", pauseIfAllDown))},
		// Both ways to recover are the same here, as the sides of a partition rejoin by themselves.
		{key: pauseKeyPrefix + "recover", field: scalar(new(string), oneOf("ignore", "autoheal"))},
		{key: pauseKeyPrefix + "nodes", field: list(&own.PauseIfAllDown, nonEmpty)},
		{key: "net_ticktime", field: scalar(&own.TickTime, seconds(MinTickTime)), flag: "net-ticktime", usage: "the `time` that a node may be silent before it counts as down"},
		{key: "zone", field: scalar(&own.Zone, zoneName), flag: "zone", usage: "the `name` of this node's availability zone, over which replicas are spread"},
		{
			key: "mirroring_sync_max_throughput", field: scalar(&own.SyncRate, size(0, maxSize)),
			flag: "sync-rate-limit", usage: "the `size` that replicas may fetch in a second as they catch up, or 0 for no limit",
		},
		{key: "queue_leader_locator", aliases: []string{"queue_master_locator"}, field: scalar(&c.Broker.QueueLocator, oneOf(QueueLocators...))},
	}
}

// seconds takes a duration, or a bare number of seconds as RabbitMQ does.
func seconds(least time.Duration) parser[time.Duration] {
	return func(value string) (time.Duration, error) {
		if _, err := strconv.ParseUint(value, 10, 32); err == nil {
			value += "s"
		}
		return duration(least)(value)
	}
}

const maxZoneBytes = 255

func zoneName(value string) (string, error) {
	if len(value) > maxZoneBytes || !utf8.ValidString(value) {
		return "", fmt.Errorf("want at most %d bytes of UTF-8", maxZoneBytes)
	}
	return value, nil
}

func unspecified(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}

var errNotDialable = errors.New("want a host and a port that other nodes can connect to")

// peerAddress is an address that can be dialled.
func peerAddress(value string) (string, error) {
	parsed, err := address(value)
	if _, port, _ := net.SplitHostPort(parsed); err == nil && (unspecified(parsed) || port == "0") {
		return "", errNotDialable
	}
	return parsed, err
}

func (l *loader) deriveCluster() {
	c := &l.config.Cluster
	if c.PartitionHandling != pauseIfAllDown {
		c.PauseIfAllDown = nil
	} else if len(c.PauseIfAllDown) == 0 {
		l.fail("cluster_partition_handling = %s needs %snodes.1 = NAME", pauseIfAllDown, pauseKeyPrefix)
	}
	if c.Listen == "" {
		if len(c.Join) > 0 || c.NodeType == "ram" {
			l.fail("a node needs --cluster-listen to join others, or to be a RAM node")
		}
		l.deriveJoin()
		return
	}
	if c.CookieFile == "" {
		c.Cookie, c.CookieFile = l.environment[CookieVariable], filepath.Join(l.config.Broker.Dir, "cookie")
	}
	c.NamedByDefault = l.table.sourceOf("node_name") == fromDefault
	_, port, _ := net.SplitHostPort(c.Listen)
	if c.boundTo != "" && unspecified(c.Listen) {
		c.Listen = net.JoinHostPort(c.boundTo, port)
	}
	if c.Advertise == "" && unspecified(c.Listen) {
		c.Advertise = net.JoinHostPort(hostname(), port)
	}
	c.Advertise = cmp.Or(c.Advertise, c.Listen)
	l.deriveJoin()
	slices.Sort(c.Join)
}
