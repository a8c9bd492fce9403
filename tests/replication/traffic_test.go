//go:build external

package replication

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// load shapes a publisher's messages.
type load struct {
	size, priorities int
	// window is the most that are unconfirmed, and pause the time between two unless the publisher is in a hurry.
	window int
	pause  time.Duration
}

var (
	smallBodies = load{size: 100, priorities: 1, window: 100, pause: 20 * time.Millisecond}
	prioritised = load{size: 100, priorities: 3, window: 100, pause: 20 * time.Millisecond}
	// Each of these takes two log entries for its body, and one more.
	largeBodies = load{size: 300 * kib, priorities: 1, window: 3, pause: 400 * time.Millisecond}
)

func (l load) arguments() amqp.Table {
	if l.priorities > 1 {
		return amqp.Table{"x-max-priority": l.priorities - 1}
	}
	return nil
}

// publisher sends messages numbered from 0 to amq.fanout, until it is stopped.
type publisher struct {
	t *testing.T
	load
	confirms *confirmTap
	sent     atomic.Int64
	// It keeps its window full until it has sent this many.
	hurryTo atomic.Int64
	stop    context.CancelFunc
	ended   chan error
}

func startPublisher(t *testing.T, on *node.Member, l load) *publisher {
	t.Helper()
	socket, err := net.Dial("tcp", on.Address("amqp"))
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	ctx, stop := context.WithCancel(t.Context())
	p := &publisher{t: t, load: l, confirms: &confirmTap{Conn: socket}, stop: stop, ended: make(chan error, 1)}
	conn, err := amqp.DialConfig(on.URL(), amqp.Config{Dial: func(_, _ string) (net.Conn, error) { return p.confirms, nil }})
	must(t, err)
	channel, err := conn.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	go func() { p.ended <- p.run(ctx, channel) }()
	return p
}

func (p *publisher) run(ctx context.Context, channel *amqp.Channel) error {
	for due := time.Now(); ctx.Err() == nil; time.Sleep(3 * time.Millisecond) {
		for p.unanswered() < p.window && (p.sent.Load() < p.hurryTo.Load() || time.Now().After(due)) {
			number := int(p.sent.Add(1)) - 1
			m := amqp.Publishing{Body: body(number, p.size), Priority: uint8(number % p.priorities), DeliveryMode: amqp.Persistent}
			if err := channel.Publish("amq.fanout", "", false, false, m); err != nil {
				return err
			}
			due = time.Now().Add(p.pause)
		}
	}
	return nil
}

// hurry returns with publishes in flight, and more to follow, for a fault to meet.
func (p *publisher) hurry() {
	p.t.Helper()
	before := p.sent.Load()
	p.hurryTo.Store(before + 4*int64(p.window))
	for deadline := time.Now().Add(client.Patience); p.sent.Load() <= before+int64(p.window); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%d publishes stay unanswered", p.unanswered())
		}
	}
}

func (p *publisher) unanswered() int { return int(p.sent.Load()) - p.confirms.answered() }

// progress waits for the answers to a window of messages that have yet to be sent.
func (p *publisher) progress() {
	p.t.Helper()
	want := int(p.sent.Load()) + p.window
	p.hurryTo.Store(max(p.hurryTo.Load(), int64(want)))
	client.Await(p.t, fmt.Sprint(want, " confirms"), func() (int, bool) { return p.confirms.answered(), p.confirms.answered() >= want })
}

// finish stops, checks that each publish was acked exactly once, and returns their number.
func (p *publisher) finish() int {
	p.t.Helper()
	p.stop()
	must(p.t, client.Receive(p.t, p.ended))
	client.Await(p.t, "no publish to be unanswered", func() (int, bool) { return p.unanswered(), p.unanswered() == 0 })
	noneOf(p.t, p.confirms.mistakes())
	return int(p.sent.Load())
}

func noneOf(t testing.TB, mistakes []string) {
	t.Helper()
	if len(mistakes) > 0 {
		t.Fatalf("%d mistakes, the first of which are %q", len(mistakes), mistakes[:min(5, len(mistakes))])
	}
}

// consumer acks a publisher's messages, and notes those that are damaged, out of order, or repeated without the flag.
type consumer struct {
	*client.Client
	load

	mu sync.Mutex
	// times counts each message's deliveries, and latest is the highest number of each priority.
	times, latest map[int]int
	mistakes      []string
	// withheld is the deliveries that wait for their message to come again before they are acked.
	withheld map[int]amqp.Delivery
}

