package broker

import (
	"strconv"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

type idleClient struct{}

func (idleClient) Disconnect(*Error)        {}
func (idleClient) AlarmChanged()            {}
func (idleClient) Ready() bool              { return false }
func (idleClient) Take() bool               { return false }
func (idleClient) Deliver([]queue.Delivery) {}
func (idleClient) Cancelled()               {}

// sessionWithQueues has queues named from "0" up, each bound to an exchange by a key.
func sessionWithQueues(t *testing.T, count int, exchange, key string) *Session {
	t.Helper()
	entities := []meta.Entity{&meta.VHost{Name: "/"}, &meta.User{Name: "u"}, &meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"}}
	for i := range count {
		name := strconv.Itoa(i)
		entities = append(entities, &meta.Queue{VHost: "/", Name: name}, &meta.Binding{VHost: "/", Source: exchange, Destination: name, RoutingKey: key})
	}
	b, err := Open(Options{FS: simfs.New(1), Dir: "/data", FirstBoot: entities})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	s, err := b.Connect(b.Users.Principal("u"), "/", idleClient{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// batchGauge notes the most that is batched whenever a queue is handed a batch.
type batchGauge struct {
	QueueHandle
	batcher *batcher
	peak    *int
}

func (g batchGauge) Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt) {
	*g.peak = max(*g.peak, g.batcher.bytes+batch.Size())
	g.QueueHandle.Publish(batch, persistent, receipt)
}

func TestWideFanOutStagesBoundedBytes(t *testing.T) {
	const size = 64 << 10
	s := sessionWithQueues(t, 100, "amq.fanout", "")
	p, seen, peak := s.NewPublisher(), &outcomes{nacked: map[uint64]int{}}, 0
	for _, q := range s.vhost.queues {
		q.handle = batchGauge{q.handle, &p.batcher, &peak}
	}
	p.Confirm(seen)
	if _, err := p.Publish(&message.Message{Exchange: []byte("amq.fanout"), Properties: new(message.Properties).Append(nil), Body: make([]byte, size)}); err != nil {
		t.Fatal(err)
	}
	if p.Await(); peak > maxBatchedBytes+2*size || seen.through != 1 || len(seen.nacked) > 0 {
		t.Fatalf("staged %d bytes at once, with the outcome %+v", peak, seen)
	}
	for name, q := range s.vhost.queues {
		if status, err := q.handle.Status(); err != nil || status.Ready != 1 {
			t.Fatalf("queue %s has %d messages: %v", name, status.Ready, err)
		}
	}
}

func publishWithCC(t *testing.T, p *Publisher, exchange string, key func(i int) string) {
	t.Helper()
	keys := make([]message.Value, 1000)
	for i := range keys {
		keys[i] = message.String(key(i))
	}
	properties := message.Properties{Flags: message.FlagHeaders, Headers: message.AppendTable(nil, message.Table{}.With("CC", message.Array(keys...)))}
	if routed, err := p.Publish(&message.Message{Exchange: []byte(exchange), Properties: properties.Append(nil)}); err != nil || !routed {
		t.Fatalf("routed %t: %v", routed, err)
	}
}

func TestRepeatedCCKeyGivesOneDirectReply(t *testing.T) {
	s, replies := sessionWithQueues(t, 0, "", ""), 0
	listener := s.NewPublisher()
	check(t, listener.ListenForReplies(func(*message.Message) bool {
		replies++
		return true
	}, true))
	address := listener.router.replyTo
	if publishWithCC(t, s.NewPublisher(), "", func(int) string { return address }); replies != 1 {
		t.Fatalf("got %d replies, want 1", replies)
	}
}

func TestDeletedQueueIsNotKeptByItsExpiry(t *testing.T) {
	s := sessionWithQueues(t, 0, "", "")
	if _, err := s.DeclareQueue(QueueDeclaration{Name: "q", Arguments: message.Table{}.With("x-expires", message.Int32(1<<30))}); err != nil {
		t.Fatal(err)
	}
	subscription, err := s.Subscribe(SubscribeRequest{Queue: "q"}, idleClient{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err = s.DeleteQueue(QueueDeletion{Name: "q"}); err != nil {
		t.Fatal(err)
	}
	if subscription.Cancel(); subscription.Queue().expiry.timer.Stop() {
		t.Fatal("the deleted queue's timer was running")
	}
}

func TestPublishingAllocatesNothingForAMessage(t *testing.T) {
	p := sessionWithQueues(t, 3, "amq.topic", "#").NewPublisher()
	p.Confirm(&outcomes{})
	keys := [][]byte{[]byte("a.b"), []byte("c")}
	m := &message.Message{Exchange: []byte("amq.topic"), Properties: new(message.Properties).Append(nil), Body: make([]byte, 16)}
	sent := 0
	// The batches grow now and then, which over this many comes to less than one.
	allocations := testing.AllocsPerRun(1000, func() {
		m.RoutingKey = keys[sent%len(keys)]
		sent++
		if routed, err := p.Publish(m); err != nil || !routed {
			t.Fatalf("routed %t: %v", routed, err)
		}
	})
	p.Await()
	if allocations != 0 {
		t.Fatalf("%v allocations for each message", allocations)
	}
}
