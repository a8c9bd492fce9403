package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/stats"
)

// figure is a metric with no labels.
type figure struct {
	name, help string
	kind       prometheus.ValueType
	value      float64
}

func (s scrape) figures(list []figure) {
	for _, f := range list {
		s.send(f.name, f.help, f.kind, f.value, nil)
	}
}

func count(c stats.Counter) float64 { return float64(c.Count) }

func (s scrape) identity(n *stats.Node, cluster, id string) {
	endpoint := "aggregated"
	if s.perObject {
		endpoint = "per-object"
	}
	s.send("rabbitmq_identity_info", "The node and its cluster.", gauge, 1, prometheus.Labels{
		"rabbitmq_node": n.Name, "rabbitmq_cluster": cluster, "rabbitmq_cluster_permanent_id": id, "rabbitmq_endpoint": endpoint,
	})
	s.send("rabbitmq_build_info", "The product and its version.", gauge, 1, prometheus.Labels{
		"rabbitmq_version": n.Version, "product_name": "Warren", "product_version": n.Version, "go_version": runtime.Version(),
	})
}

func (s scrape) node(n *stats.Node) {
	s.figures([]figure{
		{"rabbitmq_erlang_uptime_seconds", "Time since the node started.", gauge, n.Uptime.Seconds()},
		{"rabbitmq_process_resident_memory_bytes", "Memory that counts against the limit.", gauge, float64(n.MemoryUsed)},
		{"rabbitmq_resident_memory_limit_bytes", "Memory above which publishers are blocked.", gauge, float64(n.MemoryLimit)},
		{"rabbitmq_disk_space_available_bytes", "Free space in the data directory.", gauge, float64(n.DiskFree)},
		{"rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers are blocked.", gauge, float64(n.DiskFreeLimit)},
		{"rabbitmq_process_open_fds", "Open file descriptors.", gauge, float64(n.DescriptorsUsed)},
		{"rabbitmq_process_max_fds", "The limit on file descriptors.", gauge, float64(n.DescriptorsLimit)},
		{"rabbitmq_process_open_tcp_sockets", "Sockets of AMQP clients.", gauge, float64(n.Sockets)},
		{"warren_stream_messages_overtaken_total", "Messages that retention dropped before a reader got to them.", counter, float64(n.Overtaken)},
		{"rabbitmq_alarms_memory_used_watermark", "1 during this node's memory alarm.", gauge, flag(n.MemoryAlarm)},
		{"rabbitmq_alarms_free_disk_space_watermark", "1 during this node's disk alarm.", gauge, flag(n.DiskAlarm)},
		{"rabbitmq_alarms_file_descriptor_limit", "1 while no file descriptor is left.", gauge, flag(n.DescriptorsLimit > 0 && n.DescriptorsUsed >= n.DescriptorsLimit)},
		{"rabbitmq_connections_opened_total", "Connections opened.", counter, count(n.Churn.ConnectionsOpened)},
		{"rabbitmq_connections_closed_total", "Connections closed or lost.", counter, count(n.Churn.ConnectionsClosed)},
		{"rabbitmq_channels_opened_total", "Channels opened.", counter, count(n.Churn.ChannelsOpened)},
		{"rabbitmq_channels_closed_total", "Channels closed.", counter, count(n.Churn.ChannelsClosed)},
		{"rabbitmq_queues_declared_total", "Queue declarations by clients, other than passive ones.", counter, count(n.Churn.QueuesDeclared)},
		{"rabbitmq_queues_created_total", "Queues created on this node.", counter, count(n.Churn.QueuesCreated)},
		{"rabbitmq_queues_deleted_total", "Deletions of queues that were created on this node.", counter, count(n.Churn.QueuesDeleted)},
	})
}

func (s scrape) peers(unreachable func() int) {
	missing := 0
	if unreachable != nil {
		missing = unreachable()
	}
	s.send("rabbitmq_unreachable_cluster_peers_count", "Members that this node is not in contact with.", gauge, float64(missing), nil)
}

func (s scrape) storage(storage Storage) {
	syncs, upkeep := storage.SyncTimes(), storage.Upkeep()
	buckets := make(map[float64]uint64, len(syncs.Within))
	for bound, within := range syncs.Within {
		buckets[bound.Seconds()] = within
	}
	latency := prometheus.NewDesc("warren_sync_duration_seconds", "Time to make one log's appends durable.", nil, nil)
	s.out <- prometheus.MustNewConstHistogram(latency, syncs.Count, syncs.Total.Seconds(), buckets)
	s.figures([]figure{
		{"rabbitmq_io_sync_ops_total", "Sync rounds of logs.", counter, float64(syncs.Count)},
		{"rabbitmq_io_sync_time_seconds_total", "Time in sync rounds of logs.", counter, syncs.Total.Seconds()},
		{"warren_pager_bytes", "Message bytes that the pager holds in memory.", gauge, float64(upkeep.PagerBytes)},
		{"warren_pager_budget_bytes", "What the pager may hold.", gauge, float64(upkeep.PagerBudget)},
		{"warren_pager_windows", "Parts of segments that are mapped.", gauge, float64(upkeep.PagerWindows)},
		{"warren_segments_compacted_total", "Segments rewritten without their dead messages.", counter, float64(upkeep.Compactions)},
		{"warren_segments_compressed_total", "Segments rewritten with compression.", counter, float64(upkeep.Compressions)},
		{"warren_segment_rewrite_seconds_total", "Time spent on both kinds of rewrite.", counter, upkeep.RewriteTime.Seconds()},
		{"warren_damaged_ranges_total", "Findings of bad bytes in segments.", counter, float64(upkeep.DamagedRanges)},
		{"warren_mended_ranges_total", "Findings of bad bytes that were rebuilt from parity or a second copy.", counter, float64(upkeep.MendedRanges)},
		{"warren_cut_tails_total", "Unfinished or damaged last writes that were cut from logs after a crash.", counter, float64(upkeep.CutTails)},
		{"warren_messages_lost_total", "Messages lost to damage.", counter, float64(upkeep.LostMessages)},
	})
}
