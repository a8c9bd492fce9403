//go:build external && linux

package differential

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// step is one item of a sequence. What it refers to by an index depends on the
// state that it meets, so a sequence stays meaningful when steps are taken out.
type step interface{ run(r *run) }

// run is one sequence on both brokers.
type run struct {
	*model
	*pair
	pace     pace
	coverage coverage
	// asked is the queue of the latest get, and askedNoAck says that it wanted no ack.
	asked      *queue
	askedNoAck bool
	// retries counts the waits for held dead letters to be tried again.
	retries int

	// transcript has each action, and under it what RabbitMQ did.
	transcript []string
	// disagreement is what Warren did instead at the end of the transcript, if anything.
	disagreement string
}

// play runs a sequence up to its first disagreement, and then empties the queues to compare what is left.
func (p *pair) play(steps []step, pace pace) *run {
	m := &model{shown: p.toShow, consumers: map[uint16]*consumer{}, published: map[string]message.Table{}, quorumGets: map[uint16][]string{}}
	r := &run{model: m, pair: p, pace: pace, coverage: coverage{}}
	finished := false
	defer func() {
		if !finished {
			p.t.Logf("seed %d, so far:\n%s", p.seed, strings.Join(r.transcript, "\n"))
		}
	}()
	p.warren.connect()
	p.rabbit.connect()
	for _, s := range append(slices.Clone(steps), drain{}) {
		if !r.failed() {
			s.run(r)
		}
	}
	r.coverage.noteDrops(p.warren.listQueues("columns=messages_dropped"))
	p.warren.reset(m)
	p.rabbit.reset(m)
	finished = true
	return r
}

func (r *run) failed() bool { return r.disagreement != "" }

func (r *run) report() string {
	return fmt.Sprintf("%s\nAll of that is RabbitMQ's. At the last step, Warren had instead:\n%s", strings.Join(r.transcript, "\n"), r.disagreement)
}

// skips reports whether a step must be left out.
func (r *run) skips(f *forecast) bool {
	switch {
	case r.failed():
	case f.difference != "":
		r.coverage.allow(f.difference)
		r.coverage.add("steps: skipped")
	case f.race != "":
		r.coverage.add("race avoided: " + string(f.race))
		r.coverage.add("steps: skipped")
	case f.retries && r.retries == maxRetries:
		r.coverage.add("steps: skipped")
	default:
		return false
	}
	return true
}

// ask makes a request of both brokers, and returns RabbitMQ's reply.
func (r *run) ask(action string, request func(b *broker) reply) reply {
	r.coverage.add("steps: compared")
	r.transcript = append(r.transcript, action)
	got := request(r.warren)
	want := request(r.rabbit)
	r.compare([]string{got.text}, []string{want.text})
	r.coverage.noteReply(want)
	return want
}

func (r *run) compare(got, want []string) {
	if r.failed() {
		return
	}
	r.transcript = append(r.transcript, indent(want))
	if !slices.Equal(got, want) {
		r.disagreement = indent(got)
	}
}

func indent(lines []string) string { return "      " + strings.Join(lines, "\n      ") }

// comparePolicies compares which policies the brokers have chosen for each queue.
func (r *run) comparePolicies() {
	if len(r.policies) == 0 {
		return
	}
	// RabbitMQ's statistics lag by seconds. Without them, it reads the declarations.
	const query = "disable_stats=true"
	got, want := r.warren.policiesInForce(query), r.rabbit.policiesInForce(query)
	r.compare([]string{got.text}, []string{want.text})
}

// finish waits for a step's effects, compares them, and brings the model up to date.
func (r *run) finish(f *forecast) {
	if r.failed() {
		return
	}
	r.awaitEffects(f)
	// The brokers have had their time, but a busy machine may need more.
	view := r.look()
	deadline := time.Now().Add(r.pace.patience)
	for !slices.Equal(view.warren, view.rabbit) && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
		r.awaitEffects(f)
		view = r.look()
	}
	r.compare(view.warren, view.rabbit)
	if !r.failed() {
		r.learn(view)
	}
}

