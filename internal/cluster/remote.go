package cluster

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/queue"
)

// remoteQueues is this node's end of a queue stream: its calls and consumers on one peer.
type remoteQueues struct {
	stream     io.Reader
	out        *mesh.Outbox
	deliveries []queue.Delivery
	// watch, if set, times a call until the timer is stopped.
	watch func() *time.Timer

	mu        sync.Mutex
	failed    bool
	lastCall  uint64
	calls     map[uint64]func(result *field.Reader, err error)
	consumers map[uint64]*remoteConsumer
}

func newRemoteQueues(stream io.ReadWriter) *remoteQueues {
	return &remoteQueues{stream: stream, out: mesh.NewOutbox(stream), calls: map[uint64]func(*field.Reader, error){}, consumers: map[uint64]*remoteConsumer{}}
}

// start sends a call. Its done runs once, and must not block.
func (r *remoteQueues) start(kind uint64, arguments func([]byte) []byte, done func(*field.Reader, error)) uint64 {
	r.mu.Lock()
	r.lastCall++
	id, failed := r.lastCall, r.failed
	if !failed {
		r.calls[id] = done
	}
	if r.mu.Unlock(); failed {
		done(new(field.Reader), broker.ErrNodeDown)
	} else {
		r.out.Send(func(dst []byte) []byte { return arguments(field.AppendNumbers(dst, kind, id)) })
	}
	return id
}

// call waits for the result, or for the link to fail. A nil stream is a node that is down.
func (r *remoteQueues) call(kind uint64, arguments []byte) (id uint64, result *field.Reader, err error) {
	if result = new(field.Reader); r == nil {
		return 0, result, broker.ErrNodeDown
	}
	if r.watch != nil {
		defer r.watch().Stop()
	}
	done := make(chan error, 1)
	id = r.start(kind, func(dst []byte) []byte { return append(dst, arguments...) }, func(answer *field.Reader, err error) {
		result.Rest = bytes.Clone(answer.Rest)
		done <- err
	})
	return id, result, <-done
}

func (r *remoteQueues) tell(numbers ...uint64) {
	r.out.Send(func(dst []byte) []byte { return field.AppendNumbers(dst, numbers...) })
}

// run reads the peer's answers. When the link fails, so do its calls and consumers.
func (r *remoteQueues) run() error {
	err := mesh.ReadMessages(r.stream, r.handle)
	r.mu.Lock()
	calls, consumers := r.calls, r.consumers
	r.failed, r.calls, r.consumers = true, nil, nil
	r.mu.Unlock()
	for _, done := range calls {
		done(new(field.Reader), broker.ErrNodeDown)
	}
	for _, c := range consumers {
		c.sink.Cancelled()
	}
	return err
}

func (r *remoteQueues) handle(message []byte) error {
	m := &field.Reader{Rest: message}
	kind, id := m.Number(), m.Number()
	r.mu.Lock()
	done, c := r.calls[id], r.consumers[id]
	if kind == msgResult {
		delete(r.calls, id)
	}
	switch r.mu.Unlock(); {
	case kind == msgResult && done != nil:
		done(m, readError(m))
	case kind < msgDeliver || kind > msgCancelled:
		return fmt.Errorf("unexpected message %d for call %d", kind, id)
	case c == nil: // It has just ended.
	case kind == msgDeliver:
		for r.deliveries = r.deliveries[:0]; m.More(); {
			r.deliveries = append(r.deliveries, readDelivery(m))
		}
		if m.Err() == nil {
			c.deliver(r.deliveries)
		}
		clear(r.deliveries)
	case kind == msgWant:
		c.update(func() { c.wanted = true })
	case kind == msgUnused:
		c.giveBack(int(m.Number()))
	default:
		c.sink.Cancelled()
	}
	return m.Err()
}

// remoteConsumer passes deliveries to a sink, and the sink's room back to the queue's node.
type remoteConsumer struct {
	link *remoteQueues
	id   uint64
	sink queue.Sink
	// shared is the sink again, if it can have a limit that it shares.
	shared queue.SharedSink

	mu sync.Mutex
	// owedBytes have been delivered, and not credited yet.
	owedBytes int64
	// wanted says that the queue has a message, and waits for shared room. Reserved is the room granted to it.
	wanted   bool
	reserved int
}

// maxGrant bounds the shared room that one consumer holds for a round trip.
const maxGrant = 1024

// update changes the consumer, and then passes on the room that its sink has.
func (c *remoteConsumer) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	if c.owedBytes >= consumerWindowBytes/4 && c.sink.Ready() {
		c.link.tell(msgCredit, c.id, uint64(c.owedBytes))
		c.owedBytes = 0
	}
	granted := 0
	for c.wanted && granted < maxGrant && c.sink.Ready() && c.sink.Take() {
		granted++
	}
	if granted > 0 {
		c.wanted, c.reserved = false, c.reserved+granted
		c.link.tell(msgGrant, c.id, uint64(granted))
	}
}

func (c *remoteConsumer) deliver(deliveries []queue.Delivery) {
	c.update(func() {
		covered := min(c.reserved, len(deliveries))
		if c.reserved -= covered; c.shared != nil {
			c.shared.Claim(len(deliveries) - covered)
		}
		for i := range deliveries {
			c.owedBytes += deliveryCost(&deliveries[i])
		}
		c.sink.Deliver(deliveries)
	})
}

func (c *remoteConsumer) giveBack(count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if count = max(0, min(count, c.reserved)); count > 0 && c.shared != nil {
		c.reserved -= count
		c.shared.Claim(-count)
	}
}
