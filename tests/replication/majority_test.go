//go:build external

package replication

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMinorityConfirmsNothing(t *testing.T) {
	f, a, b, c := three(t, shortTick)
	q := f.quorum(a, "q", nil)
	q.fill(a, 0, 50)
	b.Kill()
	c.Kill()
	q.hasNoLeader(a)

	f.restart(b)
	q.consume(b, 0, 50)
	q.fill(a, 50, 60)
}

func TestDeposedLeaderNeverDeliversItsUncommittedTail(t *testing.T) {
	// With much missed, the returning node is sent a checkpoint that its log conflicts with.
	each(t, map[string]int{"little missed": 20, "much missed": 1500}, func(t *testing.T, missed int) {
		f, a, b, _ := three(t, proxies, smallSegments)
		q := f.quorum(a, "q", nil)
		q.fill(a, 0, 20)
		lone := a.Dial()
		lone.Must(lone.Confirm(false))
		confirms := lone.NotifyPublish(make(chan amqp.Confirmation, 100))
		deliveries := lone.Subscribe("q", "", nil)
		expectNumbers(t, deliveries, 0, 20)

		cutOff(node.BlackHole).begin(f, a)
		const tail = "a message that only the deposed leader has"
		for range 100 {
			lone.Must(lone.Publish("", "q", false, false, amqp.Publishing{Body: []byte(tail), DeliveryMode: amqp.Persistent}))
		}
		client.Eventually(t, "the leader to log the tail", func() bool { return stores(a, []byte(tail)) })
		q.fill(b, 20, 20+missed)
		a.Kill() // Otherwise it would send the tail to the new leader.
		for confirm := range confirms {
			client.Equal(t, "a publish to the minority is acked", confirm.Ack, false)
		}
		for d := range deliveries {
			t.Errorf("the minority delivered %.50q", d.Body)
		}

		f.network.Isolate(a, node.Reset) // What the proxies hold of the tail is lost with it.
		f.network.Heal()
		f.unreachable = nil
		f.restart(a)
		q.awaitLevel()
		q.servesFrom(a, 0, 20+missed)
	})
}

func TestAllNodesAreKilledAtOnce(t *testing.T) {
	f, a, b, c := three(t, smallSegments)
	q := f.quorum(a, "q", nil)
	b.Dial().Bind("q", "amq.fanout", "")
	for round := range 2 * *rounds {
		p := startPublisher(t, f.members[round%3], load{size: kib, priorities: 1, window: 100, pause: smallBodies.pause})
		p.progress()
		p.hurry()
		node.KillAll(a, b, c)
		p.stop()
		noneOf(t, p.confirms.mistakes())

		f.restart(c, b, a)
		q.awaitCopies(3)
		reader := c.Dial()
		stored := reader.Inspect("q").Messages
		if confirmed := p.confirms.answered(); stored < confirmed {
			t.Fatalf("%d messages are stored, and %d were confirmed", stored, confirmed)
		}
		q.consume(c, 0, stored)
		reader.Fill("q", "acked") // Its confirm shows that the acks before it are logged too.
		reader.Holds("q", "acked")
		_, err := reader.QueuePurge("q", false)
		reader.Must(err)
	}
}

func TestWipedReplicaDoesNotElectALaggingOne(t *testing.T) {
	wipes := map[string][]string{"its log": {"queues"}, "its log and its votes": {"queues", "replicas"}}
	each(t, wipes, func(t *testing.T, directories []string) {
		f, a, wiped, lagging := three(t, shortTick)
		q := f.quorum(a, "q", nil)
		q.fill(a, 0, 20)
		q.awaitLevel()
		lagging.Kill()
		q.fill(a, 20, 40)
		node.KillAll(a, wiped)
		wipe(t, wiped, directories...)

		f.restart(wiped, lagging)
		q.hasNoLeader(lagging)
		f.restart(a)
		q.awaitCopies(3)
		q.moveLeader(wiped)
		q.consume(wiped, 0, 40)
	})
}

func TestRecoverFromOneSurvivor(t *testing.T) {
	f := form(t, 5)
	f.policy(mirrorsOn("a", "b", "c"))
	a, b, survivor, d := f.members[0], f.members[1], f.members[2], f.members[3]
	q := f.declare(a, "q", nil)
	q.awaitNodes("a", "b", "c")
	q.fill(d, 0, 100)
	q.consume(d, 0, 10)
	q.fill(d, 100, 110)
	q.awaitLevel()
	q.isRefused("POST", q.path("recover"), object{"node": ""})

	node.KillAll(a, b)
	f.settle()
	q.await("no leader", func(s cluster.Replicas) bool { return s.Leader == "" })
	q.isRefused("POST", q.path("recover"), object{"node": d.Name})
	f.api().Succeed("POST", q.path("recover"), object{"node": ""})
	q.fill(d, 110, 120)
	client.Equal(t, "leader", q.status().Leader, survivor.Name)
	q.holds(d, 10, 120)

	// The old majority must follow the survivor, and not go on by itself.
	f.restart(a, b)
	q.awaitNodes("a", "b", "c")
	q.servesFrom(a, 10, 120)
}

func TestLastNodeOfAClusterKeepsItsReplicas(t *testing.T) {
	f, a, _, c := three(t)
	q := f.quorum(a, "q", nil)
	q.fill(a, 0, 100)
	q.awaitLevel()
	f.abandon(c)
	q.fill(c, 100, 110)
	q.holds(c, 0, 110)

	f.join("d")
	f.join("e")
	q.awaitNodes("c", "d", "e")
	q.servesFrom(f.named("e"), 0, 110)
}
