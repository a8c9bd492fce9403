//go:build external

package campaign

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/faulty"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const (
	quorumQueue   = "quorum"
	mirroredQueue = "mirrored"
	// convertedQueue's policy changes, and localQueue has one copy, on the first node.
	convertedQueue = "converted"
	localQueue     = "local"
	// sparseQueue is a quorum queue whose only consumer is hoarding.
	sparseQueue = "sparse"
	// metadata stands for the metadata's group, among the queues' names.
	metadata = ""

	// patience is for what has no promised time.
	patience = time.Minute
)

var queues = []string{quorumQueue, mirroredQueue, convertedQueue, localQueue, sparseQueue}

// run is one cluster, from its first boot to its checked history.
type run struct {
	plan
	t     *testing.T
	began time.Time
	// trafficBegan is when all was declared.
	trafficBegan time.Time
	network      network
	history      *history
	// rng makes the choices that the seed fixes, and luck those that depend on what the nodes have done.
	rng, luck *rand.Rand
	machines  []*machine
	// victims are the minority whose files may be damaged, or that may leave.
	victims []*machine
	leaders map[string]string
	// round has the faults in force. Crashes counts those after which the nodes have booted in a set order.
	round      []fault
	roundBegan time.Time
	crashes    uint64
	// workers consume from the forwarding queues, to the very end.
	workers *crowd
	// writesFailed says that some disk has refused writes.
	writesFailed bool
	requests     sync.WaitGroup
	// The workers' habits follow these. Recovered says that a round has ended, and released that nothing is held back any more.
	publishing, recovered, released atomic.Bool

	mu       sync.Mutex
	timeline []string
	found    findings
	tally    tally
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *run) note(format string, arguments ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeline = append(r.timeline, stamp(time.Now())+" "+fmt.Sprintf(format, arguments...))
}

func (r *run) find(kind breach, format string, arguments ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.found.add(kind, format, arguments...)
}

func (r *run) wait(d time.Duration) { rest(r.t.Context(), d) }

