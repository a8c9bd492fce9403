package broker

import (
	"slices"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// This file gives a queue its messages: this node's copy, another's, or whichever leads.

// Roamer is a durable log's Home in a cluster. None of its own methods blocks.
type Roamer interface {
	Home
	// Update is called first, and after each change.
	Update(Layout)
	// Withdraw stops a consumer's deliveries. Unsubscribe still follows.
	Withdraw(c *queue.Consumer)
	// End says that the log has been deleted.
	End()
}

// Layout is where a durable log is, and where it should be.
type Layout struct {
	meta.Placement
	Replication
	// Copy is this node's, if it is a holder.
	Copy *queue.Slot
}

// startQueue sets the Home of a queue that has its settings. The caller holds the metadata lock.
func (b *Broker) startQueue(q *Queue, durable bool) {
	b.nextSerial++
	if q.serial, q.class = b.nextSerial, segment.Transient; durable {
		q.class = segment.Durable
	}
	q.undeclared = make(chan struct{})
	q.declared.Store(!durable || b.cluster != nil)
	switch {
	case durable && b.cluster != nil:
		q.roamer = b.cluster.Roam(q.log, q.Label(), q.renew)
		q.Home = q.roamer
		b.situate(q)
	case b.cluster != nil && q.definition != nil && q.definition.Node != b.self.Node:
		q.Home = b.cluster.Remote(q.definition)
	default:
		q.Home = localHome{b.takeCopy(q, false).Current(), q}
	}
}

// situate follows a change to a roaming queue's placement or policy.
func (b *Broker) situate(q *Queue) {
	placement := b.meta.PlacementOf(q.entity())
	if holds, slot := slices.Contains(placement.Holders, b.self.Node), q.local.Load(); holds && slot == nil {
		b.takeCopy(q, len(placement.Holders) > 1)
	} else if !holds && slot != nil {
		b.dropCopy(q, queue.ErrMoved)
	}
	q.roamer.Update(Layout{placement, q.settings.Load().replication, q.local.Load()})
}

func (b *Broker) takeCopy(q *Queue, follows bool) *queue.Slot {
	q.stored = b.stored[q.log]
	delete(b.stored, q.log)
	spec := msglog.Spec{Class: q.class, ID: q.log, Stored: q.stored, Clustered: b.cluster != nil, Follows: follows, Declaration: q}
	slot := queue.NewSlot(b.node, spec, q.settings.Load().config, q)
	b.mu.Lock()
	q.local.Store(slot)
	b.localQueues[q.log] = q
	if b.mu.Unlock(); q.stored && b.booted {
		b.background.Go(slot.Current().Survey) // The node has only now caught up with its declaration.
	}
	return slot
}

// dropCopy stops this node's copy, and sees to its files.
func (b *Broker) dropCopy(q *Queue, reason error) {
	b.mu.Lock()
	slot := q.local.Swap(nil)
	delete(b.localQueues, q.log)
	b.mu.Unlock()
	switch {
	case slot == nil || !slot.End(reason):
	case q.class == segment.Durable:
		b.condemned[q.log] = slot
	default:
		b.background.Go(func() {
			if err := slot.Destroy(); err != nil {
				b.logger.Warn("deleting a queue's files failed", "queue", q.Label(), "error", err)
			}
		})
	}
}

// condemn stops a queue that the metadata no longer has.
func (b *Broker) condemn(q *Queue) {
	delete(b.defunct, q)
	close(q.undeclared)
	if q.stopExpiry(); q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	if q.roamer != nil {
		q.roamer.End()
	}
	b.dropCopy(q, queue.ErrDeleted)
}
