package meta

import (
	"slices"
	"strconv"
)

// Proposal numbers a node's request, so that one which is sent again after a lost
// answer does not undo what others have done since. The state keeps each node's latest.
type Proposal struct {
	// Node and Boot are one run of a node, which numbers its requests from 1.
	Node, Boot string
	Number     uint64
	// Floor is the lowest number whose answer the node still waits for.
	Floor uint64
	// Changes is how many follow it.
	Changes uint64
	// Earlier are those from the floor on that had been applied before it.
	Earlier []uint64
}

// Key implements Entity.
func (p *Proposal) Key() Key { return Key{Kind: KindProposal, Name: p.Node} }

// Parents implements Entity.
func (p *Proposal) Parents() []Key { return []Key{NodeKey(p.Node)} }

func (p *Proposal) fields(c *codec) {
	c.text(&p.Node, &p.Boot)
	c.number(&p.Number)
	c.number(&p.Floor)
	c.number(&p.Changes)
	var earlier []string
	for _, number := range p.Earlier {
		earlier = append(earlier, strconv.FormatUint(number, 10))
	}
	c.list(&earlier)
	if c.decoding {
		for _, digits := range earlier {
			number, err := strconv.ParseUint(digits, 10, 64)
			p.Earlier, c.bad = append(p.Earlier, number), c.bad || err != nil
		}
	}
}

// applyOnce takes a Proposal's changes off the front of those that follow it, and returns the rest.
func (s *State) applyOnce(entity Entity, following []Change) (rest []Change) {
	p, is := entity.(*Proposal)
	if !is {
		return following
	}
	count := min(p.Changes, uint64(len(following)))
	own, rest, latest := following[:count], following[count:], *p
	if before, _ := s.Get(p.Key()).(*Proposal); before != nil && before.Boot == p.Boot {
		latest.Floor = max(p.Floor, before.Floor)
		latest.Earlier = slices.DeleteFunc(append(slices.Clone(before.Earlier), before.Number), func(n uint64) bool { return n < latest.Floor })
	}
	if p.Number < latest.Floor || slices.Contains(latest.Earlier, p.Number) {
		return rest
	}
	s.applyOne(Change{Put, &latest})
	for _, change := range own {
		s.applyOne(change)
	}
	if s.AfterProposal != nil {
		s.AfterProposal(p)
	}
	return rest
}
