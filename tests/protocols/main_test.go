package protocols

import (
	"context"
	"crypto/rand"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

// endpoints are a broker's addresses.
type endpoints struct{ amqp, stream, http string }

var withStreams = node.Options{Flags: []string{"--stream-listen", "127.0.0.1:0"}}

func endpointsOf(n *node.Node) endpoints {
	return endpoints{n.Address("amqp"), n.Address("stream"), n.HTTPURL()}
}

func startCluster(t *testing.T) []*node.Member {
	members := node.NewMembers(t, "a", "b", "c")
	for _, m := range members {
		m.Options.Flags = []string{"--stream-listen", node.ReserveAddress(t)}
	}
	node.Form(members...)
	return members
}

// target is a broker as one check uses it.
type target struct {
	*testing.T
	endpoints
	// home declares the queues, and so leads them.
	home endpoints
	ctx  context.Context
}

func newTarget(t *testing.T, used, home endpoints) *target {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return &target{t, used, home, ctx}
}

type checks map[string]func(*target)

var allChecks = []checks{amqpChecks, managementChecks, streamChecks}

func runChecks(t *testing.T, used, home endpoints, sets ...checks) {
	for _, set := range sets {
		for name, check := range set {
			t.Run(name, func(t *testing.T) { check(newTarget(t, used, home)) })
		}
	}
}

func TestOneNode(t *testing.T) {
	t.Parallel()
	only := endpointsOf(node.Start(t, withStreams))
	runChecks(t, only, only, append(allChecks, ownChecks)...)
}

func TestThroughAFollower(t *testing.T) {
	t.Parallel()
	members := startCluster(t)
	runChecks(t, endpointsOf(members[1].Node), endpointsOf(members[0].Node), append(allChecks, ownChecks)...)
}

func (b *target) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// ok returns a call's result, as in ok(call())(b).
func ok[T any](result T, err error) func(*target) T {
	return func(b *target) T {
		b.Helper()
		b.must(err)
		return result
	}
}

func (e endpoints) url() string { return "amqp://guest:guest@" + e.amqp + "/" }

func (b *target) api() client.API { return client.API{T: b.T, URL: b.http} }

// old returns a client of AMQP 0-9-1.
func (b *target) old() *client.Client { return client.Dial(b.T, b.url()) }

// declare makes a durable queue of a type, with a new name.
func (b *target) declare(kind string, arguments amqp091.Table) string {
	b.Helper()
	name, all := "q-"+rand.Text(), amqp091.Table{"x-queue-type": kind}
	maps.Copy(all, arguments)
	home := client.Dial(b.T, b.home.url())
	ok(home.QueueDeclare(name, true, false, false, false, all))(b)
	return name
}

func (b *target) session(options *amqp.ConnOptions) *amqp.Session {
	b.Helper()
	conn := ok(amqp.Dial(b.ctx, b.url(), options))(b)
	b.Cleanup(func() { _ = conn.Close() })
	return ok(conn.NewSession(b.ctx, nil))(b)
}

// send returns the message's outcome.
func (b *target) send(to *amqp.Sender, m *amqp.Message) amqp.DeliveryState {
	b.Helper()
	receipt := ok(to.SendWithReceipt(b.ctx, m, nil))(b)
	return ok(receipt.Wait(b.ctx))(b)
}

// fill publishes to a queue, and expects each message to be accepted.
func (b *target) fill(s *amqp.Session, queue string, messages ...*amqp.Message) {
	b.Helper()
	sender := ok(s.NewSender(b.ctx, "/queues/"+queue, nil))(b)
	for _, m := range messages {
		client.Equal[amqp.DeliveryState](b, "the outcome", b.send(sender, m), &amqp.StateAccepted{})
	}
	b.must(sender.Close(b.ctx))
}

func texts(bodies ...string) (messages []*amqp.Message) {
	for _, body := range bodies {
		messages = append(messages, &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{[]byte(body)}})
	}
	return messages
}

func (b *target) receiver(s *amqp.Session, queue string, options *amqp.ReceiverOptions) *amqp.Receiver {
	b.Helper()
	return ok(s.NewReceiver(b.ctx, "/queues/"+queue, options))(b)
}

// expect receives messages with these bodies.
func (b *target) expect(from *amqp.Receiver, bodies ...string) (messages []*amqp.Message) {
	b.Helper()
	for _, body := range bodies {
		m := ok(from.Receive(b.ctx, nil))(b)
		if got := string(m.GetData()); got != body {
			b.Fatalf("received %.40q, want %.40q", got, body)
		}
		messages = append(messages, m)
	}
	return messages
}

// refused expects an error of the broker's with a condition.
func (b *target) refused(err error, condition amqp.ErrCond) {
	b.Helper()
	if err == nil || !strings.Contains(err.Error(), string(condition)) {
		b.Errorf("got %v, want %s", err, condition)
	}
}

func noise(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.Read(body) // It never fails.
	return body
}
