package broker

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/meta"
)

// vhost is a virtual host's live state.
type vhost struct {
	name      string
	exchanges map[string]*exchange
	queues    map[string]*Queue
	traffic   traffic

	// Guarded by the metadata lock.
	defaultQueueType string
	policySet
	limits      vhostLimits
	connections int
}

// view is the broker as an observer of the metadata. It runs under the metadata lock.
type view Broker

// publish changes what routing reads.
func (b *Broker) publish(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.version.Add(1)
}

func (w *view) Added(entity meta.Entity) {
	switch b := (*Broker)(w); e := entity.(type) {
	case *meta.VHost:
		if b.vhosts[e.Name] == nil {
			v := &vhost{name: e.Name, queues: map[string]*Queue{}, exchanges: map[string]*exchange{"": defaultExchange(e.Name)}}
			b.publish(func() { b.vhosts[e.Name] = v })
		}
		b.vhosts[e.Name].defaultQueueType = e.DefaultQueueType
	case *meta.User:
		b.putUser(e)
	case *meta.Permission:
		b.putPermission(e)
	case *meta.TopicPermission:
		b.putTopicPermission(e)
	case *meta.Parameter:
		b.parameterChanged(e, true)
	case *meta.Exchange:
		x := b.newExchange(e)
		b.publish(func() { b.vhosts[e.VHost].exchanges[e.Name] = x })
	case *meta.Queue:
		q := b.newQueue(e)
		if b.queueCounts[e.Node]++; b.booted && e.Node == b.self.Node {
			b.churn.created.Add(1)
		}
		b.publish(func() { b.vhosts[e.VHost].queues[e.Name] = q })
	case *meta.FeatureLevel:
		for _, v := range b.vhosts {
			b.applyPolicies(v)
		}
	case *meta.InheritedTTL:
		b.applyPolicies(b.vhosts[e.VHost])
	case *meta.Placement:
		if e.OfExchange {
			b.situate(b.vhosts[e.VHost].exchanges[e.Name].pending)
		} else {
			b.situate(b.vhosts[e.VHost].queues[e.Name])
		}
	case *meta.Binding:
		b.publish(func() { b.vhosts[e.VHost].bind(e) })
	case *meta.Tombstone:
		if e.Node == b.self.Node {
			if delete(b.stored, e.Log); b.cluster != nil {
				b.cluster.Bury(e.Log)
			}
			b.requestChores()
		}
	}
}

func (w *view) Removed(entity meta.Entity) {
	switch b := (*Broker)(w); e := entity.(type) {
	case *meta.VHost:
		b.disconnect(func(s *Session) bool { return s.vhost.name == e.Name }, "vhost '%s' is deleted", e.Name)
		b.publish(func() {
			b.departed.Add(b.vhosts[e.Name].traffic.read())
			delete(b.vhosts, e.Name)
		})
	case *meta.User:
		b.disconnect(func(s *Session) bool { return s.user.name == e.Name }, "user '%s' is deleted", e.Name)
		b.publish(func() { delete(b.users, e.Name) })
	case *meta.Permission:
		b.publish(func() { delete(b.users[e.User].access, e.VHost) })
		b.reviewAccess(e.User, e.VHost)
	case *meta.TopicPermission:
		b.publish(func() { delete(b.users[e.User].topics, topicKey{e.VHost, e.Exchange}) })
	case *meta.Parameter:
		b.parameterChanged(e, false)
	case *meta.Exchange:
		x := b.vhosts[e.VHost].exchanges[e.Name]
		if e.Durable {
			b.removals.note()
		}
		b.publish(func() { delete(b.vhosts[e.VHost].exchanges, e.Name) })
		if x.pending != nil {
			b.condemn(x.pending)
		}
	case *meta.Queue:
		q := b.vhosts[e.VHost].queues[e.Name]
		if e.Survives() {
			b.removals.note()
		}
		if b.queueCounts[e.Node]--; b.booted && e.Node == b.self.Node {
			b.churn.deleted.Add(1)
		}
		b.publish(func() { delete(b.vhosts[e.VHost].queues, e.Name) })
		b.condemn(q)
	case *meta.Binding:
		if b.vhosts[e.VHost].isDurable(e) {
			b.removals.note()
		}
		b.publish(func() { b.vhosts[e.VHost].unbind(e) })
	}
}

func (b *Broker) disconnect(matches func(*Session) bool, format, name string) {
	for _, s := range b.sessions {
		if matches(s) {
			s.client.Disconnect(wire.Errorf(wire.ConnectionForced, format, name))
		}
	}
}
