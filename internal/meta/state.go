package meta

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/segment"
)

// Op is what a change does. The values are stored.
type Op uint8

const (
	// Put adds an entity, or replaces the one with its key.
	Put Op = iota + 1
	// Declare adds an entity unless its key is taken.
	Declare
	// Delete removes the entity with the same key, and all that depends on it.
	Delete
	// Advance puts a Placement if its version is the next, or a higher FeatureLevel
	// if every member supports it. Otherwise it does nothing.
	Advance
	// Once has a Proposal, and skips its changes if they have been made before.
	Once
)

func (op Op) appliesTo(kind Kind) bool {
	switch op {
	case Advance:
		return kind == KindPlacement || kind == KindFeatureLevel
	case Once:
		return kind == KindProposal
	}
	return true
}

// Change is one step. A command is a list of them, applied together.
type Change struct {
	Op     Op
	Entity Entity
}

// Observer hears of each entity that appears, is replaced or goes: a parent is
// added before its dependants, and removed after them.
type Observer interface {
	Added(Entity)
	Removed(Entity)
}

type node struct {
	key        Key
	entity     Entity
	stamp      Stamp
	dependants map[*node]struct{}
	// bindings counts those that an exchange is the source of.
	bindings int
	deleting bool
}

// State is every entity. The zero value is empty.
type State struct {
	// AfterProposal, if set, is called once a proposal's changes have been made, and before any other is.
	AfterProposal func(*Proposal)

	nodes    [kinds]map[Key]*node
	observer Observer
	// replacing turns off the consequences of a removal, which a snapshot has already.
	replacing bool
}

// Get returns the entity with a key, or nil.
func (s *State) Get(key Key) Entity {
	if n := s.nodes[key.Kind][key]; n != nil {
		return n.entity
	}
	return nil
}

// Count is the number of entities of a kind.
func (s *State) Count(kind Kind) int { return len(s.nodes[kind]) }

// HasBindings reports whether an exchange is the source of any binding.
func (s *State) HasBindings(exchange Key) bool {
	n := s.nodes[KindExchange][exchange]
	return n != nil && n.bindings > 0
}

// Dependants returns what may go when an entity does: all that depends on it, and each auto-delete exchange that would lose a binding.
func (s *State) Dependants(key Key) (found []Entity) {
	root := s.nodes[key.Kind][key]
	if root == nil {
		return nil
	}
	seen := map[*node]bool{root: true}
	for waiting := []*node{root}; len(waiting) > 0; waiting = waiting[1:] {
		next := slices.SortedFunc(maps.Keys(waiting[0].dependants), compareNodes)
		if waiting[0].key.Kind == KindBinding {
			if parents, _ := s.parents(waiting[0].entity); parents[0].entity.(*Exchange).AutoDelete {
				next = append(next, parents[0])
			}
		}
		for _, n := range next {
			if !seen[n] {
				seen[n] = true
				waiting, found = append(waiting, n), append(found, n.entity)
			}
		}
	}
	return found
}

// List returns the entities of a kind, in order of key.
func (s *State) List(kind Kind) []Entity {
	nodes := s.sortedNodes(kind)
	entities := make([]Entity, len(nodes))
	for i, n := range nodes {
		entities[i] = n.entity
	}
	return entities
}

func (s *State) sortedNodes(kind Kind) []*node {
	return slices.SortedFunc(maps.Values(s.nodes[kind]), compareNodes)
}

func compareNodes(a, b *node) int {
	return cmp.Or(cmp.Compare(a.key.Kind, b.key.Kind), strings.Compare(a.key.VHost, b.key.VHost),
		strings.Compare(a.key.Name, b.key.Name), strings.Compare(a.key.Detail, b.key.Detail))
}

// Observe tells an observer of every entity there is, and then of each change.
func (s *State) Observe(observer Observer) {
	for _, kind := range dependencyOrder {
		for _, entity := range s.List(kind) {
			observer.Added(entity)
		}
	}
	s.observer = observer
}

// Apply makes the changes, in order.
func (s *State) Apply(changes []Change) {
	for len(changes) > 0 {
		change := changes[0]
		changes = changes[1:]
		if change.Op == Once {
			changes = s.applyOnce(change.Entity, changes)
		} else {
			s.applyOne(change)
		}
	}
}

func (s *State) applyOne(change Change) {
	key := change.Entity.Key()
	switch existing := s.nodes[key.Kind][key]; {
	case key.Kind == KindStamp: // Only a snapshot has these.
	case change.Op == Advance && key.Kind == KindFeatureLevel:
		s.raiseFeatureLevel(change.Entity.(*FeatureLevel))
	case change.Op == Advance:
		s.placements().advance(change.Entity)
	case change.Op == Declare && s.placements().namesRemovedNode(change.Entity):
	case existing == nil && change.Op != Delete:
		s.add(key, change.Entity)
	case existing != nil && change.Op == Delete && sameIncarnation(existing.entity, change.Entity):
		s.remove(existing)
	case existing != nil && change.Op == Put && key.Kind.replaceable():
		stamper{s}.stampChange(existing, change.Entity)
		existing.entity = change.Entity
		s.notify(Observer.Added, change.Entity)
	}
}

