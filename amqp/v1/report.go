package v1

import (
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// Report implements socket.Handler. Operators see a session as a channel, and a link from a queue as a consumer too.
func (c *connection) Report(described *stats.Connection, query stats.Query, report *stats.Report) {
	for _, s := range c.sessions {
		if s.ending {
			continue
		}
		described.Channels++
		channel := socket.DescribeChannel(described, s.channel, s.toBroker.Meter(), query)
		for _, l := range s.links {
			if !l.isReleased() {
				l.report(&channel, described, query, report)
			}
		}
		if query.Parts.Has(stats.Channels) {
			report.Channels = append(report.Channels, channel)
		}
	}
}

func (l *link) report(channel *stats.Channel, of *stats.Connection, query stats.Query, report *stats.Report) {
	d := stats.Attachment{Channel: channel.Number, Handle: int(l.handle), Name: l.name, Address: l.address}
	if r := l.receiver; r != nil {
		count := r.count.Load()
		d.Publishes, d.Settled, d.Credit = true, r.mode == frame.Settled, int(r.limit.Load()-count)
		d.Messages, d.Unsettled, d.Refused = r.total, uint64(count-r.finished), r.refused
		channel.Confirm, channel.Unconfirmed = channel.Confirm || !d.Settled, channel.Unconfirmed+int(d.Unsettled)
	} else {
		d.Settled, d.Credit, d.Messages = l.sender.settled, int(l.sender.credit), l.sender.total
	}
	if l.sender != nil && l.sender.consumer != nil {
		c := l.sender.consumer
		d.Unsettled, d.Properties = uint64(c.unacked), stats.Table{Table: c.arguments}
		channel.Consumers, channel.Unacked = channel.Consumers+1, channel.Unacked+c.unacked
		if query.Parts.Has(stats.Consumers) && query.CoversQueue(of.VHost, c.queue.Name()) {
			report.Consumers = append(report.Consumers, c.describe(of))
		}
	}
	if query.Parts.Has(stats.Connections) {
		of.Attachments = append(of.Attachments, d)
	}
}

// describe is called under the output's lock, or while the consumer gets no deliveries. Its prefetch is the most that it could hold now.
func (c *consumer) describe(of *stats.Connection) stats.Consumer {
	s := c.sender
	d := socket.DescribeConsumer(of, s.session.channel, s.link.name, c.queue.Name())
	d.AckRequired, d.Arguments = !s.settled, stats.Table{Table: c.arguments}
	d.Prefetch, d.Unacked = c.unacked+int(s.credit), c.unacked
	if c.rank != nil {
		d.Activity, d.Claim = stats.Waiting, *c.rank
	}
	return d
}
