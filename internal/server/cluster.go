package server

import (
	"context"
	"log/slog"
	"net"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/mesh"
)

const clusterProtocol = "cluster"

func clusterService(c *config.Config) service {
	s := service{protocol: clusterProtocol, option: "--cluster-listen"}
	if c.Cluster.Listen != "" {
		s.addresses = []string{c.Cluster.Listen}
	}
	return s
}

// newClusterNode returns the node's part in a cluster, and its name.
func newClusterNode(ctx context.Context, c *config.Config, l listener, logger *slog.Logger) (*cluster.Node, string, error) {
	cookie, err := mesh.LoadCookie(c.Cluster.CookieFile)
	if err != nil {
		return nil, "", err
	}
	host, port, _ := net.SplitHostPort(c.Cluster.Advertise)
	if port == "0" {
		_, port, _ = net.SplitHostPort(l.Addr().String())
	}
	name := c.NodeName
	if c.Cluster.NamedByDefault {
		name += ":" + port // Several nodes may share a host.
	}
	return cluster.New(ctx, cluster.Options{
		Name: name, Listener: l.Listener, Address: net.JoinHostPort(host, port), Join: c.Cluster.Join, Cookie: cookie,
		RAM: c.Cluster.NodeType == "ram", PauseMinority: c.Cluster.PartitionHandling == "pause_minority",
		TickTime: c.Cluster.TickTime, Logger: logger,
	}), name, nil
}

// Removed closes if the cluster removes this node, which should then stop.
func (s *Server) Removed() <-chan struct{} {
	if s.cluster == nil {
		return nil
	}
	return s.cluster.Removed()
}
