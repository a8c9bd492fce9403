package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

const (
	classicNodesKey = "cluster_formation.classic_config.nodes"
	discoveryKey    = "cluster_formation.peer_discovery_backend"
)

var classicDiscovery = []string{"", "classic_config", "classic", "config", "rabbit_peer_discovery_classic_config"}

// deriveJoin makes a join list of RabbitMQ's list of nodes, or says why it does not.
func (l *loader) deriveJoin() {
	c := &l.config.Cluster
	switch {
	case !slices.Contains(classicDiscovery, c.discovery):
		l.warn(fmt.Sprintf("%s = %.80q is ignored: Warren finds other nodes by --cluster-listen and --join alone", discoveryKey, c.discovery))
	case len(c.classicNodes) == 0:
	case c.Listen == "":
		l.warn(classicNodesKey + " is ignored, and this node is on its own: to form the cluster, give every node cluster_listen = 25672 and the same cookie_file")
	case l.table.sourceOf("join") != fromDefault:
		l.warn(classicNodesKey + " is ignored, as join is set")
	default:
		var err error
		if c.Join, err = classicAddresses(c.classicNodes, c.Advertise); err != nil {
			l.warn(fmt.Sprintf("%s is ignored, and this node joins no other, as %v: list each node's HOST:PORT in join", classicNodesKey, err))
		}
	}
}

// classicAddresses takes each NAME@HOST to have the cluster port that this node has.
func classicAddresses(names []string, own string) (addresses []string, err error) {
	_, port, _ := net.SplitHostPort(own)
	if port == "0" {
		return nil, errors.New("its cluster port is not fixed")
	}
	for _, name := range names {
		_, host, _ := strings.Cut(name, "@")
		address, err := peerAddress(strings.ToLower(host) + ":" + port)
		if err != nil {
			return nil, fmt.Errorf("%.80q is not NAME@HOST", name)
		} else if slices.Contains(addresses, address) {
			return nil, fmt.Errorf("several nodes are on %s, with ports that their names do not give", host)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
