package broker

import (
	"sync/atomic"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// The exchange types.
const (
	directType  = "direct"
	fanoutType  = "fanout"
	topicType   = "topic"
	headersType = "headers"
	hashType    = "x-consistent-hash"
	delayedType = "x-delayed-message"
)

// exchange is an exchange's live state, guarded by Broker.mu.
type exchange struct {
	*meta.Exchange
	// routingType is its type, or what it routes by after a delay.
	routingType string
	// matcher is nil for the default exchange.
	matcher   matcher
	bindings  map[string]*binding
	alternate string
	policy    string
	// These count what this node's clients sent to it, and the copies that queues got.
	publishedIn, publishedOut atomic.Uint64
	// pending holds the messages that it is delaying.
	pending *Queue
}

// binding leads to either a queue or an exchange.
type binding struct {
	*meta.Binding
	queue    *Queue
	exchange *exchange
	// position is its place in the bindingList that has it.
	position int

	// What the matcher made of it.
	headers headerRule
	weight  float64
	seed    uint64
}

// matcher finds the bindings of one exchange that a message matches.
type matcher interface {
	add(*binding)
	remove(*binding)
	// match appends to r.matched.
	match(r *route, key []byte)
}

// newMatcher returns nil for an unknown type.
func newMatcher(routingType string, arguments message.Table) matcher {
	switch routingType {
	case directType:
		return directMatcher{}
	case fanoutType:
		return new(bindingList)
	case topicType:
		return new(topicNode)
	case headersType:
		return new(headersMatcher)
	case hashType:
		return newHashMatcher(arguments)
	case FederationType:
		return newFederationMatcher(arguments)
	}
	return nil
}

func routingType(x *meta.Exchange) string {
	if x.Type != delayedType {
		return x.Type
	}
	inner, _ := text(x.Arguments, "x-delayed-type")
	return inner
}

func defaultExchange(vhost string) *exchange {
	return &exchange{Exchange: &meta.Exchange{VHost: vhost, Type: directType, Durable: true}, routingType: directType}
}

func (b *Broker) newExchange(definition *meta.Exchange) *exchange {
	v := b.vhosts[definition.VHost]
	x := &exchange{Exchange: definition, routingType: routingType(definition), bindings: map[string]*binding{}}
	x.matcher = newMatcher(x.routingType, x.Arguments)
	x.policy, x.alternate = x.policyUnder(v)
	if x.Type == delayedType {
		x.pending = &Queue{resource: x.resource(), broker: b, host: v, delayer: x, log: x.Log}
		x.pending.settings.Store(&settings{config: fsm.Config{Scheduled: true, Transient: !x.Durable}, replication: Replication{Count: defaultGroupSize}})
		b.startQueue(x.pending, x.Durable)
	}
	return x
}

func (x *exchange) resource() resource { return exchangeNamed(x.VHost, x.Name) }

// policyUnder returns the name of the exchange's policy, and its alternate exchange.
func (x *exchange) policyUnder(v *vhost) (name, alternate string) {
	if x.Name == "" {
		return "", ""
	}
	chosen := choose(v.policies, "exchanges", x.Name)
	alternate, set := text(x.Arguments, "alternate-exchange")
	if !set {
		alternate, _ = text(chosen.definition, "alternate-exchange")
	}
	return chosen.name, alternate
}

func (v *vhost) bind(definition *meta.Binding) {
	x, added := v.exchanges[definition.Source], &binding{Binding: definition}
	if definition.ToExchange {
		added.exchange = v.exchanges[definition.Destination]
	} else {
		added.queue = v.queues[definition.Destination]
	}
	x.bindings[definition.Key().Detail] = added
	x.matcher.add(added)
}

// isDurable reports whether both ends of a binding outlive a restart.
func (v *vhost) isDurable(b *meta.Binding) bool {
	if b.ToExchange {
		return v.exchanges[b.Source].Durable && v.exchanges[b.Destination].Durable
	}
	return v.exchanges[b.Source].Durable && v.queues[b.Destination].definition.Survives()
}

func (v *vhost) unbind(definition *meta.Binding) {
	x, key := v.exchanges[definition.Source], definition.Key().Detail
	x.matcher.remove(x.bindings[key])
	delete(x.bindings, key)
}

// bindingList is an unordered set of bindings, and the matcher of a fanout exchange.
type bindingList []*binding

func (l *bindingList) add(b *binding) {
	b.position = len(*l)
	*l = append(*l, b)
}

func (l *bindingList) remove(b *binding) {
	list, last := *l, len(*l)-1
	list[b.position] = list[last]
	list[b.position].position = b.position
	list[last] = nil
	*l = list[:last]
}

func (l *bindingList) match(r *route, _ []byte) { r.matched = append(r.matched, *l...) }

type directMatcher map[string]bindingList

func (m directMatcher) add(b *binding) {
	list := m[b.RoutingKey]
	list.add(b)
	m[b.RoutingKey] = list
}

func (m directMatcher) remove(b *binding) {
	list := m[b.RoutingKey]
	if list.remove(b); len(list) == 0 {
		delete(m, b.RoutingKey)
	} else {
		m[b.RoutingKey] = list
	}
}

func (m directMatcher) match(r *route, key []byte) { r.take(m[string(key)]) }
