package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

var (
	// ErrNodeDown reports that the node which has a queue cannot be reached.
	ErrNodeDown = errors.New("the queue's node is down")
	// ErrNoMajority reports that the metadata cannot be changed from this node now.
	ErrNoMajority = errors.New("changing the metadata needs a majority of the cluster's disc nodes")
)

// Cluster is the nodes that share the metadata, as one of their brokers sees them.
// Only Join, Close, Commit, AwaitApplied, Listening and Usage wait.
type Cluster interface {
	// Join makes the node a member, and from then on applies the others' changes to
	// the store. If this node is to found the cluster, it calls seed first.
	Join(logs *msglog.Store, store *meta.Store, recovery statelog.Recovery, seed func() error) error
	// Serve lets the other nodes use this broker's queues.
	Serve(b *Broker)
	Close() error

	// Self is this node, and Peers the others that are in contact.
	Self() Incarnation
	Peers() []Incarnation
	// Paused reports whether this node is to serve no client.
	Paused() bool
	// Alarm is another node's, if any has one.
	Alarm() string
	// Usage adds up the other nodes' counts.
	Usage(vhost, user string) Usage

	// Commit returns once every node in contact has applied the changes, which it does
	// once at most. It calls look, if that is set, with the state that they left. With no changes,
	// it only shows that this node is current and could make some. The caller holds the metadata's
	// lock. That is released while other nodes are waited for, so their changes may come first.
	Commit(changes []meta.Change, look func()) error
	// CommitsDurably reports whether a change is durable before it is applied. If not, the broker syncs it afterwards.
	CommitsDurably() bool
	// AwaitApplied returns once every node in contact has applied what this one has.
	AwaitApplied()
	// IsCurrent reports whether this node is sure to know every change that has been answered.
	IsCurrent() bool
	// Certainty says how far it can rely on its bindings now, and HoldTime how long a confirm may wait while it is Unsure.
	Certainty() Certainty
	HoldTime() time.Duration

	// RemoteQueue returns the handle of another node's queue that is not durable.
	RemoteQueue(q *meta.Queue) QueueHandle
	// NewLeaderProxy returns that of a durable log. It calls onLeaderReady each time that this node begins to serve the log.
	NewLeaderProxy(log segment.LogID, label string, onLeaderReady func()) LeaderProxy
	// ForgetLog says that this node's copy of a log is being deleted.
	ForgetLog(log segment.LogID)
	// Reply passes on a direct reply to another node, and Listening asks whether it would have a taker there.
	Reply(node, vhost, address string, m *message.Message) bool
	Listening(node, vhost, address string) bool
}

// QueueHandle is a queue's messages, on this node or another. Its methods are those of
// queue.Queue, with the queue's expiry and auto-deletion added. The caller holds no lock of the broker's.
type QueueHandle interface {
	Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt)
	Status() (queue.Status, error)
	Purge() (int, error)
	Get(noAck bool, deliver func(d *queue.Delivery, left int)) (bool, error)
	Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error)
	Start(c *queue.Consumer, prefetch int)
	Unsubscribe(c *queue.Consumer)
	Settle(c *queue.Consumer, held []queue.Held, outcome queue.Outcome)
	Annotate(held queue.Held, annotations []byte)
	// Commit returns once the settlements of these deliveries are durable.
	Commit(held []queue.Held) error
	Wake()
	// Inspect is an operator's call.
	Inspect(call Inspection) (Findings, error)
	// Delete returns how many messages were ready.
	Delete(ifUnused, ifEmpty bool) (int, error)
	// Reachable is false while the queue's node is down.
	Reachable() bool
}

// LeaderProxy is the handle of a durable log, which leads to whichever node serves
// that now. Update and End are called under the metadata's lock, and do not block.
type LeaderProxy interface {
	QueueHandle
	// Update is called first, and after each change.
	Update(Layout)
	// End says that the log has been deleted.
	End()
}

// Layout is where a durable log is, and where it should be.
type Layout struct {
	meta.Placement
	policy.Replication
	// Copy is this node's, if it is a holder.
	Copy *queue.Slot
}

// Incarnation is one run of a node. Both parts are empty for a node on its own.
type Incarnation struct{ Node, Boot string }

func (i Incarnation) isMember() bool { return i.Node != "" }

// isAmong reports whether the node is one of a log's holders. A node on its own holds every log.
func (i Incarnation) isAmong(holders ...string) bool {
	return !i.isMember() || slices.Contains(holders, i.Node)
}

// Usage is what the limits of a virtual host and a user count.
type Usage struct{ VHostConnections, UserConnections, UserChannels int }