// within polls until a check passes, and returns its last complaint if it does not in time.
func (r *run) within(limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; r.wait(50 * time.Millisecond) {
		for _, m := range r.machines {
			m.boot()
		}
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func newRun(t *testing.T, p plan, binary string) *run {
	r := &run{
		plan: p, t: t, began: time.Now(), history: newHistory(), found: findings{}, leaders: map[string]string{},
		rng: rand.New(rand.NewPCG(p.seed, 1)), luck: rand.New(rand.NewPCG(p.seed, 2)),
	}
	r.workers = r.newCrowd()
	ended := make(chan struct{})
	t.Cleanup(func() { close(ended) })
	members := node.NewMembers(t, strings.Split("abcde"[:p.size], "")...)
	if p.proxies {
		r.network = node.NewNetwork(t, members...)
	} else {
		r.network = newLAN(t, ended, members)
	}
	for _, member := range members {
		m := newMachine(t, member, binary, r.rng.Uint64())
		m.order(func(o *faulty.Orders) { o.Bug = p.bug })
		m.Tick = p.tick
		m.Join(members...).Begin()
		r.machines = append(r.machines, m)
	}
	r.victims = r.machines[1 : 1+p.copies/2]
	return r
}

// declareQueues returns once each has all its copies.
func (r *run) declareQueues() {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	must(r.t, r.within(patience, r.allAreMembers))
	for _, queue := range []string{mirroredQueue, convertedQueue} {
		r.put(policyPath(queue), mirroring(queue, r.some(r.copies)))
	}
	for _, queue := range queues {
		m, arguments := pick(r.rng, r.machines...), amqp.Table{}
		switch queue {
		case localQueue:
			m = r.machines[0]
		case quorumQueue, sparseQueue:
			arguments = amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": r.copies, "x-delivery-limit": -1}
		}
		if queue == quorumQueue && r.forwards {
			arguments["x-keep-acked"] = "100Y" // Clocks jump by more than a year.
		}
		r.declareQueue(ctx, m, queue, arguments)
	}
	if r.forwards {
		r.declareQueue(ctx, pick(r.rng, r.machines...), streamQueue, amqp.Table{"x-queue-type": "stream", "x-initial-cluster-size": r.copies})
		r.declareForwarding(ctx)
		r.declareWorkQueues(ctx)
	}
	if r.forwards && r.damaging && len(r.victims) > 1 {
		r.growDelays()
	}
	must(r.t, r.within(patience, r.allAreWhole))
}

func (r *run) declareQueue(ctx context.Context, m *machine, queue string, arguments amqp.Table) {
	channel, err := m.channel(ctx)
	must(r.t, err)
	_, err = channel.QueueDeclare(queue, true, false, false, false, arguments)
	must(r.t, err)
}

// allQueues returns the queues that the run has declared.
func (r *run) allQueues() []string {
	if r.forwards {
		return slices.Concat(queues, forwardingQueues, workQueues, []string{streamQueue})
	}
	return queues
}

// allLogs returns those and the delaying exchange.
func (r *run) allLogs() []string {
	if r.forwards {
		return append(r.allQueues(), laterExchange)
	}
	return r.allQueues()
}

// replicasPath leads to a queue's copies, or to the delaying exchange's.
func replicasPath(name string, below ...string) string {
	path := client.Path(append([]string{"replicas", "/", name}, below...)...)
	if name == laterExchange {
		path += "?kind=exchange"
	}
	return path
}

func (r *run) allAreMembers() error {
	for _, m := range r.machines {
		status, err := fetch[cluster.Status](r.t.Context(), m, "/api/cluster")
		if err != nil {
			return err
		} else if r.leaders[metadata] = status.Leader; !status.Current || len(status.Members) != len(r.machines) ||
			slices.ContainsFunc(status.Members, func(seen cluster.Member) bool { return !seen.Running || !seen.Votes }) {
			return fmt.Errorf("the cluster is %+v", status)
		}
	}
	return nil
}

func (r *run) replicas(queue string) (cluster.Replicas, error) {
	return fetch[cluster.Replicas](r.t.Context(), r.machines[0], replicasPath(queue))
}

func (r *run) allAreWhole() error {
	names := r.allLogs()
	statuses, failures := make([]cluster.Replicas, len(names)), make([]error, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { statuses[i], failures[i] = r.replicas(name) })
	}
	asking.Wait()
	for i, status := range statuses {
		r.leaders[names[i]] = status.Leader
		r.tally.caughtUp = r.tally.caughtUp || slices.ContainsFunc(status.Members, func(c cluster.Replica) bool { return c.Fetched > 0 })
		if failures[i] == nil && !isWhole(status) {
			failures[i] = fmt.Errorf("the replicas are %+v", status)
		}
	}
	return errors.Join(failures...)
}

func isWhole(status cluster.Replicas) bool {
	lacking := func(c cluster.Replica) bool { return !c.Running || !c.Votes || !c.Synchronised }
	return status.Leader != "" && len(status.Members) == status.Wanted && !slices.ContainsFunc(status.Members, lacking)
}

func (r *run) startPublishers() *crowd {
	publishers := r.newCrowd()
	for _, m := range r.machines {
		for _, queue := range queues {
			publishers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.publish(ctx, rng, m, straightTo(queue)) })
		}
		publishers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.changeMetadata(ctx, rng, m) })
	}
	for _, queue := range queues {
		publishers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.publish10(ctx, rng, pick(rng, r.machines...), queue) })
	}
	return publishers
}

func (r *run) startConsumers() *crowd {
	consumers, hoarder := r.newCrowd(), pick(r.rng, r.machines...)
	consumers.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
		r.consume(ctx, rng, hoarder, consumer{queue: sparseQueue}, 0, hoarding)
	})
	for _, queue := range queues[:len(queues)-1] {
		poller := pick(r.rng, r.machines...)
		consumers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.poll(ctx, rng, poller, queue) })
		consumers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.consume10(ctx, rng, pick(rng, r.machines...), queue) })
		for _, m := range r.some(1 + r.rng.IntN(len(r.machines))) {
			prefetch := pick(r.rng, 5, 30, 200)
			consumers.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
				r.consume(ctx, rng, m, consumer{queue: queue}, prefetch, fitful)
			})
		}
	}
	return consumers
}

// play carries out the plan, and leaves what it finds in r.found.
func (r *run) play() {
	consumers := r.suffer()
	r.checkNothingIsStranded()
	if r.forwards {
		r.checkNothingIsHeldUp()
	}
	consumers.stop()
	r.checkReplicasAgree()
	r.checkMetadataAgrees()
	r.drain()
	if r.forwards {
		r.checkAckedAreKept()
	}
	r.checkHistory()
	r.history.checkMetadata(r.found)
}

