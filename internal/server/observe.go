package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/metrics"
	"github.com/warrenmq/warren/internal/stats"
)

// observe gives the API the node's figures, metrics and profiles. It returns the handler of the listener that has no login.
func (s *Server) observe(api *admin.Options, listeners []listener, open *config.Metrics) http.Handler {
	options := stats.Options{Name: api.NodeName, Version: api.Version, Local: []stats.Reporter{s.broker.Reporter, s.clients, s.links}}
	for _, l := range listeners {
		options.Listeners = append(options.Listeners, l.describe(api.NodeName))
	}
	if s.cluster != nil {
		options.Cluster = s.cluster.Observer()
	}
	if s.stats = stats.NewCollector(options); s.cluster != nil {
		s.cluster.Observer().Share(s.stats)
	}
	api.Stats, api.Profiles = s.stats, metrics.Profiles()
	api.Certificates = func() []admin.Certificate { return certificatesOf(listeners) }
	figures := metrics.Options{Stats: s.stats, Storage: s.broker.Reporter, Cluster: func() (name, id string) {
		return s.broker.ClusterName(), s.globalText("internal_cluster_id")
	}}
	if s.cluster != nil {
		figures.Unreachable = s.countUnreachable
	}
	api.Metrics = metrics.NewHandler(figures)
	figures.HidesNames, figures.PerObject = !open.ShowsNames, open.PerObject
	return admin.WithProbes(s.broker, metrics.NewHandler(figures))
}

func (s *Server) countUnreachable() (count int) {
	for _, member := range s.cluster.Admin().Status().Members {
		if !member.Running {
			count++
		}
	}
	return count
}

func certificatesOf(listeners []listener) (served []admin.Certificate) {
	for _, l := range listeners {
		if l.certificates != nil {
			protocol, leaf := strings.Replace(l.protocol, "amqps", "amqp/ssl", 1), l.certificates.current.Load().Certificates[0].Leaf
			served = append(served, admin.Certificate{Protocol: protocol, ExpiresAt: leaf.NotAfter})
		}
	}
	return served
}

// globalText is a global parameter's value, if that is text.
func (s *Server) globalText(name string) (text string) {
	if p, set := s.broker.Definitions.Lookup((&meta.Parameter{Name: name}).Key()).(*meta.Parameter); set {
		_ = json.Unmarshal([]byte(p.JSON), &text) // It stays empty.
	}
	return text
}
