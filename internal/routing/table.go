// Package routing finds the queues that a message goes to.
//
//	Table     one virtual host's exchanges, queues and bindings
//	Exchange  a matcher over its bindings, chosen by its type (see exchangeTypes)
//	Route     one message's result, and the scratch space for finding it
//
// The package takes no lock. Any number of goroutines may route at once, each
// with its own Route, while nothing changes the table.
package routing

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// Queue is where a route ends. The table only hands it back to its owner.
type Queue interface {
	Name() string
	// IsLocal reports whether this node serves it now. It does not block.
	IsLocal() bool
}

// destination is a queue in a table.
type destination struct {
	queue Queue
	// serial gives a route's queues an order, so that repeats can be dropped.
	serial uint64
}

// Table is one virtual host's routes. It takes only declarations that have been
// checked, and a binding only while both of its ends are there.
type Table struct {
	exchanges  map[string]*Exchange
	queues     map[string]*destination
	lastSerial uint64
}

// NewTable returns a table that has only the default exchange, whose name is empty.
func NewTable() *Table {
	return &Table{exchanges: map[string]*Exchange{"": {}}, queues: map[string]*destination{}}
}

func (t *Table) newDestination(q Queue) *destination {
	t.lastSerial++
	return &destination{queue: q, serial: t.lastSerial}
}

// AddQueue makes a queue reachable by its name and by bindings.
func (t *Table) AddQueue(q Queue) { t.queues[q.Name()] = t.newDestination(q) }

// RemoveQueue follows the removal of the queue's bindings.
func (t *Table) RemoveQueue(name string) { delete(t.queues, name) }

// Exchange returns the one with a name, or nil.
func (t *Table) Exchange(name string) *Exchange { return t.exchanges[name] }

// AddExchange adds one with no bindings.
func (t *Table) AddExchange(definition *meta.Exchange) *Exchange {
	kind := exchangeTypes[TypeOf(definition)]
	x := &Exchange{
		matcher:      kind.newMatcher(definition.Arguments),
		usesEveryKey: kind.usesEveryKey,
		bindings:     map[string]*binding{},
	}
	t.exchanges[definition.Name] = x
	return x
}

// DelayIn has an exchange send to a queue the messages that have a key there or, if that is
// not set, those that ask for a delay. Their owner brings them back to RouteDue.
func (t *Table) DelayIn(x *Exchange, q Queue, key message.KeySource) {
	x.delayed, x.key = t.newDestination(q), key
}

// RemoveExchange follows the removal of the exchange's bindings.
func (t *Table) RemoveExchange(name string) { delete(t.exchanges, name) }

// Bind adds a binding that is not there yet.
func (t *Table) Bind(definition *meta.Binding) {
	added := &binding{Binding: definition}
	if definition.ToExchange {
		added.exchange = t.exchanges[definition.Destination]
	} else {
		added.queue = t.queues[definition.Destination]
	}
	source := t.exchanges[definition.Source]
	source.bindings[definition.Key().Detail] = added
	source.matcher.add(added)
}

// Unbind removes a binding that is there.
func (t *Table) Unbind(definition *meta.Binding) {
	source, key := t.exchanges[definition.Source], definition.Key().Detail
	source.matcher.remove(source.bindings[key])
	delete(source.bindings, key)
}

// Exchange is an exchange in a table.
type Exchange struct {
	// Alternate, unless it is empty, names the exchange for the messages that match no binding.
	Alternate string

	// matcher is nil for the default exchange, which routes by the queues' names.
	matcher      matcher
	usesEveryKey bool
	bindings     map[string]*binding
	// delayed is nil unless the exchange delays.
	delayed *destination
	key     message.KeySource
}

// Bindings returns those that it is the source of, in no order.
func (x *Exchange) Bindings() (bindings []*meta.Binding) {
	for _, b := range x.bindings {
		bindings = append(bindings, b.Binding)
	}
	return bindings
}
