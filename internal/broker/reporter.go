package broker

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

// reportPatience bounds how long one report waits for queues that are busy with the disk, the boot or a change of policy.
const reportPatience = 500 * time.Millisecond

// Reporter gives the node's figures, and implements stats.Reporter and stats.Catalog.
// It does without the metadata's lock, which may be held across a write.
type Reporter struct {
	tables     *tables
	disk       *segment.Store
	logs       *msglog.Store
	alarms     *alarms
	reconciler *reconciler
	copies     *localCopies
	audit      *stats.AuditTrail
	// surveyed closes once the queues found at boot know their depth.
	surveyed chan struct{}
}

// Damage returns what has been found damaged or lost since the node started.
func (r *Reporter) Damage() []msglog.Damage { return r.logs.Damage() }

// Cuts returns the unfinished writes that the node has cut from its logs since it started.
func (r *Reporter) Cuts() []msglog.Cut { return r.logs.Cuts() }

// SyncTimes is how long the node's syncs have taken.
func (r *Reporter) SyncTimes() segment.SyncTimes { return r.disk.SyncTimes() }

// Upkeep is the work of the node's pager, compaction and checks.
func (r *Reporter) Upkeep() msglog.Upkeep { return r.logs.Upkeep() }

// queuesFor returns the queues that a query covers, and those that its virtual hosts' sums need.
func (r *Reporter) queuesFor(query stats.Query) (queues []*Queue) {
	r.tables.mu.RLock()
	defer r.tables.mu.RUnlock()
	for _, v := range r.tables.vhosts {
		switch {
		case !query.Covers(v.name):
		case query.Queue == "" || query.Parts.Has(stats.VHosts):
			queues = slices.AppendSeq(queues, maps.Values(v.queues))
		case v.queues[query.Queue] != nil:
			queues = append(queues, v.queues[query.Queue])
		}
	}
	return queues
}

// Declared implements stats.Catalog.
func (r *Reporter) Declared(query stats.Query) *stats.Snapshot {
	s := new(stats.Snapshot)
	if query.Parts.Has(stats.Queues) {
		queues := r.queuesFor(query)
		s.Queues = make([]stats.Queue, 0, len(queues))
		for _, q := range queues {
			if query.CoversQueue(q.vhost.name, q.Name()) {
				s.Queues = append(s.Queues, describeQueue(q))
			}
		}
	}
	r.tables.mu.RLock()
	defer r.tables.mu.RUnlock()
	for _, v := range r.tables.vhosts {
		if !query.Covers(v.name) {
			continue
		}
		if query.Parts.Has(stats.VHosts) {
			s.VHosts = append(s.VHosts, stats.VHost{Name: v.name, Queues: len(v.queues), Exchanges: len(v.exchanges)})
		}
		if query.Parts.Has(stats.Exchanges) {
			for name, x := range v.exchanges {
				s.Exchanges = append(s.Exchanges, stats.Exchange{VHost: v.name, Name: name, Policy: x.policyName})
			}
		}
	}
	return s
}

func describeQueue(q *Queue) stats.Queue {
	d, policies := q.definition, q.settings.Load().Policies
	return stats.Queue{
		VHost: d.VHost, Name: d.Name, Node: d.Node,
		Declaration: stats.Declaration{
			Type: d.Type, Durable: d.Durable, AutoDelete: d.AutoDelete, Exclusive: d.Owner != "",
			Arguments: stats.Table{Table: d.Arguments},
		},
		Policies: stats.Policies{
			Name: policies.Name, OperatorName: policies.OperatorName,
			Definition: stats.Table{Table: policies.Definition},
		},
	}
}

