package broker

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/stats"
)

// tables is the metadata in the form that requests look things up in.
//
// Only the applier changes it, and the maps and plain fields of its virtual hosts and
// exchanges. It holds both mu and the metadata's lock for that, so either is enough to read them.
type tables struct {
	// version changes after anything that a cached route or permission depends on.
	version atomic.Uint64
	churn   queueChurn
	traffic nodeTraffic

	mu     sync.RWMutex
	vhosts map[string]*vhost
	// nodeNames and queueCounts are by node ID.
	nodeNames   map[string]string
	queueCounts map[string]int
	// The derived name is made from the cluster's ID.
	storedClusterName, derivedClusterName string
	// deletedTraffic has the counters of deleted virtual hosts, so that the totals never fall.
	// Their queues stop a moment later, and count the messages that they had in lateExits.
	deletedTraffic stats.VHost
	lateExits      stats.ExitTally
}

// vhost is a virtual host.
type vhost struct {
	name             string
	defaultQueueType string
	exchanges        map[string]*exchange
	queues           map[string]*Queue
	routes           *routing.Table
	// policies is guarded by the metadata's lock alone.
	policies policy.Set

	limits  atomic.Pointer[policy.VHostLimits]
	deleted atomic.Bool
	tracing atomic.Bool
	traffic traffic
}

// exchange is a declared exchange, or the default one.
type exchange struct {
	definition *meta.Exchange
	routes     *routing.Exchange
	policyName string
	// delayed holds the messages that it is delaying, and is nil for other types.
	delayed *Queue
	deleted atomic.Bool
	// These count what this node's clients sent to it, and the copies that queues got.
	events stats.Tally
	copies atomic.Uint64
}

func (x *exchange) resource() resource { return exchangeNamed(x.definition.VHost, x.definition.Name) }

func newTables() *tables {
	return &tables{vhosts: map[string]*vhost{}, nodeNames: map[string]string{}, queueCounts: map[string]int{}}
}

func newVHost(name string) *vhost {
	v := &vhost{name: name, queues: map[string]*Queue{}, routes: routing.NewTable()}
	unnamed := &exchange{definition: &meta.Exchange{VHost: name, Type: routing.Direct, Durable: true}, routes: v.routes.Exchange("")}
	v.exchanges = map[string]*exchange{"": unnamed}
	v.limits.Store(&policy.NoLimits)
	v.traffic.exits = new(stats.ExitTally)
	return v
}

// update makes a change. The caller holds the metadata's lock.
func (t *tables) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.invalidate()
}

// invalidate has publishers check their routes and permissions again.
func (t *tables) invalidate() { t.version.Add(1) }

// vhost returns the one with a name, or nil. So do exchange and queue.
func (t *tables) vhost(name string) *vhost {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.vhosts[name]
}

func (t *tables) exchange(v *vhost, name string) *exchange {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return v.exchanges[name]
}

func (t *tables) queue(v *vhost, name string) *Queue {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return v.queues[name]
}

// messagesOf returns a queue, or the one that has an exchange's delayed messages.
func (t *tables) messagesOf(key meta.Key) (*Queue, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	v := t.vhosts[key.VHost]
	if key.Kind != meta.KindExchange {
		if v == nil || v.queues[key.Name] == nil {
			return nil, queueNamed(key.VHost, key.Name).notFound()
		}
		return v.queues[key.Name], nil
	}
	if v == nil || v.exchanges[key.Name] == nil || v.exchanges[key.Name].delayed == nil {
		return nil, Errorf(NotFound, "no delaying %s", exchangeNamed(key.VHost, key.Name))
	}
	return v.exchanges[key.Name].delayed, nil
}

// explain is resource.explain that also names the node of a queue that is out of reach.
func (t *tables) explain(q *Queue, err error) error {
	if !errors.Is(err, ErrNodeDown) || q.holdsDelayed() {
		return q.resource.explain(err)
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if len(q.holders) != 1 {
		return Errorf(NotFound, "durable %s has no leader: most of its replicas, or all that are synchronised, are down or inaccessible", q.resource)
	}
	node, durable := cmp.Or(t.nodeNames[q.holders[0]], q.holders[0]), ""
	if q.definition.Durable {
		durable = "durable "
	}
	return Errorf(NotFound, "home node '%s' of %s%s is down or inaccessible", node, durable, q.resource)
}

// isDurable reports whether both ends of a binding outlive a restart.
func (v *vhost) isDurable(b *meta.Binding) bool {
	if !v.exchanges[b.Source].definition.Durable {
		return false
	}
	if b.ToExchange {
		return v.exchanges[b.Destination].definition.Durable
	}
	return v.queues[b.Destination].durable
}
