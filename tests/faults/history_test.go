package faults

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

func readingFromTheStart(prefetch int) broker.SubscribeRequest {
	arguments := envelope.Table{}.With("x-stream-offset", envelope.String("first"))
	return broker.SubscribeRequest{Queue: events, Prefetch: cmp.Or(prefetch, math.MaxUint16), Arguments: arguments}
}

// noteOffset holds every reader to what the first has seen, even on a failing disk.
func (e *entry) noteOffset(offset segment.MessageID) error {
	if e.delivered && e.offset != offset {
		return fmt.Errorf("%s has moved from offset %d to %d", e, e.offset, offset)
	}
	e.offset, e.delivered = offset, true
	return nil
}

// checkOffsets takes all that a stream has. Only a write that failed, or damage, may leave a gap.
func (n *node) checkOffsets(got []delivery) error {
	for i, d := range got {
		if d.queue == events && d.held.ID != segment.MessageID(i) && !n.hasFailed && !n.harmed[events] {
			return fmt.Errorf("the stream has %s at offset %d, and nothing at %d", d.message, d.held.ID, i)
		}
	}
	return nil
}

// readHistory returns the ranked queue's, by the ledger's IDs.
func (n *node) readHistory() (map[int]segment.MessageID, error) {
	history, key := map[int]segment.MessageID{}, meta.QueueKey(vhost, ranked)
	query := queue.Query{History: true, Count: 1000, MaxBody: -1}
	for more := n.broker.Definitions.Lookup(key) != nil; more; {
		page, err := n.broker.Inspector.Inspect(key, broker.Inspection{Query: query})
		for i := 0; i < len(page.Entries) && err == nil; i++ {
			var e *entry
			if e, err = n.identify(ranked, page.Entries[i].Body); err == nil {
				history[e.id] = page.Entries[i].ID
			}
		}
		if err != nil {
			return nil, fmt.Errorf("reading the history: %w", err)
		}
		more, query.From, query.HasFrom = page.More, page.Next, true
	}
	return history, nil
}

// findMissingHistory returns the messages that have been let go, and are neither in the history nor still live.
func (n *node) findMissingHistory(isLive []bool) (missing []entry, err error) {
	history, err := n.readHistory()
	for id, e := range n.entries {
		_, isKept := history[id]
		isOwed := e.home == ranked && e.confirmed && e.persistent && e.released && !e.unroutable && !e.forgotten && !n.wasFull
		switch {
		case isKept && isLive[id]:
			err = errors.Join(err, fmt.Errorf("%s is both live and in the history", e))
		case (isKept || isLive[id]) && e.erased && !n.harmed[ranked]:
			err = errors.Join(err, fmt.Errorf("%s is back after its erasure", e))
		case isOwed && !isKept && !isLive[id]:
			missing = append(missing, e)
		}
	}
	return missing, err
}

func (n *node) eraseOne() error {
	history, err := n.readHistory()
	if err != nil || len(history) == 0 {
		return err
	}
	id := pick(n, slices.Sorted(maps.Keys(history))...)
	n.note("erase %d", id)
	n.update(func() { n.entries[id].forgotten = true })
	call := broker.Inspection{User: user, Action: broker.Action{Verb: broker.Erase}, Query: queue.Query{IDs: []segment.MessageID{history[id]}}}
	found, err := n.broker.Inspector.Inspect(meta.QueueKey(vhost, ranked), call)
	n.update(func() { n.entries[id].erased = err == nil && !n.shaky })
	n.sim.saw("erasure", found.Done > 0)
	return err
}
