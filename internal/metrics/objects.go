package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/stats"
)

// measure is a gauge that each object of a kind has.
type measure[T any] struct {
	name, help string
	of         func(*T) int64
}

var queueGauges = []measure[stats.Queue]{
	{"rabbitmq_queue_messages", "Messages in any state.", func(q *stats.Queue) int64 { return int64(q.Depth.Total()) }},
	{"rabbitmq_queue_messages_ready", "Messages that wait for a consumer.", func(q *stats.Queue) int64 { return int64(q.Depth.Ready) }},
	{"rabbitmq_queue_messages_unacked", "Messages that wait for an ack.", func(q *stats.Queue) int64 { return int64(q.Depth.Unacked) }},
	{"rabbitmq_queue_messages_bytes", "Bodies of messages in any state.", func(q *stats.Queue) int64 { return q.Depth.TotalBytes() }},
	{"rabbitmq_queue_messages_ready_bytes", "Bodies of ready messages.", func(q *stats.Queue) int64 { return q.Depth.ReadyBytes }},
	{"rabbitmq_queue_messages_unacked_bytes", "Bodies of unacked messages.", func(q *stats.Queue) int64 { return q.Depth.UnackedBytes }},
	{"warren_queue_messages_delayed", "Messages that are not due yet.", func(q *stats.Queue) int64 { return int64(q.Depth.Delayed) }},
	{"warren_queue_deduplication_keys", "Keys that are remembered for deduplication.", func(q *stats.Queue) int64 { return int64(q.Depth.Keys) }},
	{"warren_queue_messages_retrying", "Messages that have come back, and wait for their next try.", func(q *stats.Queue) int64 { return int64(q.Depth.Retrying) }},
	{"warren_queue_messages_dlx", "Dead letters that some target has yet to take.", func(q *stats.Queue) int64 { return int64(q.Depth.Forwarding) }},
	{"warren_queue_history_messages", "Messages that have left the queue and are kept.", func(q *stats.Queue) int64 { return int64(q.Depth.History) }},
	{"warren_queue_history_bytes", "Bodies of the messages that are kept.", func(q *stats.Queue) int64 { return q.Depth.HistoryBytes }},
	{"rabbitmq_queue_consumers", "Consumers of the queue.", func(q *stats.Queue) int64 { return int64(q.Depth.Consumers) }},
}

var channelGauges = []measure[stats.Channel]{
	{"rabbitmq_channel_consumers", "Consumers on the channel.", func(c *stats.Channel) int64 { return int64(c.Consumers) }},
	{"rabbitmq_channel_messages_unacked", "Deliveries that wait for an ack.", func(c *stats.Channel) int64 { return int64(c.Unacked) }},
	{"rabbitmq_channel_messages_unconfirmed", "Publishes that wait for a confirm.", func(c *stats.Channel) int64 { return int64(c.Unconfirmed) }},
	{"rabbitmq_channel_messages_uncommitted", "Publishes in an open transaction.", func(c *stats.Channel) int64 { return int64(c.Uncommitted) }},
	{"rabbitmq_channel_acks_uncommitted", "Acks in an open transaction.", func(c *stats.Channel) int64 { return int64(c.AcksUncommitted) }},
	{"rabbitmq_consumer_prefetch", "The prefetch of each new consumer.", func(c *stats.Channel) int64 { return int64(c.Prefetch) }},
	{"rabbitmq_channel_prefetch", "The prefetch that a channel's consumers share.", func(c *stats.Channel) int64 { return int64(c.GlobalPrefetch) }},
}

