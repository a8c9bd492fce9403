package fsm

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// This file is the world's side of order by key, deduplication, back-off and delay.

func (w *world) drawRepeats(count int) (repeats []int) {
	if !w.chance(4) {
		return nil
	}
	for position := range count {
		first := w.random.IntN(position + 1)
		if !w.chance(3) || first < position && repeats[first] != NoRepeat {
			first = NoRepeat
		}
		repeats = append(repeats, first)
	}
	return repeats
}

// checkRepeat has a duplicate confirmed only if its key is in the log.
func (w *world) checkRepeat(repeats []int, lanes []segment.Lane, position int) {
	isRepeat := repeats != nil && repeats[position] != NoRepeat
	if isRepeat && IsRefusal(lanes[repeats[position]]) && repeats[position] < position {
		isRepeat = false
	}
	if isRepeat != (lanes[position] == RepeatLane) {
		w.fail("the repeats %v got the lanes %v", repeats, lanes)
	}
	if isRepeat {
		w.seen["repeat"]++
	}
}

func (w *world) survey(wanted Survey) []Event {
	surveyed := &Surveyed{Next: wanted.Within.Next}
	for id := range new(wanted.IDs.Part(wanted.Within)).IDs() {
		m, halt, lost := w.read(id)
		if m == nil {
			if surveyed.Next, surveyed.Halt = id, halt; lost != nil && lost[0].(*Lost).IDs.Len() == 0 {
				surveyed.Halt = HaltPending // An operator has borrowed it.
			}
			return append([]Event{surveyed}, lost...)
		}
		surveyed.Runs = append(surveyed.Runs, GroupRun{index.One(id), m.Group})
	}
	return []Event{surveyed}
}

// hasEnded reports whether the log says that a message will not be delivered again.
func (w *world) hasEnded(id segment.MessageID) bool {
	fate := w.state.Fate(id)
	return !w.state.live.Contains(id) || fate.Doomed && fate.Reason != DefaultLimit
}

func (w *world) awaitRecorded(turn uint64) {
	var ended []*tracked
	for id, m := range w.messages {
		if m.inFlight && w.hasEnded(id) {
			ended = append(ended, m)
		}
	}
	w.later = append(w.later, func() {
		for _, m := range ended {
			m.inFlight = false
		}
		w.run(&Recorded{turn})
	})
}

// rivals counts the other messages of one's key that are in flight, and those that are older and have not ended.
func (w *world) rivals(id segment.MessageID) (inFlight, older int) {
	for otherID, other := range w.messages {
		if otherID == id || otherID.Lane() != 0 || other.Group != w.messages[id].Group {
			continue
		}
		if other.inFlight {
			inFlight++
		}
		if otherID < id && !w.hasEnded(otherID) {
			older++
		}
	}
	return inFlight, older
}

func (w *world) checkTurn(id segment.MessageID, m *tracked, offer *Offer) {
	switch {
	case id.Lane() >= RefusedLane:
		w.fail("message %s is delivered from a lane that no consumer reads", id)
	case w.now < m.notBefore && !m.isEarly && !w.clockWentBack:
		w.fail("message %s is delivered before its back-off ends at %d", id, m.notBefore)
	case offer.Redelivered && !m.delivered && w.machine.contents.gate != nil && id.Lane() == 0 && id >= w.machine.contents.gate.inherited:
		w.fail("message %s is flagged because another key was ahead of it", id)
	}
	if limit := w.config.Keys.Concurrency; m.Group != 0 && limit > 0 {
		if inFlight, older := w.rivals(id); inFlight >= limit || older >= limit {
			w.fail("message %s goes while %d of its key are in flight and %d are older", id, inFlight, older)
		}
		m.inFlight = true
		w.seen["keyed delivery"]++
	}
}

// hasDeliverable reports whether some ready message is held up by nothing.
func (w *world) hasDeliverable() bool {
	for id := range w.machine.contents.ready.IDs() {
		limit := w.config.Keys.Concurrency
		if _, older := w.rivals(id); w.messages[id].Group == 0 || limit == 0 || older < limit {
			return true
		}
	}
	return false
}

func (w *world) checkWaits() {
	c := &w.machine.contents
	for id := range c.backingOff.IDs() {
		if due := w.state.Fate(id).RetryAt; due <= w.now || w.wakeAt > due {
			w.fail("message %s backs off until %d, and the machine sleeps until %d", id, due, w.wakeAt)
		}
	}
	for id := range c.delayed.IDs() {
		if due := w.messages[id].DueAt; w.wakeAt > max(due, w.now+releaseRetryMillis) {
			w.fail("message %s is due at %d, and the machine sleeps until %d", id, due, w.wakeAt)
		}
	}
}

