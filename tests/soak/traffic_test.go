//go:build external

package soak

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

const (
	publishInterval = 200 * time.Millisecond
	publishBatch    = 8
	flipInterval    = 3 * time.Second
)

type standingQueue struct {
	name string
	args amqp.Table
}

// standingQueues live through the whole soak, and must lose nothing.
var standingQueues = []standingQueue{
	{"standing.classic", nil}, {"standing.priority", amqp.Table{"x-max-priority": 5}},
	{"standing.quorum", quorum}, {"standing.mirrored", nil}, {"standing.flipping", nil},
}

// traffic is a publisher and a slow consumer for each standing queue, which keep moving between nodes.
type traffic struct {
	soak                  *soak
	ledgers               []*ledger
	publishing, consuming sync.WaitGroup
	ending, ended         atomic.Bool
}

func (s *soak) startTraffic() *traffic {
	tr := &traffic{soak: s}
	setPolicy(s.members[0].API(), "standing.mirrored")
	for i, q := range standingQueues {
		s.residents[i%len(s.residents)].Declare(q.name, q.args)
		l := &ledger{queue: q.name}
		tr.ledgers = append(tr.ledgers, l)
		tr.repeat(&tr.publishing, &tr.ending, "publishing to "+q.name, func(e *episode) { tr.publish(e, l) })
		tr.repeat(&tr.consuming, &tr.ended, "consuming from "+q.name, func(e *episode) { tr.consume(e, l) })
	}
	tr.repeat(&tr.publishing, &tr.ending, "flipping a policy", flipPolicy)
	return tr
}

func (tr *traffic) repeat(group *sync.WaitGroup, until *atomic.Bool, title string, story func(*episode)) {
	seeds := rand.New(rand.NewPCG(tr.soak.rng.Uint64(), 0))
	group.Go(func() {
		for !until.Load() && !tr.soak.hopeless() {
			tr.soak.newEpisode(title, seeds).play(story)
		}
	})
}

func setPolicy(api client.API, queue string) {
	api.Put(client.Path("policies", "/", queue), client.Object{"pattern": "^" + queue + "$", "definition": mirrorAll})
}

func flipPolicy(e *episode) {
	setPolicy(e.api(), "standing.flipping")
	time.Sleep(time.Duration(e.Int64N(int64(flipInterval))))
	e.api().Delete(client.Path("policies", "/", "standing.flipping"))
	time.Sleep(time.Duration(e.Int64N(int64(flipInterval))))
}

func (tr *traffic) publish(e *episode, l *ledger) {
	c := e.channel()
	c.Must(c.Confirm(false))
	for batches := 1 + e.IntN(50); batches > 0 && !tr.ending.Load(); batches-- {
		confirms := map[int]*amqp.DeferredConfirmation{}
		for range publishBatch {
			m := e.message()
			number := l.issue(len(m.Body))
			m.MessageId = strconv.Itoa(number)
			confirm, err := c.PublishWithDeferredConfirm("", l.queue, false, false, m)
			c.Must(err)
			confirms[number] = confirm
		}
		for number, confirm := range confirms {
			if e.acked(confirm) {
				l.confirm(number)
			}
		}
		time.Sleep(publishInterval)
	}
}

// consume is slow: it takes a prefetch at a time, and leaves with some unacked.
func (tr *traffic) consume(e *episode, l *ledger) {
	c := e.channel()
	c.Must(c.Qos(2*publishBatch+e.IntN(40), 0, false))
	deliveries := c.Subscribe(l.queue, "", nil)
	for turns := 1 + e.IntN(50); turns > 0 && !tr.ended.Load(); turns-- {
		time.Sleep(publishInterval)
		for d, more := next(deliveries); more; d, more = next(deliveries) {
			if e.IntN(50) == 0 {
				c.Must(d.Nack(false, true))
			} else if c.Must(d.Ack(false)); !l.receive(d) {
				e.Fatalf("message %q of %d bytes was never published", d.MessageId, len(d.Body))
			}
		}
	}
}

func next(deliveries <-chan amqp.Delivery) (d amqp.Delivery, found bool) {
	select {
	case d, found = <-deliveries:
	case <-time.After(5 * time.Millisecond):
	}
	return d, found
}

// finish stops the publishers, checks that the queues drain, and returns how many messages were confirmed.
func (tr *traffic) finish() (total int) {
	tr.ending.Store(true)
	tr.publishing.Wait()
	for _, l := range tr.ledgers {
		tr.soak.newEpisode("draining "+l.queue, tr.soak.rng).play(func(e *episode) {
			e.eventually("every confirmed message", func() bool { _, missing := l.balance(); return missing == 0 })
			e.eventually("the queue to be empty", func() bool { return e.api().Get(client.Path("queues", "/", l.queue))["messages"] == 0.0 })
		})
		confirmed, missing := l.balance()
		if total += confirmed; confirmed == 0 || missing > 0 {
			tr.soak.t.Errorf("%s: %d messages were confirmed, and %d of them never arrived", l.queue, confirmed, missing)
		}
	}
	tr.ended.Store(true)
	tr.consuming.Wait()
	if !tr.soak.keepsStanding {
		for _, q := range standingQueues {
			tr.soak.members[0].API().Succeed(http.MethodDelete, client.Path("queues", "/", q.name), nil)
		}
	}
	return total
}

// ledger follows one queue's messages by their number.
type ledger struct {
	queue    string
	mu       sync.Mutex
	messages []fate
}

type fate struct {
	size                int
	confirmed, received bool
}

func (l *ledger) issue(size int) (number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages = append(l.messages, fate{size: size})
	return len(l.messages) - 1
}

func (l *ledger) confirm(number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages[number].confirmed = true
}

// receive reports whether the delivery is of a message that was issued.
func (l *ledger) receive(d amqp.Delivery) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	number, err := strconv.Atoi(d.MessageId)
	if err != nil || number < 0 || number >= len(l.messages) || l.messages[number].size != len(d.Body) {
		return false
	}
	l.messages[number].received = true
	return true
}

func (l *ledger) balance() (confirmed, missing int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.messages {
		if m.confirmed {
			if confirmed++; !m.received {
				missing++
			}
		}
	}
	return confirmed, missing
}
