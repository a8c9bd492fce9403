package broker

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/routing"
)

// applier makes the node follow the metadata, and implements meta.Observer.
//
// It runs under the metadata's lock, in a cluster as part of applying Raft's log. So it
// only changes what is in memory. It opens no log and takes no queue's lock: localCopies
// schedules that work, and sees that a queue has caught up before it is used.
type applier struct {
	life       *lifetime
	metadata   *metadata
	cluster    Cluster
	tables     *tables
	users      *auth.Directory
	sessions   *sessionRegistry
	copies     *localCopies
	deleter    *queueDeleter
	janitor    *janitor
	forwarding *forwarding
	bodies     *body.Store
	// consumerTimeout is for the queues that set none.
	consumerTimeout time.Duration

	self Incarnation
	// booted is false while it is told of what the node had when it started.
	booted     bool
	lastSerial uint64
	// policiesChanged has the virtual hosts whose policies the present command has changed.
	policiesChanged map[*vhost]struct{}
}

// start applies all that the metadata has, and from then on each change. It returns the copies that have files.
func (a *applier) start() (stored []*localCopy) {
	store := a.metadata.store
	store.Lock()
	defer store.Unlock()
	a.self = a.cluster.Self()
	a.policiesChanged = map[*vhost]struct{}{}
	store.Observe(a)
	store.AfterCommit = a.afterCommand
	clear(a.policiesChanged) // Each virtual host's policies came before its exchanges and queues.
	a.booted = true
	if !a.self.isMember() {
		a.copies.reportUndeclared() // A member's metadata may be behind, so there the janitor does it.
	}
	return slices.DeleteFunc(a.copies.all(), func(c *localCopy) bool { return !c.stored })
}

// Added hears of an entity that is new or has been replaced.
func (a *applier) Added(entity meta.Entity) {
	switch e := entity.(type) {
	case *meta.VHost:
		a.putVHost(e)
	case *meta.User:
		a.users.PutUser(e)
	case *meta.Permission:
		a.users.PutPermission(e)
		a.permissionChanged(e)
	case *meta.TopicPermission:
		a.users.PutTopicPermission(e)
		a.tables.invalidate()
	case *meta.Parameter:
		a.putParameter(e)
	case *meta.Exchange:
		a.addExchange(e)
	case *meta.Queue:
		a.addQueue(e)
	case *meta.Binding:
		a.tables.update(func() { a.tables.vhosts[e.VHost].routes.Bind(e) })
	case *meta.Placement:
		q, _ := a.tables.messagesOf(e.Owner()) // A placement has its owner for a parent.
		a.followPlacement(q)
	case *meta.Tombstone:
		a.addTombstone(e)
	case *meta.Node:
		a.tables.update(func() { a.tables.nodeNames[e.ID] = e.Name })
	case *meta.InheritedTTL:
		a.notePolicyChange(e.VHost)
	case *meta.FeatureLevel:
		for name := range a.tables.vhosts {
			a.notePolicyChange(name)
		}
	}
}

// Removed hears of an entity that has gone, after all that depended on it.
func (a *applier) Removed(entity meta.Entity) {
	switch e := entity.(type) {
	case *meta.VHost:
		a.removeVHost(a.tables.vhosts[e.Name])
	case *meta.User:
		a.users.RemoveUser(e.Name)
		a.sessions.disconnect(Errorf(Disconnected, "user '%s' is deleted", e.Name), func(s *Session) bool { return s.principal.Name == e.Name })
	case *meta.Permission:
		a.users.RemovePermission(e)
		a.permissionChanged(e)
	case *meta.TopicPermission:
		a.users.RemoveTopicPermission(e)
		a.tables.invalidate()
	case *meta.Parameter:
		a.removeParameter(e)
	case *meta.Exchange:
		a.removeExchange(e)
	case *meta.Queue:
		a.removeQueue(e)
	case *meta.Binding:
		a.removeBinding(e)
	case *meta.Node:
		a.tables.update(func() { delete(a.tables.nodeNames, e.ID) })
	}
}

// afterCommand follows the last change of each command.
func (a *applier) afterCommand() {
	for v := range a.policiesChanged {
		a.applyPolicies(v)
	}
	clear(a.policiesChanged)
	a.metadata.commands.Add(1)
	a.metadata.changed.Raise()
}

func (a *applier) putVHost(definition *meta.VHost) {
	a.tables.update(func() {
		if a.tables.vhosts[definition.Name] == nil {
			a.tables.vhosts[definition.Name] = newVHost(definition.Name)
		}
		a.tables.vhosts[definition.Name].defaultQueueType = definition.DefaultQueueType
	})
}

