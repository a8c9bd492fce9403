package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

const patience = 16 * time.Second

// world is a queue's proxy in a synctest bubble, and the cluster around it. It implements Cluster.
type world struct {
	*Queue
	t *testing.T

	mu     sync.Mutex
	leader *fakeLeader
	down   bool
	probes int
	// events has what the leaders were asked, and what the clients were told.
	events []string
}

func inWorld(t *testing.T, holders string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t}
		w.Queue = New(&Options{Cluster: w, Running: t.Context(), Patience: patience}, segment.LogID{1})
		w.SetPlacement(strings.Split(holders, ""), len(holders) > 1)
		test(w)
	})
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, fmt.Sprintf(format, args...))
}

func (w *world) expect(want string) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(w.events, ", "); got != want {
		w.t.Fatalf("got %q, want %q", got, want)
	}
	w.events = nil
}

func (w *world) FindLeader(context.Context, segment.LogID, []string) Leader {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.probes++
	if w.leader == nil {
		return Leader{}
	}
	return w.leader.Leader
}

func (w *world) Connect(segment.LogID, Leader) (broker.QueueHandle, Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leader, nil
}

func (w *world) IsUp(string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.down
}

func (*world) HasLeft() bool { return false }

func (w *world) elect(node string, term uint64) *fakeLeader {
	l := &fakeLeader{Leader: Leader{Node: node, Term: term, Epoch: term}, world: w, sinks: map[int64]queue.Sink{}, receipts: map[string]queue.Receipt{}}
	w.mu.Lock()
	w.leader = l
	w.mu.Unlock()
	w.LeaderChanged()
	return l
}

// fakeLeader answers nothing by itself. Its consumers go by their priority, and its batches by their routing key.
type fakeLeader struct {
	broker.QueueHandle
	Leader
	world    *world
	sinks    map[int64]queue.Sink
	receipts map[string]queue.Receipt
}

func (l *fakeLeader) Publish(batch *segment.Batch, _ bool, receipt queue.Receipt) {
	batch.Each(func(_ int, m *message.Message) {
		l.receipts[string(m.RoutingKey)] = receipt
		l.world.note("%s gets %s (kept %t)", l.Node, m.RoutingKey, batch.Source != 0)
	})
}

func (l *fakeLeader) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	l.sinks[options.Priority] = sink
	l.world.note("%s subscribes %d", l.Node, options.Priority)
	return new(queue.Consumer), nil
}

func (l *fakeLeader) Start(_ *queue.Consumer, prefetch int) {
	l.world.note("%s starts %d", l.Node, prefetch)
}
func (*fakeLeader) Unsubscribe(*queue.Consumer) {}
func (*fakeLeader) Purge() (int, error)         { return 7, nil }

func (l *fakeLeader) Settle(_ *queue.Consumer, held []queue.Held, _ queue.Outcome) {
	l.world.note("%s settles %d", l.Node, len(held))
}

// client is a publisher's receipt, or a consumer's sink.
type client struct {
	world *world
	name  string
	held  []queue.Held
}

func (*client) Refused(int)        {}
func (c *client) Synced(err error) { c.world.note("%s: %v", c.name, err) }
func (*client) Ready() bool        { return true }
func (*client) Take() bool         { return true }
func (c *client) Cancelled()       { c.world.note("%s is cancelled", c.name) }

func (c *client) Deliver(deliveries []queue.Delivery) { c.held = append(c.held, deliveries[0].Held()) }

func (w *world) publish(key string, size int) {
	var batch segment.Batch
	batch.Add(&message.Message{RoutingKey: []byte(key), Body: make([]byte, size)})
	w.Publish(&batch, true, &client{world: w, name: key})
}

func (w *world) consume(options queue.ConsumerOptions) (*queue.Consumer, *client) {
	c := &client{world: w, name: fmt.Sprint("consumer ", options.Priority)}
	token, err := w.Consume(options, c)
	if err != nil {
		w.t.Fatal(err)
	}
	return token, c
}

