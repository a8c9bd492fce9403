package migrating

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/migrate"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// output may be read while a command writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type command struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr output
	exited         chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *command {
	c := &command{Cmd: cmd, t: t, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &c.stdout, &c.stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = cmd.Wait(); close(c.exited) }()
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return c
}

func (c *command) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *command) expectExit(code int) string {
	c.t.Helper()
	client.Await(c.t, "the command to end", func() (string, bool) { return c.stderr.String(), c.hasExited() })
	all := c.stdout.String() + c.stderr.String()
	if got := c.ProcessState.ExitCode(); got != code {
		c.t.Fatalf("%v: exit %d, want %d:\n%s", c.Args, got, code, all)
	}
	return all
}

func (c *command) outcome(code int) (o migrate.Outcome) {
	c.t.Helper()
	c.expectExit(code)
	if err := json.Unmarshal([]byte(c.stdout.String()), &o); err != nil {
		c.t.Fatal(err, c.stderr.String())
	}
	return o
}

func (c *command) awaitProgress(part string) {
	c.t.Helper()
	client.Await(c.t, part, func() (string, bool) { seen := c.stderr.String(); return seen, strings.Contains(seen, part) })
}

// pair is two Warrens, of which the first stands for RabbitMQ.
type pair struct {
	t              *testing.T
	source, target *node.Node
	from, to       *client.Client
}

func newPair(t *testing.T, queues ...string) *pair {
	t.Parallel()
	p := &pair{t: t, source: node.Start(t, node.Options{}), target: node.Start(t, node.Options{})}
	p.from, p.to = client.Dial(t, p.source.URL()), client.Dial(t, p.target.URL())
	for _, queue := range queues {
		p.from.Declare(queue, nil)
		p.to.Declare(queue, nil)
	}
	return p
}

