package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/routing"
)

// PolicyEffect is a queue or an exchange that a policy applies to before a change to it, or after.
type PolicyEffect struct {
	Key meta.Key
	// These name the policy of that kind which applies.
	Before, After string
	// Settings are a queue's afterwards.
	Settings *policy.Settings
}

// PreviewPolicy returns the effects, in order, of setting a policy or of removing it. It changes nothing.
func (d *Definitions) PreviewPolicy(p *meta.Parameter, removes bool) (effects []PolicyEffect) {
	store := d.metadata.store
	store.Lock()
	defer store.Unlock()
	v := d.tables.vhosts[p.VHost]
	if v == nil {
		return nil
	}
	changed := v.policies.Clone()
	if removes {
		changed.Remove(p)
	} else {
		changed.Put(p)
	}
	note := func(effect PolicyEffect) {
		if effect.Before == p.Name || effect.After == p.Name {
			effects = append(effects, effect)
		}
	}
	isOperators := p.Component == meta.OperatorPolicyComponent
	for _, name := range slices.Sorted(maps.Keys(v.queues)) {
		q := v.queues[name]
		before, after := q.settings.Load(), changed.ForQueue(&store.State, q.definition, 0)
		if isOperators {
			note(PolicyEffect{q.definition.Key(), before.Policies.OperatorName, after.Policies.OperatorName, after})
		} else {
			note(PolicyEffect{q.definition.Key(), before.Policies.Name, after.Policies.Name, after})
		}
	}
	if isOperators {
		return effects
	}
	for _, name := range slices.Sorted(maps.Keys(v.exchanges)) {
		x := v.exchanges[name]
		after, _ := changed.ForExchange(x.definition)
		note(PolicyEffect{Key: x.definition.Key(), Before: x.policyName, After: after})
	}
	return effects
}

// RoutePreview is where a message would go.
type RoutePreview struct {
	// Queues has the names of those that would get it now, and Holders of the exchanges that would hold it first.
	Queues, Holders []string
	routing.Trace
}

// PreviewRoute routes a message that has its exchange, key and properties, and stores nothing.
func (d *Definitions) PreviewRoute(vhostName string, m *message.Message) (preview RoutePreview, err error) {
	var parsed message.Parsed
	if err = parsed.Read(m); err != nil {
		return preview, invalid(err)
	}
	d.tables.mu.RLock()
	defer d.tables.mu.RUnlock()
	v := cmp.Or(d.tables.vhosts[vhostName], new(vhost))
	from := v.exchanges[string(m.Exchange)]
	if from == nil {
		return preview, exchangeNamed(vhostName, string(m.Exchange)).notFound()
	}
	found := routing.Route{Trace: &preview.Trace}
	v.routes.Route(&found, from.routes, &parsed)
	for _, target := range found.Queues {
		if q := target.(*Queue); q.holdsDelayed() {
			preview.Holders = append(preview.Holders, q.Name())
		} else {
			preview.Queues = append(preview.Queues, q.Name())
		}
	}
	return preview, nil
}
