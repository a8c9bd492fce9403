package meta

import (
	"slices"

	"github.com/warrenmq/warren/segment"
)

// Placement says which nodes hold a copy of a durable queue's log, or a delaying exchange's.
type Placement struct {
	VHost, Name string
	OfExchange  bool
	Log         segment.LogID
	// Version is zero for the placement that a declaration implies, which is not stored.
	Version uint64
	// Holders are node IDs. Pinned, unless empty, are those that an operator wants it on.
	Holders, Pinned []string
}

// Key implements Entity.
func (p *Placement) Key() Key { return Key{Kind: KindPlacement, Name: p.Log.String()} }

// Owner is the key of its queue or exchange.
func (p *Placement) Owner() Key {
	if p.OfExchange {
		return ExchangeKey(p.VHost, p.Name)
	}
	return QueueKey(p.VHost, p.Name)
}

// Parents implements Entity.
func (p *Placement) Parents() []Key { return []Key{p.Owner()} }

func (p *Placement) fields(c *codec) {
	c.text(&p.VHost, &p.Name)
	c.flags(&p.OfExchange)
	c.logID(&p.Log)
	c.number(&p.Version)
	c.list(&p.Holders)
	c.list(&p.Pinned)
}

// PlacementOf returns a queue's or an exchange's, which the caller must not change. Other entities have an empty one.
func (s *State) PlacementOf(entity Entity) Placement {
	var implied Placement
	switch e := entity.(type) {
	case *Queue:
		implied = Placement{VHost: e.VHost, Name: e.Name, Log: e.Log, Holders: []string{e.Node}}
	case *Exchange:
		implied = Placement{VHost: e.VHost, Name: e.Name, OfExchange: true, Log: e.Log, Holders: []string{e.Node}}
	default:
		return implied
	}
	if len(s.nodes[KindPlacement]) > 0 {
		if stored, known := s.Get(implied.Key()).(*Placement); known {
			return *stored
		}
	}
	return implied
}

// placementRules keeps the placements and the tombstones true as members and logs come and go.
type placementRules struct{ state *State }

func (s *State) placements() placementRules { return placementRules{s} }

func (r placementRules) isMember(id string) bool {
	member := r.state.nodes[KindNode][NodeKey(id)]
	return id == "" || member != nil && !member.deleting
}

// namesRemovedNode reports whether a declaration names a node that has been removed meanwhile.
func (r placementRules) namesRemovedNode(entity Entity) bool {
	_, durable := DurableLog(entity)
	return durable && !r.isMember(r.state.PlacementOf(entity).Holders[0])
}

// advance puts the next version of a placement. It refuses to add a node that has yet to delete an earlier copy.
// The nodes that it leaves out delete theirs.
func (r placementRules) advance(entity Entity) {
	next, isPlacement := entity.(*Placement)
	if !isPlacement {
		return
	}
	owner := r.state.Get(next.Owner())
	log, durable := DurableLog(owner)
	present := r.state.PlacementOf(owner)
	if !durable || log != next.Log || next.Version != present.Version+1 || len(next.Holders) == 0 {
		return
	}
	for _, id := range next.Holders {
		if !r.isMember(id) || r.hasTombstone(log, id) {
			return
		}
	}
	r.state.Apply([]Change{{Put, next}})
	r.addTombstones(log, without(present.Holders, next.Holders...))
}

// without returns a copy of some node IDs that leaves others out.
func without(ids []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(others, id) })
}

// hasTombstone reports whether a node has yet to delete its files of a log.
func (r placementRules) hasTombstone(log segment.LogID, id string) bool {
	return r.state.Get((&Tombstone{Log: log, Node: id}).Key()) != nil
}

// addTombstones has nodes delete their files of a log.
func (r placementRules) addTombstones(log segment.LogID, nodes []string) {
	for _, id := range nodes {
		if r.isMember(id) {
			r.state.Apply([]Change{{Declare, &Tombstone{log, id}}})
		}
	}
}

// vacate takes a node that is being removed out of every placement. A queue that it alone held
// goes, and an exchange starts an empty log on another node. It extends unused as removeTree does.
func (r placementRules) vacate(id string, unused []*node) []*node {
	for _, entity := range slices.Concat(r.state.List(KindQueue), r.state.List(KindExchange)) {
		p := r.state.PlacementOf(entity)
		_, durable := DurableLog(entity)
		named := slices.Contains(p.Holders, id) || slices.Contains(p.Pinned, id)
		if !durable || !named {
			continue
		}
		p.Version++
		p.Holders, p.Pinned = without(p.Holders, id), without(p.Pinned, id)
		if p.OfExchange && len(p.Holders) == 0 {
			p.Holders = r.findNewHolder(p.Log, id)
		}
		if len(p.Holders) > 0 {
			r.state.Apply([]Change{{Put, &p}})
		} else {
			unused = r.state.removeTree(r.state.nodes[p.Owner().Kind][p.Owner()], unused)
		}
	}
	return unused
}

// findNewHolder returns the first member, other than one that is leaving, that can start a log afresh. There may be none.
func (r placementRules) findNewHolder(log segment.LogID, leaving string) []string {
	for _, member := range r.state.List(KindNode) {
		if id := member.Key().Name; id != leaving && !r.hasTombstone(log, id) {
			return []string{id}
		}
	}
	return nil
}
