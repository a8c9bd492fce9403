//go:build external

package replication

import (
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestMembersFollowNodesThatJoin(t *testing.T) {
	f := form(t, 1)
	a := f.members[0]
	f.policy(automaticMirrors)
	mirrored, quorum := f.declare(a, "mirrored", nil), f.declare(a, "quorum", quorumWith(nil))
	mirrored.fill(a, 0, 100)
	quorum.fill(a, 0, 100)
	for i, name := range []string{"b", "c", "d"} {
		f.join(name)
		mirrored.awaitCopies(i + 2)
		quorum.awaitCopies(min(i+2, 3))
	}
	a.Kill()
	mirrored.holds(f.named("d"), 0, 100)
	quorum.holds(f.named("d"), 0, 100)
}

func TestMembersFollowANodeThatLeaves(t *testing.T) {
	leavings := map[string]func(f *fleet){
		"removed": func(f *fleet) {
			f.named("b").API().Succeed("DELETE", client.Path("cluster", "nodes", "a"), nil)
			_, _ = f.named("a").AwaitExit()
		},
		"forgotten": func(f *fleet) {
			f.named("a").Kill()
			f.settle()
			f.api().Succeed("POST", client.Path("cluster", "nodes", "a", "forget"), nil)
		},
	}
	each(t, leavings, func(t *testing.T, leave func(*fleet)) {
		f := form(t, 4)
		a := f.members[0]
		f.policy(exactly(3))
		queues := []queue{f.declare(a, "mirrored", nil), f.declare(a, "quorum", quorumWith(nil))}
		for _, q := range queues {
			q.awaitCopies(3)
			q.fill(a, 0, 100)
		}
		leave(f)
		for _, q := range queues {
			q.awaitNodes("b", "c", "d")
			for _, m := range f.reachable() {
				q.servesFrom(m, 0, 100)
			}
		}
	})
}
