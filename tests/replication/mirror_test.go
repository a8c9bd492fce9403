//go:build external

package replication

import (
	"testing"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMirroringModes(t *testing.T) {
	f := form(t, 4)
	a := f.members[0]
	q := f.declare(a, "q", nil)
	q.fill(a, 0, 100)
	for i, mode := range []struct {
		definition       object
		copies, survives int
	}{
		{automaticMirrors, 4, 1}, {exactly(2), 3, 1}, {exactly(1), 1, 0}, {exactly(9), 4, 1},
		{mirrorsOn("a", "d", "nobody"), 2, 0}, {exactly(3), 3, 1},
	} {
		f.policy(mode.definition)
		status := q.awaitCopies(mode.copies)
		if status.Survives != mode.survives || status.Type != "classic" {
			t.Errorf("under %v, want a classic queue that survives %d: %+v", mode.definition, mode.survives, status)
		}
		q.fill(f.members[i%4], 100+10*i, 110+10*i)
	}
	q.isRefused("POST", q.memberPath("add"), object{"node": "b"})
	a.Kill()
	q.holds(f.members[1], 0, 160)
}

func TestOnlyDurableSharedQueuesAreMirrored(t *testing.T) {
	f, a, _, _ := three(t)
	f.policy(automaticMirrors)
	c := a.Dial()
	_, err := c.QueueDeclare("transient", false, false, false, false, nil)
	c.Must(err)
	_, err = c.QueueDeclare("exclusive", true, false, true, false, nil)
	c.Must(err)
	f.declare(a, "durable", nil).awaitCopies(3)
	client.Equal(t, "replicated queues", len(f.replicated()), 1)
}

func TestConversionBothWaysUnderTraffic(t *testing.T) {
	each(t, map[string]load{"small": smallBodies, "priorities": prioritised, "large": largeBodies}, func(t *testing.T, l load) {
		f, a, b, c := three(t, smallSegments)
		run := f.startTraffic(a, b, c, l, l.arguments(), 0)
		for range *rounds {
			run.hurry()
			f.policy(automaticMirrors)
			run.awaitCopies(3)
			run.progress()
			run.kept.moveLeader(b) // So that the copy that remains is one that was fetched.
			run.hurry()
			f.api().Delete(policyPath)
			run.awaitCopies(1)
			run.progress()
		}
		client.Await(t, "no queue to be replicated", func() ([]cluster.Replicas, bool) {
			all := f.replicated()
			return all, len(all) == 0
		})
		awaitNoQueueFiles(t, c)
		run.check(c)
	})
}

func TestPolicyThatFlapsLosesNothing(t *testing.T) {
	f, a, b, c := three(t)
	run := f.startTraffic(a, a, c, smallBodies, nil, 0)
	for range 5 * *rounds {
		run.hurry()
		f.policy(automaticMirrors)
		f.policy(mirrorsOn("b"))
		f.api().Delete(policyPath)
	}
	f.policy(automaticMirrors)
	run.awaitCopies(3)
	run.check(b)
}

func TestConvertedQueueSurvivesRestarts(t *testing.T) {
	f, a, b, c := three(t, smallSegments)
	q := f.declare(a, "q", nil)
	q.fill(a, 0, 200)
	for i, step := range []struct {
		definition object
		nodes      []string
	}{{automaticMirrors, []string{"a", "b", "c"}}, {mirrorsOn("c"), []string{"c"}}, {object{"max-length": 1000}, []string{"c"}}} {
		f.policy(step.definition)
		q.awaitNodes(step.nodes...)
		q.fill(b, 200+10*i, 210+10*i)
		node.KillAll(a, b, c)
		f.restart(a, b, c)
		q.holds(b, 0, 210+10*i)
	}
}

func TestPolicyNamingOnlyNodesWithNoCopy(t *testing.T) {
	f, a, b, c := three(t)
	q := f.declare(a, "q", nil)
	q.fill(a, 0, 200)
	f.policy(object{"ha-mode": "nodes", "ha-params": []string{"b", "c"}})
	q.awaitUnsynchronised(200, b, c)
	q.fill(c, 200, 210)
	status := q.status()
	client.Equal(t, "leader", status.Leader, "a")
	client.Equal(t, "members", nodesOf(status), []string{"a", "b", "c"})

	q.act("sync")
	q.awaitNodes("b", "c")
	awaitNoQueueFiles(t, a)
	a.Kill()
	q.holds(b, 0, 210)
}
