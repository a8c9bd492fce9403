package meta

import "fmt"

// A feature level says what may be written to the metadata and to the queues. It rises
// only when every member supports it, so a cluster can be upgraded a node at a time.
const (
	// MaxFeatureLevel is the highest that this program supports.
	MaxFeatureLevel = 2
	// baseFeatureLevel is supported by every node that can link to this one.
	baseFeatureLevel = 2
)

// kindLevels has the feature level that each kind came with, unless that is the first.
var kindLevels = map[Kind]uint64{
	KindFeatureLevel: 2,
	KindInheritedTTL: 2,
}

// FeatureLevel is the newest version whose rules the metadata follows. That of format 1 has none.
type FeatureLevel struct{ Level uint64 }

// Key implements Entity.
func (*FeatureLevel) Key() Key { return Key{Kind: KindFeatureLevel} }

// Parents implements Entity.
func (*FeatureLevel) Parents() []Key { return nil }

func (f *FeatureLevel) fields(c *codec) { c.number(&f.Level) }

// FeatureLevel is the state's, or 1.
func (s *State) FeatureLevel() uint64 {
	if f, known := s.Get(Key{Kind: KindFeatureLevel}).(*FeatureLevel); known {
		return f.Level
	}
	return 1
}

// SupportedLevel is the highest feature level that a member is known to support.
func (n *Node) SupportedLevel() uint64 { return max(n.MaxFeatureLevel, baseFeatureLevel) }

// supportedByAll returns a level, or the highest below it that every member supports.
func (s *State) supportedByAll(level uint64) uint64 {
	for _, member := range s.nodes[KindNode] {
		level = min(level, member.entity.(*Node).SupportedLevel())
	}
	return level
}

// NextFeatureLevel returns the change that raises the level as far as this program
// and every member allow, and whether that is any higher than now.
func (s *State) NextFeatureLevel() (raise Change, due bool) {
	level := s.supportedByAll(MaxFeatureLevel)
	return Change{Op: Advance, Entity: &FeatureLevel{Level: level}}, level > s.FeatureLevel()
}

// raiseFeatureLevel goes by the state alone, so every node decides the same, whatever it supports itself.
func (s *State) raiseFeatureLevel(next *FeatureLevel) {
	if next.Level > s.FeatureLevel() && s.supportedByAll(next.Level) == next.Level {
		s.applyOne(Change{Put, next})
	}
}

// CheckFeatureLevel refuses changes that some member of a cluster at a level might not
// understand. Only the step to the base level may come in the same command as what needs it.
func CheckFeatureLevel(level uint64, changes []Change) error {
	for _, change := range changes {
		if next, is := change.Entity.(*FeatureLevel); is && next.Level == baseFeatureLevel {
			level = max(level, baseFeatureLevel)
		}
	}
	for _, change := range changes {
		needed := kindLevels[KindOf(change.Entity)]
		if next, is := change.Entity.(*FeatureLevel); is && change.Op != Advance {
			needed = next.Level // Any other operation would set it with no look at the members.
		}
		if needed > level {
			return fmt.Errorf("this needs feature level %d, and the cluster is at %d until every node has been upgraded", needed, level)
		}
	}
	return nil
}

func errNewerLevel(level uint64) error {
	return fmt.Errorf("the metadata is at feature level %d, and this version of Warren supports up to %d: upgrade this node", level, MaxFeatureLevel)
}
