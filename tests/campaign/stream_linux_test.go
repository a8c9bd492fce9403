//go:build external

package campaign

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// addStreamClients gives each node a publisher and a reader of AMQP 0-9-1, and the cluster one of each for the other protocols.
func (r *run) addStreamClients(clients *crowd) {
	addReader := func(read func(ctx context.Context, rng *rand.Rand, next *int64)) {
		const rereads = 200
		var next int64
		clients.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
			next = max(0, next-rng.Int64N(rereads)) // It goes back a little whenever it connects.
			read(ctx, rng, &next)
		})
	}
	for _, m := range r.machines {
		clients.add(r.rng, func(ctx context.Context, rng *rand.Rand) { r.publish(ctx, rng, m, straightTo(streamQueue)) })
		addReader(func(ctx context.Context, _ *rand.Rand, next *int64) {
			r.readStream(ctx, m, next, func(d *amqp.Delivery) { _ = d.Ack(false) }) // If that fails, the deliveries end.
		})
	}
	clients.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
		r.publish10(ctx, rng, pick(rng, r.machines...), streamQueue)
	})
	clients.add(r.rng, (&producer{run: r, last: messageID{publisher: r.history.newPublisher()}}).produce)
	addReader(func(ctx context.Context, rng *rand.Rand, next *int64) {
		r.readStream10(ctx, pick(rng, r.machines...), next)
	})
	addReader(func(ctx context.Context, rng *rand.Rand, next *int64) {
		r.readChunks(ctx, pick(rng, r.machines...), next)
	})
}

// addLastReader goes through the stream once, and its acks are those that the ledger counts.
func (r *run) addLastReader(consumers *crowd) {
	m := pick(r.rng, r.machines...)
	c := &consumer{queue: streamQueue, node: m.Name, since: time.Now(), alone: true}
	var next int64
	consumers.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
		r.readStream(ctx, m, &next, func(d *amqp.Delivery) { r.take(ctx, rng, c, d, eager) })
	})
}

func (r *run) readStream(ctx context.Context, m *machine, next *int64, take func(*amqp.Delivery)) {
	channel, err := m.channel(ctx)
	if err != nil || channel.Qos(50, 0, false) != nil {
		return
	}
	deliveries, err := channel.Consume(streamQueue, "", false, false, false, false, amqp.Table{"x-stream-offset": *next})
	if err != nil {
		return
	}
	for d := range deliveries {
		r.checkPlace(m, &d, next)
		take(&d)
	}
}

// checkPlace checks a delivery's offset against the one before, and against what every other reader has seen there.
func (r *run) checkPlace(m *machine, d *amqp.Delivery, next *int64) {
	id, intact := identify(d)
	offset, _ := d.Headers["x-stream-offset"].(int64)
	if first := r.history.sawAt(offset, id); (first != id || offset != *next) && !r.mayFork() {
		r.find(misplaced, "on %s, %v came at offset %d when %d was due; it first had %v", m, id, offset, *next, first)
	}
	if !intact {
		r.find(altered, "%v, at offset %d on %s", id, offset, m)
	}
	*next = offset + 1
}

// mayFork reports whether the run has a fault that takes a node back in time, which may give one offset to two messages.
func (r *run) mayFork() bool {
	return slices.ContainsFunc(slices.Concat(r.rounds...), func(f fault) bool { return strings.HasPrefix(f.name, "restore") })
}

// checkAckedAreKept is for when quorumQueue has been drained. A disk that fills up costs it history.
func (r *run) checkAckedAreKept() {
	if r.writesFailed || r.mayFork() {
		return
	}
	kept := map[string]bool{}
	err := r.within(patience, func() error {
		for cursor := ""; ; {
			type browsed struct {
				Properties struct {
					ID string `json:"message_id"`
				}
			}
			page, err := fetch[struct {
				Messages []browsed
				Next     string
			}](r.t.Context(), r.machines[0], client.Path("messages", "/", quorumQueue)+"?history=true&count=500&truncate=0"+cursor)
			for _, m := range page.Messages {
				kept[m.Properties.ID] = true
			}
			if cursor = "&cursor=" + page.Next; err != nil || page.Next == "" {
				return err
			}
		}
	})
	if err != nil {
		r.find(unavailable, "reading the history: %v", err)
		return
	}
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	for id, p := range r.history.publishes {
		if p.route.name == quorumQueue && len(p.acks) > 0 && !kept[id.String()] {
			r.find(forgotten, "%v", id)
		}
	}
}
