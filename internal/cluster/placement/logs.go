// Package placement puts the metadata's record of where each durable log is into effect on one node.
//
// For each durable queue and delaying exchange it has a [Log], which runs this node's replica if
// the node holds a copy, tells that replica where the copies should be, and gives clients a
// proxy.Queue that follows the leader.
//
// Lock order: the metadata's lock, Log.mu, and then Logs.mu or the replication.Manager's.
package placement

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/proxy"
	"github.com/warrenmq/warren/internal/cluster/remote"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// Metadata is the cluster's, as this node has it.
type Metadata interface {
	Members() []*meta.Node
	// Fresh reports whether this node is sure to know every change that has been answered.
	Fresh() bool
	// Propose returns once every node in contact has applied the changes.
	Propose(changes []meta.Change, look func()) error
	// HasLeft reports whether this node is no longer a member.
	HasLeft() bool
}

// Options configure Logs.
type Options struct {
	Metadata Metadata
	Peers    *mesh.Peers
	Links    *remote.Links
	// Replication lacks the fields that Open fills in: Network, LocalEpoch and OnLeaderChange.
	Replication replication.Options
	// Running and Patience are those of proxy.Options.
	Running  context.Context
	Patience time.Duration
}

// Logs is the cluster's durable logs, as one node knows them. It is safe for concurrent use.
type Logs struct {
	// Replicas runs this node's copies.
	Replicas *replication.Manager
	metadata Metadata
	peers    *mesh.Peers
	leaders  *leaders
	proxies  proxy.Options

	mu   sync.RWMutex
	byID map[segment.LogID]*Log
}

// Open opens the votes of the node's replicas. Closing Replicas ends them.
func Open(options Options) (ls *Logs, err error) {
	ls = &Logs{metadata: options.Metadata, peers: options.Peers, byID: map[segment.LogID]*Log{}}
	options.Replication.Network = options.Peers
	options.Replication.LocalEpoch = func(id segment.LogID) uint64 {
		if l := ls.Get(id); l != nil {
			return l.localEpoch()
		}
		return 0
	}
	options.Replication.OnLeaderChange = func(id segment.LogID) {
		if l := ls.Get(id); l != nil {
			l.LeaderChanged()
		}
	}
	if ls.Replicas, err = replication.NewManager(options.Replication); err != nil {
		return nil, err
	}
	ls.leaders = &leaders{replicas: ls.Replicas, peers: options.Peers, links: options.Links, metadata: options.Metadata}
	ls.proxies = proxy.Options{Cluster: ls.leaders, Running: options.Running, Patience: options.Patience}
	return ls, nil
}

// Serve lets clients be routed to this node's own copies.
func (ls *Logs) Serve(b *broker.Broker) { ls.leaders.local.Store(b) }

// New returns a log that is listed from its first Update. OnLeaderReady is called when this node begins to serve it.
func (ls *Logs) New(id segment.LogID, label string, onLeaderReady func()) *Log {
	return &Log{Queue: proxy.New(&ls.proxies, id), logs: ls, id: id, label: label, onLeaderReady: onLeaderReady}
}

// Get returns nil for a log that is not declared.
func (ls *Logs) Get(id segment.LogID) *Log {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.byID[id]
}

// All returns the logs in no order.
func (ls *Logs) All() []*Log {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return slices.Collect(maps.Values(ls.byID))
}

func (ls *Logs) add(l *Log) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.byID[l.id] = l
}

func (ls *Logs) remove(l *Log) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.byID, l.id)
}

// NodesChanged says that the contact with some node has changed, or the cluster's members have.
func (ls *Logs) NodesChanged() {
	ls.Replicas.NodesChanged()
	for _, l := range ls.All() {
		l.NodesChanged()
	}
}

// leaders finds and reaches the leaders of logs. It implements proxy.Cluster.
type leaders struct {
	replicas *replication.Manager
	peers    *mesh.Peers
	links    *remote.Links
	metadata Metadata
	local    atomic.Pointer[broker.Broker]
}

func (ls *leaders) FindLeader(ctx context.Context, log segment.LogID, holders []string) proxy.Leader {
	node, status := ls.replicas.FindLeader(ctx, log, holders)
	return proxy.Leader{Node: node, Term: status.Term, Epoch: status.LeaderEpoch}
}

func (ls *leaders) Connect(log segment.LogID, leader proxy.Leader) (broker.QueueHandle, proxy.Link) {
	if leader.Node != ls.peers.Self() {
		client := ls.links.Client(leader.Node)
		if client == nil {
			return nil, nil
		}
		return client.Queue(log, leader.Epoch), client
	}
	if b := ls.local.Load(); b != nil {
		if handle, epoch := b.LocalQueue(log); epoch == leader.Epoch {
			return handle, nil
		}
	}
	return nil, nil
}

func (ls *leaders) IsUp(node string) bool { return ls.peers.IsUp(node) }

func (ls *leaders) HasLeft() bool { return ls.metadata.HasLeft() }
