package broker

import (
	"context"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// This file takes no metadata lock, which may be held across a sync.

// glanceTime bounds how long one report waits for queues that are busy with the disk, or with the boot.
const glanceTime = 500 * time.Millisecond

// NamedClient is a Client that operators know by a name.
type NamedClient interface {
	Client
	Name() string
}

// Name is the queue's own.
func (q *Queue) Name() string { return q.name }

// HasSingleActiveConsumer reports whether it serves one consumer at a time.
func (q *Queue) HasSingleActiveConsumer() bool { return q.settings.Load().config.SingleActiveConsumer }

// SyncTimes is how long the node's syncs have taken.
func (b *Broker) SyncTimes() segment.SyncTimes { return b.store.SyncTimes() }

// Upkeep is the work of the node's pager, compaction and checks.
func (b *Broker) Upkeep() msglog.Upkeep { return b.node.Upkeep() }

// queuesFor returns the queues that a query covers.
func (b *Broker) queuesFor(query stats.Query) (queues []*Queue) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, v := range b.vhosts {
		switch {
		case !query.Covers(v.name):
		case query.Queue == "" || query.Parts.Has(stats.VHosts):
			for _, q := range v.queues {
				queues = append(queues, q)
			}
		case v.queues[query.Queue] != nil:
			queues = append(queues, v.queues[query.Queue])
		}
	}
	return queues
}

// Declared implements stats.Catalog.
func (b *Broker) Declared(query stats.Query) *stats.Snapshot {
	s := new(stats.Snapshot)
	if query.Parts.Has(stats.Queues) {
		queues := b.queuesFor(query)
		s.Queues = make([]stats.Queue, 0, len(queues))
		for _, q := range queues {
			if query.CoversQueue(q.vhost, q.name) {
				s.Queues = append(s.Queues, q.describe())
			}
		}
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, v := range b.vhosts {
		if query.Covers(v.name) && query.Parts.Has(stats.VHosts) {
			s.VHosts = append(s.VHosts, stats.VHost{Name: v.name, Queues: len(v.queues), Exchanges: len(v.exchanges)})
		}
		if query.Covers(v.name) && query.Parts.Has(stats.Exchanges) {
			for name, x := range v.exchanges {
				s.Exchanges = append(s.Exchanges, stats.Exchange{VHost: v.name, Name: name, Policy: x.policy})
			}
		}
	}
	return s
}

func (q *Queue) describe() stats.Queue {
	d, policies := q.definition, q.settings.Load().policies
	return stats.Queue{
		VHost: d.VHost, Name: d.Name, Type: d.Type, Node: d.Node, Durable: d.Durable, AutoDelete: d.AutoDelete, Exclusive: d.Owner != "",
		Arguments: stats.Table{Table: d.Arguments}, EffectivePolicy: stats.Table{Table: policies.merged},
		Policy: policies.own, OperatorPolicy: policies.operator,
	}
}

// Report implements stats.Reporter.
func (b *Broker) Report(query stats.Query, report *stats.Report) {
	if query.Parts.Has(stats.Nodes) {
		b.reportNode(&report.Node)
	}
	if query.Parts.Has(stats.Queues | stats.VHosts) {
		b.reportQueues(query, report)
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if query.VHost == "" && query.Parts.Has(stats.VHosts) {
		report.VHost("").Add(&b.departed)
	}
	for _, v := range b.vhosts {
		if query.Covers(v.name) && query.Parts.Has(stats.VHosts) {
			report.VHost(v.name).Add(v.traffic.read())
		}
		if query.Covers(v.name) && query.Parts.Has(stats.Exchanges) {
			for name, x := range v.exchanges {
				in, out := stats.Counter{Count: x.publishedIn.Load()}, stats.Counter{Count: x.publishedOut.Load()}
				report.Exchanges = append(report.Exchanges, stats.Exchange{VHost: v.name, Name: name, PublishIn: in, PublishOut: out})
			}
		}
	}
}

func (b *Broker) reportNode(n *stats.Node) {
	n.MemoryUsed, n.MemoryLimit, n.DiskFreeLimit = heapInUse(), b.options.MemoryLimit, b.options.DiskFreeLimit
	n.DiskFree, _ = b.store.FreeBytes() // It stays zero.
	alarm := b.OwnAlarm()
	n.MemoryAlarm, n.DiskAlarm = strings.Contains(alarm, "memory"), strings.Contains(alarm, "disk")
	n.Churn.QueuesDeclared.Count = b.churn.declared.Load()
	n.Churn.QueuesCreated.Count, n.Churn.QueuesDeleted.Count = b.churn.created.Load(), b.churn.deleted.Load()
}

func (b *Broker) reportQueues(query stats.Query, report *stats.Report) {
	patience, cancel := context.WithTimeout(context.Background(), glanceTime)
	defer cancel()
	select {
	case <-b.surveyed:
	case <-patience.Done():
	}
	queues := b.queuesFor(query)
	if query.Parts.Has(stats.Queues) {
		report.Queues = make([]stats.QueueShare, 0, len(queues))
	}
	for _, q := range queues {
		share := q.share(patience.Done())
		if share.Serves && query.Parts.Has(stats.VHosts) {
			report.VHost(q.vhost).Depth.Add(share.Depth)
		}
		known := share.Serves || share.Ready > 0 || share.Messages != stats.Messages{} || share.Exits != stats.Exits{}
		if known && query.Parts.Has(stats.Queues) && query.CoversQueue(q.vhost, q.name) {
			report.Queues = append(report.Queues, share)
		}
	}
}

func (q *Queue) share(giveUp <-chan struct{}) stats.QueueShare {
	share := stats.QueueShare{Key: stats.Key{VHost: q.vhost, Name: q.name}, Messages: q.tally.Read(), Exits: q.exits.Read()}
	if slot := q.local.Load(); slot != nil {
		g := slot.Current().Report(giveUp)
		share.Serves, share.IdleSince = g.Serves, g.IdleSince
		share.Depth = stats.Depth{
			Ready: g.Ready, Unacked: g.Unacked, Retrying: g.Retrying, Forwarding: g.Forwarding, Consumers: g.Consumers,
			ReadyBytes: g.ReadyBytes, UnackedBytes: g.UnackedBytes, ForwardingBytes: g.ForwardingBytes,
		}
	}
	if q.owner != nil {
		if client, named := q.owner.client.(NamedClient); named {
			share.Owner = client.Name()
		}
	}
	return share
}