// startConsumer withholds its ack of the messages whose numbers are below withhold.
func startConsumer(on *node.Member, queue string, l load, withhold int) *consumer {
	c := &consumer{Client: on.Dial(), load: l, times: map[int]int{}, latest: map[int]int{}, withheld: map[int]amqp.Delivery{}}
	c.T.Helper()
	c.Must(c.Qos(l.window+withhold, 0, false))
	deliveries := c.Subscribe(queue, "", nil)
	go func() {
		for d := range deliveries {
			for _, settled := range c.receive(d, withhold) {
				_ = settled.Ack(false) // A closed channel ends the loop.
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.mistakes = append(c.mistakes, "the consumer was cancelled, or its channel closed")
	}()
	return c
}

func (c *consumer) receive(d amqp.Delivery, withhold int) (settled []amqp.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	number, priority := numberOf(d.Body, c.size), int(d.Priority)
	c.times[number]++
	isFirst := c.times[number] == 1
	switch {
	case number < 0 || priority != number%c.priorities:
		c.mistakes = append(c.mistakes, fmt.Sprintf("damaged: %d bytes, %.12q", len(d.Body), d.Body))
	case !isFirst && !d.Redelivered:
		c.mistakes = append(c.mistakes, fmt.Sprintf("%d came again without the flag", number))
	case isFirst && number < c.latest[priority]:
		c.mistakes = append(c.mistakes, fmt.Sprintf("%d came after %d", number, c.latest[priority]))
	}
	c.latest[priority] = max(c.latest[priority], number)
	if stale, found := c.withheld[number]; found {
		delete(c.withheld, number)
		return []amqp.Delivery{stale, d}
	} else if isFirst && number < withhold {
		c.withheld[number] = d
		return nil
	}
	return []amqp.Delivery{d}
}

// reception is a consumer's state.
type reception struct {
	distinct, repeated, withheld int
	mistakes                     []string
}

func (c *consumer) await(what string, holds func(reception) bool) reception {
	c.T.Helper()
	seen := client.Await(c.T, what, func() (reception, bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		r := reception{distinct: len(c.times), withheld: len(c.withheld), mistakes: c.mistakes}
		for _, times := range c.times {
			r.repeated += times - 1
		}
		return r, len(r.mistakes) > 0 || holds(r)
	})
	noneOf(c.T, seen.mistakes)
	return seen
}

func (c *consumer) awaitAll(count int) reception {
	c.T.Helper()
	return c.await(fmt.Sprint(count, " messages, and the withheld ones again"), func(r reception) bool { return r.distinct == count && r.withheld == 0 })
}

// traffic is a publisher to two queues. One has a consumer. The other has none
// until the end, so that a message that was stored twice cannot pass for a redelivery.
type traffic struct {
	*publisher
	consumer     *consumer
	worked, kept queue
}

// startTraffic declares the queues on leader, and connects the clients to the two other nodes.
func (f *fleet) startTraffic(leader, publishing, consuming *node.Member, l load, args amqp.Table, withhold int) *traffic {
	f.t.Helper()
	run := &traffic{worked: f.declare(leader, "worked", args), kept: f.declare(leader, "kept", args)}
	f.t.Cleanup(func() {
		if f.t.Failed() {
			f.t.Logf("worked: %s\n%+v", f.api().Expect(200, "GET", client.Path("queues", "/", "worked"), nil), run.worked.status())
		}
	})
	run.consumer = startConsumer(consuming, "worked", l, withhold)
	run.consumer.Bind("worked", "amq.fanout", "")
	run.consumer.Bind("kept", "amq.fanout", "")
	run.publisher = startPublisher(f.t, publishing, l)
	run.progress()
	run.consumer.await("the first messages", func(r reception) bool { return r.distinct > 0 && r.withheld == withhold })
	return run
}

func (run *traffic) awaitCopies(count int) {
	run.t.Helper()
	run.worked.awaitCopies(count)
	run.kept.awaitCopies(count)
}

// check ends the traffic, and finds every message in both queues.
func (run *traffic) check(through *node.Member) {
	run.t.Helper()
	run.progress()
	sent := run.finish()
	run.consumer.awaitAll(sent)
	through.Dial().AwaitReady("kept", sent)
	client.Equal(run.t, "messages stored twice", startConsumer(through, "kept", run.load, 0).awaitAll(sent).repeated, 0)
}