// sameIncarnation keeps a late deletion from taking a queue that was declared again meanwhile.
func sameIncarnation(existing, deleted Entity) bool {
	q, isQueue := deleted.(*Queue)
	return !isQueue || q.Log == segment.LogID{} || q.Log == existing.(*Queue).Log
}

func (s *State) notify(event func(Observer, Entity), entity Entity) {
	if s.observer != nil {
		event(s.observer, entity)
	}
}

func (s *State) parents(entity Entity) (parents []*node, complete bool) {
	for _, key := range entity.Parents() {
		parent := s.nodes[key.Kind][key]
		if parent == nil {
			return nil, false
		}
		parents = append(parents, parent)
	}
	return parents, true
}

func (s *State) add(key Key, entity Entity) {
	parents, complete := s.parents(entity)
	if !complete {
		return
	}
	n := &node{key: key, entity: entity}
	stamper{s}.stampCreation(n)
	for _, parent := range parents {
		if parent.dependants == nil {
			parent.dependants = map[*node]struct{}{}
		}
		parent.dependants[n] = struct{}{}
	}
	if key.Kind == KindBinding {
		parents[0].bindings++
	}
	if s.nodes[key.Kind] == nil {
		s.nodes[key.Kind] = map[Key]*node{}
	}
	s.nodes[key.Kind][key] = n
	s.notify(Observer.Added, entity)
}

// remove deletes a node and its dependants, and then each auto-delete exchange
// that so lost its last binding.
func (s *State) remove(n *node) {
	for unused := []*node{n}; len(unused) > 0; {
		unused = s.removeTree(unused[0], unused[1:])
	}
}

func (s *State) removeTree(n *node, unused []*node) []*node {
	if n.deleting {
		return unused
	}
	n.deleting = true
	holders := s.PlacementOf(n.entity).Holders
	if n.key.Kind == KindNode && !s.replacing {
		unused = s.placements().vacate(n.key.Name, unused)
	}
	dependants := make([]*node, 0, len(n.dependants))
	for dependant := range n.dependants {
		dependants = append(dependants, dependant)
	}
	slices.SortFunc(dependants, compareNodes)
	for _, dependant := range dependants {
		unused = s.removeTree(dependant, unused)
	}
	parents, _ := s.parents(n.entity)
	for _, parent := range parents {
		delete(parent.dependants, n)
	}
	delete(s.nodes[n.key.Kind], n.key)
	s.notify(Observer.Removed, n.entity)
	if log, durable := DurableLog(n.entity); durable && !s.replacing {
		s.placements().addTombstones(log, holders)
	}
	if n.key.Kind == KindBinding {
		source := parents[0]
		source.bindings--
		if source.bindings == 0 && !s.replacing && source.entity.(*Exchange).AutoDelete {
			unused = append(unused, source)
		}
	}
	return unused
}

// replace makes the state that of a snapshot. The observer hears only of what differs.
func (s *State) replace(snapshot []Change) {
	s.replacing = true
	defer func() { s.replacing = false }()
	wanted := make(map[Key]Entity, len(snapshot))
	for _, change := range snapshot {
		wanted[change.Entity.Key()] = change.Entity
	}
	for _, kind := range slices.Backward(dependencyOrder[:]) {
		for _, entity := range s.List(kind) {
			if other := wanted[entity.Key()]; other == nil || !kind.replaceable() && !isSame(entity, other) {
				s.Apply([]Change{{Delete, entity}})
			}
		}
	}
	s.fill(snapshot)
}

// fill puts the entities of a snapshot that the state lacks, or has otherwise, and gives each its stamp.
func (s *State) fill(snapshot []Change) {
	var stamp Stamp
	for _, change := range snapshot {
		if next, isStamp := change.Entity.(*Stamp); isStamp {
			stamp = *next
			continue
		}
		if !isSame(s.Get(change.Entity.Key()), change.Entity) {
			s.applyOne(change)
		}
		stamper{s}.restoreStamp(change.Entity, stamp)
		stamp = Stamp{}
	}
}

// Load returns the state that a snapshot has.
func Load(snapshot []byte) (State, error) {
	var s State
	changes, err := DecodeChanges(snapshot)
	s.fill(changes)
	return s, err
}

// Snapshot is the command that builds the state from nothing.
func (s *State) Snapshot() []byte {
	var changes []Change
	for _, kind := range dependencyOrder {
		for _, n := range s.sortedNodes(kind) {
			if n.stamp != (Stamp{}) {
				changes = append(changes, Change{Put, &n.stamp})
			}
			changes = append(changes, Change{Put, n.entity})
		}
	}
	return EncodeChanges(changes)
}
