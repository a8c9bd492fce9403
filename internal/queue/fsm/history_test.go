package fsm

import (
	"errors"
	"slices"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// checkDepartures follows a step. What was live before it, and is no longer, is in the history if the queue keeps one.
func (w *world) checkDepartures(left index.Set) {
	left.RemoveSet(&w.state.live)
	departureOf := w.state.Departures(&left)
	for id := range left.IDs() {
		m, how := w.messages[id], departureOf(id).How
		wanted := w.config.KeepsHistory() && id.Lane() != RefusedLane
		switch {
		case how.IsKept() != wanted && !m.unreadable:
			w.fail("message %s has the ending %q", id, how)
		case how.IsKept() && (how == EndAcked) != m.acked:
			w.fail("message %s has the ending %q, and acked is %v", id, how, m.acked)
		}
		m.leftAt = w.now
		w.seen["ending "+how.String()]++
	}
}

func (w *world) checkHistory() {
	history := w.state.History(NotKept)
	if status := w.state.Status(); uint64(status.History) != history.Len() || w.state.Retained().Len() != w.state.live.Len()+history.Len() {
		w.fail("%+v, but %d messages are in the history and %d retained", status, history.Len(), w.state.Retained().Len())
	}
	if both := w.state.erased.Common(w.state.Retained()); both.Len() > 0 {
		w.fail("%d erased messages are retained", both.Len())
	}
	departureOf := w.state.Departures(&history)
	for id := range history.IDs() {
		if left, at := departureOf(id), w.messages[id].leftAt; at < left.After || at > left.By {
			w.fail("message %s left at %d, and not as %+v says", id, at, left)
		}
	}
}

// acking returns a state in which one message of 10 bytes has been acked each second, from the first on.
func acking(t *testing.T, seconds int) *State {
	s := new(State)
	for i := range seconds {
		r := publishRecord(segment.MessageID(i), 1, 0, 0)
		_, err := s.Apply(&r)
		command := index.AppendRun(kept(10, EndAcked, Time(i+1)*1000).appendTo(nil), index.One(r.First), 0)
		if err = errors.Join(err, s.applyCommand(command)); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestHistoryGoesOldestFirstAndNeverEarly(t *testing.T) {
	s := acking(t, 100)
	for _, c := range []struct {
		keep Retention
		want index.Run
	}{
		{Retention{Age: Limit{100_000, true}}, index.Run{}},
		{Retention{Age: Limit{60_000, true}}, index.Run{Next: 40}},
		{Retention{Bytes: Limit{1000, true}}, index.Run{}},
		{Retention{Bytes: Limit{255, true}}, index.Run{Next: 75}},
		{Retention{Age: Limit{10_000, true}, Bytes: Limit{255, true}}, index.Run{Next: 90}},
		{Retention{}, index.Run{Next: 100}},
	} {
		if due := s.history.due(100_000, &c.keep); due.Len() != c.want.Len() || due.CountWithin(c.want) != c.want.Len() {
			t.Errorf("%+v drops %v, want %v", c.keep, slices.Collect(due.Runs()), c.want)
		}
	}
}

func TestADayOfHistoryIsSmallAndKnowsItsTimes(t *testing.T) {
	const seconds = 24 * 60 * 60
	s := acking(t, seconds)
	if size := len(s.Snapshot()); size > 32*maxPeriods {
		t.Errorf("the snapshot has %d bytes", size)
	}
	for _, p := range s.history.periods {
		if span, age := p.until-p.from, seconds*1000-p.until; span > age/20 {
			t.Errorf("a period of %d ms is only %d ms old", span, age)
		}
	}
}