// Report implements stats.Reporter.
func (r *Reporter) Report(query stats.Query, report *stats.Report) {
	if query.Parts.Has(stats.Nodes) {
		r.reportNode(&report.Node)
	}
	if query.Parts.Has(stats.Queues | stats.VHosts) {
		r.reportQueues(query, report)
	}
	if query.Parts.Has(stats.Audit) {
		report.Audit = r.audit.Recent()
	}
	t := r.tables
	if query.Local && query.Parts.Has(stats.Flows) {
		report.Traffic = t.traffic.read()
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if query.VHost == "" && query.Parts.Has(stats.VHosts) {
		deleted := report.VHost("")
		deleted.Add(&t.deletedTraffic)
		deleted.Add(&stats.VHost{Exits: t.lateExits.Read()})
	}
	for _, v := range t.vhosts {
		if !query.Covers(v.name) {
			continue
		}
		if query.Parts.Has(stats.VHosts) {
			report.VHost(v.name).Add(v.traffic.read())
		}
		if query.Parts.Has(stats.Exchanges) {
			for name, x := range v.exchanges {
				counts, copies := x.events.Read(), stats.Counter{Count: x.copies.Load()}
				report.Exchanges = append(report.Exchanges, stats.Exchange{VHost: v.name, Name: name, PublishIn: counts[stats.Publish], PublishOut: copies, Messages: counts})
			}
		}
	}
}

func (r *Reporter) reportNode(n *stats.Node) {
	n.MemoryUsed, n.MemoryLimit = heapInUse(), r.alarms.memoryLimit
	n.DiskFreeLimit = r.alarms.diskFreeLimit
	n.DiskFree, _ = r.disk.FreeBytes() // If it cannot be read, it stays zero.
	alarm := *r.alarms.own.Load()
	n.Drained = r.alarms.life.drained.Load()
	n.MemoryAlarm, n.DiskAlarm = strings.Contains(alarm, "memory"), strings.Contains(alarm, "disk")
	n.Overtaken, n.Damage = r.copies.overtaken.Load(), len(r.Damage())
	churn := &r.tables.churn
	n.Churn.QueuesDeclared.Count = churn.declared.Load()
	n.Churn.QueuesCreated.Count = churn.created.Load()
	n.Churn.QueuesDeleted.Count = churn.deleted.Load()
}

func (r *Reporter) reportQueues(query stats.Query, report *stats.Report) {
	patience, cancel := context.WithTimeout(context.Background(), reportPatience)
	defer cancel()
	r.reconciler.awaitIdle(reportPatience)
	select {
	case <-r.surveyed:
	case <-patience.Done():
	}
	queues := r.queuesFor(query)
	if query.Parts.Has(stats.Queues) {
		report.Queues = make([]stats.QueueShare, 0, len(queues))
	}
	var reported []*Queue
	for _, q := range queues {
		share, readers := shareOf(q, patience.Done())
		if share.Serves && query.Parts.Has(stats.VHosts) {
			report.VHost(q.vhost.name).Depth.Add(share.Depth)
		}
		known := share.Serves || share.Messages != stats.Messages{} || share.Exits != stats.Exits{} || share.Stream.Overtaken > 0
		if !query.Parts.Has(stats.Queues) || !query.CoversQueue(q.vhost.name, q.Name()) {
			continue
		}
		report.Readers = append(report.Readers, readers...)
		if query.Parts.Has(stats.Flows) {
			share.Flows = q.counts.flowsInto(q.Name())
		}
		if known {
			reported, report.Queues = append(reported, q), append(report.Queues, share)
		}
	}
	if query.Parts.Has(stats.Heads) {
		addHeads(reported, report.Queues)
	}
}

// addHeads leaves out those that it has no time to read. The queues come in no order, and remember their heads, so later reports catch up.
func addHeads(queues []*Queue, shares []stats.QueueShare) {
	patience, cancel := context.WithTimeout(context.Background(), reportPatience)
	defer cancel()
	for i, q := range queues {
		c, share := q.copy.Load(), &shares[i]
		if c == nil || !share.Serves || share.Total() == 0 {
			continue
		}
		if head, found := c.slot.Current().Head(patience.Done()); found {
			share.Service.HeadArrived, share.Service.HeadTimestamp = time.UnixMilli(head.Arrived), head.Timestamp
		}
	}
}

// shareOf returns what this node knows of a queue. Once giveUp has closed, a busy queue gives its last figures.
func shareOf(q *Queue, giveUp <-chan struct{}) (share stats.QueueShare, readers []stats.Reader) {
	share = stats.QueueShare{Key: stats.Key{VHost: q.vhost.name, Name: q.Name()}, Messages: q.counts.events.Read(), Exits: q.counts.exits.Read()}
	if c := q.copy.Load(); c != nil {
		own := c.slot.Current().Report(giveUp)
		share.Serves, share.IdleSince = own.Serves, own.IdleSince
		share.Service.Utilisation = own.Utilisation
		share.Depth = stats.Depth{
			Ready: own.Ready, Unacked: own.Unacked, Retrying: own.Retrying, Delayed: own.Delayed, Keys: own.Keys, Forwarding: own.Forwarding, Consumers: own.Consumers,
			ReadyBytes: own.ReadyBytes, UnackedBytes: own.UnackedBytes, ForwardingBytes: own.ForwardingBytes,
			History: own.History, HistoryBytes: own.HistoryBytes,
		}
		if c.readers != nil {
			share.Stream = stats.Stream{First: uint64(own.Offsets.First), Next: uint64(own.Offsets.Next), Segments: own.Segments}
			readers = readersOf(share.Key, c.readers.Progress(), &own)
		}
	}
	share.Stream.Overtaken = q.counts.overtaken.Load()
	if q.owner != nil {
		share.Owner = q.owner.ClientName()
	}
	return share, readers
}

// readersOf describes those that a copy of a stream serves and, on its leader, the stored positions.
func readersOf(key stats.Key, reading []stream.Progress, own *queue.Report) (readers []stats.Reader) {
	// What retention has dropped is no longer ahead of anybody.
	for _, r := range reading {
		readers = append(readers, stats.Reader{Stream: key, Name: r.Name, Offset: uint64(r.Next), Lag: min(r.Lag, own.Offsets.Len())})
	}
	for _, p := range own.Positions {
		lag := min(uint64(max(own.Offsets.Next, p.Next)-p.Next), own.Offsets.Len())
		readers = append(readers, stats.Reader{Stream: key, Name: p.Name, Offset: uint64(p.Next), Lag: lag, Stored: true})
	}
	return readers
}
