package stream

import (
	"testing"
	"time"
)

// The tests give a group its time, which starts at zero.
func after(d time.Duration) time.Time { return time.Time{}.Add(d) }

func (g *group) ask(r Report, at time.Duration) bool {
	g.note(r, after(at))
	return g.decide(r.Member, after(at))
}

func TestOneMemberHasTheTurn(t *testing.T) {
	a, b := Report{Member: "a", Joined: 1, Partition: -1}, Report{Member: "b", Joined: 2, Partition: -1}
	with := func(r Report, holds, waited bool, partition int) Report {
		r.Holds, r.Waited, r.Partition = holds, waited, partition
		return r
	}
	type step struct {
		Report
		at    time.Duration
		holds bool
	}
	const open = newGroupPause
	for name, steps := range map[string][]step{
		"a holder that leaves":    {{a, 0, false}, {a, open, true}, {b, open, false}, {Report{Member: "a", Leaving: true}, open, false}, {b, open, true}},
		"a holder that is silent": {{a, open, true}, {b, turnLease + open, false}, {b, memberExpiry + 2*open, true}},
		"a new leader keeps the holder": {
			{with(a, false, true, -1), 0, false}, {with(a, false, true, -1), time.Second, false}, {with(b, true, true, -1), time.Second, true}, {a, turnLease, false},
		},
		"a new leader waits out a lost holder's lease": {{with(a, false, true, -1), 0, false}, {a, turnLease - 1, false}, {a, turnLease, true}},
		"a partition moves once its holder has stopped": {
			{with(a, false, false, 1), open, true}, {with(b, false, false, 1), open, false}, {with(a, true, false, 1), open, false},
			{with(b, false, true, 1), open, false}, {with(a, false, true, 1), open, false}, {with(b, false, true, 1), open, true},
		},
	} {
		g := &group{opensAt: after(open)}
		for i, s := range steps {
			if g.ask(s.Report, s.at) != s.holds {
				t.Errorf("%s: at step %d, that %s holds is not %v", name, i, s.Member, s.holds)
			}
		}
	}
}
