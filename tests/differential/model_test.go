//go:build external && linux

package differential

import (
	"slices"

	"github.com/warrenmq/warren/internal/message"
)

// model is what the test knows of a virtual host, from the answers on which both brokers agreed.
type model struct {
	topology
	// shown is a difference that is not allowed for once, so as to see it.
	shown     difference
	consumers map[uint16]*consumer // By channel. With one on each, delivery tags do not depend on timing.
	// unacked is in the order of arrival, and includes those that an open transaction has settled.
	unacked []*delivery
	// received has every delivery so far, for republishing.
	received []*delivery
	// published has the headers with which each body was published.
	published map[string]message.Table
	// uncommitted has the open transaction's publishes.
	uncommitted []routedFlow
	// usesPriorities says that messages may have priorities.
	usesPriorities bool
	// passedDefaultLimit says that the default delivery limit has dead-lettered a message.
	passedDefaultLimit bool
	// restricted says that the limited user's permissions have been changed.
	restricted bool
	// quorumGets has the names of the quorum queues that each channel has got from.
	quorumGets map[uint16][]string
}

type routedFlow struct {
	flow
	targets []*queue
}

type queue struct {
	name   string
	quorum bool
	// arguments have no "x-" before their names, and so are like a policy's definition.
	arguments message.Table

	ready int
	// held counts the at-least-once dead letters that wait for a target.
	held int
	// keys has the routing keys that its messages may have.
	keys []string
	// perishable says that some of its messages, ready or not, may have a short time to live.
	perishable bool
	// buried says that expired messages may lie behind its head.
	buried bool
	// overfilled says that it may have been over a limit that refuses publishes.
	overfilled bool
	// requeued has the returned messages that may still be ready.
	requeued []*delivery
	// firstDeliveries counts the messages that have been delivered at least once.
	firstDeliveries int
}

type consumer struct {
	// tag is new for each, as it is with client libraries.
	tag   string
	queue *queue
	noAck bool
}

// delivery is a message that both brokers delivered.
type delivery struct {
	queue   *queue
	channel uint16
	tag     uint64
	// consumer is nil after a get.
	consumer *consumer
	keys     []string
	// identity is the same each time that this copy of the message is delivered from its queue.
	identity string
	// place orders the messages of a queue that has no priorities.
	place int
	// returns counts the times that it has been requeued.
	returns int
	// verdict is what an open transaction will do with it.
	verdict verdict
	content content
}

type verdict string

const (
	undecided verdict = ""
	ack       verdict = "ack"
	requeue   verdict = "requeue"
	reject    verdict = "reject"
)

var verdicts = []verdict{ack, requeue, reject}

func (m *model) hasConsumer(q *queue) bool {
	for _, c := range m.consumers {
		if c.queue == q {
			return true
		}
	}
	return false
}

// prioritised reports whether a queue may deliver its messages in another order than they came.
func (m *model) prioritised(q *queue) bool {
	_, hasPriorities := q.arguments.Get("max-priority")
	return m.usesPriorities && (q.quorum || hasPriorities)
}

func (m *model) unackedOn(channel uint16) []*delivery {
	return filter(m.unacked, func(d *delivery) bool { return d.channel == channel })
}

func (m *model) unackedFrom(q *queue) []*delivery {
	return filter(m.unacked, func(d *delivery) bool { return d.queue == q })
}

// noteSettled records that the client no longer holds some deliveries.
func (m *model) noteSettled(deliveries []*delivery, v verdict) {
	m.unacked = filter(m.unacked, func(d *delivery) bool { return !slices.Contains(deliveries, d) })
	if v == requeue {
		for _, d := range deliveries {
			d.queue.requeued = append(d.queue.requeued, d)
		}
	}
}

// noteDelivery gives a delivery its place, and its count of returns.
func (m *model) noteDelivery(d *delivery, noAck bool) {
	q := d.queue
	if i := q.findRequeued(d.identity); i >= 0 {
		d.place, d.returns = q.requeued[i].place, q.requeued[i].returns+1
		q.requeued = slices.Delete(q.requeued, i, i+1)
	} else {
		q.firstDeliveries++
		d.place = q.firstDeliveries
	}
	m.received = append(m.received, d)
	if !noAck {
		m.unacked = append(m.unacked, d)
	}
}

func (q *queue) findRequeued(identity string) int {
	return slices.IndexFunc(q.requeued, func(d *delivery) bool { return d.identity == identity })
}

// noteDepth records a queue's ready messages, and forgets what it feared of those that have left.
func (m *model) noteDepth(q *queue, ready int) {
	q.ready = ready
	if ready <= 1 {
		q.buried = false
	}
	if ready > 0 {
		return
	}
	q.requeued = nil
	if q.held == 0 && len(m.unackedFrom(q)) == 0 {
		q.keys, q.perishable = nil, false
	}
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// noteClosed records that a channel has closed, and so given up all that it had.
func (m *model) noteClosed(channel uint16) {
	m.noteSettled(m.unackedOn(channel), requeue)
	delete(m.consumers, channel)
	if channel == txChannel {
		m.uncommitted = nil
	}
}
