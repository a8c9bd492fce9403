//go:build external

package replication

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// outage takes a node away, and returns what brings it back.
type outage struct {
	options []option
	begin   func(f *fleet, m *node.Member) (end func())
}

var (
	killed  = ended((*node.Node).Kill)
	stopped = ended((*node.Node).Stop)
	outages = map[string]outage{"kill": killed, "stop": stopped, "black hole": cutOff(node.BlackHole), "reset": cutOff(node.Reset)}
)

func ended(how func(*node.Node)) outage {
	return outage{begin: func(f *fleet, m *node.Member) func() {
		how(m.Node)
		return func() { f.restart(m) }
	}}
}

func cutOff(how node.Fault) outage {
	return outage{options: []option{proxies}, begin: func(f *fleet, m *node.Member) func() {
		f.network.Isolate(m, how)
		f.unreachable = m
		return func() {
			f.network.Heal()
			f.unreachable = nil
			f.settle()
		}
	}}
}

// failOver takes the leader away under traffic, and in the end has it lead again.
func failOver(t *testing.T, o outage, l load, args amqp.Table) {
	const withheld = 3
	f, a, b, c := three(t, o.options...)
	f.policy(automaticMirrors) // It is nothing to a quorum queue.
	run := f.startTraffic(a, b, c, l, args, withheld)
	run.awaitCopies(3)
	before := run.kept.status()

	run.hurry()
	end := o.begin(f, a)
	run.progress()
	run.consumer.await("the unacked messages again", func(r reception) bool { return r.withheld == 0 })
	run.kept.awaitLeaderOtherThan(a)
	if after := run.kept.status(); after.Term <= before.Term {
		t.Errorf("the term went from %d to %d", before.Term, after.Term)
	}

	end()
	run.awaitCopies(3)
	run.kept.moveLeader(a)
	run.check(a)
}

func TestFailoverOfAQuorumQueue(t *testing.T) {
	each(t, outages, func(t *testing.T, o outage) { failOver(t, o, smallBodies, quorumWith(nil)) })
}

func TestFailoverOfAMirroredPriorityQueue(t *testing.T) {
	each(t, outages, func(t *testing.T, o outage) { failOver(t, o, prioritised, prioritised.arguments()) })
}

func TestFailoverWithLargeBodies(t *testing.T) {
	each(t, outages, func(t *testing.T, o outage) { failOver(t, o, largeBodies, quorumWith(nil)) })
}

func TestLosingAFollowerDisturbsNobody(t *testing.T) {
	each(t, outages, func(t *testing.T, o outage) {
		f, a, b, c := three(t, o.options...)
		run := f.startTraffic(a, b, a, smallBodies, quorumWith(nil), 0)
		run.awaitCopies(3)
		before := run.worked.status()
		run.hurry()
		end := o.begin(f, c)
		run.progress()
		f.settle()
		client.Equal(t, "failures survived", run.worked.status().Survives, 0)
		end()
		after := run.worked.awaitCopies(3)
		client.Equal(t, "failures survived", after.Survives, 1)
		client.Equal(t, "term", after.Term, before.Term)
		run.kept.awaitCopies(3)
		run.kept.moveLeader(c)
		run.check(c)
		client.Equal(t, "redeliveries", run.consumer.awaitAll(int(run.sent.Load())).repeated, 0)
	})
}

func TestLeadershipMovesUnderTraffic(t *testing.T) {
	f, a, b, c := three(t)
	run := f.startTraffic(a, b, c, smallBodies, quorumWith(nil), 0)
	run.awaitCopies(3)
	for i := range 3 * *rounds {
		run.hurry()
		run.worked.moveLeader(f.members[(i+1)%3])
		run.kept.moveLeader(f.members[(i+2)%3])
		run.progress()
	}
	run.check(a)
}

func TestLeadersAreKilledInTurn(t *testing.T) {
	f := form(t, 4)
	clients := f.members[3]
	f.policy(mirrorsOn("a", "b", "c"))
	run := f.startTraffic(f.members[0], clients, clients, prioritised, prioritised.arguments(), 0)
	for range 3 * *rounds {
		run.awaitCopies(3)
		leader := f.named(run.kept.status().Leader)
		run.hurry()
		end := killed.begin(f, leader)
		run.progress()
		end()
	}
	run.check(clients)
}

func TestCancelOnFailoverIsForThoseWhoAsk(t *testing.T) {
	f, a, b, c := three(t)
	f.policy(automaticMirrors)
	f.declare(a, "q", nil).awaitCopies(3)
	var cancels []chan string
	for _, m := range []*node.Member{b, c} { // One of them will lead.
		asking := m.Dial()
		cancels = append(cancels, asking.NotifyCancel(make(chan string, 1)))
		asking.Subscribe("q", "asking", amqp.Table{"x-cancel-on-ha-failover": true})
	}
	staying := c.Dial()
	deliveries := staying.Subscribe("q", "staying", amqp.Table{"x-cancel-on-ha-failover": false})

	a.Kill()
	for _, cancelled := range cancels {
		client.Equal(t, "cancelled", client.Receive(t, cancelled), "asking")
	}
	staying.Fill("q", "one", "two")
	staying.Expect(deliveries, "one", "two")
	client.Equal(t, "consumers", staying.Inspect("q").Consumers, 1)
}

func TestIdleQueueFailsOverWhenItIsNextUsed(t *testing.T) {
	f, a, b, c := three(t)
	q := f.quorum(a, "q", nil)
	q.fill(a, 0, 50)
	f.outlive(b, 3000) // Long enough for the group to go to sleep.
	a.Kill()
	q.holds(c, 0, 50)
	q.fill(b, 50, 60)
	q.holds(c, 0, 60)
}

func TestCutOffConsumersDeliveriesAreRequeuedOnce(t *testing.T) {
	f, a, b, c := three(t, proxies)
	q := f.quorum(a, "q", nil)
	q.fill(a, 0, 10)
	lone := c.Dial()
	last := expectNumbers(t, lone.Subscribe("q", "", nil), 0, 10)
	end := cutOff(node.BlackHole).begin(f, c)
	b.Dial().AwaitReady("q", 10)
	q.consume(b, 0, 5)
	lone.Must(last.Ack(true)) // It is too late to settle anything.
	lone.Must(lone.Conn.Close())
	end()
	q.holds(c, 5, 10)
}
