// Package cluster joins brokers into one: membership, metadata on Raft, and
// forwarding to a queue's node.
//
// The metadata is one hashicorp/raft group whose state machine is each node's
// own meta.Store, so a disc node boots and serves its queues with no majority.
// The members are entities in that state, and the leader makes Raft's
// configuration follow them (membership.go).
//
// Each pair of nodes has one link (peer.go) with five streams each way: calls,
// bulk calls, the ordered messages of queue operations (protocol.go), and the
// replicas' calls and bulk calls. A durable queue is reached through a roamingHome,
// which follows its leader.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// DefaultTickTime is how long a node may be silent before it counts as down.
const DefaultTickTime = 5 * time.Second

// MinTickTime is the shortest that Raft's timers allow for.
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
	// Zone names the nodes that may fail together. A queue's replicas spread over zones.
	Zone string
	// SyncRate bounds the bytes per second that the node fetches to catch up, unless it is zero.
	SyncRate int64
	TickTime time.Duration
	Logger   *slog.Logger
}

// Node is this process's part in a cluster. It implements broker.Cluster.
type Node struct {
	options Options
	logger  *slog.Logger
	boot    string
	started time.Time
	// starting ends the wait for a cluster, and running everything.
	starting, running context.Context
	stop              context.CancelFunc
	background        sync.WaitGroup
	removed           chan struct{}
	removedOnce       sync.Once

	meta   *meta.Store
	store  *raftStore
	group  group
	broker atomic.Pointer[broker.Broker]
	// serving closes when the broker is set.
	serving   chan struct{}
	collector atomic.Pointer[stats.Collector]

	// greeting is what this node says of itself, and members what its metadata says of all.
	greeting atomic.Pointer[greeting]
	members  atomic.Pointer[[]*meta.Node]
	// moved has where the join list last found the members, by ID.
	moved    atomic.Pointer[map[string]string]
	applied  atomic.Uint64
	progress wake.Signal
	// changed is the last applied index that changed anything, and settled one that all in contact are known to have.
	changed, settled atomic.Uint64

	replicas *replication.Manager
	mux      mesh.Mux
	roaming  roamingHomes
	// nodesChanged has a token when some node's contact, or the list of members, has changed.
	nodesChanged chan struct{}
	contacts     atomic.Uint64
	offered      atomic.Pointer[[]string]
	peers        peers
	leases       leases

	proposals proposals
	requests  requests

	// leading says that this node leads, and has applied all that earlier leaders committed.
	leading atomic.Bool
	// membership orders the leader's changes to it, and retyping this node's changes of type.
	membership, retyping sync.Mutex
	// answeredUntil is half a tick after the last ping that was answered, as a time since started.
	answeredUntil atomic.Int64
	lease         atomic.Pointer[lease]
}

// New returns a node for broker.Options. Ending ctx ends its wait for a cluster at boot.
func New(ctx context.Context, options Options) *Node {
	options.TickTime = max(cmp.Or(options.TickTime, DefaultTickTime), MinTickTime)
	options.Resolver = cmp.Or[Resolver](options.Resolver, net.DefaultResolver)
	n := &Node{
		options: options, logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), boot: segment.NewLogID().String(),
		started: time.Now(), starting: ctx, removed: make(chan struct{}), serving: make(chan struct{}),
		nodesChanged: make(chan struct{}, 1),
	}
	n.running, n.stop = context.WithCancel(context.Background())
	n.members.Store(new([]*meta.Node))
	n.peers.links, n.peers.dialling, n.peers.lost = map[string]*peer{}, map[string]bool{}, map[string]loss{}
	n.leases.until = map[string]time.Time{}
	return n
}

// pace is how often nodes ping, redial and retry.
func (n *Node) pace() time.Duration { return min(n.options.TickTime/10, 200*time.Millisecond) }

func (n *Node) clock() int64 { return int64(time.Since(n.started)) }

func (n *Node) id() string { return n.greeting.Load().ID }

