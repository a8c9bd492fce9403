package cluster

import (
	"context"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// divisible marks the test parallel, and returns a new cluster whose lone node has a queue, bound to amq.direct by the keys.
func divisible(t *testing.T, keys ...string) (network *node.Network, lone, other *node.Member) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	network = node.NewNetwork(t, members...)
	node.Form(members...)
	members = byRole(members...)
	lone, other = members[1], members[0]
	c := lone.Dial()
	c.Declare("near", nil)
	for _, key := range keys {
		c.Bind("near", "amq.direct", key)
	}
	return network, lone, other
}

func isolate(t *testing.T, network *node.Network, m *node.Member) {
	t.Helper()
	network.Isolate(m, node.Reset)
	client.Eventually(t, m.Name+" to know that it may be behind", func() bool { return !m.Status().Current })
}

// begin publishes to amq.direct, and returns a function that waits to tell whether that was acked.
func begin(c *client.Client, key string) (acked func() bool) {
	c.T.Helper()
	c.Must(c.Confirm(false))
	confirm, err := c.PublishWithDeferredConfirm("amq.direct", key, true, false, client.Text(key))
	c.Must(err)
	return func() bool {
		c.T.Helper()
		ctx, cancel := context.WithTimeout(context.Background(), client.Patience)
		defer cancel()
		isAck, err := confirm.WaitContext(ctx)
		c.Must(err)
		return isAck
	}
}

func TestAMinorityConfirmsNothingThatItRoutedByBindings(t *testing.T) {
	network, lone, _ := divisible(t, "bound")
	isolate(t, network, lone)

	acked := begin(lone.Dial(), "bound")
	tx := lone.Dial()
	tx.Must(tx.Tx())
	tx.Must(tx.Publish("amq.direct", "bound", false, false, client.Text("tx")))
	committed := make(chan error, 1)
	go func() { committed <- tx.TxCommit() }()
	byName := lone.Dial()
	byName.AwaitReady("near", 2)
	byName.Fill("near", "by name")

	publication := client.Object{"routing_key": "bound", "properties": client.Object{}, "payload": "http", "payload_encoding": "string"}
	answer := lone.API().Expect(http.StatusServiceUnavailable, http.MethodPost, "/api/exchanges/%2F/amq.direct/publish", publication)
	contains(t, string(answer), "may not know all the routes")
	client.Equal(t, "acked", acked(), false)
	client.Equal(t, "the commit's code", client.Code(client.Receive(t, committed)), amqp.PreconditionFailed)
}

func TestAHeldConfirmGoesOutIfItsRouteWasRight(t *testing.T) {
	network, lone, other := divisible(t, "same", "wider")
	isolate(t, network, lone)
	major := other.Dial()
	major.Declare("far", nil)
	major.Bind("far", "amq.direct", "wider")
	major.Bind("far", "amq.direct", "new")

	c := lone.Dial()
	returns := c.NotifyReturn(make(chan amqp.Return, 2))
	same, wider, added, nowhere := begin(c, "same"), begin(c, "wider"), begin(c, "new"), begin(c, "nowhere")
	client.Equal(t, "returned", []string{client.Receive(t, returns).RoutingKey, client.Receive(t, returns).RoutingKey}, []string{"new", "nowhere"})
	network.Heal()
	client.Equal(t, "acks", []bool{same(), wider(), added(), nowhere()}, []bool{true, false, false, true})
	c.Holds("near", "same", "wider")
	major.Holds("far")
}

func TestADeadLetterReachesAQueueThatWasBoundOnTheOtherSide(t *testing.T) {
	network, lone, other := divisible(t, "source")
	c := lone.Dial()
	c.Declare("source", amqp.Table{"x-dead-letter-exchange": "amq.direct"})
	c.Fill("source", "letter")
	isolate(t, network, lone)
	major := other.Dial()
	major.Declare("far", nil)
	major.Bind("far", "amq.direct", "source")

	c.Must(c.Take("source").Reject(false))
	c.AwaitReady("near", 1)
	network.Heal()
	major.AwaitReady("far", 1)
	client.Eventually(t, "the source to let it go", func() bool { return lone.API().Get("/api/queues/%2F/source")["messages"] == 0.0 })
	c.Holds("near", "letter")
}

func TestAnElectionNacksNothing(t *testing.T) {
	network, follower, leader := divisible(t, "bound")
	c := follower.Dial()
	network.Isolate(leader, node.BlackHole)
	client.Eventually(t, "another leader", func() bool {
		c.Send("amq.direct", "bound", client.Text("routed"))
		c.Send("amq.direct", "nowhere", client.Text("dropped"))
		status := follower.Status()
		return status.Current && status.Leader != leader.Name && status.Leader != ""
	})
}

func TestOneOfTwoVotersConfirmsAlone(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b")
	node.Form(members...)
	c := members[0].Dial()
	c.Declare("near", nil)
	c.Bind("near", "amq.direct", "bound")
	members[1].Kill()
	client.Eventually(t, "its lease to end", func() bool { return !members[0].Status().Current })
	c.Send("amq.direct", "bound", client.Text("routed"))
	c.Send("amq.direct", "nowhere", client.Text("dropped"))
	c.Holds("near", "routed")
}
