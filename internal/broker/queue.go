package broker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Queue is a declared queue as this node knows it, wherever its messages are. The
// delayed messages of an exchange have one too. A front end gets it with a delivery.
type Queue struct {
	resource resource
	vhost    *vhost
	// Either definition is set, or else delaying is the exchange whose messages it holds.
	definition *meta.Queue
	delaying   *meta.Exchange
	log        segment.LogID
	// durable says that it outlives a restart.
	durable bool
	// serial is unique in this process.
	serial uint64
	// owner is the session on this node that has it exclusively, if one does.
	owner *Session

	handle QueueHandle
	// bodies is the node's, where the large bodies of its messages get their files.
	bodies *body.Store
	// proxy is the handle again, if it is durable.
	proxy LeaderProxy
	// copy is this node's, if it has one.
	copy atomic.Pointer[localCopy]
	// holders are the nodes that have one. The tables' lock guards it.
	holders  []string
	settings atomic.Pointer[policy.Settings]

	declaration declaration
	expiry      expiryTimer
	counts      queueCounts
}

// Name is the queue's own.
func (q *Queue) Name() string { return q.resource.name }

// kind is Volatile for a nil queue.
func (q *Queue) kind() stats.QueueType {
	switch {
	case q == nil:
		return stats.Volatile
	case q.holdsDelayed():
		return stats.Classic
	}
	return stats.TypeNamed(q.definition.Type)
}

// IsLocal reports whether this node serves it.
func (q *Queue) IsLocal() bool {
	c := q.copy.Load()
	return c != nil && c.current().LeaderEpoch() != 0
}

// deduplicates is for the queue of an exchange, which otherwise delays.
func (q *Queue) deduplicates() bool { return q.delaying.Type == routing.Deduplicating }

// ConsumerTimeout is how long a delivery from the queue may stay unacked, or zero.
func (q *Queue) ConsumerTimeout() time.Duration { return q.settings.Load().ConsumerTimeout }

// HasSingleActiveConsumer reports whether it serves one consumer at a time.
func (q *Queue) HasSingleActiveConsumer() bool { return q.settings.Load().Queue.SingleActiveConsumer }

// LimitsRetries reports whether a user has asked for a back-off or a delivery limit.
func (q *Queue) LimitsRetries() bool {
	config := &q.settings.Load().Queue
	return config.Backoff.IsSet() || config.DeliveryLimit.Set && !config.DefaultLimit
}

// Removed closes once the queue has been deleted.
func (q *Queue) Removed() <-chan struct{} { return q.declaration.removed }

// IsStream reports whether it is a stream, whose deliveries have their offsets for IDs.
func (q *Queue) IsStream() bool { return !q.holdsDelayed() && q.definition.Type == policy.Stream }

// refuseForStream is for an operation that takes messages out of a queue.
func (q *Queue) refuseForStream(operation string) error {
	if q.IsStream() {
		return Errorf(Unsupported, "%s not supported by stream queues %s", operation, q.resource)
	}
	return nil
}

// CommitSettlements returns once the settlements of deliveries from the queue will survive a crash.
func (q *Queue) CommitSettlements(held []queue.Held) error {
	if !q.durable || q.IsStream() {
		return nil
	}
	err := q.handle.Commit(held)
	if errors.Is(err, queue.ErrDeleted) {
		return q.declaration.awaitRemoved()
	}
	return err
}

func (q *Queue) holdsDelayed() bool { return q.delaying != nil }

// entity is what declares its log.
func (q *Queue) entity() meta.Entity {
	if q.holdsDelayed() {
		return q.delaying
	}
	return q.definition
}

// isGone reports whether an error from its handle means that its messages are no
// more, though it is still declared: it has been shut, or went with its node.
func (q *Queue) isGone(err error) bool {
	return errors.Is(err, queue.ErrDeleted) || (errors.Is(err, ErrNodeDown) && !q.durable)
}

// renew restarts the time after which the queue is deleted for want of use, if this node has a copy.
func (q *Queue) renew() {
	if expires := q.settings.Load().Expires; expires > 0 && q.copy.Load() != nil {
		q.expiry.renew(expires)
	}
}

// logDeclaration is a queue as its log sees it, and implements msglog.Declaration.
type logDeclaration struct{ queue *Queue }

func (d logDeclaration) Label() string      { return d.queue.resource.String() }
func (d logDeclaration) Descriptor() []byte { return meta.Encode(d.queue.entity()) }

// deletionPatience is how long a confirm waits for the deletion of its queue to become durable.
const deletionPatience = 10 * time.Second

var errDeletionPending = errors.New("the queue is being deleted, and that is not durable yet")

// declaration says whether a crash could undo a queue's declaration or its deletion. A confirm waits until it could not.
type declaration struct {
	metadata *metadata
	life     *lifetime
	durable  bool
	synced   atomic.Bool
	// removed closes once the metadata no longer has the queue.
	removed chan struct{}
}

func (d *declaration) init(m *metadata, life *lifetime, durable bool) {
	d.metadata, d.life, d.durable = m, life, durable
	d.synced.Store(!durable)
	d.removed = make(chan struct{})
}

// awaitSynced returns once a durable queue is certain to be there after a crash.
func (d *declaration) awaitSynced() error {
	if d.synced.Load() {
		return nil
	}
	if err := d.metadata.awaitDurable(); err != nil {
		return err
	}
	d.synced.Store(true)
	return nil
}

func (d *declaration) isRemoved() bool {
	select {
	case <-d.removed:
		return true
	default:
		return false
	}
}

// awaitRemoved returns once a queue that has been shut cannot come back.
func (d *declaration) awaitRemoved() error {
	if !d.durable {
		return nil
	}
	select {
	case <-d.removed:
		return d.metadata.awaitRemovals()
	case <-d.life.running.Done():
		return errDeletionPending
	case <-time.After(deletionPatience):
		return errDeletionPending
	}
}