func (p *pair) drain(flags ...string) *command {
	cmd := exec.Command(node.Binary(p.t), append([]string{"migrate", p.source.HTTPURL(), "--url", p.target.HTTPURL(), "--drain", "--settle=500ms"}, flags...)...)
	cmd.Env = []string{"SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
	return start(p.t, cmd)
}

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestAMessageArrivesOnceAndAsItWas(t *testing.T) {
	p := newPair(t, "q", "other")
	p.from.Bind("q", "amq.topic", "order.*")
	p.from.Send("amq.topic", "order.paid", amqp.Publishing{
		Body: []byte("m"), Priority: 7, Expiration: "600000", UserId: "guest", MessageId: "id", DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{"CC": []any{"other"}},
	})
	expectParts(t, p.drain().expectExit(0), "/ q 1 0 0", "Moved 1, and left 0")
	p.from.Holds("q")
	p.drain("--back").expectExit(0)
	p.drain().expectExit(0)
	p.to.Holds("other")
	got := p.to.Holds("q", "m")[0]
	client.Equal(t, "the message", fmt.Sprintln(got.RoutingKey, got.Priority, got.Expiration, got.UserId, got.MessageId, got.DeliveryMode, got.Headers),
		"order.paid 7 600000 guest id 2 map[CC:[other] x-original-exchange:amq.topic]\n")
	if exchanges := fmt.Sprint(client.API{T: t, URL: p.target.HTTPURL()}.List("/api/exchanges")); strings.Contains(exchanges, "warren.migrate") {
		t.Errorf("the drain left an exchange: %s", exchanges)
	}
}

func TestADrainWaitsForWhatAConsumerHolds(t *testing.T) {
	p := newPair(t, "q")
	p.from.Fill("q", "held", "free")
	holder := client.Dial(t, p.source.URL())
	_, _, err := holder.Get("q", false)
	holder.Must(err)
	drain := p.drain("--json")
	drain.awaitProgress("1 moved, 0 ready, 1 unacked")
	if stopped := p.drain("--timeout=2s", "--json").outcome(2); stopped.Left != 1 || stopped.Settled || drain.hasExited() {
		t.Fatalf("a drain ended by itself, or miscounted: %+v", stopped)
	}
	holder.Must(holder.Close())
	client.Equal(t, "moved", drain.outcome(0).Moved, 2)
	p.to.Holds("q", "free", "held")
}

func TestADrainThatLeavesDeadLettersIsNotComplete(t *testing.T) {
	p := newPair(t)
	p.from.Declare("q", amqp.Table{
		"x-queue-type": "quorum", "x-overflow": "reject-publish", "x-dead-letter-strategy": "at-least-once", "x-dead-letter-exchange": "missing",
	})
	p.to.Declare("q", nil)
	p.from.Fill("q", "dead")
	p.from.Must(p.from.Take("q").Reject(false))
	p.from.Holds("q")
	expectParts(t, p.drain().expectExit(2), "1 dead letters wait for a target", "left 1")
}

func TestTheSummarySaysWhatIsLeftAndWhy(t *testing.T) {
	p := newPair(t, "fine", "skipped")
	for queue, arguments := range map[string]amqp.Table{"refusing": {"x-max-length-bytes": 1, "x-overflow": "reject-publish"}, "short": {"x-max-length": 1}} {
		p.from.Declare(queue, nil)
		p.to.Declare(queue, arguments)
	}
	p.from.Declare("absent", nil)
	for queue, exclusive := range map[string]bool{"private": true, "fleeting": false} {
		_, err := p.from.QueueDeclare(queue, true, !exclusive, exclusive, false, nil)
		p.from.Must(err)
	}
	p.from.Must(p.from.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	for _, queue := range []string{"fine", "skipped", "refusing", "short", "absent", "private", "fleeting"} {
		p.from.Fill(queue, "one", "two")
	}
	expectParts(t, p.drain("--except=^skip").expectExit(2), "fine 2 0 0", "absent 0 2 0 the destination has no such queue", "private 0 2 0 Only its own",
		"fleeting 0 2 0 An auto-delete", "short 1 1 0 the destination's queue is at its max-length", "nack", "Exchange 'later'")
	p.to.Holds("short", "one")
	p.from.Holds("short", "two")
	p.from.Holds("fleeting", "one", "two")
	client.Equal(t, "refused messages", len(p.from.Drain("refusing"))+len(p.to.Drain("refusing")), 2)
	client.Equal(t, "moved", p.drain("--queues=^skip", "-p/", "--json").outcome(0).Moved, 2)
}

func TestADrainIsNotCompleteWhileAnExchangeDelaysMessages(t *testing.T) {
	p := newPair(t, "q")
	p.from.Must(p.from.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	p.from.Bind("q", "later", "q")
	p.from.Send("later", "q", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}})
	expectParts(t, p.drain().expectExit(2), "is delaying 1 more")
}

func TestAnotherUsersIDIsNotDroppedUnasked(t *testing.T) {
	p := newPair(t, "q")
	client.API{T: t, URL: p.source.HTTPURL()}.Put("/api/users/guest", client.Object{"password": "guest", "tags": "administrator,impersonator"})
	client.Dial(t, p.source.URL()).Send("", "q", amqp.Publishing{Body: []byte("m"), UserId: "app"})
	expectParts(t, p.drain().expectExit(2), "q 0 1 0", "impersonator tag")
	p.drain("--user-id-to-header").expectExit(0)
	got := p.to.Holds("q", "m")[0]
	client.Equal(t, "the user", []any{got.UserId, got.Headers["x-original-user-id"]}, []any{"", "app"})
}

func TestAFollowingDrainCanBeStoppedAndRunAgain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs signals")
	}
	const count, prefetch = 3000, 10
	for signal, duplicates := range map[os.Signal]int{os.Interrupt: 0, os.Kill: prefetch} {
		t.Run(signal.String(), func(t *testing.T) {
			p := newPair(t, "first")
			p.from.Fill("first", "m")
			drain := p.drain("--follow", fmt.Sprint("--prefetch=", prefetch))
			p.to.AwaitReady("first", 1)
			p.to.Declare("q", nil)
			p.from.Declare("q", nil)
			for i := range count - 1 {
				p.from.Must(p.from.Publish("", "q", false, false, client.Text(fmt.Sprint(i))))
			}
			p.from.Fill("q", "last")
			client.Eventually(t, "a new queue to be followed", func() bool { return p.to.Inspect("q").Messages > 0 })
			p.from.Must(drain.Process.Signal(signal))
			client.Eventually(t, "the drain to end", drain.hasExited)
			p.drain().expectExit(0)
			arrived, seen := p.to.Inspect("q").Messages, map[string]bool{}
			deliveries := p.to.Subscribe("q", "", nil)
			for range arrived {
				seen[string(client.Receive(t, deliveries).Body)] = true
			}
			if len(seen) != count || arrived > count+duplicates {
				t.Errorf("%d arrived, %d of them distinct, of %d", arrived, len(seen), count)
			}
		})
	}
}

