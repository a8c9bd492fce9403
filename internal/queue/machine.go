package queue

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// machine connects a log to its state and its index.
type machine struct {
	state
	catalog *index.Catalog
	alarm   alarm
	// ledger is nil unless the log is replicated. Missing then has the messages that it may have no body for.
	ledger  *replication.LogState
	missing index.Set
	// While the log opens: whether it had a checkpoint, and damage after that.
	restored, damaged bool
}

func (m *machine) Restore(raw []byte) (err error) {
	m.state, m.alarm, err = restore(raw)
	m.restored, m.damaged, m.ledger, m.missing = true, false, nil, index.Set{}
	if ledger, replicated := findSection(raw, tagLogState); replicated && err == nil {
		missing, _ := findSection(raw, tagMissing)
		m.ledger, err = replication.DecodeLogState(ledger)
		err = errors.Join(err, index.DecodeRuns(missing, m.missing.Add))
		m.catalog.AllowOverlap()
	}
	return err
}

func (m *machine) Snapshot() []byte {
	raw := m.snapshot(m.alarm)
	if m.ledger != nil {
		raw = appendSection(appendSection(raw, tagLogState, m.ledger.Encode()), tagMissing, m.missing.AppendTo(nil))
	}
	return raw
}

// countMissing drops the missing messages that have been settled, and tells the ledger of the rest.
func (m *machine) countMissing(grown bool) {
	if m.ledger != nil {
		m.missing = m.missing.Common(&m.live)
		m.ledger.SetMissing(m.missing.Len(), grown)
	}
}

func (m *machine) AddFile(file *segment.File, followed bool) {
	if m.catalog.AddFile(file, followed); m.ledger != nil {
		m.ledger.AddFile(file)
	}
}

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
	if m.apply(r); m.ledger != nil && r.Kind.IsEntry() {
		m.noteReplicated(r)
	}
}

func (m *machine) noteReplicated(r *segment.Record) {
	if !m.ledger.Observe(r) {
		m.ledger, m.missing = nil, index.Set{}
	} else if r.Flags&segment.FlagSpilled != 0 && !m.catalog.InActive(r.First) {
		// A restart or a checkpoint came between its chunks.
		m.missing.Add(index.One(r.First))
		m.countMissing(true)
	}
}

// expect counts as live the messages that an index lists past the end of what
// is left of the log. Their settlements, if any, were lost with them.
func (m *machine) expect(spans []index.Span) {
	for _, span := range spans {
		m.live.Add(index.Run{First: max(span.First, m.lane(span.First.Lane()).next), Next: span.Next})
		m.spend(span.Next)
	}
}

// replicaMendTime is how long a replica tries to save its log before it gives up its vote for it. Were
// it quick to, a burst of errors on most of a group's disks would leave too few voters for good.
const replicaMendTime = 30 * time.Second

func (m *machine) mayHole(failingFor time.Duration) bool {
	if m.ledger == nil {
		return true
	} else if failingFor < replicaMendTime {
		return false
	}
	m.ledger.MarkDamaged()
	return true
}

// attach ties a replica's ledger to its open log.
func (m *machine) attach(log *segment.Log, damaged bool) error {
	if m.ledger == nil {
		return nil
	} else if damaged {
		m.ledger.MarkDamaged()
	}
	m.countMissing(m.missing.Len() > 0)
	return m.ledger.Attach(log, filesOf(m.catalog.Segments()))
}
