//go:build external && linux

package differential

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

var (
	firstSeed   = flag.Int("seed", 1, "the first sequence's seed, from 1")
	runs        = flag.Int("runs", 100, "how many sequences to run")
	workers     = flag.Int("workers", 16, "how many sequences run at once")
	maxFailures = flag.Int("failures", 1, "stop after so many sequences have disagreed")
	maxShrunk   = flag.Int("shrink", 1, "how many of those to shrink")
)

var (
	usualPace = pace{patience: client.Patience}
	// carefulPace is for asking RabbitMQ again, when its first answer may have come too early.
	carefulPace = pace{patience: client.Patience, extraRounds: 5}
	// hastyPace suits a sequence that is expected to fail.
	hastyPace = pace{patience: 100 * time.Millisecond, extraRounds: 1}
)

// barrierQueue is an empty quorum queue in RabbitMQ's default virtual host.
const barrierQueue = "barrier"

func TestMain(m *testing.M) {
	// The command line is parsed later, and wins.
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.shrinktime", "2m")
	transport := http.DefaultTransport.(*http.Transport)
	transport.MaxIdleConnsPerHost = 100
	transport.IdleConnTimeout = 2 * time.Second // A request fails if it meets the server closing an idle connection.
	os.Exit(node.Main(m))
}

// servers are a Warren and a RabbitMQ.
type servers struct {
	warren, rabbit server
	vhosts         atomic.Int32
}

func startServers(t *testing.T) *servers {
	warren := node.Start(t, node.Options{Flags: []string{"--amqp-listen", node.ReserveAddress(t), "--http-listen", node.ReserveAddress(t)}})
	oracle := rabbit.Start(t, rabbit.V4, rabbit.Options{
		Config: "management_agent.disable_metrics_collector = true\nlog.connection.level = none\nlog.channel.level = none\nlog.ra.level = warning",
		Erlang: fmt.Sprint("+S 1 -rabbit dead_letter_worker_publisher_confirm_timeout ", rabbitRetryInterval.Milliseconds()),
	})
	setup := dial(t, oracle.URL())
	defer setup.close()
	setup.call(probeChannel, &wire.QueueDeclare{Queue: barrierQueue, Durable: true, Arguments: message.Table{}.With("x-queue-type", message.String("quorum"))})
	return &servers{warren: server{warren.Address("amqp"), warren.HTTPURL()}, rabbit: server{oracle.AMQP, oracle.HTTPURL()}}
}

// pair is a virtual host of the same name on each broker.
type pair struct {
	t              testing.TB
	warren, rabbit *broker
	// seed is that of the sequence being played, for the log.
	seed int
	// toShow is the difference that the next sequences do not allow.
	toShow difference
	// barrier is a connection to the barrierQueue.
	barrier *connection
}

func (s *servers) newPair(t testing.TB) *pair {
	vhost := fmt.Sprint("v", s.vhosts.Add(1))
	return &pair{
		t: t, warren: newBroker(t, s.warren, vhost), rabbit: newBroker(t, s.rabbit, vhost),
		barrier: dial(t, "amqp://guest:guest@"+s.rabbit.amqpAddress),
	}
}

// judge plays a sequence. A disagreement stands unless RabbitMQ, asked again, contradicts itself.
func (p *pair) judge(steps []step) *run {
	const maxReplays = 3
	r := p.play(steps, usualPace)
	for replays := 0; r.failed() && replays < maxReplays; replays++ {
		again := p.play(steps, carefulPace)
		if slices.Equal(r.transcript, again.transcript[:min(len(r.transcript), len(again.transcript))]) {
			break
		}
		p.t.Logf("seed %d: RabbitMQ gave another answer when it was asked again. Before:\n%s", p.seed, r.report())
		again.coverage.add(contradicted)
		r = again
	}
	return r
}

// tally is the outcome of the sequences so far.
type tally struct {
	mu       sync.Mutex
	nextSeed int
	failed   []int
	total    *distribution
}

func (t *tally) takeSeed() (seed int, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	seed = t.nextSeed
	t.nextSeed++
	return seed, seed < *firstSeed+*runs && len(t.failed) < *maxFailures
}

func (t *tally) add(seed int, r *run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total.add(r.coverage)
	if r.failed() {
		t.failed = append(t.failed, seed)
	}
}

func TestDifferential(t *testing.T) {
	s := startServers(t)
	var running sync.WaitGroup
	running.Go(func() { t.Run("examples", func(t *testing.T) { showDifferences(t, s) }) })
	t.Run("generated", func(t *testing.T) { compareGenerated(t, s) })
	running.Wait()
}

func compareGenerated(t *testing.T, s *servers) {
	outcome := &tally{nextSeed: *firstSeed, total: newDistribution()}
	var running sync.WaitGroup
	for range min(*workers, *runs) {
		running.Go(func() {
			t.Run("worker", func(t *testing.T) { work(t, s.newPair(t), outcome) })
		})
	}
	running.Wait()
	t.Logf("what the sequences exercised:\n%v", outcome.total)
	if len(outcome.failed) == 0 {
		outcome.total.check(t)
		return
	}
	t.Errorf("these seeds disagreed: %v; replay one with -seed N -runs 1", outcome.failed)
	for _, seed := range outcome.failed[:min(len(outcome.failed), *maxShrunk)] {
		t.Run("shrink", func(t *testing.T) { shrink(t, s.newPair(t), seed) })
	}
}

func work(t *testing.T, p *pair, outcome *tally) {
	for {
		seed, more := outcome.takeSeed()
		if !more {
			return
		}
		p.seed = seed
		r := p.judge(sequences.Example(seed).steps)
		outcome.add(seed, r)
		if r.failed() {
			t.Logf("seed %d:\n%s", seed, r.report())
		}
	}
}

// shrink reports the simplest sequence that it can find which still disagrees.
func shrink(t *testing.T, p *pair, seed int) {
	_ = flag.Set("rapid.seed", fmt.Sprint(seed))
	_ = flag.Set("rapid.checks", "1")
	played := map[string]*run{}
	var smallest *run
	defer func() {
		if smallest != nil {
			t.Logf("seed %d, shrunk:\n%s", seed, smallest.report())
		}
	}()
	rapid.Check(t, func(t *rapid.T) {
		steps := sequences.Draw(t, "steps").steps
		key := fmt.Sprintf("%#v", steps)
		if played[key] == nil {
			played[key] = p.play(steps, hastyPace)
		}
		if played[key].failed() {
			smallest = played[key]
			t.Fatal("the brokers disagree")
		}
	})
}
