package broker

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/meta"
)

// Quotas bound what may be created through this node. Zero is no limit. What
// exists is kept, and nodes that create at the same moment can pass a limit together.
type Quotas struct {
	// VHosts, Exchanges and Queues count over the cluster, and Channels on this node.
	VHosts, Exchanges, Queues, Channels int
	// Parameters has a limit for some components. Here zero allows none.
	Parameters map[string]int
}

func exceeds(count, quota int) bool { return quota > 0 && count > quota }

// checkQueueQuota refuses a queue that is the last of some new ones. The caller holds the metadata lock.
func (b *Broker) checkQueueQuota(name string, added int) error {
	if quota := b.options.Quotas.Queues; exceeds(b.meta.Count(meta.KindQueue)+added, quota) {
		return wire.Errorf(wire.PreconditionFailed, "cannot declare queue '%s': queue limit in cluster (%d) is reached", name, quota)
	}
	return nil
}

// checkExchangeQuota is checkQueueQuota for an exchange. Each virtual host's default exchange counts too.
func (b *Broker) checkExchangeQuota(r resource, added int) error {
	if quota := b.options.Quotas.Exchanges; exceeds(b.meta.Count(meta.KindExchange)+len(b.vhosts)+added, quota) {
		return wire.Errorf(wire.PreconditionFailed, "cannot declare %s: exchange limit of %d is reached", r, quota)
	}
	return nil
}

// checkChannelQuota refuses one more channel. The caller holds the metadata lock.
func (b *Broker) checkChannelQuota() error {
	quota := b.options.Quotas.Channels
	if quota == 0 {
		return nil
	}
	open := 0
	for _, u := range b.users {
		open += u.channels
	}
	if exceeds(open+1, quota) {
		return wire.Errorf(wire.NotAllowed, "number of channels opened on this node has reached the maximum allowed limit of (%d)", quota)
	}
	return nil
}

// additions counts the new entities of one definition against the quotas, and
// against the limits that their virtual hosts had before it.
type additions struct {
	broker                    *Broker
	vhosts, exchanges, queues int
	queuesIn                  map[string]int
	// parameters has each component's count, those present included.
	parameters map[string]int
}

// checkQuotas refuses changes that would create too much. The caller holds the metadata lock.
func (b *Broker) checkQuotas(changes []meta.Change) error {
	added := additions{broker: b, queuesIn: map[string]int{}, parameters: map[string]int{}}
	if len(b.options.Quotas.Parameters) > 0 {
		for _, present := range b.meta.List(meta.KindParameter) {
			added.parameters[present.(*meta.Parameter).Component]++
		}
	}
	for _, change := range changes {
		if b.meta.Get(change.Entity.Key()) != nil {
			continue
		}
		if err := added.count(change.Entity); err != nil {
			return &DefinitionError{Entity: change.Entity, Err: err}
		}
	}
	return nil
}

func (a *additions) count(entity meta.Entity) error {
	b := a.broker
	switch e := entity.(type) {
	case *meta.VHost:
		a.vhosts++
		a.exchanges++
		if quota := b.options.Quotas.VHosts; exceeds(b.meta.Count(meta.KindVHost)+a.vhosts, quota) {
			return fmt.Errorf("cannot create vhost '%s': vhost limit of %d is reached", e.Name, quota)
		}
	case *meta.Parameter:
		a.parameters[e.Component]++
		if quota, limited := b.options.Quotas.Parameters[e.Component]; limited && a.parameters[e.Component] > quota {
			return fmt.Errorf("component %s is limited to %d", e.Component, quota)
		}
	case *meta.Exchange:
		a.exchanges++
		// A virtual host always gets its standard exchanges.
		if r := exchangeNamed(e.VHost, e.Name); r.checkUnreserved() == nil {
			return b.checkExchangeQuota(r, a.exchanges)
		}
	case *meta.Queue:
		if v := b.vhosts[e.VHost]; v != nil && reached(v.limits.MaxQueues, len(v.queues)+a.queuesIn[e.VHost]) {
			return errors.New("the queue limit of its vhost is reached")
		}
		a.queues++
		a.queuesIn[e.VHost]++
		return b.checkQueueQuota(e.Name, a.queues)
	}
	return nil
}
