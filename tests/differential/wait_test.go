//go:build external && linux

package differential

import (
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
)

const (
	pollInterval = 5 * time.Millisecond
	// expiryTime is the short time to live, and the millisecond by which each of two clocks may round it up.
	expiryTime = (shortTTL + 2) * time.Millisecond
	// rabbitRetryInterval is how often RabbitMQ is told to look at held dead letters. It retries those that are
	// as old, and so repeats one that a busy classic queue has taken and not confirmed by then.
	rabbitRetryInterval = 2 * time.Second
	// retryTime is how long RabbitMQ may take to try a held dead letter again.
	retryTime = 2*rabbitRetryInterval + 250*time.Millisecond
	// maxRetries bounds how often one sequence waits that long.
	maxRetries = 3
	// heldAfter is how long an at-least-once dead letter stays in Warren before it counts as held.
	heldAfter = 500 * time.Millisecond
)

// pace says how long a run waits.
type pace struct {
	// patience is how long the brokers get to agree.
	patience time.Duration
	// extraRounds adds to the rounds of waiting that the forecast calls for.
	extraRounds int
}

// awaitEffects returns when both brokers have done all that a step may have set off.
// Each round of barriers takes every chain of effects at least one stage further.
func (r *run) awaitEffects(f *forecast) {
	touched := filter(f.touched, func(q *queue) bool { return slices.Contains(r.queues, q) })
	anyQuorum := slices.ContainsFunc(touched, func(q *queue) bool { return q.quorum })
	for range f.hops + r.pace.extraRounds {
		r.awaitRabbit(touched, anyQuorum)
		if f.deadLetters {
			r.awaitWarrenDeadLetters()
		}
		if f.expires {
			time.Sleep(expiryTime)
			r.awaitRabbit(touched, anyQuorum)
		}
	}
	if f.retries {
		f.retries = false
		r.retries++
		time.Sleep(retryTime)
		r.awaitEffects(f)
	}
}

// awaitRabbit returns when RabbitMQ's queues have handled what had been sent to them.
// Its one scheduler runs them in turn, so a request to a queue comes after
// their earlier work. All quorum queues share one write-ahead log, so a get
// from an empty one returns after the others' commands have been written.
func (r *run) awaitRabbit(queues []*queue, anyQuorum bool) {
	r.rabbit.depths(queues)
	if anyQuorum {
		r.barrier.call(probeChannel, &wire.BasicGet{Queue: barrierQueue, NoAck: true})
	}
}

// awaitWarrenDeadLetters returns when Warren has no dead letter on its way. The
// API counts those in a queue's messages, but not as ready or unacked. One that
// stays in an at-least-once queue is noted as held.
func (r *run) awaitWarrenDeadLetters() {
	for started := time.Now(); !r.failed(); time.Sleep(time.Millisecond) {
		moving := false
		for _, listed := range r.warren.listQueues("disable_stats=true&enable_queue_totals=true") {
			q, waiting := r.queue(listed.Name), listed.Messages-listed.Ready-listed.Unacked
			switch waited := time.Since(started); {
			case waiting <= q.held, r.settings(q).asksAtLeastOnce && waited > heldAfter:
				q.held = waiting
			case waited > client.Patience:
				r.disagreement = indent([]string{fmt.Sprintf("%d dead letters that did not leave %s", waiting, q.name)})
			default:
				moving = true
			}
		}
		if !moving {
			return
		}
	}
}
