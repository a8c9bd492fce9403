package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// remoteHome is a queue on another node. It implements broker.Home.
type remoteHome struct {
	target
	// link returns nil while the node is down.
	link func() *remoteQueues

	mu sync.Mutex
	// consumers are known to the broker by tokens of the type that a local queue gives.
	consumers map[*queue.Consumer]*remoteConsumer
}

// Remote implements broker.Cluster.
func (n *Node) Remote(q *meta.Queue) broker.Home {
	return &remoteHome{target: target{log: q.Log}, link: func() *remoteQueues { return n.queuesOf(q.Node) }}
}

// queuesOf returns nil for a node that is down.
func (n *Node) queuesOf(node string) *remoteQueues {
	if p := n.peers.get(node); p != nil {
		return p.remote
	}
	return nil
}

func (h *remoteHome) Reachable() bool { return h.link() != nil }

func (h *remoteHome) arguments(numbers ...uint64) []byte {
	return field.AppendNumbers(h.appendTo(nil), numbers...)
}

func (h *remoteHome) Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt) {
	link := h.link()
	arguments := func(dst []byte) []byte {
		return batch.AppendTo(field.AppendNumbers(h.appendTo(dst), field.Flag(persistent), batch.Source, batch.Sequence))
	}
	switch count := uint64(batch.Len()); {
	case link == nil && receipt != nil:
		receipt.Synced(broker.ErrNodeDown)
	case link == nil:
	case receipt == nil:
		link.out.Send(func(dst []byte) []byte { return arguments(field.AppendNumbers(dst, msgPublish, 0)) })
	default:
		link.start(msgPublish, arguments, func(refused *field.Reader, err error) {
			for next := uint64(0); refused.More(); {
				if position := refused.Number(); position >= next && position < count {
					receipt.Refused(int(position))
					next = position + 1
				}
			}
			receipt.Synced(cmp.Or(err, refused.Err()))
		})
	}
	// A batch that may be resent is paced by its sender, which must be free to turn to another node.
	if link != nil && batch.Source == 0 {
		link.out.Await()
	}
}

func (h *remoteHome) Status() (queue.Status, error) {
	_, r, err := h.link().call(msgStatus, h.arguments())
	return queue.Status{
		Ready: int(r.Number()), Unacked: int(r.Number()), Consumers: int(r.Number()),
		ReadyBytes: int64(r.Number()), UnackedBytes: int64(r.Number()), Forwarding: int(r.Number()), Appetite: int(r.Number()),
		Retrying: int(r.Number()), ForwardingBytes: int64(r.Number()),
	}, err
}

func (h *remoteHome) Purge() (int, error) {
	_, r, err := h.link().call(msgPurge, h.arguments())
	return int(r.Number()), err
}

func (h *remoteHome) Delete(ifUnused, ifEmpty bool) (int, error) {
	_, r, err := h.link().call(msgDelete, h.arguments(field.Flag(ifUnused), field.Flag(ifEmpty)))
	return int(r.Number()), err
}

func (h *remoteHome) Get(noAck bool, deliver func(*queue.Delivery, int)) (bool, error) {
	_, r, err := h.link().call(msgGet, h.arguments(field.Flag(noAck)))
	if err != nil || !r.More() {
		return false, err
	}
	left, d := int(r.Number()), readDelivery(r)
	if r.Err() == nil {
		deliver(&d, left)
	}
	return r.Err() == nil, r.Err()
}

func (h *remoteHome) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	link := h.link()
	id, _, err := link.call(msgConsume, h.arguments(uint64(options.Priority), field.Flag(options.NoAck), field.Flag(options.Exclusive)))
	if err != nil {
		return nil, err
	}
	c, token := &remoteConsumer{link: link, id: id, sink: sink}, new(queue.Consumer)
	c.shared, _ = sink.(queue.SharedSink)
	link.mu.Lock()
	defer link.mu.Unlock()
	if link.failed {
		return nil, broker.ErrNodeDown
	}
	link.consumers[id] = c
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.consumers == nil {
		h.consumers = map[*queue.Consumer]*remoteConsumer{}
	}
	h.consumers[token] = c
	return token, nil
}

func (h *remoteHome) consumer(token *queue.Consumer) *remoteConsumer {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.consumers[token]
}

func (h *remoteHome) Start(token *queue.Consumer, prefetch int) {
	if c := h.consumer(token); c != nil {
		c.update(func() {
			c.link.tell(msgStart, c.id, uint64(prefetch), field.Flag(c.shared != nil && c.shared.Shared()))
		})
	}
}

// Unsubscribe returns after the consumer's last delivery, as the answer comes behind it.
func (h *remoteHome) Unsubscribe(token *queue.Consumer) {
	c := h.consumer(token)
	if c == nil {
		return
	}
	_, _, _ = c.link.call(msgUnsubscribe, field.AppendNumbers(nil, c.id)) // A link that fails ends it too.
	c.update(func() { c.wanted = false })
	c.link.mu.Lock()
	delete(c.link.consumers, c.id)
	c.link.mu.Unlock()
	h.mu.Lock()
	delete(h.consumers, token)
	h.mu.Unlock()
	c.giveBack(math.MaxInt)
}

// Settle waits for all but an ack, so that a client which has requeued a message finds it there through any node.
func (h *remoteHome) Settle(_ *queue.Consumer, held []queue.Held, outcome queue.Outcome) {
	link := h.link()
	if link == nil {
		return
	}
	arguments := func(dst []byte) []byte {
		dst = field.AppendNumbers(dst, uint64(outcome))
		for first, i := 0, 1; i <= len(held); i++ {
			if i == len(held) || held[i].ID != held[i-1].ID+1 {
				dst, first = field.AppendNumbers(dst, uint64(held[first].ID), uint64(i-first)), i
			}
		}
		return dst
	}
	if outcome == queue.Ack {
		link.out.Send(func(dst []byte) []byte { return arguments(field.AppendNumbers(dst, msgSettle, 0)) })
	} else {
		_, _, _ = link.call(msgSettle, arguments(nil)) // A link that fails requeues them.
	}
}

// Commit follows the settlements on their stream.
func (h *remoteHome) Commit([]queue.Held) error {
	_, _, err := h.link().call(msgCommit, h.arguments())
	return err
}

func (h *remoteHome) Wake() {
	h.mu.Lock()
	consumers := slices.Collect(maps.Values(h.consumers))
	h.mu.Unlock()
	for _, c := range consumers {
		c.update(func() {})
	}
}

// Reply implements broker.Cluster.
func (n *Node) Reply(node, vhost, name string, m *message.Message) bool {
	link := n.queuesOf(node)
	if link != nil {
		link.out.Send(func(dst []byte) []byte {
			return appendMessage(field.AppendBytes(field.AppendNumbers(dst, msgReply, 0), vhost, name), m)
		})
		link.out.Await()
	}
	return link != nil
}

// Listening implements broker.Cluster.
func (n *Node) Listening(node, vhost, name string) bool {
	_, r, err := n.queuesOf(node).call(msgListening, field.AppendBytes(nil, vhost, name))
	return err == nil && r.Flag()
}
