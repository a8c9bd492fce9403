//go:build external

package replication

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func sized(copies int) amqp.Table {
	return quorumWith(amqp.Table{"x-quorum-initial-group-size": copies})
}

func TestQuorumGroupSizes(t *testing.T) {
	f := form(t, 6)
	a, last := f.members[0], f.members[5]
	for _, size := range []struct{ asked, copies, survives int }{{1, 1, 0}, {3, 3, 1}, {6, 6, 2}, {9, 6, 2}} {
		q := f.declare(a, fmt.Sprint("q", size.asked), sized(size.asked))
		status := q.awaitCopies(size.copies)
		client.Equal(t, q.name+"'s type", status.Type, "quorum")
		client.Equal(t, q.name+"'s failures survived", status.Survives, size.survives)
		q.fill(last, 0, 20)
		q.holds(last, 0, 20)
	}
	f.quorum(a, "default", nil)

	six := queue{fleet: f, name: "q6"}
	node.KillAll(a, f.members[1])
	six.fill(last, 20, 40)
	six.holds(last, 0, 40)
	six.await("no failure to spare", func(s cluster.Replicas) bool { return s.Survives == 0 })
}

func TestDefaultQueueTypeOfAVHost(t *testing.T) {
	f, a, b, _ := three(t)
	f.api().Put("/api/vhosts/safe", object{"default_queue_type": "quorum"})
	f.api().Put("/api/permissions/safe/guest", object{"configure": ".*", "write": ".*", "read": ".*"})
	safe := client.Dial(t, a.URL()+"safe")
	safe.Declare("q", nil)
	safe.Declare("classic", amqp.Table{"x-queue-type": "classic"})
	f.declare(a, "elsewhere", nil)
	safe.Fill("q", "m")
	all := client.Await(t, "one queue with three copies", func() ([]cluster.Replicas, bool) {
		all := f.replicated()
		return all, len(all) == 1 && all[0].Survives == 1
	})
	client.Equal(t, "the replicated queue", []string{all[0].VHost, all[0].Name, all[0].Type}, []string{"safe", "q", "quorum"})
	a.Kill()
	client.Dial(t, b.URL()+"safe").Holds("q", "m")
}

func TestConfirmOfANewQuorumQueueMeansAMajority(t *testing.T) {
	_, a, b, _ := three(t)
	c := a.Dial()
	c.Declare("q", quorumWith(nil))
	c.Send("", "q", amqp.Publishing{Body: []byte("m"), DeliveryMode: amqp.Transient})
	a.Kill()
	b.Dial().Holds("q", "m")
}

func TestMembersAreAddedAndRemoved(t *testing.T) {
	f := form(t, 4)
	a, d := f.members[0], f.members[3]
	q := f.declare(a, "q", sized(1))
	q.fill(a, 0, 200)
	q.isRefused("POST", q.memberPath("add"), object{"node": "nobody"})
	q.isRefused("DELETE", q.memberPath("delete"), object{"node": "a"})
	for _, name := range []string{"b", "c", "d"} {
		f.api().Succeed("POST", q.memberPath("add"), object{"node": name})
	}
	q.awaitNodes("a", "b", "c", "d")

	for i, name := range []string{"a", "b", "c"} { // The leader goes first.
		f.api().Succeed("DELETE", q.memberPath("delete"), object{"node": name})
		q.awaitNodes([]string{"b", "c", "d"}[i:]...)
		q.fill(a, 200+10*i, 210+10*i)
	}
	awaitNoQueueFiles(t, f.members[:3]...)
	d.Kill()
	f.restart(d)
	q.holds(a, 0, 230)
}

func TestGrowAndShrink(t *testing.T) {
	f, a, b, c := three(t)
	odd, even, other := f.declare(a, "q.odd", sized(1)), f.declare(a, "q.even", sized(1)), f.declare(a, "other", sized(1))
	even.fill(a, 0, 50)
	grow := func(name, pattern, strategy string) {
		f.api().Succeed("POST", client.Path("queues", "quorum", "replicas", "on", name, "grow"),
			object{"vhost_pattern": ".*", "queue_pattern": pattern, "strategy": strategy})
	}
	grow("b", "even$", "all")
	even.awaitNodes("a", "b")
	grow("c", `^q\.`, "even")
	even.awaitNodes("a", "b", "c")
	odd.awaitNodes("a")
	grow("c", `^q\.`, "all")
	odd.awaitNodes("a", "c")

	f.api().Do("DELETE", client.Path("queues", "quorum", "replicas", "on", "a", "shrink"), nil) // One of the three is refused.
	even.awaitNodes("b", "c")
	odd.awaitNodes("c")
	other.awaitNodes("a")
	even.servesFrom(c, 0, 50)
	even.holds(b, 0, 50)
}

func TestRebalanceSpreadsLeaders(t *testing.T) {
	f, a, b, _ := three(t)
	var queues []queue
	for i := range 6 {
		queues = append(queues, f.quorum(a, fmt.Sprint("q", i), nil))
		queues[i].fill(a, 0, 10)
	}
	f.api().Succeed("POST", "/api/rebalance/queues", nil)
	client.Await(t, "two leaders on each node", func() (map[string]int, bool) {
		led := map[string]int{}
		for _, status := range f.replicated() {
			led[status.Leader]++
		}
		return led, led["a"] == 2 && led["b"] == 2 && led["c"] == 2
	})
	for _, q := range queues {
		q.holds(b, 0, 10)
	}
}

func TestReplicasSpreadOverZones(t *testing.T) {
	zones := []string{"east", "east", "east", "north", "west"}
	f := form(t, len(zones), func(f *fleet) {
		for i, m := range f.members {
			m.Options.Flags = []string{"--zone", zones[i]}
		}
	})
	f.policy(exactly(3))
	for _, m := range f.members {
		for _, q := range []queue{f.declare(m, "quorum-"+m.Name, quorumWith(nil)), f.declare(m, "mirrored-"+m.Name, nil)} {
			var used []string
			for _, r := range q.awaitCopies(3).Members {
				used = append(used, r.Zone)
			}
			slices.Sort(used)
			client.Equal(t, q.name+"'s zones", used, []string{"east", "north", "west"})
		}
	}
}
