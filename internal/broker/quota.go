package broker

import (
	"errors"
	"fmt"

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

// quotaChecker holds new entities to the quotas. Its callers hold the metadata's lock.
type quotaChecker struct {
	limits Quotas
	state  *meta.State
	tables *tables
}

// checkQueue refuses a queue that is the last of some new ones.
func (c *quotaChecker) checkQueue(name string, added int) error {
	if exceeds(c.state.Count(meta.KindQueue)+added, c.limits.Queues) {
		return Errorf(Invalid, "cannot declare queue '%s': queue limit in cluster (%d) is reached", name, c.limits.Queues)
	}
	return nil
}

// checkExchange is checkQueue for an exchange. Each virtual host's default exchange counts too.
func (c *quotaChecker) checkExchange(r resource, added int) error {
	present := c.state.Count(meta.KindExchange) + c.state.Count(meta.KindVHost)
	if exceeds(present+added, c.limits.Exchanges) {
		return Errorf(Invalid, "cannot declare %s: exchange limit of %d is reached", r, c.limits.Exchanges)
	}
	return nil
}

// additions counts the new entities of one command.
type additions struct {
	vhosts, exchanges, queues int
	queuesIn                  map[string]int
	// parameters has each component's count, those present included.
	parameters map[string]int
}

// checkAll refuses changes that would pass a quota, or a limit that their virtual host had before them.
func (c *quotaChecker) checkAll(changes []meta.Change) error {
	added := &additions{queuesIn: map[string]int{}, parameters: map[string]int{}}
	if len(c.limits.Parameters) > 0 {
		for _, present := range c.state.List(meta.KindParameter) {
			added.parameters[present.(*meta.Parameter).Component]++
		}
	}
	for _, change := range changes {
		if c.state.Get(change.Entity.Key()) != nil {
			continue
		}
		if err := c.count(added, change.Entity); err != nil {
			return &DefinitionError{Entity: change.Entity, Err: err}
		}
	}
	return nil
}

func (c *quotaChecker) count(added *additions, entity meta.Entity) error {
	switch e := entity.(type) {
	case *meta.VHost:
		added.vhosts++
		added.exchanges++
		if exceeds(c.state.Count(meta.KindVHost)+added.vhosts, c.limits.VHosts) {
			return fmt.Errorf("cannot create vhost '%s': vhost limit of %d is reached", e.Name, c.limits.VHosts)
		}
	case *meta.Parameter:
		added.parameters[e.Component]++
		if quota, limited := c.limits.Parameters[e.Component]; limited && added.parameters[e.Component] > quota {
			return fmt.Errorf("component %s is limited to %d", e.Component, quota)
		}
	case *meta.Exchange:
		added.exchanges++
		// A virtual host always gets its standard exchanges.
		if r := exchangeNamed(e.VHost, e.Name); !r.isReserved() {
			return c.checkExchange(r, added.exchanges)
		}
	case *meta.Queue:
		v := c.tables.vhosts[e.VHost]
		if v != nil && v.limits.Load().MaxQueues.IsReached(len(v.queues)+added.queuesIn[e.VHost]) {
			return errors.New("the queue limit of its vhost is reached")
		}
		added.queues++
		added.queuesIn[e.VHost]++
		return c.checkQueue(e.Name, added.queues)
	}
	return nil
}
