package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/cluster/rollback"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// DefaultTickTime is how long a node may be silent before it counts as down.
const DefaultTickTime = 5 * time.Second

// MinTickTime is the shortest that the heartbeats allow for.
const MinTickTime = 200 * time.Millisecond

// handOverTime bounds how long a node that stops spends passing its queues' leaderships on.
const handOverTime = 5 * time.Second

// Options configure a node.
type Options struct {
	// Name is unique in the cluster.
	Name string
	// Listener is the cluster port, and Address how other nodes reach it.
	Listener net.Listener
	Address  string
	// Join lists the nodes to form a cluster with, or to join. With none, a new node founds its own.
	Join []string
	// Resolver finds the addresses of Join's hosts. It is the system's by default.
	Resolver Resolver
	// FoundingSize is the fewest nodes that must have answered before one of them founds a cluster.
	FoundingSize int
	Cookie       *mesh.Cookie
	// RAM is the type that a new node joins as. SetType changes it later.
	RAM bool
	// PauseMinority disconnects clients while a majority of disc nodes is out of reach.
	PauseMinority bool
	// PauseIfAllDown, unless it is empty, does so while all the members with these names are.
	PauseIfAllDown []string
	// IgnorePartitions has a node that may be behind confirm by the bindings that it knows.
	IgnorePartitions bool
	// Zone names the nodes that may fail together. A queue's replicas spread over zones.
	Zone string
	// SyncRate bounds the bytes per second that the node fetches to catch up, unless it is zero.
	SyncRate int64
	TickTime time.Duration
	Logger   *slog.Logger
}

// Node is this process's part in a cluster. It implements broker.Cluster by passing each call
// to the part that has the job. Until Join has returned, only CommitsDurably, Done, Err and Close may be called.
type Node struct {
	options Options
	env     *env
	// starting ends the wait for a cluster.
	starting context.Context
	greeter  *greeter
	broker   atomic.Pointer[broker.Broker]
	// Join sets these, as far as it gets.
	logs  *msglog.Store
	store *consensus.Store
	ages  *rollback.Detector
	parts *parts
}

// New returns a node for broker.Options. Ending ctx ends its wait for a cluster at boot.
func New(ctx context.Context, options Options) *Node {
	e := newEnv(max(cmp.Or(options.TickTime, DefaultTickTime), MinTickTime), cmp.Or(options.Logger, slog.New(slog.DiscardHandler)))
	g := &greeter{env: e, cookie: options.Cookie, resolver: cmp.Or[Resolver](options.Resolver, net.DefaultResolver)}
	g.own = greeting{Name: options.Name, Boot: segment.NewLogID().String(), Address: options.Address, Zone: options.Zone, MaxLevel: meta.MaxFeatureLevel}
	return &Node{options: options, env: e, starting: ctx, greeter: g}
}

// Join implements broker.Cluster.
func (n *Node) Join(logs *msglog.Store, state *meta.Store, recovery statelog.Recovery, seed func() error) error {
	n.logs = logs
	disk := logs.Disk()
	hasData, err := holdsData(disk, state)
	if err != nil {
		return err
	}
	store, logRecovery, err := consensus.OpenStore(disk)
	if err != nil {
		return err
	}
	n.store = store
	f := &formation{env: n.env, options: &n.options, starting: n.starting, greeter: n.greeter, store: store, meta: state, hasData: hasData}
	if err = f.settleIdentity(logRecovery.Lost, recovery.Lost); err != nil {
		return err
	}
	logs.ReportRecovery("the cluster's log", logRecovery.Recovery, !logRecovery.Lost)
	if len(logRecovery.Damage) > 0 && !logRecovery.Lost {
		if err = store.Rewrite(func(*consensus.State) {}); err != nil {
			return err
		}
	}
	f.introduce()
	if n.ages, err = rollback.Open(disk); err != nil {
		return err
	}
	n.env.background.Go(func() { n.ages.Run(n.env.running) })
	if n.parts, err = assemble(n, state); err != nil {
		return err
	}
	votes := n.parts.logs.Replicas.VoteRecovery()
	logs.ReportRecovery("the replicas' votes", votes.Recovery, !votes.Lost)
	// Nodes that form a cluster together have to answer each other meanwhile.
	n.env.background.Go(func() { n.parts.connector.accept(n.options.Listener) })
	if err = f.run(seed); err != nil {
		return err
	}
	n.parts.metadata.begin(store.Identity().RAM, n.parts.proposer.afterProposal)
	f.introduce()
	if err = n.parts.start(n.env, n.options.Join); err != nil {
		return err
	}
	return n.awaitMembership()
}

// awaitMembership holds the boot until the node has metadata to serve by, and
// a little longer for it to be current, which it cannot be without a majority.
func (n *Node) awaitMembership() error {
	e, p := n.env, n.parts
	self := p.metadata.self
	bootEnded := func() error { return cmp.Or(n.Err(), n.starting.Err()) }
	var warnings logLimiter
	for !e.await(e.tick, func() bool { return p.metadata.member(self) != nil || bootEnded() != nil }) {
		if warnings.allow("") {
			e.logger.Warn("waiting for the metadata, which needs a majority of disc nodes")
		}
	}
	e.await(2*e.pace(), func() bool { return !p.quorum.inMinority() || bootEnded() != nil })
	e.await(e.tick, func() bool {
		votesAsItShould := p.group.Configuration().IsVoter(self) != n.store.Identity().RAM
		return p.leases.fresh() && votesAsItShould || p.quorum.inMinority() || bootEnded() != nil
	})
	return bootEnded()
}

