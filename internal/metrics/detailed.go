package metrics

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// families are RabbitMQ's groups of metrics, with the names that Warren has of each, after "rabbitmq_".
var families = map[string]string{
	"queue_coarse_metrics": "queue_messages queue_messages_ready queue_messages_unacked",
	"queue_consumer_count": "queue_consumers",
	"queue_metrics":        "queue_consumers queue_messages_bytes queue_messages_ready_bytes queue_messages_unacked_bytes",
	"queue_delivery_metrics": `queue_get_ack_total queue_get_total queue_get_empty_total queue_messages_acked_total
		queue_messages_delivered_ack_total queue_messages_delivered_total queue_messages_redelivered_total`,
	"connection_coarse_metrics": "connection_incoming_bytes_total connection_outgoing_bytes_total",
	"connection_metrics":        "connection_channels",
	"connection_churn_metrics": `connections_opened_total connections_closed_total channels_opened_total channels_closed_total
		queues_declared_total queues_created_total queues_deleted_total`,
	"channel_metrics": `channel_consumers channel_messages_unacked channel_messages_unconfirmed channel_messages_uncommitted
		channel_acks_uncommitted consumer_prefetch channel_prefetch`,
	"exchange_metrics":    "exchange_messages_published_total",
	"node_coarse_metrics": `process_open_fds process_open_tcp_sockets process_resident_memory_bytes disk_space_available_bytes`,
	"node_metrics":        "process_max_fds resident_memory_limit_bytes disk_space_available_limit_bytes erlang_uptime_seconds",
}

// detailed serves the families and the virtual hosts that a request names, under the prefix rabbitmq_detailed_.
type detailed struct {
	from prometheus.Gatherer
	// scrapes has a token for each that is under way.
	scrapes chan struct{}
}

func newDetailed(from prometheus.Gatherer) detailed {
	return detailed{from, make(chan struct{}, maxScrapes)}
}

func (d detailed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var names []string
	for _, family := range r.URL.Query()["family"] {
		if families[family] == "" {
			known := strings.Join(slices.Sorted(maps.Keys(families)), ", ")
			http.Error(w, fmt.Sprintf("Warren has no family %.80q. It has %s.", family, known), http.StatusBadRequest)
			return
		}
		names = append(names, strings.Fields(families[family])...)
	}
	select {
	case d.scrapes <- struct{}{}:
		defer func() { <-d.scrapes }()
	default:
		http.Error(w, "Too many scrapes are under way.", http.StatusServiceUnavailable)
		return
	}
	chosen := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return d.gather(names, r.URL.Query()["vhost"]) })
	promhttp.HandlerFor(chosen, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

func (d detailed) gather(names, vhosts []string) (chosen []*dto.MetricFamily, err error) {
	all, err := d.from.Gather()
	isElsewhere := func(label *dto.LabelPair) bool {
		return label.GetName() == "vhost" && len(vhosts) > 0 && !slices.Contains(vhosts, label.GetValue())
	}
	for _, metric := range all {
		name, isRabbitMQs := strings.CutPrefix(metric.GetName(), "rabbitmq_")
		if isRabbitMQs && slices.Contains(names, name) {
			metric.Name = new("rabbitmq_detailed_" + name)
		} else if name != "identity_info" && name != "build_info" {
			continue
		}
		metric.Metric = slices.DeleteFunc(metric.Metric, func(m *dto.Metric) bool { return slices.ContainsFunc(m.Label, isElsewhere) })
		if len(metric.Metric) > 0 {
			chosen = append(chosen, metric)
		}
	}
	return chosen, err
}
