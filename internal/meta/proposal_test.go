package meta

import (
	"slices"
	"testing"
)

func TestProposalIsAppliedOnce(t *testing.T) {
	var s State
	var applied []uint64
	s.AfterProposal = func(p *Proposal) { applied = append(applied, p.Number) }
	s.Apply([]Change{{Put, &Node{ID: "a"}}})
	for _, step := range []struct {
		boot          string
		number, floor uint64
		value, want   string
	}{
		{"first", 2, 1, "2", "2"},
		{"first", 1, 1, "1", "1"},
		{"first", 2, 1, "2", "1"}, // Sent again.
		{"first", 4, 4, "4", "4"},
		{"first", 3, 3, "3", "4"}, // Given up on, and late.
		{"second", 1, 1, "5", "5"},
	} {
		// Each step starts from a snapshot, and shares its command with a change that no proposal covers.
		restored, err := DecodeChanges(s.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
		s = State{AfterProposal: s.AfterProposal}
		s.Apply(restored)
		parameter, progress := &Parameter{Name: "p", JSON: step.value}, s.Applied()+1
		s.Apply([]Change{
			{Once, &Proposal{Node: "a", Boot: step.boot, Number: step.number, Floor: step.floor, Changes: 1}},
			{Put, parameter}, {Put, &Progress{Index: progress}},
		})
		if got := s.Get(parameter.Key()).(*Parameter).JSON; got != step.want || s.Applied() != progress {
			t.Fatalf("%+v leaves the value %s, and the progress %d of %d", step, got, s.Applied(), progress)
		}
	}
	if want := []uint64{2, 1, 4, 1}; !slices.Equal(applied, want) {
		t.Errorf("the proposals reported are %v, want %v", applied, want)
	}
}
