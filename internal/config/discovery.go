package config

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	classicNodesKey  = "cluster_formation.classic_config.nodes"
	discoveryKey     = "cluster_formation.peer_discovery_backend"
	discoveryNameKey = "cluster_formation.dns.hostname"
	ordinalKey       = "cluster_formation.k8s.ordinal_start"
	sizeHintKey      = "cluster_formation.target_cluster_size_hint"
)

var (
	classicDiscovery = []string{"", "classic_config", "classic", "config", "rabbit_peer_discovery_classic_config"}
	dnsDiscovery     = []string{"dns", "rabbit_peer_discovery_dns"}
	k8sDiscovery     = []string{"k8s", "kubernetes", "rabbit_peer_discovery_k8s"}

	// podName is that of a StatefulSet's pod, and any domain after it.
	podName = regexp.MustCompile(`^([^.]+-)\d+(\..*)?$`)
)

// deriveJoin makes a join list of RabbitMQ's way to find nodes. If it cannot, the
// boot stops: a node that served alone would split the cluster's messages.
func (l *loader) deriveJoin() {
	c := &l.config.Cluster
	key, isClassic := discoveryKey, slices.Contains(classicDiscovery, c.discovery)
	if isClassic {
		key = classicNodesKey
	}
	switch {
	case isClassic && len(c.classicNodes) == 0:
	case l.table.sourceOf("join") != fromDefault:
		l.warn(key + " is ignored, as join is set")
	case isClassic && c.Listen == "" && namesOnlyThisHost(c.classicNodes):
	default:
		var err error
		if c.Join, err = c.discoveredAddresses(); err != nil {
			l.fail("%s asks for a cluster, but %w. To serve alone, set join = none", key, err)
		}
	}
	if len(c.Join) == 0 && c.FoundingSize > 1 {
		l.warn(sizeHintKey + " has no effect without join")
		c.FoundingSize = 0
	}
}

func namesOnlyThisHost(names []string) bool {
	_, host, _ := strings.Cut(strings.ToLower(names[0]), "@")
	own := strings.ToLower(hostname())
	short, _, _ := strings.Cut(own, ".")
	return len(names) == 1 && slices.Contains([]string{own, short, "localhost"}, host)
}

// discoveredAddresses takes every node to have the cluster port that this one has.
func (c *Cluster) discoveredAddresses() ([]string, error) {
	_, port, _ := net.SplitHostPort(c.Advertise)
	isDNS, isK8s := slices.Contains(dnsDiscovery, c.discovery), slices.Contains(k8sDiscovery, c.discovery)
	switch {
	case !isDNS && !isK8s && !slices.Contains(classicDiscovery, c.discovery):
		return nil, fmt.Errorf("%.80q is not supported: set cluster_listen, and list the nodes in join, or one DNS name for them all", c.discovery)
	case c.Listen == "":
		return nil, errors.New("this node has no cluster port: give every node cluster_listen = 25672 and the same cookie_file")
	case port == "0":
		return nil, errors.New("this node's cluster port is not fixed: list each node's HOST:PORT in join")
	case isK8s:
		return c.podAddresses()
	case isDNS && c.discoveryName == "":
		return nil, errors.New(discoveryNameKey + " is missing")
	case isDNS:
		return []string{net.JoinHostPort(c.discoveryName, port)}, nil
	}
	return classicAddresses(c.classicNodes, port)
}

// podAddresses names the first pods of this node's StatefulSet: as many as the size hint says, or else one.
func (c *Cluster) podAddresses() (addresses []string, err error) {
	host, port, _ := net.SplitHostPort(c.Advertise)
	parts := podName.FindStringSubmatch(host)
	if parts == nil {
		return nil, fmt.Errorf("this node's host %.80q is not like NAME-0.SERVICE: set cluster_advertise", host)
	}
	for i := range max(c.FoundingSize, 1) {
		addresses = append(addresses, net.JoinHostPort(parts[1]+strconv.Itoa(c.firstOrdinal+i)+parts[2], port))
	}
	return addresses, nil
}

func classicAddresses(names []string, port string) (addresses []string, err error) {
	for _, name := range names {
		_, host, _ := strings.Cut(name, "@")
		address, err := peerAddress(strings.ToLower(host) + ":" + port)
		if err != nil {
			return nil, fmt.Errorf("%.80q is not NAME@HOST", name)
		} else if slices.Contains(addresses, address) {
			return nil, fmt.Errorf("several nodes are on %s, with ports that their names do not give: list each node's HOST:PORT in join", host)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
