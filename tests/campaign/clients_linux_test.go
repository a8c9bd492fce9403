//go:build external

package campaign

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// crowd is clients that stop together.
type crowd struct {
	ctx    context.Context
	cancel context.CancelFunc
	all    sync.WaitGroup
}

func (r *run) newCrowd() *crowd {
	c := new(crowd)
	c.ctx, c.cancel = context.WithCancel(r.t.Context())
	r.t.Cleanup(c.stop)
	return c
}

// add runs a client's session again whenever it ends, as an application reconnects.
func (c *crowd) add(rng *rand.Rand, session func(context.Context, *rand.Rand)) {
	own := rand.New(rand.NewPCG(rng.Uint64(), rng.Uint64()))
	c.all.Go(func() {
		for again := true; again; again = rest(c.ctx, 100*time.Millisecond) {
			ctx, cancel := context.WithCancel(c.ctx)
			session(ctx, own)
			cancel()
		}
	})
}

func (c *crowd) stop() {
	c.cancel()
	c.all.Wait()
}

// rest reports whether ctx outlasts the time.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func upTo(rng *rand.Rand, d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) }

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

var errOverdue = errors.New("overdue")

// outlast returns a context that goes on after ctx for as long as an answer may take, and then ends with errOverdue.
func (r *run) outlast(ctx context.Context) (lasting context.Context, hangUp func()) {
	lasting, end := context.WithCancelCause(r.t.Context())
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(r.recovery, func() { end(errOverdue) }) })
	return lasting, func() {
		stop()
		end(nil)
	}
}

// publish sends bursts, each message by one of the routes, until ctx ends, and then waits for the answers that are due.
func (r *run) publish(ctx context.Context, rng *rand.Rand, m *machine, routes ...*route) {
	const window, longestBurst = 256, 10
	lasting, hangUp := r.outlast(ctx)
	defer hangUp()
	channel, err := m.channel(lasting)
	if err != nil || channel.Confirm(false) != nil {
		return
	}
	answers, id, waiting := channel.NotifyPublish(make(chan amqp.Confirmation, window)), messageID{publisher: r.history.newPublisher()}, 0
	for stop, due := ctx.Done(), time.After(0); stop != nil || waiting > 0; {
		select {
		case answer, open := <-answers:
			if !open && errors.Is(context.Cause(lasting), errOverdue) {
				r.find(unanswered, "%d by %s through %s", waiting, routes[0].name, m)
			}
			if waiting--; !open {
				return
			} else if answer.Ack {
				r.history.confirmed(messageID{id.publisher, int(answer.DeliveryTag)})
			}
		case <-stop:
			stop, due = nil, nil
		case <-due:
			for range min(1+rng.IntN(longestBurst), window-waiting) {
				id.number++
				waiting++
				way := pick(rng, routes...)
				r.history.sent(id, way, m.Name)
				if channel.Publish(way.exchange, way.key, way.mandatory, false, way.message(id)) != nil {
					break
				}
			}
			due = time.After(upTo(rng, time.Duration(len(r.machines))*180*time.Millisecond))
		}
	}
}

// habit is how a consumer treats each delivery.
type habit func(ctx context.Context, rng *rand.Rand, id messageID) verdict

func eager(context.Context, *rand.Rand, messageID) verdict { return ack }

// fitful rests now and then, so that a fault finds messages both waiting and unacked.
func fitful(ctx context.Context, rng *rand.Rand, _ messageID) verdict {
	if rng.IntN(250) == 0 {
		rest(ctx, upTo(rng, time.Second))
	}
	if rng.IntN(50) == 0 {
		return requeue
	}
	return ack
}

// hoarding never acks a quarter, which leaves a backlog in files that are worth compacting.
func hoarding(_ context.Context, _ *rand.Rand, id messageID) verdict {
	if id.number%4 == 0 {
		return hold
	}
	return ack
}

func (r *run) take(ctx context.Context, rng *rand.Rand, c *consumer, d *amqp.Delivery, treat habit) {
	id, intact := identify(d)
	r.history.delivered(id, c, d.Redelivered, intact)
	r.answer(d, id, c.queue, treat(ctx, rng, id))
}

func (r *run) answer(d *amqp.Delivery, id messageID, queue string, word verdict) {
	var err error
	switch word {
	case ack:
		err = d.Ack(false)
	case requeue, reject:
		err = d.Nack(false, word == requeue)
	}
	if err == nil {
		r.history.settled(id, queue, word)
	}
}

// consume returns when the broker cancels it, or its connection ends.
func (r *run) consume(ctx context.Context, rng *rand.Rand, m *machine, c consumer, prefetch int, treat habit) {
	c.node, c.since = m.Name, time.Now()
	channel, err := m.channel(ctx)
	if err != nil || channel.Qos(prefetch, 0, false) != nil {
		return
	}
	deliveries, err := channel.Consume(c.queue, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		r.take(ctx, rng, &c, &d, treat)
	}
}

// poll is consume by basic.get.
func (r *run) poll(ctx context.Context, rng *rand.Rand, m *machine, queue string) {
	c := &consumer{queue: queue, node: m.Name, since: time.Now()}
	for channel, err := m.channel(ctx); err == nil && rest(ctx, upTo(rng, 200*time.Millisecond)); {
		var d amqp.Delivery
		var found bool
		began := time.Now()
		if d, found, err = channel.Get(queue, false); found {
			r.history.got(queue, began)
			r.take(ctx, rng, c, &d, eager)
		}
	}
}
