package cluster

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
)

// idleSink takes everything.
type idleSink struct{}

func (idleSink) Ready() bool              { return true }
func (idleSink) Take() bool               { return true }
func (idleSink) Deliver([]queue.Delivery) {}
func (idleSink) Cancelled()               {}

// visit is one connection's life: an exclusive queue with a message, and a consumer on a shared queue.
func (n *testNode) visit(name string) {
	s := n.connect()
	defer s.Close()
	_, err := s.DeclareQueue(broker.QueueDeclaration{Name: name, Exclusive: true})
	must(n.t, err)
	publisher := s.NewPublisher()
	_, err = publisher.Publish(&message.Message{RoutingKey: []byte(name), Properties: (&message.Properties{}).Append(nil), Body: make([]byte, 300<<10)})
	must(n.t, err)
	publisher.Flush()
	subscription, err := s.Subscribe(broker.SubscribeRequest{Queue: "shared"}, idleSink{})
	must(n.t, err)
	subscription.Start(0)
	subscription.Cancel()
}

func (n *testNode) holdsNothingOfVisitors() bool {
	return n.queues() == 1 && n.directories(dataDir) <= fixedDirectories
}

// fixedDirectories covers those that a data directory has with one queue.
const fixedDirectories = 15

func (n *testNode) directories(under string) int {
	entries, err := n.disk.List(under)
	if err != nil {
		return 0 // It is a file.
	}
	count := 1
	for _, entry := range entries {
		count += n.directories(under + "/" + entry.Name)
	}
	return count
}

func TestChurnWithExclusiveQueuesLeaksNothing(t *testing.T) {
	a, b, c := bootThree(t)
	nodes := []*testNode{a, b, c}
	a.declare("shared")
	open := func() int { return a.disk.OpenFiles() + b.disk.OpenFiles() + c.disk.OpenFiles() }
	const visits, slack = 300, 8
	goroutines, files := runtime.NumGoroutine(), open()
	for i := range visits {
		nodes[i%3].visit(fmt.Sprint(i))
	}
	for _, n := range nodes {
		eventually(t, "queues and directories to go", n.holdsNothingOfVisitors)
	}
	eventually(t, "goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines+slack })
	eventually(t, "files to close", func() bool { return open() <= files+slack })
}
