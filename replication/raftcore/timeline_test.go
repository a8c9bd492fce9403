package raftcore

import "testing"

func TestEachElectionHasATermOfItsOwn(t *testing.T) {
	seen := map[uint64]bool{}
	for range 20 {
		term := NextTerm(7)
		if Elections(term) != 8 || Elections(NextTerm(term)) != 9 || Elections(term-1) != 8 {
			t.Fatalf("the term %x follows 7", term)
		}
		seen[term] = true
	}
	if len(seen) < 19 {
		t.Fatalf("20 elections had %d terms", len(seen))
	}
}

func TestWhereTimelinesPart(t *testing.T) {
	const a, b, c = 1<<24 | 5, 2<<24 | 6, 2<<24 | 7
	line := func(last uint64, epochs ...Epoch) Timeline { return Timeline{epochs, last} }
	for name, test := range map[string]struct {
		follower, leader Timeline
		shared           uint64
		known            bool
	}{
		"behind":                       {line(5, Epoch{a, 1}), line(20, Epoch{a, 1}, Epoch{b, 9}), 5, true},
		"a deposed leader's tail":      {line(12, Epoch{a, 1}), line(20, Epoch{a, 1}, Epoch{b, 9}), 9, true},
		"two elections after a term":   {line(30, Epoch{a, 1}, Epoch{c, 7}), line(20, Epoch{a, 1}, Epoch{b, 9}), 7, true},
		"two groups on one log":        {line(5, Epoch{c, 1}), line(20, Epoch{b, 9}), 0, true},
		"behind what format 1 kept":    {line(5, Epoch{2, 1}), line(20, Epoch{4, 9}), 0, false},
		"past the start of format 1's": {line(15, Epoch{c, 1}), line(20, Epoch{4, 9}), 0, true},
	} {
		shared, known := test.follower.SharedWith(test.leader, test.follower.Last)
		if shared != test.shared || known != test.known {
			t.Errorf("%s: got %d, %t", name, shared, known)
		}
	}
}

func TestAVoterInDoubtCountsOnlyWhenAllHaveAnswered(t *testing.T) {
	for _, test := range []struct {
		ballots []Ballot
		wins    bool
	}{
		{[]Ballot{For, For, Absent}, true},
		{[]Ballot{For, For, Against}, true},
		{[]Ballot{For, InDoubt, Absent}, false},
		{[]Ballot{For, InDoubt, Against}, false},
		{[]Ballot{For, InDoubt, Abstains}, true},
		{[]Ballot{InDoubt, InDoubt, InDoubt}, true},
		{[]Ballot{For, Abstains, Abstains}, false},
		{[]Ballot{InDoubt}, true},
		{[]Ballot{For, For, InDoubt, InDoubt, Absent}, false},
	} {
		if WouldWin(test.ballots) != test.wins {
			t.Errorf("%v: want %t", test.ballots, test.wins)
		}
	}
}
