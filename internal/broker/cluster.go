package broker

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// ErrNodeDown reports that the node which has a queue cannot be reached.
var ErrNodeDown = errors.New("the queue's node is down")

// ErrNoMajority reports that the metadata cannot be changed from this node now.
var ErrNoMajority = errors.New("changing the metadata needs a majority of the cluster's disc nodes")

// Cluster is the rest of the cluster, as a broker sees it. Only Join, Propose,
// Settle and Usage wait, or take the metadata lock.
type Cluster interface {
	// Join makes the node a member, and from then on drives the metadata. If
	// this node is to found the cluster, it calls seed first.
	Join(disk *segment.Store, store *meta.Store, recovery segment.Recovery, seed func() error) error
	// Serve lets the other nodes use this broker's queues.
	Serve(b *Broker)
	Close() error

	// Self is this node, and Peers the others that are in contact.
	Self() Incarnation
	Peers() []Incarnation
	// Propose returns once every node in contact has applied the changes, which it does once at most.
	// Unless there are none, it calls look, if set, with the metadata lock and the state that they left.
	Propose(changes []meta.Change, look func()) error
	// Settle returns once what this node has applied, every node in contact has.
	Settle()
	// Fresh reports whether this node is sure to know every change that has been answered.
	Fresh() bool
	// Paused reports whether this node is to serve no client.
	Paused() bool
	// Alarm is another node's, if any has one.
	Alarm() string

	// Remote returns the messages of another node's queue that is not durable.
	Remote(q *meta.Queue) Home
	// Roam returns those of a durable log, wherever it is served. Serving is called when this node begins to.
	Roam(log segment.LogID, label string, serving func()) Roamer
	// Bury says that this node's copy of a log is being deleted.
	Bury(log segment.LogID)
	// Reply passes on a direct reply, and Listening asks whether it would have a taker.
	Reply(node, vhost, name string, m *message.Message) bool
	Listening(node, vhost, name string) bool
	// Usage adds up the other nodes' counts.
	Usage(vhost, user string) Usage
}

// Incarnation is one run of a node. Both parts are empty outside a cluster.
type Incarnation struct{ Node, Boot string }

// Usage is what limits count.
type Usage struct{ VHostConnections, UserConnections, UserChannels int }

// Usage returns this node's own counts.
func (b *Broker) Usage(vhost, user string) (usage Usage) {
	b.meta.Lock()
	defer b.meta.Unlock()
	if v := b.vhosts[vhost]; v != nil {
		usage.VHostConnections = v.connections
	}
	if u := b.users[user]; u != nil {
		usage.UserConnections, usage.UserChannels = u.connections, u.channels
	}
	return usage
}

// usageElsewhere asks the other nodes, if there is a limit to ask for. It takes the metadata lock.
func (b *Broker) usageElsewhere(vhost, user string) Usage {
	if b.cluster == nil {
		return Usage{}
	}
	b.meta.Lock()
	v, u := b.vhosts[vhost], b.users[user]
	limited := v != nil && u != nil && (v.limits.MaxConnections != nil || len(u.definition.Limits) > 0)
	b.meta.Unlock()
	if !limited {
		return Usage{}
	}
	return b.cluster.Usage(vhost, user)
}

// commit makes changes. The caller holds the metadata lock, which a cluster
// releases meanwhile, so other changes may come first.
func (b *Broker) commit(changes ...meta.Change) error { return b.commitAndLook(func() {}, changes) }

func (b *Broker) commitAndLook(look func(), changes []meta.Change) error {
	// The upgrade goes by the policies that it finds, so it comes before any change to them.
	if slices.ContainsFunc(changes, func(c meta.Change) bool { return meta.KindOf(c.Entity) == meta.KindParameter }) {
		if err := b.upgrade(); err != nil {
			return err
		}
	}
	return b.propose(look, changes)
}

func (b *Broker) propose(look func(), changes []meta.Change) error {
	if b.cluster == nil {
		if err := b.meta.Commit(changes...); err != nil {
			return err
		}
		look()
		return nil
	}
	b.meta.Unlock()
	defer b.meta.Lock()
	return b.cluster.Propose(changes, look)
}

// declare is commit for a client's request, which may have no change left to
// make. It returns once the outcome holds everywhere and, if durable, after a crash.
func (b *Broker) declare(durable bool, changes ...meta.Change) error {
	return b.declareAndLook(durable, func() {}, changes...)
}

// declareAndLook is declare for a request whose answer depends on the state that it left, which look is shown.
func (b *Broker) declareAndLook(durable bool, look func(), changes ...meta.Change) error {
	if len(changes) == 0 {
		look()
		b.settleLocked()
	} else if err := b.commitAndLook(look, changes); err != nil {
		return err
	}
	if durable && b.cluster == nil {
		return b.meta.Sync()
	}
	return nil
}

// Settle comes between reading the metadata and answering by it, so that
// a client which then asks another node is not told of an earlier state.
func (b *Broker) Settle() {
	if b.cluster != nil {
		b.cluster.Settle()
	}
}

// settleLocked is Settle for a caller that holds the metadata lock.
func (b *Broker) settleLocked() {
	if b.cluster != nil {
		b.meta.Unlock()
		defer b.meta.Lock()
		b.cluster.Settle()
	}
}

func (b *Broker) fresh() bool { return b.cluster == nil || b.cluster.Fresh() }

func errPaused() *wire.Error {
	return wire.Errorf(wire.ConnectionForced, "this node is paused, as it cannot reach a majority of the cluster's disc nodes, or any listed for pause_if_all_down")
}

// place chooses a new queue's node. The caller holds the metadata lock.
func (b *Broker) place(q *meta.Queue, v *vhost) {
	if b.cluster == nil {
		return
	}
	t := terms{arguments: q.Arguments}
	if v != nil {
		t.policy = b.policiesOf(v, q).merged
	}
	locator, set := t.text("queue-leader-locator")
	if !set {
		if locator, set = t.text("queue-master-locator"); !set {
			locator = b.options.QueueLocator
		}
	}
	chosen, peers := b.self, b.cluster.Peers()
	switch {
	case q.Owner != "" || locator == "" || locator == "client-local":
	case locator == "random":
		chosen = append(peers, b.self)[rand.IntN(len(peers)+1)]
	default:
		for _, peer := range peers {
			if b.queueCounts[peer.Node] < b.queueCounts[chosen.Node] {
				chosen = peer
			}
		}
	}
	if q.Node = chosen.Node; !q.Survives() {
		q.Boot = chosen.Boot
	}
}

// placeExchange starts a durable delaying exchange's log on this node.
func (b *Broker) placeExchange(x *meta.Exchange) {
	if _, durable := meta.DurableLog(x); durable {
		x.Node = b.self.Node
	}
}

// QueueLocators are the ways to place a queue. The last three all choose the node with the fewest.
var QueueLocators = []string{"client-local", "random", "balanced", "min-masters", "least-leaders"}

// replyNode returns the other node that a direct reply-to address is on, if any.
func (b *Broker) replyNode(name string) (string, bool) {
	node, _, found := strings.Cut(strings.TrimPrefix(name, ReplyQueue+"."), ".")
	return node, found && b.cluster != nil && node != b.self.Node
}
