//go:build external

package campaign

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// forwardingQueues are those of forwardingRoutes.
var forwardingQueues = []string{
	waitQueue, workQueue, governedQueue, roomyQueue, fullQueue, farQueue, outboundQueue, inboundQueue, poisonedQueue, lossyQueue,
}

// quorumArguments has what each of the quorum queues among them is declared with.
var quorumArguments = map[string]amqp.Table{
	waitQueue:    {"x-dead-letter-exchange": workQueue, "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-message-ttl": 100},
	workQueue:    {"x-dead-letter-exchange": deadExchange, "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"},
	roomyQueue:   {},
	fullQueue:    {"x-max-length": 10, "x-overflow": "reject-publish"},
	inboundQueue: {"x-max-length": 3, "x-overflow": "reject-publish"},
	// Only the shovel consumes from it, and a link's returns count towards no limit.
	outboundQueue: {"x-delivery-limit": 0},
	poisonedQueue: {},
	lossyQueue:    {"x-delivery-limit": lossyLimit},
}

// governedPolicies are what governedQueue's policy switches between. None of them asks for a drop.
var governedPolicies = []client.Object{
	{"dead-letter-routing-key": roomyQueue},
	{"dead-letter-routing-key": roomyQueue, "message-ttl": 20},
	{"dead-letter-routing-key": farQueue, "max-length": 1},
	{"dead-letter-routing-key": farQueue, "delivery-limit": 2},
	{"dead-letter-routing-key": "missing", "dead-letter-strategy": "at-least-once", "message-ttl": 20},
}

func encode(value client.Object) string {
	text, _ := json.Marshal(value) // It has only strings, numbers and collections of them.
	return string(text)
}

func governing(varying client.Object) string {
	definition := client.Object{"ha-mode": "all", "ha-sync-mode": "automatic", "dead-letter-exchange": ""}
	maps.Copy(definition, varying)
	return encode(client.Object{"pattern": "^" + governedQueue + "$", "apply-to": "classic_queues", "definition": definition})
}

func (r *run) put(path, body string) {
	_, err := r.machines[0].call(r.t.Context(), http.MethodPut, path, body)
	must(r.t, err)
}

// declareForwarding sets up all that forwardingRoutes need.
func (r *run) declareForwarding(ctx context.Context) {
	r.put(policyPath(governedQueue), governing(governedPolicies[0]))
	// A classic queue passes over a policy with a quorum queue's key. Under this one, a requeue would destroy a message.
	r.put(policyPath("foreign"), encode(client.Object{
		"pattern": "^" + farQueue + "$", "apply-to": "queues", "definition": client.Object{"delivery-limit": 0},
	}))
	for _, queue := range forwardingQueues {
		m, arguments := pick(r.rng, r.machines...), amqp.Table{}
		if own, isQuorum := quorumArguments[queue]; isQuorum {
			arguments = amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": r.copies}
			maps.Copy(arguments, own)
		} else if queue == farQueue {
			m = r.machines[0]
		}
		r.declareQueue(ctx, m, queue, arguments)
	}
	r.declareExchanges(ctx)
	r.put(client.Path("parameters", "shovel", "/", outboundQueue), encode(client.Object{"value": client.Object{
		"src-uri": r.someURIs(), "src-queue": outboundQueue, "src-predeclared": true, "src-prefetch-count": pick(r.rng, 5, 1000),
		"dest-uri": r.someURIs(), "dest-queue": inboundQueue, "dest-predeclared": true, "reconnect-delay": 1,
	}}))
}

