package suite

import (
	"testing"

	"github.com/warrenmq/warren/internal/cluster"
)

func TestGoalsNoticeEveryShortfall(t *testing.T) {
	for name, c := range map[string]struct {
		spoil                func(*cluster.Replicas)
		synchronised, inStep bool
	}{
		"whole":          {func(*cluster.Replicas) {}, true, true},
		"lagging":        {func(r *cluster.Replicas) { r.Members[1].Lag = 1 }, true, false},
		"leaderless":     {func(r *cluster.Replicas) { r.Leader = "" }, false, false},
		"a member short": {func(r *cluster.Replicas) { r.Members = r.Members[:1] }, false, false},
		"down":           {func(r *cluster.Replicas) { r.Members[1].Running = false }, false, false},
		"voteless":       {func(r *cluster.Replicas) { r.Members[1].Votes = false }, false, false},
		"unsynchronised": {func(r *cluster.Replicas) { r.Members[1].Synchronised = false }, false, false},
		"incomplete":     {func(r *cluster.Replicas) { r.Members[1].Missing = 1 }, false, false},
	} {
		whole := cluster.Replica{Running: true, Votes: true, Synchronised: true}
		r := cluster.Replicas{Leader: "n1", Members: []cluster.Replica{whole, whole}}
		c.spoil(&r)
		if s, i := synchronised(2).reached(r), inStep(2).reached(r); s != c.synchronised || i != c.inStep {
			t.Errorf("%s: synchronised %t, in step %t", name, s, i)
		}
	}
}