// view is what the clients have seen since the last step.
type view struct {
	warren, rabbit []string
	// arrivals are Warren's, unchanged, and depths are RabbitMQ's.
	arrivals []arrival
	depths   []*wire.QueueDeclareOk
	allowed  []difference
}

func (r *run) look() view {
	var v view
	warrenDepths, got := r.lookAt(r.warren)
	rabbitDepths, want := r.lookAt(r.rabbit)
	v.arrivals, v.depths = slices.Clone(got), rabbitDepths
	for i := range min(len(got), len(want)) {
		v.allowed = append(v.allowed, r.hideDifferences(&got[i], &want[i])...)
	}
	v.warren, v.rabbit = r.describe(got, warrenDepths), r.describe(want, rabbitDepths)
	if slices.ContainsFunc(r.queues, r.inflatesConsumerCount) {
		v.allowed = append(v.allowed, consumerCount)
	}
	return v
}

func (r *run) lookAt(b *broker) (depths []*wire.QueueDeclareOk, arrivals []arrival) {
	depths = b.depths(r.queues)
	for channel := range r.consumers {
		b.admin.flush(channel)
	}
	for _, e := range b.events() {
		arrivals = append(arrivals, r.arrivalOf(e, r.asked))
	}
	return depths, arrivals
}

func (r *run) hideDifferences(warren, rabbit *arrival) (allowed []difference) {
	q, sent := warren.queue, r.published[warren.body]
	firstFromQuorum := q != nil && q.quorum && q.findRequeued(warren.identity()) < 0
	if firstFromQuorum && r.allows(freshDeadLetters) && hideEarlierDeliveries(rabbit, sent) {
		allowed = append(allowed, freshDeadLetters)
	}
	if r.allows(getCount) && !r.askedNoAck && hideExpiredCount(warren, rabbit) {
		allowed = append(allowed, getCount)
	}
	if r.allows(xDeathKeepsCounting) && hideEarlierDeaths(warren, rabbit, sent) {
		allowed = append(allowed, xDeathKeepsCounting)
	}
	return allowed
}

func (r *run) describe(arrivals []arrival, depths []*wire.QueueDeclareOk) (lines []string) {
	for _, a := range arrivals {
		lines = append(lines, a.String())
	}
	var counts []string
	for i, q := range r.queues {
		count := fmt.Sprintf("%s=%d", q.name, depths[i].MessageCount)
		if depths[i].ConsumerCount > 0 && !r.inflatesConsumerCount(q) {
			count += fmt.Sprintf(" (%d consumers)", depths[i].ConsumerCount)
		}
		counts = append(counts, count)
	}
	return append(lines, "ready: "+strings.Join(counts, " "))
}

func (r *run) learn(v view) {
	for _, name := range v.allowed {
		r.coverage.allow(name)
	}
	for _, a := range v.arrivals {
		r.coverage.noteArrival(a, r.published[a.body])
		if a.queue == nil {
			continue
		}
		d := &delivery{queue: a.queue, channel: a.channel, tag: a.tag, keys: routingKeys(a.key, a.headers), identity: a.identity(), content: a.content}
		noAck := r.askedNoAck
		if !a.fromGet {
			d.consumer = r.consumers[a.channel]
			noAck = d.consumer.noAck
		}
		r.noteDelivery(d, noAck)
	}
	for i, q := range r.queues {
		r.noteDepth(q, int(v.depths[i].MessageCount))
		s := r.settings(q)
		q.overfilled = q.overfilled || !s.dropsHead() && s.mayExceed(q.ready+q.held)
		r.coverage.noteQueue(q, s)
	}
	r.asked = nil
	r.warren.clearEvents()
	r.rabbit.clearEvents()
}
