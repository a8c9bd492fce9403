package routing

import "github.com/warrenmq/warren/internal/meta"

// matcher finds the bindings of one exchange that a message matches.
type matcher interface {
	add(*binding)
	remove(*binding)
	// match gives the route the bindings that match a key. If it looks at
	// anything else in r.message, it clears r.ByKeyAlone.
	match(r *Route, key []byte)
}

// binding leads to either a queue or an exchange.
type binding struct {
	*meta.Binding
	queue    *destination
	exchange *Exchange
	// position is its place in the bindingList that has it.
	position int

	// rule is set by a headers exchange, and weight and seed by a consistent hash.
	rule   headerRule
	weight float64
	seed   uint64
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

func (l *bindingList) match(r *Route, _ []byte) { r.matched = append(r.matched, *l...) }

// directMatcher has the bindings by their keys.
type directMatcher map[string]bindingList

func (m directMatcher) add(b *binding) {
	list := m[b.RoutingKey]
	list.add(b)
	m[b.RoutingKey] = list
}

func (m directMatcher) remove(b *binding) {
	list := m[b.RoutingKey]
	list.remove(b)
	if len(list) == 0 {
		delete(m, b.RoutingKey)
	} else {
		m[b.RoutingKey] = list
	}
}

func (m directMatcher) match(r *Route, key []byte) { r.matchOnce(m[string(key)]) }
