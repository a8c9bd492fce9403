package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/mesh"
)

const (
	clusterProtocol = "cluster"

	definitionsRetryInterval = 500 * time.Millisecond
	waitingWarningInterval   = 30 * time.Second
)

func clusterService(c *config.Config) service {
	s := service{protocol: clusterProtocol, option: "--cluster-listen"}
	if c.Cluster.Listen != "" {
		s.addresses = []string{c.Cluster.Listen}
	}
	return s
}

// newClusterNode returns the node's part in a cluster, and its name.
func newClusterNode(ctx context.Context, c *config.Config, l listener, logger *slog.Logger) (*cluster.Node, string, error) {
	cookie, err := loadCookie(&c.Cluster)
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
		PauseIfAllDown: c.Cluster.PauseIfAllDown, IgnorePartitions: c.Cluster.IgnoresPartitions(), FoundingSize: c.Cluster.FoundingSize,
		Zone: c.Cluster.Zone, SyncRate: c.Cluster.SyncRate, TickTime: c.Cluster.TickTime, Logger: logger,
	}), name, nil
}

func loadCookie(c *config.Cluster) (*mesh.Cookie, error) {
	if c.Cookie == "" {
		return mesh.LoadCookie(c.CookieFile)
	}
	cookie, err := mesh.ParseCookie(c.Cookie)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.CookieVariable, err)
	}
	return cookie, nil
}

// checkCookie leaves a missing file for the boot to generate.
func checkCookie(c *config.Config) error {
	_, err := os.Stat(c.Cluster.CookieFile)
	if c.Cluster.Listen == "" || c.Cluster.Cookie == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, err = loadCookie(&c.Cluster)
	return err
}

// loadDefinitions waits for a majority if they change anything, as a cluster's nodes start in any order.
func (s *Server) loadDefinitions(ctx context.Context, b *broker.Broker, source definitions.Source) error {
	var warnedAt time.Time
	for {
		err := definitions.Load(b, source, s.logger)
		if !errors.Is(err, broker.ErrNoMajority) {
			return err
		} else if time.Since(warnedAt) > waitingWarningInterval {
			s.logger.Warn("waiting to load the definitions", "reason", err)
			warnedAt = time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.LeftCluster():
			return s.ClusterErr()
		case <-time.After(definitionsRetryInterval):
		}
	}
}

// LeftCluster closes if this node can no longer be a member of its cluster, and should then stop.
func (s *Server) LeftCluster() <-chan struct{} {
	if s.cluster == nil {
		return nil
	}
	return s.cluster.Done()
}

// ClusterErr says why LeftCluster has closed.
func (s *Server) ClusterErr() error { return s.cluster.Err() }
