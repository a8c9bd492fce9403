package meta

// NodeKey is a cluster member's key.
func NodeKey(id string) Key { return Key{Kind: KindNode, Name: id} }

// DepartedKey is the key of the note that a node has been removed.
func DepartedKey(id string) Key { return Key{Kind: KindDeparted, Name: id} }

// onNode adds a node to an entity's parents, unless there is no cluster.
func onNode(id string, parents ...Key) []Key {
	if id == "" {
		return parents
	}
	return append(parents, NodeKey(id))
}

// Node is a member of the cluster. The queues that no other node holds go when it does.
type Node struct {
	// ID is random, and belongs to its data directory.
	ID, Name, Address string
	// RAM says that it holds the metadata in memory only, and never votes.
	RAM bool
	// Zone names the nodes that may fail together.
	Zone string
	// MaxFeatureLevel is the highest that its program supports, or zero if it has yet to say.
	MaxFeatureLevel uint64
}

// Key implements Entity.
func (n *Node) Key() Key { return NodeKey(n.ID) }

// Parents implements Entity.
func (*Node) Parents() []Key { return nil }

func (n *Node) fields(c *codec) {
	c.text(&n.ID, &n.Name, &n.Address)
	c.flags(&n.RAM)
	c.text(&n.Zone)
	c.optionalNumber(&n.MaxFeatureLevel)
}

// Departed is a node that was removed, and may not come back.
type Departed struct{ ID string }

// Key implements Entity.
func (d *Departed) Key() Key { return DepartedKey(d.ID) }

// Parents implements Entity.
func (*Departed) Parents() []Key { return nil }

func (d *Departed) fields(c *codec) { c.text(&d.ID) }

// Progress is the index of the last Raft entry that the state reflects. It is
// put at the start of the same command as that entry's changes, so none is applied twice.
type Progress struct{ Index uint64 }

// Key implements Entity.
func (*Progress) Key() Key { return Key{Kind: KindProgress} }

// Parents implements Entity.
func (*Progress) Parents() []Key { return nil }

func (p *Progress) fields(c *codec) { c.number(&p.Index) }

// Applied is the state's Progress, or zero.
func (s *State) Applied() uint64 {
	if p, known := s.Get(Key{Kind: KindProgress}).(*Progress); known {
		return p.Index
	}
	return 0
}
