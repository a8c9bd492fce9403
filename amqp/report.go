package amqp

import (
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// Report implements socket.Handler.
func (c *connection) Report(described *stats.Connection, query stats.Query, report *stats.Report) {
	for _, ch := range c.channels {
		if ch.out.released {
			continue
		}
		described.Channels++
		if query.Parts.Has(stats.Channels) {
			report.Channels = append(report.Channels, ch.describe(described, query))
		}
		for _, one := range ch.consumers.byTag {
			if query.Parts.Has(stats.Consumers) && one.queue != nil && query.CoversQueue(described.VHost, one.queue.Name()) {
				report.Consumers = append(report.Consumers, one.describe(described))
			}
		}
	}
}

func (ch *channel) describe(of *stats.Connection, query stats.Query) stats.Channel {
	d := socket.DescribeChannel(of, ch.number, ch.out.meter, query)
	d.Confirm, d.Transactional = ch.publisher.confirming, ch.tx != nil
	d.Prefetch, d.GlobalPrefetch, d.Consumers = ch.consumers.prefetch, ch.consumers.credit.Limit(), len(ch.consumers.byTag)
	d.Unacked, d.Unconfirmed = ch.unacked.count(), ch.publisher.unconfirmed(d.Messages[stats.Publish].Count)
	if ch.tx != nil {
		d.Uncommitted, d.AcksUncommitted = len(ch.tx.publishes), len(ch.tx.settlements)
	}
	return d
}

// describe is called under the output's lock, or while the consumer gets no deliveries.
func (c *consumer) describe(of *stats.Connection) stats.Consumer {
	d := socket.DescribeConsumer(of, c.set.out.number, c.tag, c.queue.Name())
	d.AckRequired, d.Exclusive, d.Arguments = !c.noAck, c.exclusive, stats.Table{Table: c.arguments}
	d.Prefetch, d.Unacked, d.Timeout = c.prefetch, c.unacked, c.timeout
	if c.rank != nil {
		d.Activity, d.Claim = stats.Waiting, *c.rank
	}
	return d
}
