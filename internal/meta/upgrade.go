package meta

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
