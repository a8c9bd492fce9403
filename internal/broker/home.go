package broker

import (
	"errors"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Home is a queue's messages, on this node or another. Its methods are those of
// queue.Queue, with the queue's expiry and auto-deletion added. The caller holds no lock of the broker's.
type Home interface {
	Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt)
	Status() (queue.Status, error)
	Purge() (int, error)
	Get(noAck bool, deliver func(d *queue.Delivery, left int)) (bool, error)
	Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error)
	Start(c *queue.Consumer, prefetch int)
	Unsubscribe(c *queue.Consumer)
	Settle(c *queue.Consumer, held []queue.Held, outcome queue.Outcome)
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

// Home returns this node's copy of a queue by its log, with its queue.Queue.LeaderEpoch, or nil.
func (b *Broker) Home(log segment.LogID) (Home, uint64) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if q := b.localQueues[log]; q != nil {
		current := q.local.Load().Current()
		return localHome{current, q}, current.LeaderEpoch()
	}
	return nil, 0
}

// localHome is a queue on this node.
type localHome struct {
	*queue.Queue
	declared *Queue
}

func (localHome) Reachable() bool { return true }

func (h localHome) Commit([]queue.Held) error { return h.AwaitDurable() }

func (h localHome) Status() (queue.Status, error) {
	h.declared.renew()
	return h.Queue.Status()
}

func (h localHome) Get(noAck bool, deliver func(*queue.Delivery, int)) (bool, error) {
	h.declared.renew()
	return h.Queue.Get(noAck, deliver)
}

func (h localHome) Unsubscribe(c *queue.Consumer) {
	q, b := h.declared, h.declared.broker
	q.renew()
	if h.Cancel(c) > 0 || q.definition == nil || !q.definition.AutoDelete || h.LeaderEpoch() == 0 || b.stopping.Load() {
		return
	}
	h.AwaitForwarding()
	b.meta.Lock()
	defer b.meta.Unlock()
	if _, err := b.deleteQueue(h, queue.Conditions{Unused: true}); isUnexpected(err) {
		b.logger.Warn("deleting an auto-delete queue failed", "queue", q.Label(), "error", err)
	}
}

func (h localHome) Delete(ifUnused, ifEmpty bool) (int, error) {
	q, b := h.declared, h.declared.broker
	h.AwaitForwarding()
	b.meta.Lock()
	defer b.meta.Unlock()
	count, err := b.deleteQueue(h, queue.Conditions{Unused: ifUnused, Empty: ifEmpty})
	if err == nil {
		b.syncDeletion(q.class == segment.Durable)
	}
	return count, err
}

// deleteQueue deletes a queue of this node. The caller holds the metadata lock.
func (b *Broker) deleteQueue(h localHome, only queue.Conditions) (int, error) {
	q := h.declared
	if q.definition == nil {
		return 0, queue.ErrInUse // An exchange's pending messages go with it.
	}
	// A queue that is shut stays shut, so first see that the cluster can delete it.
	if b.cluster != nil && q.class == segment.Durable {
		if err := b.commit(); err != nil {
			return 0, err
		}
	}
	count, err := h.Shut(only)
	if err != nil {
		return 0, err
	}
	b.defunct[q] = struct{}{}
	return count, b.commit(meta.Change{Op: meta.Delete, Entity: q.definition})
}

// retire shuts a queue that has lost its reason to exist. The caller holds the metadata lock.
func (b *Broker) retire(q *Queue) {
	q.local.Load().End(queue.ErrDeleted)
	b.defunct[q] = struct{}{}
}

// undeclare deletes the declarations of queues that are shut. The caller holds the metadata lock.
func (b *Broker) undeclare(queues []*Queue) error {
	if len(queues) == 0 {
		return nil
	}
	changes := make([]meta.Change, len(queues))
	for i, q := range queues {
		changes[i] = meta.Change{Op: meta.Delete, Entity: q.definition}
	}
	return b.commit(changes...)
}

// isUnexpected reports whether deleting an unused queue failed, and not just because it is used, gone or elsewhere.
func isUnexpected(err error) bool {
	return err != nil && !errors.Is(err, queue.ErrInUse) && !errors.Is(err, queue.ErrDeleted) && !errors.Is(err, queue.ErrMoved)
}
