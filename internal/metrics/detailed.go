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

	"github.com/warrenmq/warren/internal/stats"
)

// families are RabbitMQ's groups of metrics, with the names that Warren has of each, after "rabbitmq_".
var families = map[string]string{
	"queue_coarse_metrics": "queue_info queue_messages queue_messages_ready queue_messages_unacked",
	"queue_consumer_count": "queue_info queue_consumers",
	"queue_metrics": `queue_info queue_consumers queue_consumer_capacity queue_consumer_utilisation queue_head_message_timestamp
		queue_messages_bytes queue_messages_ready_bytes queue_messages_unacked_bytes queue_messages_persistent queue_messages_persistent_bytes`,
	"queue_delivery_metrics":    eventNames("queue_", stats.Deliver, stats.Events),
	"queue_exchange_metrics":    "queue_exchange_messages_published_total",
	"exchange_metrics":          eventNames("exchange_", stats.Publish, stats.Deliver),
	"connection_coarse_metrics": "connection_incoming_bytes_total connection_outgoing_bytes_total",
	"connection_metrics":        "connection_channels connection_incoming_packets_total connection_outgoing_packets_total connection_pending_packets",
	"connection_churn_metrics": `connections_opened_total connections_closed_total channels_opened_total channels_closed_total
		queues_declared_total queues_created_total queues_deleted_total`,
	"channel_metrics": `channel_consumers channel_messages_unacked channel_messages_unconfirmed channel_messages_uncommitted
		channel_acks_uncommitted consumer_prefetch channel_prefetch`,
	"channel_exchange_metrics":       eventNames("channel_", stats.Publish, stats.Deliver),
	"channel_queue_metrics":          eventNames("channel_", stats.Deliver, stats.Events),
	"channel_queue_exchange_metrics": "queue_messages_published_total",
	"auth_attempt_metrics":           "auth_attempts_total auth_attempts_succeeded_total auth_attempts_failed_total",
	"ra_metrics":                     "raft_term raft_last_written_index raft_commit_index raft_last_applied raft_snapshot_index raft_num_segments raft_commit_latency_seconds",
	"node_coarse_metrics":            `process_open_fds process_open_tcp_sockets process_resident_memory_bytes disk_space_available_bytes`,
	"node_metrics":                   "process_max_fds resident_memory_limit_bytes disk_space_available_limit_bytes erlang_uptime_seconds",
}

func eventNames(prefix string, first, end stats.Event) (names string) {
	for _, event := range events[first:end] {
		names += " " + prefix + event.local
	}
	return names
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
		return strings.HasSuffix(label.GetName(), "vhost") && len(vhosts) > 0 && !slices.Contains(vhosts, label.GetValue())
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
