package queue

import (
	"cmp"
	"slices"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/dedup"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

var partBatches = sync.Pool{New: func() any { return new(segment.Batch) }}

// appender writes an admitted batch to the log, as one record or as one for each lane.
type appender struct {
	driver *driver
	// appended has an event for each record that has been written.
	appended []fsm.Appended
}

func (a *appender) reset() { *a = appender{appended: a.appended[:0]} }

// append gives a batch the next IDs of a lane. After an error it returns those that may be spent. Digests is nil if it has no keys.
func (a *appender) append(batch *segment.Batch, lane segment.Lane, digests []dedup.Digest) (spent index.Run, err error) {
	run, spent, err := a.driver.appendWithKeys(batch, lane, digests)
	if err == nil {
		a.appended = append(a.appended, fsm.Appended{Run: run, Bytes: batch.BodyBytes, Index: a.driver.writer.LastIndex()})
	}
	return spent, err
}

// part is the messages of a batch that go to one lane. They take no more room than the whole did.
type part struct {
	lane    segment.Lane
	batch   *segment.Batch
	digests []dedup.Digest
}

// appendByLane appends a record for each lane that some message goes to. Of a batch that is
// resent, it appends the records that the log lacks, which their lanes' numbers tell.
func (a *appender) appendByLane(batch *segment.Batch, lanes []segment.Lane, digests []dedup.Digest) (spent index.Run, err error) {
	var parts []part
	batch.Each(func(position int, m *message.Message) {
		lane := lanes[position]
		if lane == fsm.NoLane || lane == fsm.RepeatLane {
			return
		}
		at, found := slices.BinarySearchFunc(parts, lane, func(p part, lane segment.Lane) int { return cmp.Compare(p.lane, lane) })
		if !found {
			parts = slices.Insert(parts, at, part{lane: lane, batch: partBatches.Get().(*segment.Batch)})
		}
		if !parts[at].batch.Add(m) {
			err = segment.ErrEnvelopeTooLarge // No batch that a node has made gets here.
		}
		if digests != nil && lane != fsm.RefusedLane {
			parts[at].digests = append(parts[at].digests, digests[position])
		}
	})
	for _, p := range parts {
		p.batch.Source, p.batch.Sequence = batch.Source, batch.Sequence+uint64(p.lane)
		p.batch.Producer = batch.Producer
		if err == nil && !a.driver.state.IsResend(p.batch.Publish) {
			spent, err = a.append(p.batch, p.lane, p.digests)
		}
		p.batch.Reset()
		partBatches.Put(p.batch)
	}
	return spent, err
}

// appendWithKeys appends a record of messages after their keys, if they have any. If that fails, nothing tentative stays.
func (d *driver) appendWithKeys(batch *segment.Batch, lane segment.Lane, digests []dedup.Digest) (run, spent index.Run, err error) {
	if batch.Producer.Name != "" {
		appendMark(d.writer, &batch.Producer)
	}
	var keys keyRecord
	if digests != nil {
		keys, spent, err = d.appendKeys(batch, d.state.NextID(lane), digests)
	}
	if err == nil {
		var wasSpent bool
		run, wasSpent, err = appendToLane(d.writer, d.state, batch, lane)
		spent = spentRun(run, wasSpent && err != nil)
	}
	switch {
	case err != nil && d.log.Stopped() == nil:
		appendAll(d.writer, d.state.CancelCommands())
	case err == nil && digests != nil && d.keys.open().Add(keys.entries, keys.nonce):
		d.keys.tend(true)
	}
	return run, spent, err
}

func spentRun(run index.Run, isSpent bool) index.Run {
	if isSpent {
		return run
	}
	return index.Run{}
}

func appendToLane(writer *msglog.Writer, state *fsm.State, batch *segment.Batch, lane segment.Lane) (run index.Run, spent bool, err error) {
	first := state.NextID(lane)
	spent, err = writer.Append(batch, first)
	return index.Run{First: first, Next: first + segment.MessageID(batch.Len())}, spent, err
}
