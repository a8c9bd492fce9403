package msglog

import (
	"cmp"
	"iter"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// This file finds the bodies that a replica lacks, and moves them between replicas.

// exportRecordBytes keeps a fetched file's records quick to verify for one message.
const exportRecordBytes = 64 << 10

// Missing implements replication.Storage.
func (c *Copy) Missing(audit bool) (missing index.Set, err error) {
	l := c.current.Load()
	err = l.inBackground(func() (err error) {
		if audit {
			err = auditBodies(l)
		}
		l.Lock()
		defer l.Unlock()
		missing = l.recorder.missing.Common(l.recorder.state.Retained())
		return err
	})
	return missing, err
}

// auditBodies compares the retained messages with the index of every file. The caller does not hold the lock.
func auditBodies(l *Log) error {
	// The janitor would move messages from a segment that is still to be looked at to one that is not listed.
	l.janitor.visiting.Lock()
	defer l.janitor.visiting.Unlock()
	r := l.recorder
	l.Lock()
	found, absent := r.missing.Clone(), r.state.Retained().Clone()
	l.Unlock()
	for _, s := range r.catalog.Segments() {
		if absent.Len() == 0 {
			break
		}
		if err := r.catalog.Subtract(s, &absent); err != nil || l.IsStopping() {
			return cmp.Or(err, ErrMoved)
		}
	}
	found.RemoveSet(&absent)
	l.Lock()
	r.noteMissing(&absent)
	l.Unlock()
	if found.Len() > 0 {
		noteFound(l, &found)
	}
	return nil
}

// noteFound takes messages that have a body after all out of the missing ones. The caller does not hold the lock.
func noteFound(l *Log, found *index.Set) {
	l.Lock()
	l.recorder.missing.RemoveSet(found)
	l.recorder.countMissing(false)
	l.janitor.touch()
	l.progress.Broadcast()
	l.Unlock()
	l.owner.Wake()
}

// Export implements replication.Storage.
func (c *Copy) Export(wanted *index.Set, emit func(segment.MessageID, *segment.Batch) bool) (next segment.MessageID, err error) {
	l := c.current.Load()
	err = l.Scan(func(scanner *Scanner) (err error) {
		l.Lock()
		held := wanted.Common(l.recorder.state.Retained())
		l.Unlock()
		last, _ := wanted.Last()
		e := exporter{log: l, emit: emit, byReference: true}
		next, err = e.run(scanner, &held, last+1)
		return err
	})
	return next, err
}

// exporter packs messages into batches of consecutive IDs.
type exporter struct {
	log   *Log
	emit  func(segment.MessageID, *segment.Batch) bool
	batch segment.Batch
	first segment.MessageID
	// byReference leaves a body that has a file of its own for the receiver to fetch.
	byReference bool
}

func (e *exporter) read(scanner *Scanner, id segment.MessageID) (*message.Message, index.Run, error) {
	m, lost, err := scanner.ReadEnvelope(id)
	if m == nil || m.Large == nil || e.byReference && m.Large.HasFile() {
		return m, lost, err
	}
	return scanner.ReadWhole(id)
}

// run returns the first ID that it did not get to, or end.
func (e *exporter) run(scanner *Scanner, ids *index.Set, end segment.MessageID) (segment.MessageID, error) {
	defer e.batch.Reset()
	for run := range ids.Runs() {
		for id := run.First; id < run.Next; id++ {
			m, lost, err := e.read(scanner, id)
			switch {
			case err != nil:
				return 0, err
			case lost.Len() > 0:
				lost.Next = min(lost.Next, run.Next)
				e.noteLost(lost)
				id = lost.Next - 1
			case !e.add(id, m):
				return id, nil
			}
		}
	}
	e.flush()
	return end, nil
}

// add returns false, without the message, once emit wants no more.
func (e *exporter) add(id segment.MessageID, m *message.Message) bool {
	follows := e.batch.Len() > 0 && id == e.first+segment.MessageID(e.batch.Len())
	if follows && e.batch.Size() < exportRecordBytes && e.batch.Add(m) {
		return true
	}
	if !e.flush() {
		return false
	}
	e.first = id
	e.batch.Add(m) // It fitted in a record before.
	if m.Large != nil {
		e.batch.Attach(m.Large.Hold())
	}
	return true
}

func (e *exporter) flush() bool {
	defer e.batch.Reset()
	return e.batch.Len() == 0 || e.emit(e.first, &e.batch)
}

func (e *exporter) noteLost(run index.Run) {
	var lost index.Set
	lost.Add(run)
	e.log.Lock()
	defer e.log.Unlock()
	e.log.recorder.noteMissing(&lost)
}

// Import implements replication.Storage.
func (c *Copy) Import(batches iter.Seq2[segment.MessageID, *segment.Batch]) error {
	l := c.current.Load()
	return l.inBackground(func() error {
		table := new(index.Table)
		file, err := l.files.WriteFetched(batches, func(r *segment.Record) error {
			table.Note(r)
			if l.IsStopping() {
				return ErrMoved
			}
			return nil
		})
		if err != nil {
			return err
		}
		var found index.Set
		l.Lock()
		for _, span := range table.Spans() {
			found.Add(span.Run)
			if span.Filed {
				l.recorder.linked.Add(span.Run)
			}
		}
		l.Unlock()
		l.recorder.catalog.AddFetched(file, table)
		noteFound(l, &found)
		return nil
	})
}

// DiscardLost implements replication.Storage.
func (c *Copy) DiscardLost(lost *index.Set) {
	l := c.current.Load()
	l.Lock()
	defer l.Unlock()
	if l.stopped != nil || !l.IsOpen() {
		return
	}
	if l.recorder.raft != nil {
		lost = new(lost.Common(&l.recorder.missing))
	}
	discarded := l.owner.Discard(l.writer, lost)
	l.reportLost(&discarded)
}