func (w *world) hasten(ids *index.Set) {
	for id := range ids.IDs() {
		w.messages[id].isEarly = true
	}
	w.guessed = w.guessed || w.config.Scheduled
	w.run(&Hastened{ids})
}

// release copies delayed messages one by one. A crash or a failed write may come between the two entries.
func (w *world) release(job *Sort) {
	for id := range job.IDs.IDs() {
		original, originals := w.messages[id], new(job.IDs.Part(index.One(id)))
		if w.chance(20) || !w.machine.AreDelayed(originals) {
			w.run(&Released{Failed: true})
			return
		}
		if original.DueAt > w.now && !original.isEarly && !w.clockWentBack {
			w.fail("message %s is released before it is due", id)
		}
		w.log(segment.Record{Kind: segment.KindCommand, Payload: ReplaceCommands(originals, int64(len(original.Body))).At(0)})
		w.seen[fmt.Sprint("command ", byte(opReplace))]++
		if w.chance(30) {
			w.restart()
			return
		}
		copied := &tracked{Message: original.Message, targets: original.targets}
		copied.Time, copied.DueAt = w.now, 0
		appended := w.store(copied, w.config.Lane(&copied.Message), segment.Publish{})
		w.admitted--
		w.run(&Replaced{originals}, appended)
	}
	w.run(new(Released))
}

func TestBackoffGrows(t *testing.T) {
	for backoff, want := range map[Backoff][]int64{
		{Min: 100, Max: 350}:                {100, 200, 300, 350},
		{Min: 100, Max: 350, Multiplier: 1}: {100, 100, 100, 100},
		{Min: 100, Max: 999, Multiplier: 3}: {100, 300, 900, 999},
	} {
		got := []int64{backoff.delay(0), backoff.delay(1), backoff.delay(2), backoff.delay(math.MaxUint32)}
		if !slices.Equal(got, want) {
			t.Errorf("%+v waits %v, want %v", backoff, got, want)
		}
	}
	for _, delay := range []int64{1, 63, 64, 1000, 3_600_000} {
		if late := roundedDue(12_345, delay) - 12_345 - delay; late < 0 || late > delay/32 {
			t.Errorf("a wait of %d ms ends %d ms late", delay, late)
		}
	}
}

func TestKeysCountOnlyWithTheirMessages(t *testing.T) {
	var s State
	apply := func(r segment.Record, index, synced uint64) {
		r.Index, r.Synced = index, synced
		if _, err := s.Apply(&r); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(when string, want uint64) {
		if keys, _ := s.Keys(); keys.Len() != want || s.Retained().Len() != s.live.Len()+want {
			t.Errorf("%s, it has %d keys and retains %d, want %d keys", when, keys.Len(), s.Retained().Len(), want)
		}
		checkRoundTrip(t, &s)
	}
	for i := range uint64(4) {
		apply(publishRecord(s.NextID(KeyLane), 2, 0, 0), 2*i+1, 2*i)
		apply(publishRecord(s.NextID(0), 2, 0, 0), 2*i+2, 2*i)
	}
	apply(publishRecord(s.NextID(KeyLane), 2, 0, 0), 9, 6)
	expect("before the last messages", 10)
	apply(segment.Record{Kind: segment.KindCommand, Payload: s.CancelCommands().At(0)}, 10, 6)
	expect("once those have failed", 8)
	s.DoubtUnsynced()
	expect("without what was not synced", 6)
}

func TestWhatFormat1StoredAsUrgentStaysAhead(t *testing.T) {
	const normal, urgent segment.Lane = 0, 1
	c := contents{config: Config{FixedPriorities: true}}
	low, high := c.config.Lane(&message.Message{Priority: 3}), c.config.Lane(&message.Message{Priority: 5})
	order := []segment.Lane{high, urgent, normal, low}
	for _, lane := range order {
		c.ready.Add(index.One(lane.Start()))
	}
	for i, lane := range order {
		if run, _ := c.highest(); run.First.Lane() != lane || i > 0 && c.config.Rank(lane) >= c.config.Rank(order[i-1]) {
			t.Errorf("lane %d came in the place of %d, whose rank is %d", run.First.Lane(), lane, c.config.Rank(lane))
		}
		c.ready.Remove(index.One(lane.Start()))
	}
}
