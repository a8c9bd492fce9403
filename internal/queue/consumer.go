package queue

import (
	"iter"
	"slices"
	"time"

	"github.com/warrenmq/warren/segment"
)

// Delivery is a message on its way to a consumer.
type Delivery struct {
	segment.Message
	ID          segment.MessageID
	Redelivered bool
	// Returns is how often it has come back, in a queue that counts.
	Returns uint32
	// Route is for the layer above, to tell which leader the ID is from.
	Route uint32
}

// Held returns what settles the delivery.
func (d *Delivery) Held() Held { return Held{ID: d.ID, Size: len(d.Body), Route: d.Route} }

// Sink is where a consumer's messages go. It is called under the queue's lock,
// and must neither block nor call the queue.
type Sink interface {
	// Ready reports whether there is room for a message. After false, the sink
	// calls Queue.Wake once there is.
	Ready() bool
	// Take claims that room. It may fail as Ready does, if the room is shared.
	Take() bool
	// Deliver hands over messages, whose bytes last until it returns. A body
	// larger than segment.MaxRecordBytes may be kept.
	Deliver(deliveries []Delivery)
	// Cancelled says that the queue has been deleted, or is no longer served from here.
	Cancelled()
}

// SharedSink is a sink whose room other consumers draw on too. A queue on
// another node cannot ask it as it delivers, and so reserves room ahead.
type SharedSink interface {
	Sink
	// Shared reports whether such a limit is in force.
	Shared() bool
	// Claim takes room whether or not there is any, or gives it back if count is negative.
	Claim(count int)
}

// ConsumerOptions are fixed when a consumer starts.
type ConsumerOptions struct {
	Priority         int64
	NoAck, Exclusive bool
	// CancelOnFailover is for the layer above, which otherwise moves the consumer to the next leader.
	CancelOnFailover bool
}

// Consumer is a subscription to a queue.
type Consumer struct {
	ConsumerOptions
	// prefetch bounds its unacked messages, unless it is zero.
	prefetch int
	sink     Sink
	unacked  int
	started  bool
	// planned is what the present round gives it.
	planned *[]Delivery
}

func (c *Consumer) hungry() bool {
	return c.started && (c.prefetch == 0 || c.NoAck || c.unacked < c.prefetch) && c.sink.Ready()
}

// consumers are a queue's, in groups of equal priority, highest first.
type consumers struct {
	groups    []consumerGroup
	count     int
	exclusive bool
	// active is the one that gets messages, in a queue with a single active consumer.
	active *Consumer
}

type consumerGroup struct {
	members []*Consumer
	// next is whose turn it is.
	next int
}

func (cs *consumers) all() iter.Seq[*Consumer] {
	return func(yield func(*Consumer) bool) {
		for _, group := range cs.groups {
			for _, c := range group.members {
				if !yield(c) {
					return
				}
			}
		}
	}
}

func (cs *consumers) add(c *Consumer) {
	at := 0
	for at < len(cs.groups) && cs.groups[at].members[0].Priority > c.Priority {
		at++
	}
	if at == len(cs.groups) || cs.groups[at].members[0].Priority != c.Priority {
		cs.groups = slices.Insert(cs.groups, at, consumerGroup{})
	}
	cs.groups[at].members = append(cs.groups[at].members, c)
	cs.count++
	cs.exclusive = c.Exclusive
}

func (cs *consumers) remove(c *Consumer) {
	for at := range cs.groups {
		group := &cs.groups[at]
		position := slices.Index(group.members, c)
		if position < 0 {
			continue
		}
		if group.members = slices.Delete(group.members, position, position+1); position < group.next {
			group.next--
		}
		if len(group.members) == 0 {
			cs.groups = slices.Delete(cs.groups, at, at+1)
		}
		if cs.active == c {
			cs.active = nil
		}
		cs.count--
		cs.exclusive = false
		return
	}
}

// elect returns the single active consumer, or nil. A consumer of higher
// priority takes over once the present one holds no message.
func (cs *consumers) elect() *Consumer {
	if cs.count > 0 {
		if best := cs.groups[0].members[0]; cs.active == nil {
			cs.active = best
		} else if best.Priority > cs.active.Priority {
			if cs.active.unacked > 0 {
				return nil
			}
			cs.active = best
		}
	}
	return cs.active
}

// pick returns the consumer whose turn it is and that has room, and its group if it takes turns.
func (cs *consumers) pick(single bool) (*Consumer, *consumerGroup) {
	if single {
		if c := cs.elect(); c != nil && c.hungry() {
			return c, nil
		}
		return nil, nil
	}
	for at := range cs.groups {
		group := &cs.groups[at]
		for range group.members {
			if group.next >= len(group.members) {
				group.next = 0
			}
			if c := group.members[group.next]; c.hungry() {
				return c, group
			}
			group.next++
		}
	}
	return nil, nil
}

// credit is about how many messages the consumers of a priority and above would take now.
func (q *Queue) credit(lowest int64) (credit int) {
	const unlimited = 1 << 16
	for c := range q.consumers.all() {
		switch {
		case c.Priority < lowest, q.config.SingleActiveConsumer && c != q.consumers.elect() || !c.hungry():
		case c.prefetch == 0:
			return unlimited
		default:
			credit += c.prefetch - c.unacked
		}
	}
	return credit
}

// Consume adds a consumer, which gets nothing until Start.
func (q *Queue) Consume(options ConsumerOptions, sink Sink) (*Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.serve(); err != nil {
		return nil, err
	}
	if q.consumers.exclusive || options.Exclusive && (q.consumers.count > 0 || q.config.SingleActiveConsumer) {
		return nil, ErrExclusive
	}
	c := &Consumer{ConsumerOptions: options, sink: sink}
	q.consumers.add(c)
	if q.config.SingleActiveConsumer {
		q.consumers.elect()
	}
	return c, nil
}

// Start lets a consumer receive messages, or changes its prefetch.
func (q *Queue) Start(c *Consumer, prefetch int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.started, c.prefetch = true, prefetch
	q.turn(time.Now().UnixMilli())
}

// Cancel removes a consumer, and returns how many are left. It gets nothing
// more, and what it holds stays held until Settle.
func (q *Queue) Cancel(c *Consumer) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.consumers.remove(c)
	q.promises.withdraw(c)
	q.turn(time.Now().UnixMilli())
	return q.consumers.count
}