// Serve implements broker.Cluster.
func (n *Node) Serve(b *broker.Broker) {
	n.broker.Store(b)
	n.parts.logs.Serve(b)
	n.parts.remote.Serve(b)
}

// Done closes when the node can no longer be a member. It should then stop.
func (n *Node) Done() <-chan struct{} { return n.env.member.Done() }

// Err says why Done has closed: ErrRemoved, or that the cluster has something which this version does not support.
func (n *Node) Err() error { return context.Cause(n.env.member) }

// Close implements broker.Cluster.
func (n *Node) Close() error {
	var failures error
	if n.parts != nil {
		failures = n.parts.close(n.env)
	}
	n.env.stop()
	_ = n.options.Listener.Close() // It fails only if it is closed already.
	n.env.background.Wait()
	if n.ages != nil {
		failures = errors.Join(failures, n.ages.Close())
	}
	if n.store != nil {
		failures = errors.Join(failures, n.store.Close())
	}
	if failures != nil {
		return fmt.Errorf("closing the cluster's logs: %w", failures)
	}
	return nil
}

// Admin shows and changes the members.
func (n *Node) Admin() *Admin { return n.parts.admin }

// ReplicaAdmin shows and changes the replicas.
func (n *Node) ReplicaAdmin() *ReplicaAdmin { return n.parts.admin.replicas }

// Observer is the cluster's part in the statistics.
func (n *Node) Observer() *Observer { return n.parts.observer }

// Links places the shovels and the federation links.
func (n *Node) Links() *Links { return n.parts.links }

// Self implements broker.Cluster.
func (n *Node) Self() broker.Incarnation {
	self := n.greeter.self()
	return broker.Incarnation{Node: self.ID, Boot: self.Boot}
}

// Peers implements broker.Cluster.
func (n *Node) Peers() (all []broker.Incarnation) {
	for _, link := range n.parts.peers.Links() {
		if n.parts.metadata.member(link.ID) != nil {
			all = append(all, broker.Incarnation{Node: link.ID, Boot: link.Boot})
		}
	}
	return all
}

// Commit implements broker.Cluster.
func (n *Node) Commit(changes []meta.Change, look func()) error {
	store := n.parts.metadata.store
	store.Unlock()
	defer store.Lock()
	return n.parts.proposer.propose(changes, look)
}

// CommitsDurably implements broker.Cluster: Raft applies only what a majority has synced.
func (*Node) CommitsDurably() bool { return true }

// AwaitApplied implements broker.Cluster.
func (n *Node) AwaitApplied() { n.parts.proposer.settle() }

// IsCurrent implements broker.Cluster.
func (n *Node) IsCurrent() bool { return n.parts.leases.fresh() }

// Certainty implements broker.Cluster.
func (n *Node) Certainty() broker.Certainty {
	if n.parts.leases.fresh() {
		return broker.Current
	}
	return n.parts.quorum.certainty(n.store)
}

// HoldTime implements broker.Cluster.
func (n *Node) HoldTime() time.Duration { return n.env.holdTime() }

// Paused implements broker.Cluster.
func (n *Node) Paused() bool { return n.parts.quorum.paused() }

// Alarm implements broker.Cluster.
func (n *Node) Alarm() string { return n.parts.table.alarm() }

// RemoteQueue implements broker.Cluster.
func (n *Node) RemoteQueue(q *meta.Queue) broker.QueueHandle {
	return n.parts.remote.Queue(q.Node, q.Log)
}

// NewLeaderProxy implements broker.Cluster.
func (n *Node) NewLeaderProxy(log segment.LogID, label string, onLeaderReady func()) broker.LeaderProxy {
	return n.parts.logs.New(log, label, onLeaderReady)
}

// ForgetLog implements broker.Cluster.
func (n *Node) ForgetLog(log segment.LogID) { n.parts.logs.Replicas.Forget(log) }

// Reply implements broker.Cluster.
func (n *Node) Reply(node, vhost, name string, m *message.Message) bool {
	return n.parts.remote.Client(node).Reply(vhost, name, m)
}

// Listening implements broker.Cluster.
func (n *Node) Listening(node, vhost, name string) bool {
	return n.parts.remote.Client(node).Listening(vhost, name)
}

var usageCall = mesh.Procedure[usageQuery, broker.Usage]{Name: "cluster.usage", Lane: mesh.Control}

// usageQuery asks what a node's clients count against limits.
type usageQuery struct{ VHost, User string }

// Usage implements broker.Cluster.
func (n *Node) Usage(vhost, user string) (total broker.Usage) {
	ctx, cancel := context.WithTimeout(n.env.running, n.env.tick)
	defer cancel()
	for _, usage := range askAll(ctx, n.parts.peers, usageCall, usageQuery{vhost, user}) {
		total.VHostConnections += usage.VHostConnections
		total.UserConnections += usage.UserConnections
		total.UserChannels += usage.UserChannels
	}
	return total
}

func (n *Node) ownUsage(_ string, query usageQuery) (usage broker.Usage, err error) {
	if b := n.broker.Load(); b != nil {
		usage = b.Usage(query.VHost, query.User)
	}
	return usage, nil
}
