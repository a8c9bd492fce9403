package broker

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/internal/wake"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, err error, kind ErrorKind) {
	t.Helper()
	if refusal, _ := errors.AsType[*Error](err); refusal == nil || refusal.Kind != kind {
		t.Fatalf("got %v, want a refusal of kind %d", err, kind)
	}
}

// testNode is a broker on a simulated disk, with a user who may do anything.
type testNode struct {
	*Broker
	t    *testing.T
	disk *simfs.FS
}

func startNode(t *testing.T, entities ...meta.Entity) *testNode {
	t.Helper()
	disk := simfs.New(1)
	entities = append(entities, &meta.VHost{Name: "/"}, &meta.User{Name: "u"}, fullPermission("/"))
	b, err := Open(Options{FS: disk, Dir: "/data", FirstBoot: entities})
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	return &testNode{b, t, disk}
}

func fullPermission(vhost string) *meta.Permission {
	return &meta.Permission{VHost: vhost, User: "u", Configure: ".*", Write: ".*", Read: ".*"}
}

func durableQueue(name string) *meta.Queue { return &meta.Queue{VHost: "/", Name: name, Durable: true} }

func lengthPolicy(pattern string, length int) *meta.Parameter {
	value := fmt.Sprintf(`{"pattern":%q,"definition":{"max-length":%d}}`, pattern, length)
	return &meta.Parameter{VHost: "/", Component: meta.PolicyComponent, Name: "length", JSON: value}
}

func (n *testNode) connect(vhost string) *Session {
	n.t.Helper()
	s, err := n.Connect(n.Users.Principal("u"), vhost, idleClient{})
	check(n.t, err)
	return s
}

// fill publishes messages to a queue, and waits for their confirms.
func fill(s *Session, name string, count int) error {
	p, failures := s.NewPublisher(), make(failureList, count)
	p.Confirm(failures)
	properties := message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: message.Persistent}
	for range count {
		if _, err := p.Publish(&message.Message{RoutingKey: []byte(name), Properties: properties.Append(nil)}); err != nil {
			return err
		}
	}
	p.Await()
	return errors.Join(failures...)
}

func wantDepth(t *testing.T, s *Session, name string, want int) {
	t.Helper()
	info, err := s.DeclareQueue(QueueDeclaration{Name: name, Passive: true})
	check(t, err)
	if info.Messages != want {
		t.Fatalf("%s has %d messages, want %d", name, info.Messages, want)
	}
}

// recordingClient is a Client and a sink that notes what it is told.
type recordingClient struct {
	delivered    atomic.Int64
	progress     wake.Signal
	cancelled    atomic.Bool
	disconnected atomic.Pointer[Error]
}

func (c *recordingClient) Disconnect(reason *Error) { c.disconnected.Store(reason) }
func (*recordingClient) AlarmChanged()              {}
func (*recordingClient) Ready() bool                { return true }
func (*recordingClient) Take() bool                 { return true }
func (c *recordingClient) Cancelled()               { c.cancelled.Store(true) }

func (c *recordingClient) Deliver(d []queue.Delivery) {
	c.delivered.Add(int64(len(d)))
	c.progress.Raise()
}

func subscribe(t *testing.T, s *Session, name string, sink queue.Sink) *Subscription {
	t.Helper()
	subscription, err := s.Subscribe(SubscribeRequest{Queue: name, NoAck: true}, sink)
	check(t, err)
	subscription.Start(0)
	return subscription
}