func (a *applier) removeVHost(v *vhost) {
	v.deleted.Store(true)
	a.tables.update(func() {
		a.tables.deletedTraffic.Add(v.traffic.close(&a.tables.lateExits))
		delete(a.tables.vhosts, v.name)
	})
	a.sessions.disconnect(Errorf(Disconnected, "vhost '%s' is deleted", v.name), func(s *Session) bool { return s.vhost == v })
}

// permissionChanged stops the consumers that a user may no longer have. Everything else is checked each time it is done.
func (a *applier) permissionChanged(p *meta.Permission) {
	a.tables.invalidate()
	a.sessions.reviewSubscriptions(func(s *Session) bool {
		return s.principal.IsStored() && s.principal.Name == p.User && s.vhost.name == p.VHost
	})
}

func (a *applier) putParameter(p *meta.Parameter) {
	switch {
	case policy.Is(p):
		a.metadata.noteRemoval() // It may take an alternate exchange away.
		a.tables.vhosts[p.VHost].policies.Put(p)
		a.notePolicyChange(p.VHost)
	case p.Component == meta.VHostLimitsComponent:
		limits, _ := policy.ParseVHostLimits(p) // It was checked when it was defined.
		a.tables.vhosts[p.VHost].limits.Store(&limits)
	case p.Component == "":
		var value string
		_ = json.Unmarshal([]byte(p.JSON), &value) // What is not a text is no name.
		a.setGlobal(p.Name, value)
	}
}

func (a *applier) removeParameter(p *meta.Parameter) {
	switch {
	case policy.Is(p):
		a.metadata.noteRemoval()
		a.tables.vhosts[p.VHost].policies.Remove(p)
		a.notePolicyChange(p.VHost)
	case p.Component == meta.VHostLimitsComponent:
		a.tables.vhosts[p.VHost].limits.Store(&policy.NoLimits)
	case p.Component == "":
		a.setGlobal(p.Name, "")
	}
}

// setGlobal follows the global parameters that name the cluster.
func (a *applier) setGlobal(name, value string) {
	switch name {
	case clusterNameParameter:
		a.tables.update(func() { a.tables.storedClusterName = value })
	case clusterIDParameter:
		derived := fmt.Sprintf("warren-%012x", xxhash.Sum64String(value)>>16)
		a.tables.update(func() { a.tables.derivedClusterName = derived })
	}
}

// notePolicyChange leaves the work for the end of the command: between two of its
// changes a queue could meet a limit that neither the old policies nor the new ones set.
func (a *applier) notePolicyChange(vhost string) {
	a.policiesChanged[a.tables.vhosts[vhost]] = struct{}{}
}

func (a *applier) applyPolicies(v *vhost) {
	for _, x := range v.exchanges {
		name, alternate := v.policies.ForExchange(x.definition)
		if name != x.policyName || alternate != x.routes.Alternate {
			a.tables.update(func() { x.policyName, x.routes.Alternate = name, alternate })
		}
	}
	for _, q := range v.queues {
		a.updateSettings(q)
	}
}

func (a *applier) addExchange(definition *meta.Exchange) {
	v := a.tables.vhosts[definition.VHost]
	name, alternate := v.policies.ForExchange(definition)
	x := &exchange{definition: definition, policyName: name}
	if routing.Holds(definition) {
		x.delayed = &Queue{resource: x.resource(), vhost: v, delaying: definition, log: definition.Log, durable: definition.Durable}
		a.startQueue(x.delayed, policy.ForDelayed(definition))
	}
	a.tables.update(func() {
		x.routes = v.routes.AddExchange(definition)
		x.routes.Alternate = alternate
		if x.delayed != nil {
			v.routes.DelayIn(x.routes, x.delayed, x.delayed.settings.Load().Queue.Keys.Dedup)
		}
		v.exchanges[definition.Name] = x
	})
}

func (a *applier) removeExchange(definition *meta.Exchange) {
	v := a.tables.vhosts[definition.VHost]
	x := v.exchanges[definition.Name]
	x.deleted.Store(true)
	if definition.Durable {
		a.metadata.noteRemoval()
	}
	a.tables.update(func() {
		v.routes.RemoveExchange(definition.Name)
		delete(v.exchanges, definition.Name)
	})
	if x.delayed != nil {
		a.stopQueue(x.delayed)
	}
}

func (a *applier) removeBinding(binding *meta.Binding) {
	v := a.tables.vhosts[binding.VHost]
	if v.isDurable(binding) {
		a.metadata.noteRemoval()
	}
	a.tables.update(func() { v.routes.Unbind(binding) })
}

func (a *applier) addTombstone(t *meta.Tombstone) {
	if t.Node != a.self.Node {
		return
	}
	a.copies.claim(t.Log)
	a.cluster.ForgetLog(t.Log)
	a.janitor.wake()
}
