package cluster

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestPartitionAndHealing(t *testing.T) {
	t.Parallel()
	for i, mode := range []string{"ignore", "autoheal", "pause_minority"} {
		for j, how := range []node.Fault{node.BlackHole, node.Reset} {
			cutLeader := (i+j)%2 == 0
			t.Run(fmt.Sprintf("%s, %s, leader %t", mode, how, cutLeader), func(t *testing.T) { partition(t, mode, how, cutLeader) })
		}
	}
}

func partition(t *testing.T, mode string, how node.Fault, cutLeader bool) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	network := node.NewNetwork(t, members...)
	for _, m := range members {
		m.Options.Config = "cluster_partition_handling = " + mode + "\n"
	}
	node.Form(members...)
	if members = byRole(members...); !cutLeader {
		members[0], members[1] = members[1], members[0]
	}
	lone, b, c := members[0], members[1], members[2]
	stock(lone, "minority", "before")
	stock(b, "majority", "held")
	lone.Dial().Bind("minority", "amq.direct", "known")
	consumer := lone.Dial()
	cancels, closes := consumer.NotifyCancel(make(chan string, 2)), consumer.Conn.NotifyClose(make(chan *amqp.Error, 1))
	held := consumer.Expect(consumer.Subscribe("majority", "tag", nil), "held")[0]

	network.Isolate(lone, how)
	major := c.Dial()
	major.Declare("new", nil)
	major.Bind("new", "amq.direct", "new")
	local := []string{"before"}
	if mode == "pause_minority" {
		isPaused(t, lone, closes)
	} else {
		refusesWhatItCannotDo(t, lone)
		client.Equal(t, "cancelled", client.Receive(t, cancels), "tag")
		consumer.Fill("minority", "during")
		consumer.Send("amq.direct", "known", client.Text("by a binding"))
		local = append(local, "during", "by a binding")
	}
	client.Equal(t, "a publish to the minority is acked", major.Offer("", "minority", false, client.Text("nacked")), false)
	major.AwaitReady("majority", 1)

	network.Heal()
	node.AwaitCluster(members...)
	if mode != "pause_minority" {
		consumer.Must(held.Ack(false))
		consumer.Must(consumer.Close())
	}
	client.Equal(t, "redelivered", major.Holds("majority", "held")[0].Redelivered, true)
	lone.Dial().Send("amq.direct", "new", client.Text("healed"))
	major.Holds("new", "healed")
	major.Holds("minority", local...)
	client.Equal(t, "the refused queue exists", major.Exists("refused"), false)
}

func refusesWhatItCannotDo(t *testing.T, lone *node.Member) {
	t.Helper()
	c := lone.Dial()
	client.Equal(t, "a publish by a route that it has not heard of is acked", c.Offer("amq.direct", "new", false, client.Text("nacked")), false)
	client.Equal(t, "a publish to the majority is acked", c.Offer("", "majority", false, client.Text("nacked")), false)
	client.Eventually(t, "the minority to know that it is one", func() bool { return !lone.Status().Majority })
	// This is the refusal that waits for no leader.
	contains(t, fmt.Sprint(tryDeclare(lone, "refused")), "this node reaches 1 of 3")
	client.Equal(t, "redeclaring its own queue", tryDeclare(lone, "minority"), nil)
}

func isPaused(t *testing.T, lone *node.Member, closes <-chan *amqp.Error) {
	t.Helper()
	reason := client.Receive(t, closes)
	client.Equal(t, "code", reason.Code, amqp.ConnectionForced)
	contains(t, reason.Reason, "paused")
	if conn, err := amqp.Dial(lone.URL()); err == nil {
		t.Errorf("a paused node took a connection, which closed with %v", conn.Close())
	}
}
