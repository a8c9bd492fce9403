package fsm

import (
	"maps"
	"slices"
	"sort"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// After a crash, every message below its lane's durable mark is flagged as redelivered, so none
// above it may be delivered. The mark runs this far ahead, and further while deliveries keep reaching it.
const (
	minMarkLead = 256
	maxMarkLead = 1 << 16
)

// Mark is a delivery mark on its way to the disk.
type Mark struct {
	id segment.MessageID
	// lowered is its lane's count at the time.
	lowered int
}

// lane knows which of one lane's messages may be delivered yet.
type lane struct {
	// undelivered is the first message that has certainly never been delivered.
	undelivered segment.MessageID

	durableMark, wantedMark segment.MessageID
	lead                    segment.MessageID
	// lowered counts the times that the mark was lowered, which voids the marks still being synced.
	lowered int

	// uncommitted has the entries that clients may not see yet. If one did, a resend after a failover could repeat it unflagged.
	uncommitted []entry
}

// entry is where a record's messages begin.
type entry struct {
	index uint64
	first segment.MessageID
}

// keepMarkAhead raises the mark before deliveries get to it.
func (l *lane) keepMarkAhead(id segment.MessageID, out *Effects) {
	if id+l.lead/2 < l.wantedMark {
		return
	}
	l.lead = min(max(2*l.lead, minMarkLead), maxMarkLead)
	l.wantedMark = id + l.lead
	out.Commands.addRun(marked(l.wantedMark), index.Run{})
	out.SyncMarks = append(out.SyncMarks, Mark{l.wantedMark, l.lowered})
}

func (l *lane) dropCommitted(committed uint64) {
	count := sort.Search(len(l.uncommitted), func(i int) bool { return l.uncommitted[i].index > committed })
	l.uncommitted = l.uncommitted[count:]
}

func (d *dispatcher) lane(state *State, number segment.Lane) *lane {
	if l := d.lanes[number]; l != nil {
		return l
	}
	if d.lanes == nil {
		d.lanes = map[segment.Lane]*lane{}
	}
	mark := state.lane(number).mark
	d.lanes[number] = &lane{undelivered: mark, durableMark: mark, wantedMark: mark}
	return d.lanes[number]
}

// withhold keeps a lane's messages from an ID on from consumers, until an index is committed.
func (d *dispatcher) withhold(state *State, first segment.MessageID, index uint64) {
	if index > d.committed {
		l := d.lane(state, first.Lane())
		l.dropCommitted(d.committed)
		l.uncommitted = append(l.uncommitted, entry{index, first})
	}
}

// deliverableBelow returns the first ID that may not be delivered yet. If that
// is not above head, it asks for the step that will let head go.
func (d *dispatcher) deliverableBelow(l *lane, head segment.MessageID, config *Config, out *Effects) segment.MessageID {
	bound := head.Lane().Limit()
	if !config.Transient {
		if head >= l.undelivered {
			l.keepMarkAhead(head, out)
		}
		bound = max(l.durableMark, l.undelivered)
	}
	l.dropCommitted(d.committed)
	if len(l.uncommitted) == 0 {
		return bound
	}
	first := l.uncommitted[0]
	if first.first <= head && (d.awaited <= d.committed || first.index < d.awaited) {
		d.awaited, out.AwaitCommit = first.index, first.index
	}
	return min(bound, first.first)
}

// lowerMarks makes the marks exact, so that a restart flags only what was delivered.
func (d *dispatcher) lowerMarks(out *Effects) {
	for _, number := range slices.Sorted(maps.Keys(d.lanes)) {
		if l := d.lanes[number]; l.wantedMark > l.undelivered {
			l.durableMark, l.wantedMark, l.lead = l.undelivered, l.undelivered, 0
			l.lowered++
			out.Commands.addRun(marked(l.undelivered), index.Run{})
		}
	}
}

func (e *MarkSynced) apply(m *Machine) {
	if l := m.dispatcher.lanes[e.Mark.id.Lane()]; l.lowered == e.Mark.lowered {
		l.durableMark = max(l.durableMark, e.Mark.id)
	}
}

func (e *Committed) apply(m *Machine) { m.dispatcher.committed = e.Index }
