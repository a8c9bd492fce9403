// Package metrics serves one node's figures to Prometheus, under the names of
// RabbitMQ's plugin where they mean the same, and its profiles to pprof.
// It checks no login: the caller does.
package metrics

import (
	"context"
	"net/http"
	"net/http/pprof"
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// maxScrapes bounds the scrapes of one path at once. More get 503.
const maxScrapes = 8

// Storage is the node's disk work.
type Storage interface {
	SyncTimes() segment.SyncTimes
	Upkeep() msglog.Upkeep
}

// Options are where the figures come from.
type Options struct {
	Stats   stats.Source
	Storage Storage
	// Cluster returns the cluster's name, which an operator may change, and its permanent ID.
	Cluster func() (name, id string)
	// Unreachable counts the members that this node is not in contact with. It is nil for a node on its own.
	Unreachable func() int
	// HidesNames serves only sums, and PerObject has /metrics name each object too.
	HidesNames, PerObject bool
}

// NewHandler serves /metrics, with sums; /metrics/per-object, with a series for each queue, connection and channel; and /metrics/detailed.
func NewHandler(options Options) http.Handler {
	mux, named := http.NewServeMux(), registryOf(options, true)
	serve := func(from prometheus.Gatherer) http.Handler {
		return promhttp.HandlerFor(from, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
	}
	mux.Handle("GET /metrics", serve(registryOf(options, options.PerObject)))
	if options.HidesNames {
		mux.HandleFunc("GET /metrics/", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "This port has no login, so it names queues and clients only once a prometheus.* key is set.", http.StatusForbidden)
		})
		return mux
	}
	mux.Handle("GET /metrics/per-object", serve(named))
	mux.Handle("GET /metrics/detailed", newDetailed(named))
	return mux
}

func registryOf(options Options, perObject bool) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&collector{options, perObject}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Profiles serves /debug/pprof/, except the command line, which may have secrets in it.
func Profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

// collector takes one snapshot for each scrape.
type collector struct {
	Options
	perObject bool
}

// Describe implements prometheus.Collector. It describes nothing, which makes it an unchecked one.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	parts := stats.Nodes | stats.Connections | stats.Channels | stats.Queues | stats.VHosts | stats.Links | stats.Heads | stats.Flows
	if c.perObject {
		parts |= stats.Exchanges
	}
	snapshot := c.Stats.Snapshot(context.Background(), stats.Query{Parts: parts, Local: true, Raw: true})
	s := scrape{out: out, perObject: c.perObject}
	name, id := c.Cluster()
	s.identity(&snapshot.Nodes[0], name, id)
	s.node(&snapshot.Nodes[0])
	s.peers(c.Unreachable)
	s.traffic(snapshot)
	s.objects(snapshot)
	s.links(snapshot.Links)
	s.storage(c.Storage)
}

// scrape is one collection under way.
type scrape struct {
	out       chan<- prometheus.Metric
	perObject bool
}

const (
	gauge   = prometheus.GaugeValue
	counter = prometheus.CounterValue
)

func (s scrape) send(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
	for label, text := range labels {
		labels[label] = labelText(text)
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
}

// labelText quotes a name that is not UTF-8, which Prometheus would refuse.
func labelText(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
