//go:build external && linux

package differential

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
)

// user says who takes a step.
type user bool

const (
	admin   user = false
	limited user = true
)

func (u user) String() string {
	if u == limited {
		return "the limited user: "
	}
	return ""
}

// declare declares a durable queue. If it exists, other arguments are refused.
type declare struct {
	by        user
	queue     string
	quorum    bool
	arguments message.Table
}

func (s declare) run(r *run) {
	var arguments message.Table
	if s.quorum {
		arguments = arguments.With("x-queue-type", message.String("quorum"))
	}
	for _, field := range s.arguments {
		arguments = arguments.With("x-"+field.Name, field.Value)
	}
	after := r.topology
	if r.queue(s.queue) == nil {
		after.queues = append(slices.Clone(after.queues), &queue{name: s.queue, quorum: s.quorum, arguments: s.arguments})
	}
	f := r.forecastUnder(after)
	f.checkOverflowModes()
	f.retryHeld()
	if r.skips(f) {
		return
	}
	answer := r.ask(fmt.Sprintf("%vdeclare %s %v", s.by, s.queue, message.Nested(arguments)), func(b *broker) reply {
		return b.request(s.by, &wire.QueueDeclare{Queue: s.queue, Durable: true, Arguments: arguments})
	})
	if !answer.closed {
		r.topology = after
		r.comparePolicies()
	}
	r.finish(f)
}

type deleteQueue struct {
	by    user
	queue string
}

func (s deleteQueue) run(r *run) {
	q, after := r.queue(s.queue), r.topology
	after.queues = filter(after.queues, func(other *queue) bool { return other != q })
	after.bindings = filter(after.bindings, func(b binding) bool { return b.queue != s.queue })
	f := r.forecastUnder(after)
	f.retryHeld()
	if r.skips(f) {
		return
	}
	answer := r.ask(fmt.Sprintf("%vdelete %s", s.by, s.queue), func(b *broker) reply {
		return b.request(s.by, &wire.QueueDelete{Queue: s.queue})
	})
	if answer.closed {
		r.finish(f)
		return
	}
	r.topology = after
	r.finish(f)
	maps.DeleteFunc(r.consumers, func(_ uint16, c *consumer) bool { return c.queue == q })
}

type purge struct {
	by    user
	queue string
}

func (s purge) run(r *run) {
	f := r.forecast()
	f.checkPurge(r.queue(s.queue))
	f.retryHeld()
	if r.skips(f) {
		return
	}
	r.ask(fmt.Sprintf("%vpurge %s", s.by, s.queue), func(b *broker) reply { return b.request(s.by, &wire.QueuePurge{Queue: s.queue}) })
	r.finish(f)
}

type bind struct {
	by user
	binding
}

func (s bind) run(r *run) {
	after := r.topology
	if !slices.Contains(after.bindings, s.binding) {
		after.bindings = append(slices.Clone(after.bindings), s.binding)
	}
	r.rebind(s.by, "bind", s.binding, after, &wire.QueueBind{Queue: s.queue, Exchange: s.exchange, RoutingKey: s.key})
}

type unbind struct {
	by    user
	index int
}

func (s unbind) run(r *run) {
	old, found := nth(r.bindings, s.index)
	if !found {
		return
	}
	after := r.topology
	after.bindings = filter(after.bindings, func(b binding) bool { return b != old })
	r.rebind(s.by, "unbind", old, after, &wire.QueueUnbind{Queue: old.queue, Exchange: old.exchange, RoutingKey: old.key})
}

func (r *run) rebind(by user, verb string, b binding, after topology, request wire.Method) {
	f := r.forecastUnder(after)
	f.retryHeld()
	if r.skips(f) {
		return
	}
	action := fmt.Sprintf("%v%s %s, exchange %q, key %q", by, verb, b.queue, b.exchange, b.key)
	if answer := r.ask(action, func(b *broker) reply { return b.request(by, request) }); !answer.closed {
		r.topology = after
	}
	r.finish(f)
}

// run sets the policy, or replaces that of the same name.
func (p policy) run(r *run) {
	after := r.topology
	after.policies = append(filter(after.policies, func(other policy) bool { return other.name != p.name }), p)
	f := r.forecastUnder(after)
	f.checkPolicy(p)
	f.reconfigure()
	if r.skips(f) {
		return
	}
	definition := client.Object{}
	for _, field := range p.definition {
		if number, isNumber := field.Value.AsInt(); isNumber {
			definition[field.Name] = number
		} else {
			definition[field.Name] = field.Value.String()
		}
	}
	body := client.Object{"pattern": p.pattern, "apply-to": p.applyTo, "priority": p.priority, "definition": definition}
	action := fmt.Sprintf("set policy %s for %s %s, priority %d: %v", p.name, p.applyTo, p.pattern, p.priority, message.Nested(p.definition))
	r.ask(action, func(b *broker) reply { return b.put(p.path(b.vhost), body) })
	r.coverage.notePolicy(p)
	r.adoptPolicies(f)
}

type clearPolicy struct{ index int }

func (s clearPolicy) run(r *run) {
	old, found := nth(r.policies, s.index)
	if !found {
		return
	}
	after := r.topology
	after.policies = filter(after.policies, func(p policy) bool { return p.name != old.name })
	f := r.forecastUnder(after)
	f.reconfigure()
	if r.skips(f) {
		return
	}
	r.ask("clear policy "+old.name, func(b *broker) reply {
		b.api.Delete(old.path(b.vhost))
		return reply{text: "cleared"}
	})
	r.adoptPolicies(f)
}

func (r *run) adoptPolicies(f *forecast) {
	if slices.ContainsFunc(f.touched, func(q *queue) bool { return q.ready > 0 }) {
		r.coverage.add("policy: changed for a queue that has messages")
	}
	r.topology = f.after
	r.comparePolicies()
	r.finish(f)
}

// permit sets the limited user's permissions.
type permit struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

func (s permit) run(r *run) {
	r.restricted = true
	r.ask(fmt.Sprintf("permit %+v", s), func(b *broker) reply { return b.put(client.Path("permissions", b.vhost, b.vhost), s) })
}

// permitTopics sets the limited user's topic permissions.
type permitTopics struct {
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

func (s permitTopics) run(r *run) {
	r.restricted = true
	r.ask(fmt.Sprintf("permit topics %+v", s), func(b *broker) reply { return b.put(client.Path("topic-permissions", b.vhost, b.vhost), s) })
}

// nth returns an item by an index that wraps round.
func nth[T any](items []T, index int) (item T, found bool) {
	if len(items) == 0 {
		return item, false
	}
	return items[index%len(items)], true
}
