package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// doomedSets has the doomed messages by reason.
type doomedSets [reasons]index.Set

func (d *doomedSets) remove(ids *index.Set) {
	for reason := range d {
		d[reason].RemoveSet(ids)
	}
}

// reasonOf returns why a message is doomed, if it is.
func (d *doomedSets) reasonOf(id segment.MessageID) (Reason, bool) {
	for reason := range reasons {
		if d[reason].Contains(id) {
			return reason, true
		}
	}
	return 0, false
}

func (d *doomedSets) all() (all index.Set) {
	for reason := range d {
		all.AddSet(&d[reason])
	}
	return all
}

func (d *doomedSets) count() (count uint64) {
	for reason := range d {
		count += d[reason].Len()
	}
	return count
}

// copies has, by target, the messages that it has taken while another target has not.
type copies map[segment.LogID]*index.Set

func (c *copies) note(target segment.LogID, ids index.Set) {
	if ids.Len() == 0 {
		return
	}
	if *c == nil {
		*c = copies{}
	}
	if (*c)[target] == nil {
		(*c)[target] = new(index.Set)
	}
	(*c)[target].AddSet(&ids)
}

func (c copies) forget(ids *index.Set) {
	if len(c) == 0 {
		return
	}
	for target, taken := range c {
		taken.RemoveSet(ids)
		if taken.Len() == 0 {
			delete(c, target)
		}
	}
}

func (c copies) has(target segment.LogID, id segment.MessageID) bool {
	taken := c[target]
	return taken != nil && taken.Contains(id)
}

func (c copies) hasAnywhere(id segment.MessageID) bool {
	for _, taken := range c {
		if taken.Contains(id) {
			return true
		}
	}
	return false
}
