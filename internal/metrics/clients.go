package metrics

import "github.com/warrenmq/warren/internal/stats"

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
	{"rabbitmq_connection_pending_packets", "Bytes that wait to be sent, which RabbitMQ calls packets.", func(c *stats.Connection) int64 { return int64(c.PendingBytes) }},
	{"warren_connection_pending_bytes", "Bytes that wait to be sent.", func(c *stats.Connection) int64 { return int64(c.PendingBytes) }},
	{"warren_connection_blocked", "1 for a publisher that an alarm blocks.", func(c *stats.Connection) int64 { return int64(flag(c.State == stats.Blocked)) }},
}

func (s scrape) connections(snapshot *stats.Snapshot) {
	// RabbitMQ too names a connection in a label called channel.
	connections := kindOf(s, snapshot.Connections, func(c *stats.Connection) []string { return []string{c.Name} }, "channel")
	connections.gauges(connectionGauges)
	connections.counter("rabbitmq_connection_incoming_bytes_total", "Bytes received.", snapshot.Total.ReceivedBytes,
		func(c *stats.Connection) stats.Counter { return c.ReceivedBytes })
	connections.counter("rabbitmq_connection_outgoing_bytes_total", "Bytes sent.", snapshot.Total.SentBytes,
		func(c *stats.Connection) stats.Counter { return c.SentBytes })
	packets := snapshot.Traffic.Packets
	connections.counter("rabbitmq_connection_incoming_packets_total", "Reads from the socket.", stats.Counter{Count: packets.Received},
		func(c *stats.Connection) stats.Counter { return stats.Counter{Count: c.Packets.Received} })
	connections.counter("rabbitmq_connection_outgoing_packets_total", "Writes to the socket.", stats.Counter{Count: packets.Sent},
		func(c *stats.Connection) stats.Counter { return stats.Counter{Count: c.Packets.Sent} })
}

// flow is one of a channel's or a queue's.
type flow struct {
	*stats.Flow
	vhost, channel string
}

func messagesOf(f *flow) *stats.Messages { return &f.Messages }
func copiesOf(f *flow) stats.Counter     { return f.Messages[stats.Publish] }

func (s scrape) channels(snapshot *stats.Snapshot) {
	kindOf(s, snapshot.Channels, func(c *stats.Channel) []string { return []string{c.Name} }, "channel").gauges(channelGauges)
	var publishes, copies, deliveries []flow
	for i := range snapshot.Channels {
		c := &snapshot.Channels[i]
		for j := range c.Flows {
			switch f := (flow{&c.Flows[j], c.VHost, c.Name}); {
			case !f.HasExchange:
				deliveries = append(deliveries, f)
			case f.Queue == "":
				publishes = append(publishes, f)
			default:
				copies = append(copies, f)
			}
		}
	}
	kindOf(s, publishes, func(f *flow) []string { return []string{f.channel, f.vhost, f.Exchange} }, "channel", "vhost", "exchange").
		events("rabbitmq_channel_", stats.Publish, stats.Deliver, &snapshot.Total, messagesOf)
	kindOf(s, deliveries, func(f *flow) []string { return []string{f.channel, f.vhost, f.Queue} }, "channel", "vhost", "queue").
		events("rabbitmq_channel_", stats.Deliver, stats.Events, &snapshot.Total, messagesOf)
	bothEnds := func(f *flow) []string { return []string{f.channel, f.vhost, f.Queue, f.vhost, f.Exchange} }
	kindOf(s, copies, bothEnds, "channel", "queue_vhost", "queue", "exchange_vhost", "exchange").
		counter("rabbitmq_queue_messages_published_total", "Messages routed to the queue.", snapshot.Total.Routed, copiesOf)
}
