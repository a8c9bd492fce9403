package cluster

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func descriptors(t *testing.T, members []*node.Member) (count int) {
	t.Helper()
	for _, m := range members {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.Pid()))
		if err != nil {
			t.Fatal(err)
		}
		count += len(open)
	}
	return count
}

func TestConnectionChurnLeavesNoQueueOrDescriptor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("counting descriptors needs /proc")
	}
	a, b, c := three(t)
	members := []*node.Member{a, b, c}
	publisher := a.Dial()
	const connections, slack = 150, 10
	before := descriptors(t, members)
	for i, name := range numbers(connections) {
		visitor := members[i%3].Dial()
		declareExclusive(visitor, name)
		visitor.Bind(name, "amq.fanout", "")
		deliveries := visitor.Subscribe(name, "", nil)
		publisher.Send("amq.fanout", "", client.Text(name))
		visitor.Expect(deliveries, name)
		visitor.Must(visitor.Conn.Close())
	}
	client.Eventually(t, "the queues and descriptors to go", func() bool {
		return seenBy(a, "a").Queues+seenBy(b, "b").Queues+seenBy(c, "c").Queues == 0 && descriptors(t, members) <= before+slack
	})
}
