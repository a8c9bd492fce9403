package meta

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

// InheritedTTL is the time to live that a policy gave a queue at the upgrade from
// format 1, whose messages were stored without their queue's.
type InheritedTTL struct {
	VHost, Queue string
	Milliseconds uint64
}

// Key implements Entity.
func (t *InheritedTTL) Key() Key { return Key{Kind: KindInheritedTTL, VHost: t.VHost, Name: t.Queue} }

// Parents implements Entity.
func (t *InheritedTTL) Parents() []Key { return []Key{QueueKey(t.VHost, t.Queue)} }

func (t *InheritedTTL) fields(c *codec) {
	c.text(&t.VHost, &t.Queue)
	c.number(&t.Milliseconds)
}
