package meta

import (
	"slices"

	"github.com/warrenmq/warren/segment"
)

// Merge returns the changes that bring into the state what another one did after the two parted at an index.
//
// It errs on the side of less access and of more messages. Access that either side took away stays
// away, and no virtual host, exchange, queue or binding is deleted. A queue or a delaying exchange
// that only the other had starts a new log on the given node, and its caller moves the messages there.
func (s *State) Merge(other *State, fork uint64, node string) (changes []Change) {
	m := merger{ours: s, theirs: other, fork: fork, node: node}
	for _, kind := range [...]Kind{KindParameter, KindTopicPermission, KindPermission, KindUser} {
		for _, ours := range s.sortedNodes(kind) {
			if m.theyDeleted(ours) {
				changes = append(changes, Change{Delete, ours.entity})
			}
		}
	}
	for _, kind := range dependencyOrder {
		if !kind.isStamped() {
			continue
		}
		for _, theirs := range other.sortedNodes(kind) {
			if change, needed := m.merge(theirs); needed {
				changes = append(changes, change)
			}
		}
	}
	return changes
}

type merger struct {
	ours, theirs *State
	fork         uint64
	node         string
}

func (m merger) hasChanged(n *node) bool { return max(n.stamp.Created, n.stamp.Changed) > m.fork }

func (m merger) theyDeleted(ours *node) bool {
	if ours.stamp.Created > m.fork || m.theirs.Get(ours.key) != nil {
		return false
	}
	grantsAccess := ours.key.Kind == KindUser || ours.key.Kind == KindPermission
	// A topic permission narrows one that it would leave behind, unless that goes too.
	if p, narrows := ours.entity.(*TopicPermission); narrows && m.theirs.Get((&Permission{VHost: p.VHost, User: p.User}).Key()) == nil {
		return false
	}
	return grantsAccess || !m.hasChanged(ours)
}

func (m merger) merge(theirs *node) (change Change, needed bool) {
	ours := m.ours.nodes[theirs.key.Kind][theirs.key]
	switch {
	case ours == nil && theirs.stamp.Created > m.fork:
		entity := m.rehome(theirs.entity)
		return Change{Declare, entity}, entity != nil
	case ours == nil, !m.hasChanged(theirs), !theirs.key.Kind.replaceable(), theirs.key.Kind == KindNode:
		return change, false
	}
	merged := theirs.entity
	if m.hasChanged(ours) {
		merged = m.narrower(ours, theirs)
	}
	return Change{Put, merged}, !isSame(merged, ours.entity)
}

// rehome returns an entity that only they have as it is to be declared here, or nil if it is not to be.
func (m merger) rehome(entity Entity) Entity {
	switch e := entity.(type) {
	case *Node:
		if m.ours.Get(DepartedKey(e.ID)) != nil {
			return nil
		}
	case *Queue:
		if !e.Survives() {
			return nil
		}
		moved := *e
		moved.Log, moved.Node = segment.NewLogID(), m.node
		return &moved
	case *Exchange:
		if _, durable := DurableLog(e); durable {
			moved := *e
			moved.Log, moved.Node = segment.NewLogID(), m.node
			return &moved
		}
	}
	return entity
}

// narrower settles an entity that both sides have changed. Unless it gives access, ours stands.
func (m merger) narrower(ours, theirs *node) Entity {
	switch own := ours.entity.(type) {
	case *User:
		merged, other := *own, theirs.entity.(*User)
		merged.Tags = slices.DeleteFunc(slices.Clone(own.Tags), func(tag string) bool { return !slices.Contains(other.Tags, tag) })
		if m.hasNewPassword(theirs) && (!m.hasNewPassword(ours) || other.PasswordHash == "") {
			merged.PasswordHash, merged.HashingAlgorithm = other.PasswordHash, other.HashingAlgorithm
		}
		return &merged
	case *Permission:
		merged, other := *own, theirs.entity.(*Permission)
		merged.Configure = narrowerPattern(own.Configure, other.Configure)
		merged.Write, merged.Read = narrowerPattern(own.Write, other.Write), narrowerPattern(own.Read, other.Read)
		return &merged
	case *TopicPermission:
		merged, other := *own, theirs.entity.(*TopicPermission)
		merged.Write, merged.Read = narrowerPattern(own.Write, other.Write), narrowerPattern(own.Read, other.Read)
		return &merged
	}
	return ours.entity
}

func (m merger) hasNewPassword(user *node) bool {
	return max(user.stamp.Created, user.stamp.PasswordChanged) > m.fork
}

// narrowerPattern returns one that matches no name that either refuses.
func narrowerPattern(a, b string) string {
	const everything, nothing = ".*", "^$"
	switch {
	case a == b || b == everything:
		return a
	case a == everything:
		return b
	}
	return nothing
}

// LostLogs returns the queues and the exchanges whose durable logs another state gave
// to a node after the two parted at an index, and which this one therefore knows nothing of.
func (s *State) LostLogs(other *State, fork uint64, node string) (owners []Entity) {
	for _, n := range slices.Concat(other.sortedNodes(KindQueue), other.sortedNodes(KindExchange)) {
		log, durable := DurableLog(n.entity)
		own, _ := DurableLog(s.Get(n.key))
		if durable && log != own && n.stamp.Created > fork && slices.Contains(other.PlacementOf(n.entity).Holders, node) {
			owners = append(owners, n.entity)
		}
	}
	return owners
}