func (r *run) declareExchanges(ctx context.Context) {
	channel, err := pick(r.rng, r.machines...).channel(ctx)
	must(r.t, err)
	for _, queue := range []string{waitQueue, workQueue} {
		must(r.t, channel.ExchangeDeclare(queue, "fanout", true, false, false, false, nil))
		must(r.t, channel.QueueBind(queue, "", queue, false, nil))
	}
	must(r.t, channel.ExchangeDeclare(deadExchange, "direct", true, false, false, false, nil))
	for _, target := range everyTarget {
		must(r.t, channel.QueueBind(target[0], everyKey, deadExchange, false, nil))
	}
	must(r.t, channel.ExchangeDeclare(laterExchange, "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(r.t, channel.ExchangeBind(deadExchange, "", laterExchange, false, nil))
}

// growDelays gives the delaying exchange more than its three copies, which would not survive two victims.
func (r *run) growDelays() {
	for _, m := range r.machines {
		path := client.Path("queues", "quorum", "replicas", "on", m.Name, "grow")
		body := fmt.Sprintf(`{"vhost_pattern": ".*", "queue_pattern": "^%s$", "strategy": "all"}`, laterExchange)
		_, err := r.machines[0].call(r.t.Context(), http.MethodPost, path, body)
		must(r.t, err)
	}
}

// someURIs lead a link to this cluster, with or without a socket. In a namespace only its own node's address answers.
func (r *run) someURIs() (uris []string) {
	if r.rng.IntN(2) == 0 {
		return []string{"amqp://"}
	}
	for _, m := range r.machines {
		uris = append(uris, "amqp://guest:guest@"+m.amqpAddress+"/%2F")
	}
	return uris
}

func (r *run) addForwardingPublishers(publishers *crowd) {
	publishers.add(r.rng, r.changePolicy)
	for _, m := range r.machines {
		publishers.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.publish(ctx, rng, m, forwardingRoutes...) })
	}
}

// changePolicy gives governedQueue another policy now and then. A node may well refuse.
func (r *run) changePolicy(ctx context.Context, rng *rand.Rand) {
	if rest(ctx, upTo(rng, time.Second)) {
		// A request that was abandoned might take effect after the last policy of the run.
		lasting, cancel := context.WithTimeout(r.t.Context(), patience)
		defer cancel()
		_, _ = pick(rng, r.machines...).call(lasting, http.MethodPut, policyPath(governedQueue), governing(pick(rng, governedPolicies...)))
	}
}

// startWorkers gives each queue that has consumers one, which goes to any node when it loses its own.
func (r *run) startWorkers() {
	for _, w := range []struct {
		queue    string
		prefetch int
		treat    habit
	}{
		{workQueue, 30, rejecting},
		{roomyQueue, 30, fitful},
		{fullQueue, 2, r.gated},
		{farQueue, 30, fitful},
		{inboundQueue, 2, r.slow(eager)},
		{governedQueue, 1, r.slow(hesitant)},
		{poisonedQueue, 5, r.keepingPoison},
		{lossyQueue, 2, doomingPoison},
	} {
		r.workers.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
			r.consume(ctx, rng, pick(rng, r.machines...), consumer{queue: w.queue}, w.prefetch, w.treat)
		})
	}
}

// rejecting has every message dead-lettered, poison by the default delivery limit.
func rejecting(_ context.Context, _ *rand.Rand, id messageID) verdict {
	if id.isPoison() {
		return requeue
	}
	return reject
}

func choosy(_ context.Context, _ *rand.Rand, id messageID) verdict {
	if id.isUnwanted() {
		return reject
	}
	return ack
}

// hesitant requeues poison only so often, as the queue may have no limit to take it out of the way.
func hesitant(ctx context.Context, rng *rand.Rand, id messageID) verdict {
	if id.isPoison() && rng.IntN(4) != 0 {
		return requeue
	}
	return choosy(ctx, rng, id)
}

// doomingPoison leaves poison to its queue's delivery limit.
func doomingPoison(ctx context.Context, rng *rand.Rand, id messageID) verdict {
	if id.isPoison() {
		return requeue
	}
	return choosy(ctx, rng, id)
}

// keepingPoison requeues poison until the run releases it. It acks it then, so the queue must still have it.
func (r *run) keepingPoison(_ context.Context, _ *rand.Rand, id messageID) verdict {
	if id.isPoison() && !r.released.Load() {
		return requeue
	}
	return ack
}

// slow lets a burst build up, until the publishers have stopped.
func (r *run) slow(treat habit) habit {
	return func(ctx context.Context, rng *rand.Rand, id messageID) verdict {
		if r.publishing.Load() {
			rest(ctx, upTo(rng, 30*time.Millisecond))
		}
		return treat(ctx, rng, id)
	}
}

// gated takes nothing until the first faults have passed, so that those find older messages waiting for its
// queue. Through the others it takes fewer than arrive. Then it stops again, until the run releases the rest.
func (r *run) gated(ctx context.Context, rng *rand.Rand, _ messageID) verdict {
	for !r.released.Load() && rest(ctx, upTo(rng, 200*time.Millisecond)) {
		if r.recovered.Load() && r.publishing.Load() {
			break
		}
	}
	return ack
}
