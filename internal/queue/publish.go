package queue

import (
	"errors"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/dedup"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// publish appends what the machine admits of a batch, and reports whether the log will answer the receipt.
func (t *turn) publish(published fsm.Published, digests []dedup.Digest, persistent bool, receipt Receipt) (waiting bool, err error) {
	batch := published.Batch
	t.published = published
	t.step(&t.published)
	for len(t.effects.Claims) > 0 {
		t.step(t.claim(t.effects.Claims))
	}

	t.appender.driver = t.driver
	var spent index.Run
	switch admission := &t.effects.Admission; admission.Verdict {
	case fsm.Whole:
		spent, err = t.appender.append(batch, 0, digests)
	case fsm.Split:
		reportRefusals(admission.Lanes, receipt)
		spent, err = t.appender.appendByLane(batch, admission.Lanes, digests)
	case fsm.Uncertain:
		err = errUncertain
	}
	if errors.Is(t.driver.log.Stopped(), ErrMoved) {
		return false, ErrMoved
	}
	waiting = err == nil && t.driver.writer.Confirm(persistent, receipt)

	var few [2]fsm.Event
	events := few[:0]
	for i := range t.appender.appended {
		events = append(events, &t.appender.appended[i])
	}
	if err != nil {
		events = append(events, &fsm.AppendFailed{Publish: batch.Publish, Spent: spent})
	}
	t.run(events...)
	return waiting, err
}

// claim takes one unit of room from each consumer, until one has none.
func (t *turn) claim(consumers []*fsm.Consumer) *fsm.Claimed {
	claimed := &fsm.Claimed{Asked: len(consumers)}
	for _, c := range consumers {
		sink := t.driver.consumers[c].sink
		if !sink.Ready() || !takeRoom(sink) {
			break
		}
		claimed.Succeeded++
	}
	return claimed
}

func reportRefusals(lanes []segment.Lane, receipt Receipt) {
	for position, lane := range lanes {
		if fsm.IsRefusal(lane) && receipt != nil {
			receipt.Refused(position)
		}
	}
}
