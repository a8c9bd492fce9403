package metrics

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/stats"
)

var queueGauges = []measure[stats.Queue]{
	{"rabbitmq_queue_messages", "Messages in any state.", func(q *stats.Queue) int64 { return int64(q.Depth.Total()) }},
	{"rabbitmq_queue_messages_ready", "Messages that wait for a consumer.", func(q *stats.Queue) int64 { return int64(q.Depth.Ready) }},
	{"rabbitmq_queue_messages_unacked", "Messages that wait for an ack.", func(q *stats.Queue) int64 { return int64(q.Depth.Unacked) }},
	{"rabbitmq_queue_messages_bytes", "Bodies of messages in any state.", func(q *stats.Queue) int64 { return q.Depth.TotalBytes() }},
	{"rabbitmq_queue_messages_ready_bytes", "Bodies of ready messages.", func(q *stats.Queue) int64 { return q.Depth.ReadyBytes }},
	{"rabbitmq_queue_messages_unacked_bytes", "Bodies of unacked messages.", func(q *stats.Queue) int64 { return q.Depth.UnackedBytes }},
	{"rabbitmq_queue_messages_persistent", "Messages that a restart keeps.", func(q *stats.Queue) int64 { return ifDurable(q, int64(q.Depth.Total())) }},
	{"rabbitmq_queue_messages_persistent_bytes", "Bodies that a restart keeps.", func(q *stats.Queue) int64 { return ifDurable(q, q.Depth.TotalBytes()) }},
	{"warren_queue_messages_delayed", "Messages that are not due yet.", func(q *stats.Queue) int64 { return int64(q.Depth.Delayed) }},
	{"warren_queue_deduplication_keys", "Keys that are remembered for deduplication.", func(q *stats.Queue) int64 { return int64(q.Depth.Keys) }},
	{"warren_queue_messages_retrying", "Messages that have come back, and wait for their next try.", func(q *stats.Queue) int64 { return int64(q.Depth.Retrying) }},
	{"warren_queue_messages_dlx", "Dead letters that some target has yet to take.", func(q *stats.Queue) int64 { return int64(q.Depth.Forwarding) }},
	{"warren_queue_history_messages", "Messages that have left the queue and are kept.", func(q *stats.Queue) int64 { return int64(q.Depth.History) }},
	{"warren_queue_history_bytes", "Bodies of the messages that are kept.", func(q *stats.Queue) int64 { return q.Depth.HistoryBytes }},
	{"rabbitmq_queue_consumers", "Consumers of the queue.", func(q *stats.Queue) int64 { return int64(q.Depth.Consumers) }},
}

func ifDurable(q *stats.Queue, value int64) int64 {
	if q.Declaration.Durable && !q.Declaration.Exclusive {
		return value
	}
	return 0
}

// replica is a copy of a queue that this node serves.
type replica struct {
	stats.Replica
	queue *stats.Queue
}

var replicaGauges = []measure[replica]{
	{"warren_replica_lag_entries", "Log entries that a replica is behind its leader.", func(r *replica) int64 { return int64(r.Lag) }},
	{"warren_replica_missing_messages", "Older messages that a replica has yet to fetch.", func(r *replica) int64 { return int64(r.Missing) }},
	{"warren_replica_unsynchronised", "1 for a replica that could not take over.", func(r *replica) int64 { return int64(flag(!r.Synchronised)) }},
	{"warren_replica_down", "1 for a replica whose node does not answer.", func(r *replica) int64 { return int64(flag(!r.Running)) }},
}

func queuesOf(s scrape, queues []stats.Queue) kind[stats.Queue] {
	return kindOf(s, queues, func(q *stats.Queue) []string { return []string{q.VHost, q.Name} }, "vhost", "queue")
}

