package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// joinQueue does a Sort that releases. The copies arrive anew, so their time to live starts now.
func (s *sorter) joinQueue(d *driver, config *fsm.Config, wanted uint64) {
	arrival := now()
	copyOf := func(p *packedMessage) *message.Message {
		m := s.unpack(p)
		m.Time, m.DueAt = arrival, 0
		return &m
	}
	// Due times order the messages within each lane.
	slices.SortStableFunc(s.messages, func(a, b packedMessage) int { return cmp.Compare(config.Lane(copyOf(&a)), config.Lane(copyOf(&b))) })
	var batch segment.Batch
	failed := len(s.messages) == 0
	for rest := s.messages; len(rest) > 0 && !failed; {
		var originals index.Set
		lane := config.Lane(copyOf(&rest[0]))
		for batch.Reset(); len(rest) > 0; rest = rest[1:] {
			if m := copyOf(&rest[0]); config.Lane(m) != lane || !batch.Add(m) {
				break
			}
			originals.Add(index.One(rest[0].id))
		}
		failed = !d.replace(&originals, &batch, lane)
	}
	d.finishRelease(s.unreadable, &fsm.Released{Failed: failed, IsShort: uint64(len(s.messages)) < wanted})
}

// replace appends copies in place of delayed messages, unless some of those have gone meanwhile. It takes the lock.
func (d *driver) replace(originals *index.Set, batch *segment.Batch, lane segment.Lane) (done bool) {
	d.log.Lock()
	defer d.log.Unlock()
	if d.log.Stopped() != nil || !d.machine.AreDelayed(originals) {
		return false
	}
	appendAll(d.writer, fsm.ReplaceCommands(originals, batch.BodyBytes))
	run, spent, err := d.appendWithKeys(batch, lane, d.keysOfCopies(batch))
	switch {
	case d.log.Stopped() != nil:
	case err != nil:
		d.run(&fsm.AppendFailed{Spent: spent})
	default:
		d.run(&fsm.Replaced{Originals: originals}, &fsm.Appended{Run: run, Bytes: batch.BodyBytes, Index: d.writer.LastIndex()})
	}
	return err == nil
}

// finishRelease takes the lock.
func (d *driver) finishRelease(unreadable index.Run, released *fsm.Released) {
	d.log.Lock()
	defer d.log.Unlock()
	if d.log.Stopped() != nil {
		return
	}
	events := []fsm.Event{released}
	if unreadable.Len() > 0 {
		if lost := d.giveUp(unreadable); lost != nil {
			events = append(events, lost)
		}
	}
	d.run(events...)
}
