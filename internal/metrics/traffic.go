package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/stats"
)

// events has each event's name among the global counters, and after "rabbitmq_channel_", "rabbitmq_exchange_" or "rabbitmq_queue_".
var events = [stats.Events]struct{ global, local, help string }{
	stats.Publish:          {"received", "messages_published_total", "Messages published."},
	stats.Confirm:          {"confirmed", "messages_confirmed_total", "Messages confirmed to publishers."},
	stats.ReturnUnroutable: {"unroutable_returned", "messages_unroutable_returned_total", "Mandatory messages returned for want of a route."},
	stats.DropUnroutable:   {"unroutable_dropped", "messages_unroutable_dropped_total", "Messages dropped for want of a route."},
	stats.Deliver:          {"delivered_consume_manual_ack", "messages_delivered_ack_total", "Deliveries to consumers that ack."},
	stats.DeliverNoAck:     {"delivered_consume_auto_ack", "messages_delivered_total", "Deliveries to consumers that do not ack."},
	stats.Get:              {"delivered_get_manual_ack", "get_ack_total", "Messages fetched by basic.get, to be acked."},
	stats.GetNoAck:         {"delivered_get_auto_ack", "get_total", "Messages fetched by basic.get with no ack."},
	stats.GetEmpty:         {"get_empty", "get_empty_total", "Calls of basic.get that found no message."},
	stats.Redeliver:        {"redelivered", "messages_redelivered_total", "Deliveries flagged as redelivered."},
	stats.Ack:              {"acknowledged", "messages_acked_total", "Deliveries acked."},
}

// deaths has the exits for each of RabbitMQ's reasons: dropped, and dead-lettered.
var deaths = map[string][2]stats.Exit{
	"rejected": {stats.Rejected, stats.DeadLetteredRejected}, "expired": {stats.Expired, stats.DeadLetteredExpired},
	"maxlen": {stats.Overflowed, stats.DeadLetteredOverflowed}, "delivery_limit": {stats.DeliveryLimit, stats.DeadLetteredDeliveryLimit},
}

var (
	protocolNames = [stats.Protocols]string{"amqp091", "amqp10", "stream", "http"}
	strategyNames = [stats.Strategies]string{"disabled", "at_most_once", "at_least_once"}
)

// traffic sends what RabbitMQ calls its global counters.
func (s scrape) traffic(snapshot *stats.Snapshot) {
	for protocol := range stats.Protocols {
		counts, labels := &snapshot.Traffic.ByProtocol[protocol], prometheus.Labels{"protocol": protocolNames[protocol]}
		s.send("rabbitmq_auth_attempts_total", "Tries to log in.", counter, float64(counts.Logins+counts.RefusedLogins), labels)
		s.send("rabbitmq_auth_attempts_succeeded_total", "Logins.", counter, float64(counts.Logins), labels)
		s.send("rabbitmq_auth_attempts_failed_total", "Logins that were refused.", counter, float64(counts.RefusedLogins), labels)
		if protocol != stats.HTTP {
			s.publishes(counts, labels)
			s.deliveries(counts, protocol)
			s.clientsOf(snapshot, protocol, labels)
		}
	}
	s.deaths(snapshot.Traffic)
}

func (s scrape) global(name, help string, value uint64, labels prometheus.Labels) {
	s.send("rabbitmq_global_messages_"+name+"_total", help, counter, float64(value), labels)
}

func (s scrape) publishes(counts *stats.ProtocolTraffic, labels prometheus.Labels) {
	for event := range stats.Deliver {
		s.global(events[event].global, events[event].help, counts.ByType[stats.Volatile][event].Count, labels)
	}
	s.global("routed", "Copies of published messages that went to queues.", counts.Routed, labels)
	s.global("received_confirm", "Messages published with confirms.", counts.ToConfirm, labels)
	buckets, total := map[float64]uint64{}, uint64(0)
	for bucket, count := range counts.Sizes.Counts {
		total += count
		if bucket < len(stats.SizeBounds) {
			buckets[float64(stats.SizeBounds[bucket])] = total
		}
	}
	sizes := prometheus.NewDesc("rabbitmq_message_size_bytes", "Bodies of published messages.", nil, labels)
	s.out <- prometheus.MustNewConstHistogram(sizes, total, float64(counts.Sizes.Bytes), buckets)
}

func (s scrape) deliveries(counts *stats.ProtocolTraffic, protocol stats.Protocol) {
	for kind := range stats.QueueTypes {
		messages, labels := &counts.ByType[kind], prometheus.Labels{"protocol": protocolNames[protocol], "queue_type": kind.Module()}
		for event := stats.Deliver; event < stats.Events; event++ {
			s.global(events[event].global, events[event].help, messages[event].Count, labels)
		}
		s.global("delivered", "Messages delivered or fetched.", messages.DeliverGet().Count, labels)
	}
}

func (s scrape) clientsOf(snapshot *stats.Snapshot, protocol stats.Protocol, labels prometheus.Labels) {
	speaks := map[string]bool{}
	var consumers, publishers float64
	for i := range snapshot.Connections {
		c := &snapshot.Connections[i]
		if c.Terms.Protocol != protocol {
			continue
		}
		speaks[c.Name] = protocol == stats.AMQP091 // Only its clients are known by their channels.
		for _, a := range c.Attachments {
			consumers += flag(!a.Publishes)
			publishers += flag(a.Publishes)
		}
	}
	for i := range snapshot.Channels {
		if c := &snapshot.Channels[i]; speaks[c.Connection] {
			consumers += float64(c.Consumers)
			publishers += flag(c.Messages[stats.Publish].Count > 0)
		}
	}
	s.send("rabbitmq_global_consumers", "Consumers on this node's connections.", gauge, consumers, labels)
	s.send("rabbitmq_global_publishers", "Channels that have published, sending links, or stream publishers.", gauge, publishers, labels)
}

const deathHelp = "Messages that died for that reason, whether or not they were passed on."

func (s scrape) deaths(traffic *stats.Traffic) {
	// These are the direct replies to clients that had stopped reading.
	s.global("dead_lettered_maxlen", deathHelp, traffic.Deaths[stats.Volatile][stats.NoDeadLetters][stats.Overflowed],
		prometheus.Labels{"queue_type": stats.Volatile.Module(), "dead_letter_strategy": strategyNames[stats.NoDeadLetters]})
	for _, kind := range []stats.QueueType{stats.Classic, stats.Quorum} {
		for strategy := range stats.Strategies {
			exits, labels := &traffic.Deaths[kind][strategy], prometheus.Labels{"queue_type": kind.Module(), "dead_letter_strategy": strategyNames[strategy]}
			var passedOn uint64
			for reason, ways := range deaths {
				s.global("dead_lettered_"+reason, deathHelp, exits[ways[0]]+exits[ways[1]], labels)
				passedOn += exits[ways[1]]
			}
			if strategy == stats.AtLeastOnce {
				s.global("dead_lettered_confirmed", "Dead letters that their targets have confirmed.", passedOn, labels)
			}
		}
	}
}