var connectionGauges = []measure[stats.Connection]{
	{"rabbitmq_connection_channels", "Channels on the connection.", func(c *stats.Connection) int64 { return int64(c.Channels) }},
	{"warren_connection_pending_bytes", "Bytes that wait to be sent.", func(c *stats.Connection) int64 { return int64(c.PendingBytes) }},
	{"warren_connection_blocked", "1 for a publisher that an alarm blocks.", func(c *stats.Connection) int64 { return int64(flag(c.State == stats.Blocked)) }},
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

// kind is the objects of one kind in a scrape.
type kind[T any] struct {
	scrape
	objects []T
	labels  []string
	// values has each object's label values, in a scrape per object.
	values [][]string
}

func kindOf[T any](s scrape, objects []T, valuesOf func(*T) []string, labels ...string) kind[T] {
	k := kind[T]{scrape: s, objects: objects, labels: labels}
	for i := 0; s.perObject && i < len(objects); i++ {
		values := valuesOf(&objects[i])
		for j, value := range values {
			values[j] = labelText(value)
		}
		k.values = append(k.values, values)
	}
	return k
}

func (k kind[T]) each(name, help string, valueType prometheus.ValueType, of func(*T) float64) {
	description := prometheus.NewDesc(name, help, k.labels, nil)
	for i, values := range k.values {
		k.out <- prometheus.MustNewConstMetric(description, valueType, of(&k.objects[i]), values...)
	}
}

// gauges sends each object's, or their sums.
func (k kind[T]) gauges(measures []measure[T]) {
	for _, m := range measures {
		if k.perObject {
			k.each(m.name, m.help, gauge, func(object *T) float64 { return float64(m.of(object)) })
			continue
		}
		var sum int64
		for i := range k.objects {
			sum += m.of(&k.objects[i])
		}
		k.send(m.name, m.help, gauge, float64(sum), nil)
	}
}

// counter sends each object's, or a total that has the objects which are gone too, and so never falls.
func (k kind[T]) counter(name, help string, total stats.Counter, of func(*T) stats.Counter) {
	if k.perObject {
		k.each(name, help, counter, func(object *T) float64 { return count(of(object)) })
	} else {
		k.send(name, help, counter, count(total), nil)
	}
}

func (s scrape) objects(snapshot *stats.Snapshot) {
	consumers, publishers := 0, 0
	for i := range snapshot.Channels {
		consumers += snapshot.Channels[i].Consumers
		if snapshot.Channels[i].Messages[stats.Publish].Count > 0 {
			publishers++
		}
	}
	s.send("rabbitmq_global_consumers", "Consumers on this node's channels.", gauge, float64(consumers), prometheus.Labels{"protocol": "amqp091"})
	s.send("rabbitmq_global_publishers", "Channels that have published.", gauge, float64(publishers), prometheus.Labels{"protocol": "amqp091"})
	s.figures([]figure{
		{"rabbitmq_connections", "Open connections.", gauge, float64(len(snapshot.Connections))},
		{"rabbitmq_channels", "Open channels.", gauge, float64(len(snapshot.Channels))},
		{"rabbitmq_consumers", "Consumers on this node's channels.", gauge, float64(consumers)},
		{"rabbitmq_queues", "Queues that this node serves.", gauge, float64(len(snapshot.Queues))},
	})
	s.clients(snapshot)
	s.queues(snapshot)
	s.exits(snapshot)
	s.readers(snapshot.Readers)
	kindOf(s, snapshot.Exchanges, func(x *stats.Exchange) []string { return []string{x.VHost, x.Name} }, "vhost", "exchange").
		counter("rabbitmq_exchange_messages_published_total", "Messages published to the exchange.", snapshot.Total.Messages[stats.Publish],
			func(x *stats.Exchange) stats.Counter { return x.PublishIn })
}

func (s scrape) clients(snapshot *stats.Snapshot) {
	// RabbitMQ too names a connection in a label called channel.
	connections := kindOf(s, snapshot.Connections, func(c *stats.Connection) []string { return []string{c.Name} }, "channel")
	connections.gauges(connectionGauges)
	connections.counter("rabbitmq_connection_incoming_bytes_total", "Bytes received.", snapshot.Total.ReceivedBytes,
		func(c *stats.Connection) stats.Counter { return c.ReceivedBytes })
	connections.counter("rabbitmq_connection_outgoing_bytes_total", "Bytes sent.", snapshot.Total.SentBytes,
		func(c *stats.Connection) stats.Counter { return c.SentBytes })

	channels := kindOf(s, snapshot.Channels, func(c *stats.Channel) []string { return []string{c.Name} }, "channel")
	channels.gauges(channelGauges)
	for event, names := range events {
		channels.counter("rabbitmq_channel_"+names.local, names.help, snapshot.Total.Messages[event],
			func(c *stats.Channel) stats.Counter { return c.Messages[event] })
	}
}

func (s scrape) queues(snapshot *stats.Snapshot) {
	names := func(q *stats.Queue) []string { return []string{q.VHost, q.Name} }
	kindOf(s, snapshot.Queues, names, "vhost", "queue").gauges(queueGauges)
	// Each node counts what its own clients do, wherever the queue is.
	queues := kindOf(s, slices.Concat(snapshot.Queues, snapshot.Elsewhere), names, "vhost", "queue")
	queues.counter("rabbitmq_queue_messages_published_total", "Messages routed to the queue.", snapshot.Total.Routed,
		func(q *stats.Queue) stats.Counter { return q.Messages[stats.Publish] })
	for event := stats.Deliver; event < stats.Events; event++ {
		queues.counter("rabbitmq_queue_"+events[event].local, events[event].help, snapshot.Total.Messages[event],
			func(q *stats.Queue) stats.Counter { return q.Messages[event] })
	}

	var replicas []replica
	for i := range snapshot.Queues {
		for _, r := range snapshot.Queues[i].Replicas {
			replicas = append(replicas, replica{r, &snapshot.Queues[i]})
		}
	}
	kindOf(s, replicas, func(r *replica) []string { return []string{r.queue.VHost, r.queue.Name, r.Node} }, "vhost", "queue", "replica").gauges(replicaGauges)
}
