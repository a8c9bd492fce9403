package admin

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
)

// maxPreviewed bounds the objects that a policy's preview names. Its counts cover them all.
const maxPreviewed = 100

// PolicyPreview is what setting or deleting a policy would do.
type PolicyPreview struct {
	// Queues and Exchanges count those that it would apply to, and Released those that it applies to now and then would not.
	Queues    int `json:"queues"`
	Exchanges int `json:"exchanges"`
	Released  int `json:"released"`
	Losses
	// Objects has those that would lose the most first.
	Objects []PolicyEffect `json:"objects"`
}

// Losses are what a policy would cost at once.
type Losses struct {
	// Overflow counts the ready messages beyond a length limit that drops them, and Expiring those that are left in a queue that could be deleted.
	Overflow int `json:"overflow"`
	Expiring int `json:"expiring"`
	// Mirrors counts the queues that would no longer be mirrored, and Unknown those that are down.
	Mirrors int `json:"unmirrored"`
	Unknown int `json:"unknown"`
}

// PolicyEffect is one queue or exchange, with the policy that applies to it before and after.
type PolicyEffect struct {
	Kind   string           `json:"kind"`
	Name   definitions.Text `json:"name"`
	Before definitions.Text `json:"before"`
	After  definitions.Text `json:"after"`
	// DeadLetters says that its overflow would go to a dead-letter exchange.
	DeadLetters bool `json:"dead_letters"`
	Losses
}

// preview takes the body of a PUT in the parameter policy. Without that, it is of a DELETE.
func (component policyRoutes) preview(c *call) error {
	if c.vhostMissing() {
		return errVHostNotFound
	}
	p := &meta.Parameter{VHost: c.path.vhost, Component: string(component), Name: c.path.name}
	if c.query.Has("policy") {
		var entry definitions.Policy
		if err := definitions.DecodeObject([]byte(c.query.Get("policy")), &entry, "pattern", "definition"); err != nil {
			return badRequest("policy: " + err.Error())
		}
		entry.VHost, entry.Name = definitions.Text(p.VHost), definitions.Text(p.Name)
		p = entry.Entity(p.Component)
		if err := policy.Check(p); err != nil {
			return validationFailed(err)
		}
	}
	queues := map[string]*stats.Queue{}
	snapshot := c.view().observe(stats.Query{Parts: stats.Queues, VHost: p.VHost, Raw: true})
	for i := range snapshot.Queues {
		queues[snapshot.Queues[i].Name] = &snapshot.Queues[i]
	}
	preview := PolicyPreview{Objects: []PolicyEffect{}}
	for _, effect := range c.broker.Definitions.PreviewPolicy(p, !c.query.Has("policy")) {
		preview.add(&effect, queues[effect.Key.Name], effect.After == p.Name)
	}
	slices.SortStableFunc(preview.Objects, func(a, b PolicyEffect) int {
		return cmp.Or(b.Overflow+b.Expiring-a.Overflow-a.Expiring, b.Mirrors-a.Mirrors, b.Unknown-a.Unknown)
	})
	preview.Objects = preview.Objects[:min(len(preview.Objects), maxPreviewed)]
	return reply(c.response, http.StatusOK, preview)
}

func (p *PolicyPreview) add(effect *broker.PolicyEffect, q *stats.Queue, applies bool) {
	one := PolicyEffect{Kind: "exchange", Name: definitions.Text(effect.Key.Name), Before: definitions.Text(effect.Before), After: definitions.Text(effect.After)}
	if effect.Settings != nil {
		one.Kind, one.DeadLetters, one.Losses = "queue", effect.Settings.Queue.DeadLetters, lossesOf(q, effect.Settings)
	}
	switch {
	case !applies:
		p.Released++
	case effect.Settings != nil:
		p.Queues++
	default:
		p.Exchanges++
	}
	p.Losses = Losses{p.Overflow + one.Overflow, p.Expiring + one.Expiring, p.Mirrors + one.Mirrors, p.Unknown + one.Unknown}
	p.Objects = append(p.Objects, one)
}

// lossesOf takes all bodies to be of one size.
func lossesOf(q *stats.Queue, after *policy.Settings) (losses Losses) {
	if q == nil || q.State == stats.Down {
		return Losses{Unknown: 1}
	}
	config, ready := &after.Queue, int64(q.Depth.Ready)
	kept := fsm.Limit{Value: ready, Set: true}.Lower(config.MaxLength).Value
	if limit := config.MaxBytes; limit.Set && q.Depth.ReadyBytes > limit.Value {
		kept = min(kept, int64(float64(ready)*float64(limit.Value)/float64(q.Depth.ReadyBytes)))
	}
	if config.Overflow == fsm.DropHead {
		losses.Overflow = int(ready - kept)
	}
	if after.Expires > 0 && q.Depth.Consumers == 0 {
		losses.Expiring = q.Depth.Total() - losses.Overflow
	}
	_, wasMirrored := q.Policies.Definition.Get("ha-mode")
	if _, isMirrored := after.Policies.Definition.Get("ha-mode"); wasMirrored && !isMirrored {
		losses.Mirrors = 1
	}
	return losses
}

// RoutePreview is where a message would go, and by which bindings.
type RoutePreview struct {
	Queues     []definitions.Text `json:"queues"`
	HeldBy     []definitions.Text `json:"held_by"`
	Alternates []definitions.Text `json:"alternates"`
	Bindings   []Binding          `json:"bindings"`
}

func previewRoute(c *call) error {
	asked := Publication{RoutingKey: definitions.Text(c.query.Get("routing_key")), PayloadEncoding: asString}
	if headers := c.query.Get("headers"); headers != "" {
		if err := definitions.DecodeObject([]byte(headers), &asked.Properties.Headers); err != nil {
			return badRequest("headers: " + err.Error())
		}
	}
	m, err := asked.message(c.path.exchange())
	if err != nil {
		return err
	}
	found, err := c.broker.Definitions.PreviewRoute(c.path.vhost, m)
	if err != nil {
		return err
	}
	preview := RoutePreview{textsOf(found.Queues), textsOf(found.Holders), textsOf(found.Alternates), []Binding{}}
	for _, b := range found.Bindings {
		preview.Bindings = append(preview.Bindings, describeBinding(b))
	}
	return reply(c.response, http.StatusOK, preview)
}

func textsOf(names []string) []definitions.Text {
	return rowsOf(names, func(*string) bool { return true }, func(name *string) definitions.Text { return definitions.Text(*name) })
}
