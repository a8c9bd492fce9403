package links

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestShovelRunsOnOneNodeAndMovesWhenItDies(t *testing.T) {
	t.Parallel()
	destination := start(t)
	destination.Declare("in", nil)
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	first := visitMember(t, members[0])
	first.Declare("out", amqp.Table{"x-queue-type": "quorum"})
	first.shovel(between(local, destination.uri()))
	runner := soleRunner(members, destination, "before")

	runner.Kill()
	soleRunner(slices.DeleteFunc(slices.Clone(members), func(m *node.Member) bool { return m == runner }), destination, "without it")

	runner.Begin()
	node.AwaitCluster(members...)
	soleRunner(members, destination, "after its return")
}

func visitMember(t *testing.T, m *node.Member) *site { return visit(t, m.Node, m.Address("amqp")) }

// soleRunner waits until a message has crossed, and the members agree on which one of them runs the shovel.
func soleRunner(members []*node.Member, destination *site, body string) *node.Member {
	t := destination.t
	t.Helper()
	var sites []*site
	for _, m := range members {
		sites = append(sites, visitMember(t, m))
	}
	runner := -1
	client.Await(t, "the members to name one of them", func() (nodes []string, done bool) {
		for _, s := range sites {
			for _, now := range s.statuses() {
				nodes = append(nodes, now.Node+" "+now.State)
			}
		}
		runner = slices.IndexFunc(members, func(m *node.Member) bool {
			return slices.Equal(nodes, slices.Repeat([]string{m.Name + " running"}, len(members)))
		})
		return nodes, runner >= 0
	})
	sites[0].Fill("out", body)
	// An earlier message comes again if its ack died with the node.
	client.Eventually(t, body, func() bool { return slices.Contains(client.Bodies(destination.Drain("in")), body) })
	client.Await(t, "one consumer, and one connection beside the test's", func() ([2]int, bool) {
		seen := [2]int{sites[0].Inspect("out").Consumers, len(destination.api.List("/api/connections")) - 1}
		return seen, seen == [2]int{1, 1}
	})
	return members[runner]
}
