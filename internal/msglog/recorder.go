package msglog

import (
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// A replica adds these sections to its state's snapshot. They are its own, and no part of what its group agrees on.
const (
	tagRaftState = 7
	tagMissing   = 8
)

// replicaHealTime is how long a replica tries to save its log before it gives up its vote for it. Were
// it quick to, a burst of errors on most of a group's disks would leave too few voters for good.
const replicaHealTime = 30 * time.Second

// recorder shows a log's records to all that follow them: the state, the index, the pins and Raft. It implements segment.Machine.
type recorder struct {
	state   State
	catalog *index.Catalog
	pins    Pins
	// tail is nil until it is first opened.
	tail *Tail
	// raft is nil unless the log is replicated. Missing then has the messages that this copy may have no body for.
	raft    *replication.LogState
	missing index.Set
	// linked has the messages that may have a link to a body's file. Those of earlier files join it when the janitor lists them.
	linked index.Set
	// active is the last file.
	active *segment.File
	// failure is why the state refused an entry. It sees none after that.
	failure error
	// While the log opens: whether it had a checkpoint, and damage after that.
	restored, damaged bool
}

// snapshotParts is a checkpoint's content, taken apart.
type snapshotParts struct {
	state, raft, missing []byte
	replicated           bool
}

func splitSnapshot(raw []byte) (parts snapshotParts, err error) {
	sections := field.Reader{Rest: raw}
	for sections.More() {
		start := len(raw) - len(sections.Rest)
		switch tag, content := sections.Number(), sections.Bytes(); tag {
		case tagRaftState:
			parts.raft, parts.replicated = content, true
		case tagMissing:
			parts.missing = content
		default:
			if start == len(parts.state) {
				// The state's own come first, and may be large, so they are not copied.
				end := len(raw) - len(sections.Rest)
				parts.state = raw[:end:end]
			} else {
				parts.state = field.AppendSection(parts.state, tag, content)
			}
		}
	}
	return parts, sections.Err()
}

func (r *recorder) Restore(raw []byte) error {
	parts, err := splitSnapshot(raw)
	if err != nil {
		return err
	}
	if err = r.state.Restore(parts.state); err != nil {
		return err
	}
	r.restored, r.damaged = true, false
	r.raft, r.missing = nil, index.Set{}
	if !parts.replicated {
		return nil
	}
	r.catalog.AllowOverlap()
	r.raft, err = replication.DecodeLogState(parts.raft)
	return errors.Join(err, r.missing.Decode(parts.missing))
}

func (r *recorder) Snapshot() []byte {
	raw := r.state.Snapshot()
	if r.raft != nil {
		raw = field.AppendSection(raw, tagRaftState, r.raft.Encode())
		raw = field.AppendSection(raw, tagMissing, r.missing.AppendTo(nil))
	}
	return raw
}

func (r *recorder) AddFile(file *segment.File, followed bool) {
	r.active = file
	r.catalog.AddFile(file, followed)
	if r.raft != nil {
		r.raft.AddFile(file)
	}
}

func (r *recorder) Apply(record *segment.Record) {
	r.catalog.Note(record)
	if record.Kind == segment.KindGap {
		r.damaged = r.restored
	}
	if !record.Kind.IsEntry() || r.failure != nil {
		return
	}
	if r.damaged && record.Kind == segment.KindPublish {
		// The numbers that the damage swallowed count as live, so that reading
		// them reports the loss, unless a later entry settles them first.
		r.state.Expect(index.Run{First: record.First.Lane().Start(), Next: record.First})
	}
	added, err := r.applyToState(record)
	if err != nil {
		r.failure = fmt.Errorf("entry %d cannot be applied, and may be from a later release: %w", record.Index, err)
		return
	}
	r.pins.noteAdded(added)
	if r.tail != nil && added.Len() > 0 {
		r.tail.added = added.Next
	}
	if record.Flags&segment.FlagFiled != 0 {
		r.linked.Add(index.One(record.First))
	}
	if r.raft != nil {
		r.noteReplicated(record)
	}
}

func (r *recorder) applyToState(record *segment.Record) (index.Run, error) {
	if record.Kind > segment.KindMembership {
		return index.Run{}, fmt.Errorf("unknown kind of record %d", record.Kind)
	}
	return r.state.Apply(record)
}

func (r *recorder) noteReplicated(record *segment.Record) {
	switch {
	case !r.raft.Observe(record):
		r.raft, r.missing = nil, index.Set{}
	case record.Flags&segment.FlagSpilled != 0 && !r.catalog.InActive(record.First):
		// A restart or a checkpoint came between its chunks.
		r.missing.Add(index.One(record.First))
		r.countMissing(true)
	case record.Flags&segment.FlagFiled != 0 && !segment.LargeIn(r.active).HasBody(record.First):
		// The leader no longer had it.
		r.missing.Add(index.One(record.First))
		r.countMissing(true)
	}
}

// noteMissing has a replica look for messages, first in its own files and then at its peers.
func (r *recorder) noteMissing(ids *index.Set) {
	before := r.missing.Len()
	r.missing.AddSet(new(ids.Common(r.state.Retained())))
	r.countMissing(r.missing.Len() > before)
}

// countMissing drops the missing messages that are no longer retained, and tells Raft of the rest.
func (r *recorder) countMissing(grown bool) {
	if r.raft != nil {
		r.missing = r.missing.Common(r.state.Retained())
		r.raft.SetMissing(r.missing.Len(), grown)
	}
}

// recountMissing follows an entry that may have settled missing messages.
func (r *recorder) recountMissing() {
	if r.missing.Len() > 0 {
		r.countMissing(false)
	}
}

// visibleIndex is zero for a local log.
func (r *recorder) visibleIndex() uint64 {
	if r.raft == nil {
		return 0
	}
	return r.raft.VisibleIndex()
}

// mayHole decides whether a log goes on without entries that it has failed to save for so long.
func (r *recorder) mayHole(failingFor time.Duration) bool {
	if r.raft == nil {
		r.state.DoubtUnsynced()
		return true
	}
	if failingFor < replicaHealTime {
		return false
	}
	r.raft.MarkDamaged()
	return true
}

// attach ties a replica's Raft state to its open files.
func (r *recorder) attach(files *segment.Log, damaged bool) error {
	if r.raft == nil {
		return nil
	}
	if damaged {
		r.raft.MarkDamaged()
	}
	r.countMissing(r.missing.Len() > 0)
	return r.raft.Attach(files, filesOf(r.catalog.Segments()))
}

// retained returns the messages whose bodies must stay: the state's and the pinned.
func (r *recorder) retained() index.Set {
	all := r.state.Retained().Clone()
	r.pins.addTo(&all)
	return all
}

func filesOf(segments []*index.Segment) []*segment.File {
	files := make([]*segment.File, len(segments))
	for i, s := range segments {
		files[i] = s.File
	}
	return files
}