func (s scrape) queues(snapshot *stats.Snapshot) {
	served := queuesOf(s, snapshot.Queues)
	served.gauges(queueGauges)
	service(served)
	queuesOf(s, slices.DeleteFunc(slices.Clone(snapshot.Queues), func(q stats.Queue) bool { return !isStream(&q) })).
		gauges([]measure[stats.Queue]{{"rabbitmq_stream_segments", "Segment files of a stream.", func(q *stats.Queue) int64 { return int64(q.Stream.Segments) }}})
	// Each node counts what its own clients do, wherever the queue is.
	known := slices.Concat(snapshot.Queues, snapshot.Elsewhere)
	queuesOf(s, known).events("rabbitmq_queue_", stats.Deliver, stats.Events, &snapshot.Total, func(q *stats.Queue) *stats.Messages { return &q.Messages })

	var inflows []flow
	var replicas []replica
	for i := range known {
		q := &known[i]
		for j := range q.Flows {
			inflows = append(inflows, flow{Flow: &q.Flows[j], vhost: q.VHost})
		}
		for j := 0; j < len(q.Replicas) && q.State != stats.Down; j++ {
			replicas = append(replicas, replica{q.Replicas[j], q})
		}
	}
	kindOf(s, inflows, func(f *flow) []string { return []string{f.vhost, f.Exchange, f.Queue} }, "vhost", "exchange", "queue").
		counter("rabbitmq_queue_exchange_messages_published_total", "Messages routed to the queue.", snapshot.Total.Routed, copiesOf)
	kindOf(s, replicas, func(r *replica) []string { return []string{r.queue.VHost, r.queue.Name, r.Node} }, "vhost", "queue", "replica").gauges(replicaGauges)

	held := slices.DeleteFunc(known, func(q stats.Queue) bool { return q.State == stats.Down && q.Raft == nil })
	kindOf(s, held, infoOf, "vhost", "queue", "queue_type", "membership").
		each("rabbitmq_queue_info", "A queue that this node has a copy of.", gauge, func(*stats.Queue) float64 { return 1 })
	s.raft(slices.DeleteFunc(held, func(q stats.Queue) bool { return q.Raft == nil }))
}

func isStream(q *stats.Queue) bool { return stats.TypeNamed(q.Declaration.Type) == stats.StreamQueue }

func infoOf(q *stats.Queue) []string {
	membership := "leader"
	if q.State == stats.Down {
		membership = "follower"
	}
	return []string{q.VHost, q.Name, stats.TypeNamed(q.Declaration.Type).Module(), membership}
}

func service(queues kind[stats.Queue]) {
	const help = "The share of the last seconds in which no message waited for a consumer."
	for _, name := range []string{"rabbitmq_queue_consumer_utilisation", "rabbitmq_queue_consumer_capacity"} {
		queues.largest(name, help, func(q *stats.Queue) (float64, bool) { return q.Service.Utilisation, true })
	}
	queues.largest("rabbitmq_queue_head_message_timestamp", "The timestamp property of the oldest message, or NaN if the queue is empty.", func(q *stats.Queue) (float64, bool) {
		if q.Depth.Total() == 0 {
			return math.NaN(), true
		}
		return float64(q.Service.HeadTimestamp), q.Service.HeadTimestamp != 0
	})
	queues.largest("warren_queue_head_message_age_seconds", "How long the oldest message has been in a queue that is no stream.", func(q *stats.Queue) (float64, bool) {
		return time.Since(q.Service.HeadArrived).Seconds(), !q.Service.HeadArrived.IsZero() && !isStream(q)
	})
}

var raftGauges = []struct {
	name, help string
	of         func(*stats.Raft) float64
	// hasMaximum says that a scrape of sums has the largest.
	hasMaximum bool
}{
	{"term", "The replica's term.", func(r *stats.Raft) float64 { return float64(r.Term) }, false},
	{"last_written_index", "The replica's last entry.", func(r *stats.Raft) float64 { return float64(r.Last) }, false},
	{"commit_index", "The last entry that it knows to be on a majority.", func(r *stats.Raft) float64 { return float64(r.Committed) }, false},
	{"last_applied", "The last entry whose effects clients may see.", func(r *stats.Raft) float64 { return float64(r.Committed) }, false},
	{"snapshot_index", "The last entry that only a checkpoint stands for.", func(r *stats.Raft) float64 { return float64(r.Checkpoint) }, false},
	{"num_segments", "Segments that have later entries.", func(r *stats.Raft) float64 { return float64(r.Segments) }, true},
	{"commit_latency_seconds", "How long a recent entry took to commit, on a leader.", func(r *stats.Raft) float64 { return r.CommitLatency.Seconds() }, true},
}

func (s scrape) raft(replicated []stats.Queue) {
	queues := queuesOf(s, replicated)
	for _, g := range raftGauges {
		queues.each("rabbitmq_raft_"+g.name, g.help, gauge, func(q *stats.Queue) float64 { return g.of(q.Raft) })
		if s.perObject || !g.hasMaximum {
			continue
		}
		var most float64
		for i := range replicated {
			most = max(most, g.of(replicated[i].Raft))
		}
		s.send("rabbitmq_raft_max_"+g.name, g.help, gauge, most, prometheus.Labels{"ra_system": "quorum_queues"})
	}
}
