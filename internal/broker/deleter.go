package broker

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
)

// expiryRetry is the pause before an expired queue that could not be deleted is tried again.
const expiryRetry = time.Second

// queueDeleter deletes the queues that this node serves, in two steps. It first
// shuts the queue, which checks the conditions and may wait for the queue's disk.
// Only then does it take the metadata's lock, to delete the declaration.
type queueDeleter struct {
	life     *lifetime
	metadata *metadata
	events   *Events
	logger   *slog.Logger
	// shut has the queues between the two steps, so that the janitor can repeat the second. The metadata's lock guards it.
	shut map[*Queue]struct{}
}

func newQueueDeleter(life *lifetime, m *metadata, events *Events, logger *slog.Logger) *queueDeleter {
	return &queueDeleter{life: life, metadata: m, events: events, logger: logger, shut: map[*Queue]struct{}{}}
}

// deleteOnRequest returns how many messages were ready, once the deletion is durable.
func (d *queueDeleter) deleteOnRequest(q *Queue, served *queue.Queue, only queue.Conditions) (int, error) {
	served.AwaitForwarding()
	count, err := d.delete(q, served, only)
	if err == nil && q.durable {
		d.metadata.syncDeletion()
	}
	return count, err
}

// autoDelete deletes a queue that has lost its last consumer, unless another has come or the node is stopping.
func (d *queueDeleter) autoDelete(q *Queue, served *queue.Queue) {
	if served.LeaderEpoch() == 0 || d.life.stopping.Load() {
		return
	}
	served.AwaitForwarding()
	if err := d.deleteUnasked(q, served, queue.Conditions{Unused: true}); isUnexpected(err) {
		d.logger.Warn("deleting an auto-delete queue failed", "queue", q.resource.String(), "error", err)
	}
}

// expireSoon is for a queue's expiry timer.
func (d *queueDeleter) expireSoon(q *Queue) { d.life.start(func() { d.expire(q) }) }

// expire deletes an unused queue, unless it has consumers, the last of which will renew it, or dead letters to pass on.
func (d *queueDeleter) expire(q *Queue) {
	c := q.copy.Load()
	if c == nil || d.life.stopping.Load() {
		return
	}
	served := c.current()
	expires := q.settings.Load().Expires
	if expires == 0 || q.expiry.unusedFor() < expires || served.LeaderEpoch() == 0 {
		return
	}
	q.expiry.deleting.Store(true)
	defer q.expiry.deleting.Store(false)
	if err := d.deleteUnasked(q, served, queue.Conditions{Unused: true, NoDeadLetters: true}); isUnexpected(err) {
		q.expiry.retry(expiryRetry) // It still has dead letters, or the cluster cannot delete it now.
	}
}

func (d *queueDeleter) deleteUnasked(q *Queue, served *queue.Queue, only queue.Conditions) error {
	dependants := d.events.dependantsOf(q.definition)
	_, err := d.delete(q, served, only)
	if err == nil {
		d.events.announceChange("", q.definition, nil)
		d.events.announceGone("", dependants)
	}
	return err
}

// isUnexpected reports whether deleting an unused queue failed, and not just because it is used, gone or elsewhere.
func isUnexpected(err error) bool {
	return err != nil && !errors.Is(err, queue.ErrInUse) && !errors.Is(err, queue.ErrDeleted) && !errors.Is(err, queue.ErrMoved)
}

// deleteExclusive deletes the queues of a session that has ended.
func (d *queueDeleter) deleteExclusive(queues []*Queue) {
	for _, q := range queues {
		if c := q.copy.Load(); c != nil {
			c.current().AwaitForwarding()
		}
	}
	// They are stopped only now, as one may be where another's dead letters go.
	for _, q := range queues {
		if c := q.copy.Load(); c != nil {
			c.slot.End(queue.ErrDeleted)
		}
	}
	if len(queues) > 0 {
		_ = d.undeclareShut(queues...) // If it fails, the janitor tries again.
	}
}

func (d *queueDeleter) delete(q *Queue, served *queue.Queue, only queue.Conditions) (int, error) {
	if q.holdsDelayed() {
		return 0, queue.ErrInUse // Those messages go with their exchange.
	}
	// A queue that is shut stays shut, so first see that the cluster can delete it.
	if q.durable {
		if err := d.metadata.checkWritable(); err != nil {
			return 0, err
		}
	}
	count, err := served.Shut(only)
	if err != nil {
		return 0, err
	}
	return count, d.undeclareShut(q)
}

// undeclareShut is the second step.
func (d *queueDeleter) undeclareShut(queues ...*Queue) error {
	return d.metadata.locked(func() error {
		for _, q := range queues {
			d.noteShut(q)
		}
		return d.metadata.delete(definitionsOf(queues)...)
	})
}

// undeclareGone takes the second step for a queue that a client has found gone, on any node.
func (d *queueDeleter) undeclareGone(q *Queue) error {
	return d.metadata.locked(func() error { return d.metadata.delete(q.definition) })
}

// retry repeats the second step wherever it is still due. The caller holds the metadata's lock.
func (d *queueDeleter) retry() error {
	return d.metadata.delete(definitionsOf(slices.Collect(maps.Keys(d.shut)))...)
}

// noteShut lists a queue that has been shut, unless it has been removed meanwhile. The caller holds the metadata's lock.
func (d *queueDeleter) noteShut(q *Queue) {
	if !q.declaration.isRemoved() {
		d.shut[q] = struct{}{}
	}
}

// forget hears that a queue has been removed. The caller holds the metadata's lock.
func (d *queueDeleter) forget(q *Queue) { delete(d.shut, q) }

func definitionsOf(queues []*Queue) []meta.Entity {
	definitions := make([]meta.Entity, len(queues))
	for i, q := range queues {
		definitions[i] = q.definition
	}
	return definitions
}
