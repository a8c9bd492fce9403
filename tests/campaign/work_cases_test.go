package campaign

import (
	"maps"
	"slices"
	"testing"
	"time"
)

func TestTurnsAreChecked(t *testing.T) {
	start := time.Now()
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	one, other := &consumer{node: "a"}, &consumer{node: "b"}
	first, next, otherKey, otherPublisher := messageID{1, 1}, messageID{1, 8}, messageID{1, 2}, messageID{2, 1}
	fault := []*disturbance{{from: at(0)}}
	for name, c := range map[string]struct {
		turns  []turn
		faults []*disturbance
		want   []breach
	}{
		"in turn":                    {turns: []turn{{first, one, at(0), at(1), ack}, {next, other, at(2), at(3), ack}}},
		"other keys side by side":    {turns: []turn{{first, one, at(0), at(2), ack}, {otherKey, other, at(1), at(3), ack}}},
		"again after a failover":     {turns: []turn{{first, one, at(0), at(3), ack}, {first, other, at(1), at(2), ack}}, faults: fault},
		"two at once":                {turns: []turn{{first, one, at(0), at(2), ack}, {otherPublisher, other, at(1), at(3), ack}}, want: []breach{overlapping}},
		"past a returned one":        {turns: []turn{{first, one, at(0), at(1), requeue}, {next, other, at(2), at(3), ack}}, faults: fault, want: []breach{outOfTurn}},
		"before the ack":             {turns: []turn{{first, one, at(0), at(2), ack}, {next, other, at(1), at(3), ack}}, faults: fault, want: []breach{outOfTurn}},
		"an ack that a fault undoes": {turns: []turn{{first, one, at(0), at(1), ack}, {next, one, at(2), at(3), ack}, {first, one, at(4), at(5), ack}}, faults: fault, want: []breach{outOfTurn}},
	} {
		h, found := newHistory(), findings{}
		h.turns, h.disturbances = c.turns, c.faults
		for _, id := range []messageID{first, next, otherKey, otherPublisher} {
			h.sent(id, orderedRoute, "a")
			h.confirmed(id)
		}
		if h.checkTurns(found); !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
			t.Errorf("%s: found %v, want %v", name, found, c.want)
		}
	}
}
