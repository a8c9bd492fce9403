package queue

import (
	"cmp"
	"iter"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// This file finds the bodies that a replica lacks, and moves them between replicas.

// exportRecordBytes keeps a fetched file's records quick to verify for one message.
const exportRecordBytes = 64 << 10

// noteMissing has the replica look for messages, first in its own files and then at its peers.
func (q *Queue) noteMissing(set *index.Set) {
	before := q.machine.missing.Len()
	for run := range new(set.Common(&q.machine.live)).Runs() {
		q.machine.missing.Add(run)
	}
	q.machine.countMissing(q.machine.missing.Len() > before)
}

// noteFound takes messages that have a body after all out of the missing ones.
func (q *Queue) noteFound(found *index.Set) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for run := range found.Runs() {
		q.machine.missing.Remove(run)
	}
	q.machine.countMissing(false)
	q.forwarding.paused = false
	q.touch()
	q.turn(time.Now().UnixMilli())
}

func (q *Queue) missingNow() index.Set {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.machine.missing.Common(&q.machine.live)
}

// Missing implements replication.Storage.
func (s *Slot) Missing(audit bool) (missing index.Set, err error) {
	q := s.Current()
	err = q.beside(func() error {
		if audit {
			err = q.audit()
		}
		missing = q.missingNow()
		return err
	})
	return missing, err
}

// audit compares the live messages with the index of every file.
func (q *Queue) audit() error {
	// The keeper would move messages from a segment that is still to be looked at to one that is not listed.
	q.keeper.visiting.Lock()
	defer q.keeper.visiting.Unlock()
	q.mu.Lock()
	found, absent, catalog := q.machine.missing.Clone(), q.machine.live.Clone(), q.machine.catalog
	q.mu.Unlock()
	for _, s := range catalog.Segments() {
		if absent.Len() == 0 {
			break
		} else if err := catalog.Subtract(s, &absent); err != nil || q.ending.Load() {
			return cmp.Or(err, ErrMoved)
		}
	}
	for run := range absent.Runs() {
		found.Remove(run)
	}
	q.mu.Lock()
	q.noteMissing(&absent)
	if q.mu.Unlock(); found.Len() > 0 {
		q.noteFound(&found)
	}
	return nil
}

// Export implements replication.Storage.
func (s *Slot) Export(wanted *index.Set, emit func(segment.MessageID, *segment.Batch) bool) (next segment.MessageID, err error) {
	q := s.Current()
	err = q.beside(func() error {
		q.mu.Lock()
		e := exporter{q: q, emit: emit, held: wanted.Common(&q.machine.live)}
		q.mu.Unlock()
		last, _ := wanted.Last()
		next, err = e.run(last + 1)
		return err
	})
	return next, err
}

// exporter packs live messages into batches of consecutive IDs.
type exporter struct {
	q     *Queue
	emit  func(segment.MessageID, *segment.Batch) bool
	held  index.Set
	batch segment.Batch
	first segment.MessageID
}

// run returns the first ID that it did not get to, or end.
func (e *exporter) run(end segment.MessageID) (segment.MessageID, error) {
	reader := e.q.node.pager.NewReader(e.q.machine.catalog, nil)
	reader.Mode = pager.Lazy
	defer reader.Rest()
	defer reader.Wait()
	for run := range e.held.Runs() {
		for id := run.First; id < run.Next; id++ {
			m, err := reader.Read(id)
			if lost, err := asLost(err); err != nil {
				return 0, err
			} else if lost.Len() > 0 {
				id = min(lost.Next, run.Next) - 1
				e.noteLost(index.Run{First: lost.First, Next: id + 1})
				continue
			}
			if !e.add(id, m) {
				return id, nil
			}
			reader.Release()
		}
	}
	e.flush()
	return end, nil
}

// add returns false, without the message, once emit wants no more.
func (e *exporter) add(id segment.MessageID, m *segment.Message) bool {
	follows := e.batch.Len() > 0 && id == e.first+segment.MessageID(e.batch.Len())
	if follows && e.batch.Size() < exportRecordBytes && e.batch.Add(m) {
		return true
	} else if !e.flush() {
		return false
	}
	e.first = id
	e.batch.Add(m) // It fitted in a record before.
	return true
}

func (e *exporter) flush() bool {
	defer e.batch.Reset()
	return e.batch.Len() == 0 || e.emit(e.first, &e.batch)
}

func (e *exporter) noteLost(run index.Run) {
	var lost index.Set
	lost.Add(run)
	e.q.mu.Lock()
	defer e.q.mu.Unlock()
	e.q.noteMissing(&lost)
}

// Import implements replication.Storage.
func (s *Slot) Import(batches iter.Seq2[segment.MessageID, *segment.Batch]) error {
	q := s.Current()
	return q.beside(func() error {
		table := new(index.Table)
		file, err := q.log.WriteFetched(batches, func(r *segment.Record) error {
			if table.Note(r); q.ending.Load() {
				return ErrMoved
			}
			return nil
		})
		if err != nil {
			return err
		}
		var found index.Set
		for _, span := range table.Spans() {
			found.Add(span.Run)
		}
		q.machine.catalog.AddFetched(file, table)
		q.noteFound(&found)
		return nil
	})
}

// DiscardLost implements replication.Storage. It spares the messages that consumers hold.
func (s *Slot) DiscardLost(lost *index.Set) {
	q := s.Current()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended != nil || q.opened == nil {
		return
	}
	if q.following {
		q.ready = q.machine.waiting()
		defer q.ready.Clear()
	}
	still := lost
	if q.machine.ledger != nil {
		still = new(lost.Common(&q.machine.missing))
	}
	q.giveUp(&q.ready, new(still.Common(&q.ready)))
	for reason := range q.machine.doomed {
		q.giveUp(&q.machine.doomed[reason], new(still.Common(&q.machine.doomed[reason])))
	}
	q.forwarding.paused = false
	q.turn(time.Now().UnixMilli())
}
