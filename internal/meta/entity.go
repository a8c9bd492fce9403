// Package meta is the broker's declarations: a deterministic state machine,
// and the log that keeps it.
//
// The state is a set of entities, each with a key and the keys it depends on.
// Applying a change reads no clock and no map order, and cannot fail: one that
// no longer makes sense, such as a binding to a queue that has gone, does
// nothing. So any ordered log of changes can drive it.
package meta

// Kind is a type of entity. The values are stored.
type Kind uint8

// The kinds.
const (
	KindVHost Kind = iota + 1
	KindUser
	KindPermission
	KindTopicPermission
	KindParameter
	KindExchange
	KindQueue
	KindBinding
	KindTombstone
	KindNode
	KindDeparted
	KindProgress
	KindPlacement
	KindProposal
	KindFeatureLevel
	KindInheritedTTL
	KindEpoch
	KindStamp
	kinds
)

// dependencyOrder has each kind after those that it may depend on.
var dependencyOrder = [...]Kind{
	KindEpoch, KindProgress, KindFeatureLevel, KindDeparted, KindNode, KindProposal, KindVHost, KindUser, KindPermission, KindTopicPermission,
	KindParameter, KindExchange, KindQueue, KindInheritedTTL, KindPlacement, KindBinding, KindTombstone,
}

// replaceable reports whether Put changes an entity that is already there.
func (k Kind) replaceable() bool { return k < KindExchange || k > KindTombstone }

// Key identifies an entity.
type Key struct {
	Kind                Kind
	VHost, Name, Detail string
}

// Entity is one declaration. It never changes once applied.
type Entity interface {
	Key() Key
	// Parents are the entities that must exist for it to exist.
	Parents() []Key
	fields(c *codec)
}

func newEntity(kind Kind) Entity {
	switch kind {
	case KindVHost:
		return new(VHost)
	case KindUser:
		return new(User)
	case KindPermission:
		return new(Permission)
	case KindTopicPermission:
		return new(TopicPermission)
	case KindParameter:
		return new(Parameter)
	case KindExchange:
		return new(Exchange)
	case KindQueue:
		return new(Queue)
	case KindBinding:
		return new(Binding)
	case KindTombstone:
		return new(Tombstone)
	case KindNode:
		return new(Node)
	case KindDeparted:
		return new(Departed)
	case KindProgress:
		return new(Progress)
	case KindPlacement:
		return new(Placement)
	case KindProposal:
		return new(Proposal)
	case KindFeatureLevel:
		return new(FeatureLevel)
	case KindInheritedTTL:
		return new(InheritedTTL)
	case KindEpoch:
		return new(Epoch)
	case KindStamp:
		return new(Stamp)
	}
	return nil
}

// KindOf is an entity's kind. It is cheaper than building its key.
func KindOf(entity Entity) Kind {
	if _, isBinding := entity.(*Binding); isBinding {
		return KindBinding
	}
	return entity.Key().Kind
}
