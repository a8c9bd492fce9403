package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
)

// Upstreams is a policy's choice of upstreams. At most one field is set.
type Upstreams struct {
	Name, Set string
	Matches   func(name string) bool
}

// Federated is an exchange or else a queue whose policy names upstreams.
type Federated struct {
	Exchange  *meta.Exchange
	Queue     *meta.Queue
	Upstreams *Upstreams
	// PolicyUser set the policy, and is empty for an administrator.
	PolicyUser string
}

// parseUpstreams returns nil for a policy that does not federate.
func parseUpstreams(definition message.Table) (chosen *Upstreams, err error) {
	for _, field := range definition {
		if !strings.HasPrefix(field.Name, "federation-upstream") {
			continue
		} else if chosen != nil {
			return nil, errors.New("only one of federation-upstream, federation-upstream-set and federation-upstream-pattern may be set")
		}
		chosen = new(Upstreams)
		switch value, _ := field.Value.AsString(); field.Name {
		case "federation-upstream":
			chosen.Name = value
		case "federation-upstream-set":
			chosen.Set = value
		default:
			if chosen.Matches, err = compilePattern(value); err != nil {
				return nil, fmt.Errorf("%s: %w", field.Name, err)
			}
		}
	}
	return chosen, nil
}

// Federated returns what policies federate, in no order. That is never the default
// exchange, an internal one, an exclusive queue, or federation's own buffer.
func (b *Broker) Federated() (found []Federated) {
	b.meta.Lock()
	defer b.meta.Unlock()
	for _, v := range b.vhosts {
		if !slices.ContainsFunc(v.policies, func(p *policy) bool { return p.upstreams != nil }) {
			continue
		}
		for name, x := range v.exchanges {
			if chosen := choose(v.policies, "exchanges", name); chosen.upstreams != nil && name != "" && !x.Internal {
				found = append(found, Federated{Exchange: x.Exchange, Upstreams: chosen.upstreams, PolicyUser: b.setterOf(v, chosen.name)})
			}
		}
		for name, q := range v.queues {
			d := q.definition
			_, internal := d.Arguments.Get("x-internal-purpose")
			if chosen := choose(v.policies, d.Type+"_queues", name); chosen.upstreams != nil && d.Owner == "" && !internal {
				found = append(found, Federated{Queue: d, Upstreams: chosen.upstreams, PolicyUser: b.setterOf(v, chosen.name)})
			}
		}
	}
	return found
}

// setterOf returns the user who set a policy. The caller holds the metadata lock.
func (b *Broker) setterOf(v *vhost, policyName string) string {
	stored, _ := b.meta.Get((&meta.Parameter{VHost: v.name, Component: meta.PolicyComponent, Name: policyName}).Key()).(*meta.Parameter)
	if stored == nil {
		return ""
	}
	return stored.User
}

// BindingsFrom returns the bindings whose source is an exchange, in no order. The caller must not change them.
func (b *Broker) BindingsFrom(vhost, exchange string) (bindings []*meta.Binding) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if v := b.vhosts[vhost]; v != nil && v.exchanges[exchange] != nil {
		for _, bound := range v.exchanges[exchange].bindings {
			bindings = append(bindings, bound.Binding)
		}
	}
	return bindings
}

// QueueStatus returns a queue's counts, wherever it is. On the queue's own node, that does not put off its expiry.
func (b *Broker) QueueStatus(vhost, name string) (queue.Status, error) {
	var q *Queue
	b.mu.RLock()
	if v := b.vhosts[vhost]; v != nil {
		q = v.queues[name]
	}
	b.mu.RUnlock()
	if q == nil {
		return queue.Status{}, queueNamed(vhost, name).notFound()
	}
	if slot := q.local.Load(); slot != nil && slot.Current().LeaderEpoch() != 0 {
		if status, err := slot.Current().Status(); err == nil {
			return status, nil
		}
	}
	status, err := q.Status()
	return status, q.explain(err)
}