func TestManyQueuesTakeTurns(t *testing.T) {
	p := newPair(t)
	const count = 230
	for i := range count {
		for _, c := range []*client.Client{p.from, p.to} {
			_, err := c.QueueDeclare(fmt.Sprint(i), false, false, false, false, nil)
			c.Must(err)
		}
		p.from.Fill(fmt.Sprint(i), "m")
	}
	client.Equal(t, "moved", p.drain("--json").outcome(0).Moved, count)
}

func TestMistakesAreRefusedWithoutThePassword(t *testing.T) {
	p := newPair(t, "q")
	p.from.Fill("q", "m")
	for flag, want := range map[string]string{
		"--url=" + p.source.HTTPURL():                              "are the same broker",
		"--amqp=" + p.source.URL():                                 "is not the broker whose API",
		"--amqp=amqp://guest:s3cret@" + p.target.Address("amqp"):   "connecting to",
		"--amqp=amqp://guest:s3cret/x@" + p.target.Address("amqp"): "must look like",
		"--from-amqp=amqp://guest:s3cret@":                         "must look like",
		"--password=s3cret":                                        "login",
		"--queues=(":                                               "--queues",
		"--queues=^none":                                           "no queue",
		"--prefetch=65536":                                         "from 1 to 65535",
		"--settle=0s":                                              "more than 0",
		"--drain=false":                                            "--settle needs --drain",
		"--dry-run":                                                "dry-run",
	} {
		if out := p.drain(flag).expectExit(1); !strings.Contains(out, want) || strings.Contains(out, "s3cret") {
			t.Errorf("%s: got %q, want %q", flag, out, want)
		}
	}
	p.from.Holds("q", "m")
}

func TestADrainReconnectsAfterEitherEndDropsIt(t *testing.T) {
	p := newPair(t, "q")
	p.drain("--follow")
	p.from.Fill("q", "first")
	p.to.AwaitReady("q", 1)
	for _, end := range []*node.Node{p.source, p.target} {
		api := client.API{T: t, URL: end.HTTPURL()}
		name := client.Await(t, "the drain's connection", func() (string, bool) {
			for _, conn := range api.List("/api/connections") {
				if conn["user_provided_name"] == "warren migrate" {
					return conn["name"].(string), true
				}
			}
			return "", false
		})
		api.Delete(client.Path("connections", name))
		body := "after " + name
		p.from.Fill("q", body)
		client.Eventually(t, body, func() bool { return slices.Contains(client.Bodies(p.to.Drain("q")), body) })
	}
}

func TestADrainFailsIfItsSourceGoes(t *testing.T) {
	p := newPair(t, "q")
	p.from.Fill("q", "m")
	drain := p.drain("--settle=3s")
	drain.awaitProgress("1 moved")
	p.source.Kill()
	expectParts(t, drain.expectExit(1), "Moved 1,", "Stopped early", "listing the queues")
}