// checkHistory is for when the queues have been drained.
func (r *run) checkHistory() {
	r.workers.stop()
	if r.hasFaults() {
		r.noteUnplannedFailovers(r.trafficBegan)
	}
	var forgetful []string
	if r.writesFailed {
		forgetful = []string{localQueue, convertedQueue}
	}
	if r.sawRejoin(streamQueue) {
		forgetful = append(forgetful, streamQueue) // A named producer's second try may follow the copy that rejoined.
	}
	r.tally.balance = r.history.checkMessages(r.found, forgetful...)
	if !r.mayFork() {
		r.history.checkTurns(r.found)
	}
	r.history.checkCountersAreExact(r.found, r.tally.balance, r.readDropCounters())
}

// suffer takes the clients through every round, and returns the consumers still running.
func (r *run) suffer() (consumers *crowd) {
	r.declareQueues()
	r.trafficBegan = time.Now()
	r.publishing.Store(true)
	defer r.publishing.Store(false)
	publishers, consumers := r.startPublishers(), r.startConsumers()
	defer publishers.stop()
	if r.forwards {
		r.addForwardingPublishers(publishers)
		r.addStreamClients(publishers)
		r.addWorkClients(publishers)
		r.startWorkers()
		// The first messages are then out of the faults' reach, though they still wait for some of their targets.
		r.wait(syncLag + time.Second)
	}
	r.wait(time.Second)
	for _, round := range r.rounds {
		r.round, r.roundBegan = round, time.Now()
		for _, f := range round {
			r.history.disturb()
			f.inflict(r)
			r.wait(upTo(r.rng, time.Second))
		}
		r.wait(upTo(r.rng, min(r.tick, cluster.DefaultTickTime)+time.Second))
		if len(round) > 0 {
			r.history.disturb() // Healing too moves leaders and links.
		}
		if !r.recover() {
			break
		}
		r.history.calmAll()
		r.recovered.Store(true)
		r.readDropCounters()
	}
	return consumers
}

// recover ends every fault, and reports whether the cluster then serves in time.
func (r *run) recover() bool {
	r.heal()
	for _, m := range r.machines {
		m.reap()
		m.mend()
		m.boot()
	}
	r.note("heal")
	healedAt := time.Now()
	err := r.within(r.recovery, func() error { return r.servesSince(healedAt) })
	// A removal that the faults had held up may go through only now, and that node then starts afresh.
	if rejoinedAt := r.victims[0].emptiedAt; err != nil && rejoinedAt.After(healedAt) {
		healedAt = rejoinedAt
		err = r.within(time.Until(healedAt.Add(r.recovery)), func() error { return r.servesSince(healedAt) })
	}
	if err != nil {
		r.find(unavailable, "%v\n%v\n%v", err, r.allAreMembers(), r.allAreWhole())
		for _, m := range r.machines {
			m.noteStacks()
		}

		return false
	}
	r.note("all serves again")
	r.tally.slowest = max(r.tally.slowest, time.Since(healedAt))
	r.requests.Wait()
	// Damage may not pile up. Otherwise the next faults are welcome to find replicas catching up.
	if err = r.within(map[bool]time.Duration{true: patience}[r.damaging], r.isSettled); err != nil && r.damaging {
		r.find(unavailable, "its copies did not heal: %v", err)
		return false
	}
	return true
}

func (r *run) isSettled() error { return errors.Join(r.allAreMembers(), r.allAreWhole()) }

func (r *run) servesSince(since time.Time) error {
	var services []string
	for _, queue := range queues {
		services = append(services, delivering(queue))
		for _, m := range r.machines {
			services = append(services, confirming(queue, m.Name))
		}
	}
	if services = slices.DeleteFunc(services, func(s string) bool { return r.history.servedSince(s, since) }); len(services) > 0 {
		return fmt.Errorf("it is not %s", strings.Join(services, ", "))
	}
	ctx, cancel := context.WithDeadline(r.t.Context(), since.Add(r.recovery))
	defer cancel()
	var changes errgroup.Group
	for _, m := range r.machines {
		value := fmt.Sprintf(`{"value": %d}`, r.luck.Int32())
		changes.Go(func() error {
			if _, err := m.call(ctx, http.MethodPut, "/api/global-parameters/healed", value); err != nil {
				return fmt.Errorf("it is not changing metadata through %s: %w", m, err)
			}
			return nil
		})
	}
	return changes.Wait()
}
