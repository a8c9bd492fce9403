package federation

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestALinkMovesWhenItsNodeFails(t *testing.T) {
	t.Parallel()
	up, members := start(t), node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	down := visit(t, members[0].Node)
	for _, m := range members {
		client.Equal(t, "the name that clients are told", visit(t, m.Node).clusterName(), down.clusterName())
		client.Equal(t, "the API's name", m.API().Get(client.Path("cluster-name"))["name"], any(down.clusterName()))
	}
	down.Declare("seen", amqp.Table{"x-queue-type": "quorum"})
	down.Bind("seen", exchange, "#")
	down.federate(up.uri(), nil)
	holder := down.awaitRunning(1)[0]["node"]
	failing := slices.IndexFunc(members, func(m *node.Member) bool { return m.Name == holder })
	down = visit(t, members[(failing+1)%3].Node)
	members[failing].Kill()
	up.emit(numbered(20)...)
	down.Holds("seen", numbered(20)...)
	client.Equal(t, "it has moved", down.awaitRunning(1)[0]["node"] != holder, true)
	client.Equal(t, "buffers", len(up.api.List(client.Path("queues"))), 1)
	up.awaitConsumers(bufferOf(down), 1)
}

func TestAQueuesLinkSeesConsumersOnEveryNode(t *testing.T) {
	t.Parallel()
	up, members := start(t), node.NewMembers(t, "a", "b", "c")
	members[1].Options.Config = "cluster_name = east\n"
	node.Form(members...)
	up.Declare(workQueue, nil)
	for _, m := range members {
		down := visit(t, m.Node)
		client.Equal(t, "the name that one node was given", down.clusterName(), "east")
		down.Declare(workQueue, nil) // On this node, wherever its link is.
		down.federate(up.uri(), nil)
		up.Fill(workQueue, m.Name)
		_, deliveries := down.work(1)
		down.Expect(deliveries, m.Name)
		_, err := down.QueueDelete(workQueue, false, false, false)
		down.Must(err)
		down.awaitRunning(1)
	}
}
