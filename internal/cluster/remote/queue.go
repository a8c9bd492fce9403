package remote

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Queue is a queue on another node. It implements broker.QueueHandle.
type Queue struct {
	target target
	// client returns nil while the node is down.
	client func() *Client

	mu sync.Mutex
	// consumers are known to the broker by tokens of the type that a local queue gives.
	consumers map[*queue.Consumer]*consumer
}

func call[Request, Response any](q *Queue, procedure mesh.Procedure[forQueue[Request], Response], request Request) (Response, error) {
	return procedure.Call(context.Background(), q.client(), forQueue[Request]{q.target, request})
}

// Reachable implements broker.QueueHandle.
func (q *Queue) Reachable() bool { return q.client() != nil }

// Publish implements broker.QueueHandle.
func (q *Queue) Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt) {
	client := q.client()
	if err := stageOn(client, batch); err != nil {
		if receipt != nil {
			receipt.Synced(err)
		}
		return
	}
	request := func(dst []byte) []byte {
		dst = q.target.appendTo(dst)
		dst = field.AppendNumbers(dst, field.Flag(persistent), batch.Source, batch.Sequence)
		return batch.AppendTo(dst)
	}
	if receipt == nil {
		client.stream.Send(publishCall, request)
	} else {
		count, watchdog := uint64(batch.Len()), client.startWatchdog()
		client.stream.Start(publishCall, request, func(reply []byte, err error) {
			watchdog.Stop()
			reportPublish(receipt, count, reply, err)
		})
	}
	// A batch that may be resent is paced by its sender, which must be free to turn to another node.
	if batch.Source == 0 {
		client.stream.AwaitRoom()
	}
}

// Stage implements proxy.Stager.
func (q *Queue) Stage(batch *segment.Batch) {
	_ = stageOn(q.client(), batch) // Publish tries again.
}

// stageOn returns once a client's node is ready for a batch.
func stageOn(client *Client, batch *segment.Batch) error {
	switch {
	case client == nil:
		return broker.ErrNodeDown
	case batch.Filed():
		return client.stage(batch.Large())
	}
	return nil
}

// reportPublish passes on the reply to a batch of so many messages.
func reportPublish(receipt queue.Receipt, count uint64, reply []byte, err error) {
	refused, next := field.Reader{Rest: reply}, uint64(0)
	for refused.More() {
		if position := refused.Number(); position >= next && position < count {
			receipt.Refused(int(position))
			next = position + 1
		}
	}
	receipt.Synced(cmp.Or(nodeDownIfUnreachable(err), refused.Err()))
}

// Status implements broker.QueueHandle.
func (q *Queue) Status() (queue.Status, error) { return call(q, statusCall, mesh.None{}) }

// Purge implements broker.QueueHandle.
func (q *Queue) Purge() (int, error) { return call(q, purgeCall, mesh.None{}) }

// Delete implements broker.QueueHandle.
func (q *Queue) Delete(ifUnused, ifEmpty bool) (int, error) {
	return call(q, deleteCall, deleteRequest{ifUnused, ifEmpty})
}

// Inspect implements broker.QueueHandle.
func (q *Queue) Inspect(inspection broker.Inspection) (broker.Findings, error) {
	return call(q, inspectCall, inspection)
}

// Commit implements broker.QueueHandle. It follows the settlements on their stream.
func (q *Queue) Commit([]queue.Held) error {
	_, err := call(q, commitCall, mesh.None{})
	return err
}

// Get implements broker.QueueHandle.
func (q *Queue) Get(noAck bool, deliver func(*queue.Delivery, int)) (bool, error) {
	client := q.client()
	reply, err := client.Call(context.Background(), getCall, func(dst []byte) []byte {
		return field.AppendNumbers(q.target.appendTo(dst), field.Flag(noAck))
	})
	if err != nil || len(reply) == 0 {
		return false, err
	}
	r := field.Reader{Rest: reply}
	left := int(r.Number())
	delivery, large := readDelivery(&r)
	if r.Err() != nil {
		return false, r.Err()
	}
	if large != nil {
		if err = client.receive(&delivery, large); err != nil {
			client.release(&delivery)
			return false, err
		}
		defer delivery.Large.Release()
	}
	deliver(&delivery, left)
	return true, nil
}

// Consume implements broker.QueueHandle.
func (q *Queue) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	client := q.client()
	if client == nil {
		return nil, broker.ErrNodeDown
	}
	c := &consumer{client: client, id: client.lastConsumer.Add(1), sink: sink, readsStream: options.Stream != nil}
	c.shared, _ = sink.(queue.SharedSink)
	request := forQueue[consumeRequest]{q.target, consumeRequest{c.id, options}}
	if _, err := consumeCall.Call(context.Background(), client, request); err != nil {
		return nil, err
	}
	if !client.add(c) {
		return nil, broker.ErrNodeDown
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.consumers == nil {
		q.consumers = map[*queue.Consumer]*consumer{}
	}
	token := new(queue.Consumer)
	q.consumers[token] = c
	return token, nil
}

func (q *Queue) consumer(token *queue.Consumer) *consumer {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.consumers[token]
}

// Start implements broker.QueueHandle.
func (q *Queue) Start(token *queue.Consumer, prefetch int) {
	if c := q.consumer(token); c != nil {
		c.start(prefetch)
	}
}

// Unsubscribe implements broker.QueueHandle. It returns after the consumer's last delivery, as the reply comes behind that.
func (q *Queue) Unsubscribe(token *queue.Consumer) {
	c := q.consumer(token)
	if c == nil {
		return
	}
	_, _ = unsubscribeCall.Call(context.Background(), c.client, c.id) // A link that fails ends it too.
	c.inbound.await()
	c.setWanted(false)
	c.client.remove(c.id)
	q.mu.Lock()
	delete(q.consumers, token)
	q.mu.Unlock()
	c.giveBack(math.MaxInt)
}

// Settle implements broker.QueueHandle. It waits for all but an ack, so that a client
// which has requeued a message finds it there through any node.
func (q *Queue) Settle(_ *queue.Consumer, held []queue.Held, outcome queue.Outcome) {
	client := q.client()
	if client == nil {
		return
	}
	if outcome == queue.Ack {
		client.stream.Send(settleCall, func(dst []byte) []byte { return appendSettlement(dst, held, outcome) })
		return
	}
	request := mesh.Raw(appendSettlement(nil, held, outcome))
	_, _ = client.Call(context.Background(), settleCall, request) // A link that fails requeues them.
}

// Annotate implements broker.QueueHandle.
func (q *Queue) Annotate(held queue.Held, annotations []byte) {
	if client := q.client(); client != nil {
		client.stream.Send(annotateCall, func(dst []byte) []byte {
			return field.AppendBytes(field.AppendNumbers(dst, uint64(held.ID)), annotations)
		})
	}
}

func appendSettlement(dst []byte, held []queue.Held, outcome queue.Outcome) []byte {
	dst = field.AppendNumbers(dst, uint64(outcome))
	for len(held) > 0 {
		count := 1
		for count < len(held) && held[count].ID == held[count-1].ID+1 {
			count++
		}
		dst = field.AppendNumbers(dst, uint64(held[0].ID), uint64(count))
		held = held[count:]
	}
	return dst
}

// Wake implements broker.QueueHandle.
func (q *Queue) Wake() {
	q.mu.Lock()
	consumers := slices.Collect(maps.Values(q.consumers))
	q.mu.Unlock()
	for _, c := range consumers {
		c.wake()
	}
}
