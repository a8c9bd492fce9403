//go:build external

package campaign

import (
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (r *run) declareWorkQueues(ctx context.Context) {
	const tenYears = 10 * 365 * 24 * time.Hour // Clocks jump by less.
	for _, q := range []struct {
		name      string
		arguments amqp.Table
	}{
		{orderedQueue, amqp.Table{"x-group-header": keyHeader, "x-delayed-retry-min": 20, "x-delayed-retry-max": 100}},
		{uniqueQueue, amqp.Table{"x-message-deduplication": true, "x-deduplicate-by": "message_id", "x-cache-ttl": tenYears.Milliseconds()}},
	} {
		q.arguments["x-queue-type"] = "quorum"
		q.arguments["x-quorum-initial-group-size"] = r.copies
		r.declareQueue(ctx, pick(r.rng, r.machines...), q.name, q.arguments)
	}
}

// addWorkClients gives each of workQueues a publisher and a worker for each node.
func (r *run) addWorkClients(publishers *crowd) {
	for _, m := range r.machines {
		publishers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.publish(ctx, rng, m, orderedRoute) })
		own := &resender{latest: messageID{publisher: r.history.newPublisher()}}
		publishers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.resend(ctx, rng, own) })
		r.workers.add(r.rng, r.workInTurns)
		r.workers.add(r.rng, r.workOnce)
	}
}

// subscribe goes to any node. It returns no deliveries if that fails.
func (r *run) subscribe(ctx context.Context, rng *rand.Rand, queue string) (*consumer, <-chan amqp.Delivery) {
	m := pick(rng, r.machines...)
	c := &consumer{queue: queue, node: m.Name, since: time.Now()}
	if channel, err := m.channel(ctx); err == nil && channel.Qos(30, 0, false) == nil {
		if deliveries, err := channel.Consume(queue, "", false, false, false, false, nil); err == nil {
			return c, deliveries
		}
	}
	none := make(chan amqp.Delivery)
	close(none)
	return c, none
}

// workInTurns works on all its deliveries at once, so that it would notice two of one key.
func (r *run) workInTurns(ctx context.Context, rng *rand.Rand) {
	var working sync.WaitGroup
	defer working.Wait()
	c, deliveries := r.subscribe(ctx, rng, orderedQueue)
	for d := range deliveries {
		id, intact := identify(&d)
		r.history.delivered(id, c, d.Redelivered, intact)
		t, takes := turn{id: id, to: c, from: time.Now()}, upTo(rng, 10*time.Millisecond)
		if rng.IntN(20) == 0 {
			t.word = requeue
		}
		working.Go(func() {
			rest(ctx, takes)
			t.until = time.Now()
			r.history.took(t)
			r.answer(&d, id, orderedQueue, t.word)
		})
	}
}

// workOnce tells a second copy from a redelivery by the attempt that it came with.
func (r *run) workOnce(ctx context.Context, rng *rand.Rand) {
	c, deliveries := r.subscribe(ctx, rng, uniqueQueue)
	for d := range deliveries {
		id, _ := identify(&d)
		attempt, _ := d.Headers[attemptHeader].(int64)
		if first := r.history.sawAttempt(id, attempt); first != attempt && !r.mayFork() {
			r.find(storedTwice, "%v came as attempts %d and %d", id, first, attempt)
		}
		r.take(ctx, rng, c, &d, fitful)
	}
}

// sawRejoin reports whether some messages have rejoined a queue, which does not deduplicate those.
// It takes no restore: a node that starts and cannot meet the others saves its unconfirmed messages too.
func (r *run) sawRejoin(queue string) bool {
	notice := regexp.MustCompile("queue '" + queue + "' .* they rejoin")
	return slices.ContainsFunc(r.machines, func(m *machine) bool { return notice.MatchString(m.Log()) })
}

// resender is a publisher that outlives its connections.
type resender struct {
	latest      messageID
	unconfirmed []messageID
	attempts    int64
}

// resend sends bursts through any node, each with all that is unconfirmed. Now and then it hangs up without the answers.
func (r *run) resend(ctx context.Context, rng *rand.Rand, p *resender) {
	const burst, hangsUpOneIn = 10, 10
	m := pick(rng, r.machines...)
	channel, err := m.channel(ctx)
	if err != nil || channel.Confirm(false) != nil {
		return
	}
	for rest(ctx, upTo(rng, 300*time.Millisecond)) {
		for len(p.unconfirmed) < burst {
			p.latest.number++
			p.unconfirmed = append(p.unconfirmed, p.latest)
			r.history.sent(p.latest, uniqueRoute, m.Name)
		}
		answers, err := p.send(channel)
		if err != nil || rng.IntN(hangsUpOneIn) == 0 {
			return
		}
		var left []messageID
		for i, id := range p.unconfirmed {
			if acked, _ := answers[i].WaitContext(ctx); acked { // An error leaves it unconfirmed.
				r.history.confirmed(id)
			} else {
				left = append(left, id)
			}
		}
		p.unconfirmed = left
	}
}

func (p *resender) send(channel *amqp.Channel) (answers []*amqp.DeferredConfirmation, err error) {
	p.attempts++
	for _, id := range p.unconfirmed {
		message := id.content()
		message.Headers[attemptHeader] = p.attempts
		answer, err := channel.PublishWithDeferredConfirm("", uniqueQueue, false, false, message)
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer)
	}
	return answers, nil
}
