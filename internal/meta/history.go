package meta

import (
	"bytes"
	"fmt"
)

// A cluster's metadata remembers enough of its past to be merged with one that has parted from it.

// Epoch is the commands of one Raft term.
type Epoch struct {
	Term uint64
	// After is the index of the last command before them.
	After uint64
}

// Key implements Entity. Keys sort by term.
func (e *Epoch) Key() Key { return Key{Kind: KindEpoch, Name: fmt.Sprintf("%016x", e.Term)} }

// Parents implements Entity.
func (*Epoch) Parents() []Key { return nil }

func (e *Epoch) fields(c *codec) {
	c.number(&e.Term)
	c.number(&e.After)
}

// Stamp has the indexes of the commands that created an entity, that last changed it, and that last changed a
// user's password. They are zero for what came before the first Epoch. In a snapshot it precedes its entity.
type Stamp struct{ Created, Changed, PasswordChanged uint64 }

// Key implements Entity.
func (*Stamp) Key() Key { return Key{Kind: KindStamp} }

// Parents implements Entity.
func (*Stamp) Parents() []Key { return nil }

func (s *Stamp) fields(c *codec) {
	c.number(&s.Created)
	c.optionalNumber(&s.Changed)
	c.optionalNumber(&s.PasswordChanged)
}

// isStamped reports whether a merge needs to know when an entity of this kind changed.
func (k Kind) isStamped() bool { return k <= KindBinding || k == KindNode }

// stamper keeps the stamps of a state's entities.
type stamper struct{ state *State }

// commandIndex is that of the command being applied, whose Progress comes first.
func (s stamper) commandIndex() uint64 {
	if s.state.replacing || s.state.Count(KindEpoch) == 0 {
		return 0
	}
	return s.state.Applied()
}

func (s stamper) stampCreation(n *node) {
	if n.key.Kind.isStamped() {
		n.stamp = Stamp{Created: s.commandIndex()}
	}
}

// stampChange comes before an entity is replaced.
func (s stamper) stampChange(n *node, next Entity) {
	if !n.key.Kind.isStamped() || s.commandIndex() == 0 || isSame(n.entity, next) {
		return
	}
	n.stamp.Changed = s.commandIndex()
	if user, isUser := next.(*User); isUser && user.PasswordHash != n.entity.(*User).PasswordHash {
		n.stamp.PasswordChanged = n.stamp.Changed
	}
}

// restoreStamp gives an entity the stamp that a snapshot has for it.
func (s stamper) restoreStamp(entity Entity, stamp Stamp) {
	key := entity.Key()
	if n := s.state.nodes[key.Kind][key]; n != nil {
		n.stamp = stamp
	}
}

func isSame(a, b Entity) bool { return a != nil && b != nil && bytes.Equal(Encode(a), Encode(b)) }
