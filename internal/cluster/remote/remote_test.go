package remote

import (
	"errors"
	"net"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testNode is a broker on its own, which stands for the serving node. It implements Broker and Metadata.
type testNode struct {
	*broker.Broker
	t testing.TB
}

func openNode(t testing.TB) *testNode {
	seed := []meta.Entity{&meta.VHost{Name: "/"}, &meta.User{Name: "u"}, &meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"}}
	b, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "/data", FirstBoot: seed})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return &testNode{b, t}
}

func (*testNode) HasDurableLog(segment.LogID) bool { return true }
func (*testNode) Barrier() error                   { return nil }

func (n *testNode) declare(name string) segment.LogID {
	must(n.t, n.Definitions.Define(&meta.Queue{VHost: "/", Name: name, Durable: true}))
	return n.Definitions.Lookup(meta.QueueKey("/", name)).(*meta.Queue).Log
}

// pipeLink is a link that is one end of a pipe.
type pipeLink struct {
	mesh.Unreachable
	conn net.Conn
}

// emptyNode is the transfers of a node that has no bodies.
func emptyNode(t testing.TB) *bodytransfer.Service {
	disk, err := segment.OpenStore(simfs.New(1), "/data", segment.Options{ReserveBytes: 1})
	must(t, err)
	t.Cleanup(func() { must(t, disk.Close()) })
	return bodytransfer.New(disk, new(mesh.Mux))
}

func (pipeLink) Contact() uint64       { return 2 }
func (pipeLink) Done() <-chan struct{} { return nil }
func (l pipeLink) Close(error)         { _ = l.conn.Close() }

// connect returns a client whose calls serve answers, and a function that ends their link and waits for both.
func connect(t *testing.T, serve func(*mesh.Stream) error) (client *Client, hangUp func()) {
	near, far := net.Pipe()
	client = newClient(mesh.NewStream("far", near), pipeLink{conn: near}, emptyNode(t), time.Minute)
	var running sync.WaitGroup
	// Both end with the pipe's error.
	running.Go(func() { _ = client.run() })
	running.Go(func() { _ = serve(mesh.NewStream("near", far)) })
	hangUp = func() {
		_ = near.Close()
		running.Wait()
	}
	t.Cleanup(hangUp)
	return client, hangUp
}

func (n *testNode) serve(stream *mesh.Stream) error {
	return newServer(stream, n, n, newLender(emptyNode(n.t), mesh.Unreachable{})).run()
}

type testReceipt struct {
	refused []int
	outcome chan error
}

func newTestReceipt() *testReceipt { return &testReceipt{outcome: make(chan error, 1)} }

func (r *testReceipt) Refused(position int) { r.refused = append(r.refused, position) }
func (r *testReceipt) Synced(err error)     { r.outcome <- err }

func publish(q *Queue, messages ...message.Message) error {
	var batch segment.Batch
	for i := range messages {
		messages[i].Properties = []byte{0, 0}
		batch.Add(&messages[i])
	}
	receipt := newTestReceipt()
	q.Publish(&batch, true, receipt)
	return <-receipt.outcome
}

// testSink takes everything, and passes on the first few deliveries.
type testSink struct {
	held      chan queue.Held
	cancelled chan bool
}

func newTestSink() *testSink { return &testSink{make(chan queue.Held, 16), make(chan bool, 1)} }

func (*testSink) Ready() bool { return true }
func (*testSink) Take() bool  { return true }

func (s *testSink) Cancelled() {
	select {
	case s.cancelled <- true:
	default:
	}
}

func (s *testSink) Deliver(deliveries []queue.Delivery) {
	for i := range deliveries {
		select {
		case s.held <- deliveries[i].Held():
		default:
		}
	}
}

func subscribe(t *testing.T, q *Queue) (*queue.Consumer, *testSink) {
	sink := newTestSink()
	token, err := q.Consume(queue.ConsumerOptions{}, sink)
	must(t, err)
	q.Start(token, 0)
	return token, sink
}

func expectCounts(t *testing.T, q broker.QueueHandle, ready, unacked, consumers int) {
	t.Helper()
	if s, err := q.Status(); err != nil || s.Ready != ready || s.Unacked != unacked || s.Consumers != consumers {
		t.Fatalf("got %+v: %v", s, err)
	}
}

