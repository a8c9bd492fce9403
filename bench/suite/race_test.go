package suite

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLessIsBetterExceptForRates(t *testing.T) {
	for unit, want := range map[string]float64{perSecond: 4, queuesPerSecond: 4, milliseconds: 0.25, mebibytes: 0.25} {
		var table Table
		table.compare("row", unit, []entry[float64]{{&contestant{column: ownColumn}, 8}, {&contestant{column: "Peer", peer: true}, 2}})
		if got := table.find("row", "Peer").Ratios[0]; got != want {
			t.Errorf("%s: got %g, want %g", unit, got, want)
		}
	}
}

func TestTurnsRotateAndOutliveAPeer(t *testing.T) {
	s := &session{section: &Section{}, picked: regexp.MustCompile("row")}
	f := field{{column: "own"}, {column: "sound", peer: true}, {column: "broken", peer: true}}
	var order []string
	measure := func(c *contestant) (string, error) {
		if order = append(order, c.column); c.column == "broken" {
			return "", errors.New("lost a message")
		}
		return c.column, nil
	}
	for round, row := range []string{"row", "row", "not picked"} {
		entries, err := takeTurns(t.Context(), s, f, row, round, measure)
		if err != nil || row == "row" && (len(entries) != 2 || entries[0].value != "own" || entries[1].value != "sound") {
			t.Fatalf("round %d gave %v, %v", round, entries, err)
		}
	}
	if want := []string{"own", "sound", "broken", "sound", "own"}; !slices.Equal(order, want) {
		t.Errorf("the turns were %v, not %v", order, want)
	}
	if notes := s.section.Notes; len(notes) != 1 || !strings.Contains(notes[0], "lost a message") {
		t.Errorf("the notes are %q", notes)
	}
	if _, err := takeTurns(t.Context(), s, field{{column: "broken"}}, "row", 0, measure); err == nil {
		t.Error("Warren's own failure was passed over")
	}
}