// pause waits for a time or a signal, and reports whether the node is still running.
func (n *Node) pause(d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-n.running.Done():
		return false
	case <-wake:
	case <-timer.C:
	}
	return true
}

// await waits until a condition on the node's progress holds, and reports whether it did in time.
func (n *Node) await(timeout time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(timeout); ; {
		changed := n.progress.Next()
		if holds() {
			return true
		} else if left := time.Until(deadline); left <= 0 || !n.pause(min(left, n.pace()), changed) {
			return false
		}
	}
}

// Serve implements broker.Cluster.
func (n *Node) Serve(b *broker.Broker) {
	n.broker.Store(b)
	close(n.serving)
}

// ErrRemoved is why a node that the cluster has removed does not serve.
var ErrRemoved = errors.New("this node has been removed from its cluster: empty its data directory to join again, " +
	"or run warren cluster recover on it to serve alone")

// Removed closes when the node learns that it is no longer a member. It should then stop.
func (n *Node) Removed() <-chan struct{} { return n.removed }

func (n *Node) isRemoved() bool {
	select {
	case <-n.removed:
		return true
	default:
		return false
	}
}

func (n *Node) noteRemoved() { n.removedOnce.Do(func() { close(n.removed) }) }

// Close implements broker.Cluster.
func (n *Node) Close() error {
	if n.replicas != nil {
		ctx, cancel := context.WithTimeout(n.running, handOverTime)
		n.replicas.HandOver(ctx)
		cancel()
	}
	// A leader that has removed itself must also leave Raft's configuration, or the rest may lack a majority.
	n.membership.Lock()
	n.handOver()
	n.stop()
	n.membership.Unlock()
	_ = n.options.Listener.Close() // It fails only if it is closed already.
	n.group.close()
	var failures error
	if n.replicas != nil {
		failures = n.replicas.Close()
	}
	if n.background.Wait(); n.store != nil {
		failures = errors.Join(failures, n.store.Close())
	}
	if failures != nil {
		return fmt.Errorf("closing the cluster's logs: %w", failures)
	}
	return nil
}

// Self implements broker.Cluster.
func (n *Node) Self() broker.Incarnation { return broker.Incarnation{Node: n.id(), Boot: n.boot} }

// Peers implements broker.Cluster.
func (n *Node) Peers() (all []broker.Incarnation) {
	for _, p := range n.peers.all() {
		if n.member(p.ID) != nil {
			all = append(all, broker.Incarnation{Node: p.ID, Boot: p.Boot})
		}
	}
	return all
}

func (n *Node) member(id string) *meta.Node {
	for _, member := range *n.members.Load() {
		if member.ID == id {
			return member
		}
	}
	return nil
}

// discNodes counts the disc nodes, and those of them that are in reach, this one
// included. One that is still joining has no vote, and does not count.
func (n *Node) discNodes() (total, reachable int) {
	voters := n.voters()
	for _, member := range *n.members.Load() {
		if !member.RAM && (voters[member.ID] || len(voters) == 0) {
			if total++; member.ID == n.id() || n.peers.get(member.ID) != nil {
				reachable++
			}
		}
	}
	return total, reachable
}

func (n *Node) inMinority() bool {
	total, reachable := n.discNodes()
	return 2*reachable <= total
}

// Alarm implements broker.Cluster.
func (n *Node) Alarm() (alarm string) {
	for _, p := range n.peers.all() {
		alarm = max(alarm, p.heard.Load().Alarm)
	}
	return alarm
}

// Usage implements broker.Cluster.
func (n *Node) Usage(vhost, user string) (total broker.Usage) {
	for _, p := range n.peers.all() {
		if usage, err := call[broker.Usage](p, "Usage", &UsageQuery{vhost, user}, n.options.TickTime); err == nil {
			total.VHostConnections += usage.VHostConnections
			total.UserConnections += usage.UserConnections
			total.UserChannels += usage.UserChannels
		}
	}
	return total
}