func TestALinkThatEndsGivesBackWhatItHeld(t *testing.T) {
	n := openNode(t)
	log := n.declare("q")
	client, hangUp := connect(t, n.serve)
	q := client.Queue(log, 0)
	must(t, publish(q, message.Message{}, message.Message{}, message.Message{}))
	token, sink := subscribe(t, q)
	first, second, _ := <-sink.held, <-sink.held, <-sink.held
	q.Settle(token, []queue.Held{first}, queue.Ack)
	expectCounts(t, q, 0, 2, 1)

	hangUp()
	<-sink.cancelled
	if _, err := q.Status(); !errors.Is(err, broker.ErrNodeDown) || !errors.Is(publish(q, message.Message{}), broker.ErrNodeDown) {
		t.Fatalf("a call on the link gives %v", err)
	}
	client, _ = connect(t, n.serve)
	q = client.Queue(log, 0)
	expectCounts(t, q, 2, 0, 0)
	token, sink = subscribe(t, q)
	_, _ = <-sink.held, <-sink.held
	q.Settle(token, []queue.Held{second}, queue.Ack) // Its tag is the first link's.
	expectCounts(t, q, 0, 2, 1)
}

// Otherwise a node that is stopping would wait for its clients' confirms for as long as another's disk hangs.
func TestAPublishThatIsNeverAnsweredEndsTheLink(t *testing.T) {
	client, _ := connect(t, func(stream *mesh.Stream) error {
		var mux mesh.Mux
		mux.HandleInOrder(publishCall, func(mesh.Request) error { return nil })
		return stream.Serve(&mux)
	})
	client.callTimeout = time.Millisecond
	if err := publish(client.Queue(segment.LogID{1}, 0), message.Message{}); !errors.Is(err, broker.ErrNodeDown) {
		t.Fatalf("got %v", err)
	}
}

func TestSubscriptionsLeaveNothingBehind(t *testing.T) {
	n := openNode(t)
	servers := make(chan *server, 1)
	client, _ := connect(t, func(stream *mesh.Stream) error {
		s := newServer(stream, n, n, newLender(emptyNode(n.t), mesh.Unreachable{}))
		servers <- s
		return s.run()
	})
	q := client.Queue(n.declare("q"), 0)
	for range 20 {
		token, _ := subscribe(t, q)
		q.Unsubscribe(token)
	}
	s := <-servers
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := len(s.sinks) + len(client.consumers) + len(q.consumers); left > 0 {
		t.Fatalf("%d are left", left)
	}
}

func TestErrorsKeepTheirMeaning(t *testing.T) {
	n := openNode(t)
	log := n.declare("q")
	client, _ := connect(t, n.serve)
	_, epoch := n.LocalQueue(log)
	must(t, publish(client.Queue(log, epoch), message.Message{}))
	_, notEmpty := client.Queue(log, epoch).Delete(false, true)
	for want, got := range map[error]error{
		queue.ErrNotEmpty: notEmpty,
		queue.ErrMoved:    publish(client.Queue(log, epoch+2), message.Message{}),
		queue.ErrDeleted:  publish(client.Queue(segment.LogID{1}, 0), message.Message{}),
	} {
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestACallWithNoAnswerEndsTheLink(t *testing.T) {
	var mux mesh.Mux
	mux.HandleInOrder(mesh.Method(statusCall), func(mesh.Request) error { return nil })
	client, _ := connect(t, func(stream *mesh.Stream) error { return stream.Serve(&mux) })
	client.callTimeout = time.Millisecond
	if _, err := client.Queue(segment.LogID{}, 0).Status(); !errors.Is(err, broker.ErrNodeDown) {
		t.Fatalf("got %v", err)
	}
}

func TestAnInspectionFindsTheSameFromAnotherNode(t *testing.T) {
	n := openNode(t)
	log := n.declare("q")
	client, _ := connect(t, n.serve)
	q := client.Queue(log, 0)
	must(t, publish(q, message.Message{RoutingKey: []byte("\xff\xfe"), Body: []byte("\x00\x80"), Time: 1<<53 + 1}, message.Message{Body: []byte("other")}))
	inspection := broker.Inspection{Query: queue.Query{Count: 5, MaxBody: 100, Search: []byte("\x80")}}
	local, _ := n.LocalQueue(log)
	want, err := local.Inspect(inspection)
	must(t, err)
	if got, err := q.Inspect(inspection); err != nil || len(got.Entries) != 1 || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v: %v", got, want, err)
	}
}
