package broker

import (
	"reflect"
	"slices"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// This file is the applier's part in a queue's life: from its declaration,
// through changes to its settings and placement, to its removal.

func (a *applier) addQueue(definition *meta.Queue) {
	v := a.tables.vhosts[definition.VHost]
	q := &Queue{
		resource: queueNamed(v.name, definition.Name), vhost: v, definition: definition,
		log: definition.Log, durable: definition.Survives(), holders: []string{definition.Node},
	}
	q.expiry.fire = func() { a.deleter.expireSoon(q) }
	a.startQueue(q, a.settingsOf(q))
	if c := q.copy.Load(); c != nil {
		q.renew()
		if !a.findOwner(q) {
			a.copies.stop(c, queue.ErrDeleted)
			a.deleter.noteShut(q)
			a.janitor.wake()
		}
	}
	if a.booted && definition.Node == a.self.Node {
		a.tables.churn.created.Add(1)
	}
	a.tables.update(func() {
		v.queues[definition.Name] = q
		v.routes.AddQueue(q)
		a.tables.queueCounts[definition.Node]++
	})
}

// findOwner gives an exclusive queue to its session. It is false for a queue of this
// node that has lost its reason to exist: that session, or the run of the node that had it.
func (a *applier) findOwner(q *Queue) bool {
	if q.definition.Owner != "" {
		q.owner = a.sessions.addExclusive(q.definition.Owner, q)
		return q.owner != nil
	}
	return q.durable || q.definition.Boot == a.self.Boot
}

func (a *applier) removeQueue(definition *meta.Queue) {
	v := a.tables.vhosts[definition.VHost]
	q := v.queues[definition.Name]
	if q.durable {
		a.metadata.noteRemoval()
	}
	if a.booted && definition.Node == a.self.Node {
		a.tables.churn.deleted.Add(1)
	}
	a.tables.update(func() {
		delete(v.queues, definition.Name)
		v.routes.RemoveQueue(definition.Name)
		a.tables.queueCounts[definition.Node]--
	})
	a.stopQueue(q)
}

func (a *applier) settingsOf(q *Queue) *policy.Settings {
	return q.vhost.policies.ForQueue(&a.metadata.store.State, q.definition, a.consumerTimeout)
}

// startQueue gives a new queue its settings and its handle.
func (a *applier) startQueue(q *Queue, settings *policy.Settings) {
	a.lastSerial++
	q.serial, q.bodies = a.lastSerial, a.bodies
	q.settings.Store(settings)
	q.declaration.init(a.metadata, a.life, q.durable)
	switch {
	case q.durable:
		q.proxy = a.cluster.NewLeaderProxy(q.log, q.resource.String(), q.renew)
		q.handle = q.proxy
		a.followPlacement(q)
	case q.holdsDelayed() || a.self.isAmong(q.definition.Node):
		// Each node delays its own clients' messages for an exchange that is not durable.
		q.handle, _ = a.copies.handleOf(a.addCopy(q, false))
	default:
		q.handle = a.cluster.RemoteQueue(q.definition)
	}
}

// stopQueue ends a queue that the metadata no longer has.
func (a *applier) stopQueue(q *Queue) {
	a.deleter.forget(q)
	close(q.declaration.removed)
	q.expiry.stop()
	if q.owner != nil {
		a.sessions.removeExclusive(q.owner, q)
	}
	if q.proxy != nil {
		q.proxy.End()
	}
	a.copies.drop(q, queue.ErrDeleted)
}

// updateSettings follows a change to the policies.
func (a *applier) updateSettings(q *Queue) {
	after := a.settingsOf(q)
	before := q.settings.Swap(after)
	if after.Expires != before.Expires {
		q.renew()
	}
	if c := q.copy.Load(); c != nil && after.Queue != before.Queue {
		a.copies.configure(c, after.Queue)
	}
	if q.proxy != nil && !reflect.DeepEqual(after.Replication, before.Replication) {
		a.followPlacement(q)
	}
}

// followPlacement has this node hold a copy of a durable log or not, as its placement says, and tells the proxy.
func (a *applier) followPlacement(q *Queue) {
	layout := Layout{Placement: a.metadata.store.PlacementOf(q.entity()), Replication: q.settings.Load().Replication}
	if !slices.Equal(q.holders, layout.Holders) {
		a.tables.update(func() { q.holders = layout.Holders })
	}
	switch c := q.copy.Load(); {
	case !a.self.isAmong(layout.Holders...):
		a.copies.drop(q, queue.ErrMoved)
	case c == nil:
		layout.Copy = a.addCopy(q, a.self.isMember() && len(layout.Holders) > 1).slot
	default:
		layout.Copy = c.slot
	}
	q.proxy.Update(layout)
}

// addCopy gives this node a copy of a queue's log. One that follows takes its entries from a leader.
func (a *applier) addCopy(q *Queue, follows bool) *localCopy {
	spec := msglog.Spec{Class: segment.Transient, ID: q.log, Clustered: a.self.isMember(), Follows: follows, Declaration: logDeclaration{q}}
	if q.durable {
		spec.Class = segment.Durable
	}
	c := a.copies.add(q, spec, outlet{from: q, forwarding: a.forwarding})
	if c.stored && a.booted {
		a.copies.survey(c) // The node has only now caught up with the declaration.
	}
	return c
}
