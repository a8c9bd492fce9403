package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// host is the queues' end of a queue stream: it acts for one peer's clients.
// Publishes and settlements run in the order sent. A call that may wait runs
// beside them, but never before what was sent ahead of it.
type host struct {
	node   *Node
	broker *broker.Broker
	out    *mesh.Outbox
	batch  segment.Batch
	calls  sync.WaitGroup

	// mu is taken under a queue's lock.
	mu         sync.Mutex
	consumers  map[uint64]*guest
	lent       map[uint64]loan
	nextTicket uint64
}

// serveQueues runs until the link fails, and then gives back what the peer held.
func (n *Node) serveQueues(link *mesh.Link) error {
	select {
	case <-n.serving:
	case <-link.Done():
		return errUnreachable
	}
	stream := link.Accepted[queueStream]
	h := &host{
		node: n, broker: n.broker.Load(), out: mesh.NewOutbox(stream),
		consumers: map[uint64]*guest{}, lent: map[uint64]loan{}, nextTicket: rand.Uint64N(1 << 62),
	}
	err := mesh.ReadMessages(stream, h.handle)
	link.Close()
	h.calls.Wait()
	h.dismiss()
	return err
}

func (h *host) answer(call uint64, err error, numbers ...uint64) {
	if call != 0 {
		h.out.Send(func(dst []byte) []byte { return field.AppendNumbers(appendResult(dst, call, err), numbers...) })
	}
}

func (h *host) handle(message []byte) error {
	m := &field.Reader{Rest: message}
	switch kind, id := m.Number(), m.Number(); kind {
	case msgPublish:
		return h.publish(id, m)
	case msgInspect:
		return h.inspect(id, m)
	case msgSettle:
		h.settle(m)
		h.answer(id, nil)
	case msgStart, msgCredit, msgGrant:
		h.steer(kind, id, m)
	case msgStatus, msgPurge, msgGet, msgDelete, msgConsume, msgCommit:
		log, arguments := readTarget(m), [3]uint64{}
		for i := 0; i < len(arguments) && m.More(); i++ {
			arguments[i] = m.Number()
		}
		h.calls.Go(func() { h.run(kind, id, log, arguments) })
	case msgUnsubscribe:
		g := h.guest(m.Number())
		h.calls.Go(func() {
			h.unsubscribe(g)
			h.answer(id, nil)
		})
	case msgListening:
		vhost, name := m.Text(), m.Text()
		h.calls.Go(func() { h.answer(id, nil, field.Flag(h.broker.Listening(vhost, name))) })
	case msgReply:
		if vhost, name, reply := m.Text(), m.Text(), readMessage(m); m.Err() == nil {
			h.broker.Reply(vhost, name, &reply)
		}
	default:
		return fmt.Errorf("unexpected message %d", kind)
	}
	return m.Err()
}

var errUnknownQueue = errors.New("the queue's node does not have it")

// hostedReceipt answers a forwarded publish, from the queue's own sync.
type hostedReceipt struct {
	host    *host
	call    uint64
	refused []uint64
}

func (r *hostedReceipt) Refused(position int) { r.refused = append(r.refused, uint64(position)) }

func (r *hostedReceipt) Synced(err error) { r.host.answer(r.call, err, r.refused...) }

func (h *host) publish(call uint64, m *field.Reader) error {
	log, persistent, source, sequence := readTarget(m), m.Flag(), m.Number(), m.Number()
	home, refusal := h.lookUp(log)
	if err := errors.Join(m.Err(), h.batch.Decode(m.Rest)); err != nil {
		return fmt.Errorf("a forwarded batch: %w", err)
	}
	defer h.batch.Reset()
	h.batch.Source, h.batch.Sequence = source, sequence
	switch {
	case refusal != nil:
		h.answer(call, refusal)
	case home == nil && call != 0:
		h.calls.Go(func() { h.answerUnknown(call, log) })
	case home == nil:
	case call == 0:
		home.Publish(&h.batch, persistent, nil)
	default:
		home.Publish(&h.batch, persistent, &hostedReceipt{host: h, call: call})
	}
	return nil
}

// answerUnknown tells a publish to a queue that has just been deleted from one that came before its declaration.
func (h *host) answerUnknown(call uint64, log target) {
	if _, err := h.find(log); errors.Is(err, queue.ErrDeleted) {
		h.answer(call, err)
	} else {
		h.answer(call, errUnknownQueue)
	}
}

// lookUp refuses a call for another leader epoch, which could overtake one that this node has refused already.
func (h *host) lookUp(t target) (broker.Home, error) {
	home, leaderEpoch := h.broker.Home(t.log)
	if t.leaderEpoch == 0 || t.leaderEpoch == leaderEpoch {
		return home, nil
	} else if h.node.roaming.get(t.log) == nil {
		return nil, queue.ErrDeleted // It was served from here, and is no longer declared.
	}
	return nil, queue.ErrMoved
}

// find tells a queue that is gone from one whose declaration has yet to arrive here.
func (h *host) find(log target) (broker.Home, error) {
	if home, err := h.lookUp(log); home != nil || err != nil {
		return home, err
	} else if err := h.node.barrier(); err != nil {
		return nil, broker.ErrNodeDown
	} else if home, _ = h.lookUp(log); home != nil {
		return home, nil
	}
	return nil, queue.ErrDeleted
}

func (h *host) run(kind, call uint64, log target, arguments [3]uint64) {
	home, err := h.find(log)
	var count int
	switch {
	case err != nil:
	case kind == msgStatus:
		s, err := home.Status()
		h.answer(call, err, uint64(s.Ready), uint64(s.Unacked), uint64(s.Consumers), uint64(s.ReadyBytes), uint64(s.UnackedBytes), uint64(s.Forwarding), uint64(s.Appetite),
			uint64(s.Retrying), uint64(s.ForwardingBytes))
		return
	case kind == msgGet:
		h.get(call, home, arguments[0] != 0)
		return
	case kind == msgCommit:
		err = home.Commit(nil)
	case kind == msgPurge:
		count, err = home.Purge()
	case kind == msgDelete:
		count, err = home.Delete(arguments[0] != 0, arguments[1] != 0)
	default:
		err = h.consume(call, home, queue.ConsumerOptions{Priority: int64(arguments[0]), NoAck: arguments[1] != 0, Exclusive: arguments[2] != 0})
	}
	h.answer(call, err, uint64(count))
}

func (h *host) get(call uint64, home broker.Home, noAck bool) {
	found, err := home.Get(noAck, func(d *queue.Delivery, left int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		ticket := h.lend(&guest{home: home, noAck: noAck}, d)
		h.out.Send(func(dst []byte) []byte {
			return appendDelivery(field.AppendNumbers(appendResult(dst, call, nil), uint64(left)), ticket, d)
		})
	})
	if !found {
		h.answer(call, err)
	}
}
