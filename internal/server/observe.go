package server

import (
	"cmp"
	"encoding/json"
	"net"
	"net/netip"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/metrics"
	"github.com/warrenmq/warren/internal/stats"
)

// observe gives the API the node's figures, metrics and profiles.
func (s *Server) observe(api *admin.Options, listeners []listener, clusterName string) {
	options := stats.Options{Name: api.NodeName, Version: api.Version, Local: []stats.Reporter{s.broker, s.amqp}}
	for _, l := range listeners {
		options.Listeners = append(options.Listeners, describeListener(l.protocol, l.Addr()))
	}
	if s.cluster != nil {
		options.Cluster = s.cluster.Observer()
	}
	if s.stats = stats.NewCollector(options); s.cluster != nil {
		s.cluster.Observe(s.stats)
	}
	api.Stats, api.Profiles = s.stats, metrics.Profiles()
	api.Metrics = metrics.NewHandler(metrics.Options{Stats: s.stats, Storage: s.broker, Cluster: func() (name, id string) {
		return cmp.Or(s.globalText("cluster_name"), clusterName), s.globalText("internal_cluster_id")
	}})
}

func describeListener(protocol string, address net.Addr) stats.Listener {
	parsed, _ := netip.ParseAddrPort(address.String()) // Every listener is TCP.
	return stats.Listener{Protocol: protocol, Host: parsed.Addr().String(), Port: int(parsed.Port())}
}

// globalText is a global parameter's value, if that is text.
func (s *Server) globalText(name string) (text string) {
	if p, set := s.broker.Lookup((&meta.Parameter{Name: name}).Key()).(*meta.Parameter); set {
		_ = json.Unmarshal([]byte(p.JSON), &text) // It stays empty.
	}
	return text
}
