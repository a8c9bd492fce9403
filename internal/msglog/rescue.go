package msglog

import (
	"errors"
	"math"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// This file saves the messages that a copy is about to lose, because the other nodes have gone on without them.

// Rescue implements replication.Storage.
func (c *Copy) Rescue(after uint64) error {
	l := c.current.Load()
	return l.inBackground(func() error {
		// The janitor would move messages between the segments.
		l.janitor.visiting.Lock()
		defer l.janitor.visiting.Unlock()
		return l.rescue(after)
	})
}

// Release lets go of the files of a copy that has stopped, so that they can be opened offline.
func (c *Copy) Release() error {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	return c.current.Load().release()
}

// Rescue saves all the unsettled messages, for them to rejoin the queue that has the log's name.
func (o *Offline) Rescue() error { return o.log.rescue(0) }

// rescue is for the unsettled messages that entries after an index added. The caller does not hold the lock.
func (l *Log) rescue(after uint64) error {
	l.Lock()
	ids := l.recorder.state.Unsettled().Clone()
	l.Unlock()
	if after > 0 {
		added, err := addedAfter(filesOf(l.recorder.catalog.Segments()), after)
		if err != nil {
			return err
		}
		ids = ids.Common(&added)
	}
	count := ids.Len()
	if count == 0 {
		return nil
	}
	defer l.store.rescued.Raise()
	scanner := l.NewScanner(false)
	defer scanner.Close()
	for ids.Len() > 0 {
		next, err := l.rescueFile(scanner, &ids)
		if err != nil {
			return err
		}
		ids.Remove(index.Run{Next: next})
	}
	l.store.Notify(l.spec.Declaration.Label(), "the other nodes went on without %d messages that only this node had: they rejoin the end of the queue", count)
	return nil
}

// rescueFile writes about a segment's worth of messages, and returns the first ID that it did not get to.
func (l *Log) rescueFile(scanner *Scanner, ids *index.Set) (next segment.MessageID, err error) {
	disk := l.store.disk
	writeErr := disk.WriteRescued(l.spec.ID, l.spec.Declaration.Descriptor(), func(yield func(segment.MessageID, *segment.Batch) bool) {
		room := disk.SegmentBytes()
		e := exporter{log: l, emit: func(first segment.MessageID, batch *segment.Batch) bool {
			room -= int64(batch.Size()) + batch.BodyBytes
			return yield(first, batch) && room > 0
		}}
		next, err = e.run(scanner, ids, math.MaxUint64)
	})
	return next, errors.Join(err, writeErr)
}

// addedAfter may also return some earlier messages, as a rewritten or fetched file does not say exactly when each came.
func addedAfter(files []*segment.File, after uint64) (added index.Set, err error) {
	for _, file := range slices.Backward(files) {
		reachesBack := false
		for r, err := range file.Records() {
			if err != nil {
				return added, err
			}
			if r.Kind == segment.KindPublish && (r.Index > after || file.Fetched()) {
				added.Add(index.Run{First: r.First, Next: r.First + segment.MessageID(r.Count)})
			}
			reachesBack = reachesBack || r.Kind == segment.KindCheckpoint && r.Index <= after
		}
		if reachesBack {
			break
		}
	}
	return added, nil
}
