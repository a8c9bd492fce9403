package queue

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// machine connects a log to its state and its index.
type machine struct {
	state
	catalog *index.Catalog
	alarm   alarm
	// While the log opens: whether it had a checkpoint, and damage after that.
	restored, damaged bool
}

func (m *machine) Restore(raw []byte) (err error) {
	m.state, m.alarm, err = restore(raw)
	m.restored, m.damaged = true, false
	return err
}

func (m *machine) Snapshot() []byte { return m.snapshot(m.alarm) }

func (m *machine) AddFile(file *segment.File, followed bool) { m.catalog.AddFile(file, followed) }

func (m *machine) Apply(r *segment.Record) {
	m.catalog.Note(r)
	if r.Kind == segment.KindGap {
		m.damaged = m.restored
	}
	if m.damaged && r.Kind == segment.KindPublish {
		// The numbers that the damage swallowed count as live, so that reading
		// them reports the loss, unless a later entry settles them first.
		lane := m.lane(r.First.Lane())
		m.live.Add(index.Run{First: lane.next, Next: r.First})
	}
	m.apply(r)
}

// expect counts as live the messages that an index lists past the end of what
// is left of the log. Their settlements, if any, were lost with them.
func (m *machine) expect(spans []index.Span) {
	for _, span := range spans {
		m.live.Add(index.Run{First: max(span.First, m.lane(span.First.Lane()).next), Next: span.Next})
		m.spend(span.Next)
	}
}