func TestUnansweredBatchesGoToTheNextLeaderInOrderAndAreAnsweredOnce(t *testing.T) {
	inWorld(t, "abc", func(w *world) {
		w.publish("x", 0)
		w.publish("y", 0)
		w.expect("")
		a := w.elect("a", 1)
		w.expect("a gets x (kept true), a gets y (kept true)")
		w.publish("z", 0)
		a.receipts["y"].Synced(nil)
		w.expect("a gets z (kept true), y: <nil>")

		b := w.elect("b", 2)
		w.expect("b gets x (kept true), b gets z (kept true)")
		a.receipts["x"].Synced(nil)
		a.receipts["z"].Synced(queue.ErrMoved)
		b.receipts["x"].Synced(nil)
		b.receipts["z"].Synced(nil)
		w.expect("x: <nil>, z: <nil>")
	})
}

func TestAnEarlierLeaderDoesNotReplaceALaterOne(t *testing.T) {
	inWorld(t, "abc", func(w *world) {
		w.elect("b", 2)
		w.publish("x", 0)
		w.expect("b gets x (kept true)")
		w.elect("a", 1)
		w.expect("")
	})
}

func TestWhatWaitsForALeaderIsGivenUpInTime(t *testing.T) {
	inWorld(t, "abc", func(w *world) {
		w.publish("x", 0)
		began := time.Now()
		if _, err := w.Purge(); !errors.Is(err, broker.ErrNodeDown) || time.Since(began) != patience {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		time.Sleep(maxSearchPause)
		w.expect("x: " + broker.ErrNodeDown.Error())
		before := w.probes
		time.Sleep(time.Hour)
		if w.probes != before {
			t.Fatal("it goes on searching for nobody")
		}
	})
}

func TestAPublisherWaitsWhileTooMuchIsUnconfirmed(t *testing.T) {
	inWorld(t, "abc", func(w *world) {
		a := w.elect("a", 1)
		w.publish("x", maxKeptBytes/2)
		w.expect("a gets x (kept true)")
		go func() {
			w.publish("y", maxKeptBytes/2+1)
			w.note("the publisher goes on")
		}()
		w.expect("a gets y (kept true)")
		a.receipts["x"].(*attempt).batch.receipt = nil
		a.receipts["x"].Synced(nil)
		w.expect("the publisher goes on")
	})
}

func TestConsumersFollowTheLeaderInTheirOrder(t *testing.T) {
	inWorld(t, "abc", func(w *world) {
		a := w.elect("a", 1)
		token, first := w.consume(queue.ConsumerOptions{Priority: 1})
		w.Start(token, 10)
		w.consume(queue.ConsumerOptions{Priority: 2, CancelOnFailover: true})
		w.consume(queue.ConsumerOptions{Priority: 3})
		w.expect("a subscribes 1, a starts 10, a subscribes 2, a subscribes 3")
		a.sinks[1].Deliver(make([]queue.Delivery, 1))

		b := w.elect("b", 2)
		w.expect("b subscribes 1, b starts 10, consumer 2 is cancelled, b subscribes 3")
		a.sinks[1].Deliver(make([]queue.Delivery, 1))
		b.sinks[1].Deliver(make([]queue.Delivery, 1))
		if err := w.Commit(first.held); len(first.held) != 2 || !errors.Is(err, queue.ErrMoved) {
			t.Fatalf("it holds %v, and committing those gives %v", first.held, err)
		}
		w.Settle(token, first.held, queue.Ack)
		w.expect("b settles 1")
		w.End()
		w.expect("consumer 1 is cancelled, consumer 3 is cancelled")
	})
}

func TestAQueueWithOneCopyFailsWithItsNode(t *testing.T) {
	inWorld(t, "a", func(w *world) {
		a := w.elect("a", 1)
		w.consume(queue.ConsumerOptions{})
		w.publish("x", 0)
		w.expect("a subscribes 0, a gets x (kept false)")
		w.mu.Lock()
		w.down, w.leader = true, nil
		w.mu.Unlock()
		w.router.fail(a.sinks[0].(*attachment).route)
		w.expect("consumer 0 is cancelled")
		w.publish("y", 0)
		w.expect("y: " + broker.ErrNodeDown.Error())
	})
}
