package cluster

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/queue"
)

// guest is another node's consumer on one of this node's queues, and implements
// queue.Sink. A basic.get has one too, with no consumer, to stand for its delivery.
type guest struct {
	host     *host
	id       uint64
	home     broker.Home
	consumer *queue.Consumer
	noAck    bool

	// window is the bytes that it may still be sent.
	window atomic.Int64
	// While shared is set, each message needs a grant, and asked says that one is on its way.
	shared, asked, cancelled atomic.Bool
	grants                   atomic.Int64
}

// loan is a message that a peer's client holds.
type loan struct {
	guest *guest
	held  queue.Held
}

func (g *guest) tell(kind uint64, numbers ...uint64) {
	g.host.out.Send(func(dst []byte) []byte { return field.AppendNumbers(field.AppendNumbers(dst, kind, g.id), numbers...) })
}

func (g *guest) Ready() bool {
	if g.window.Load() <= 0 {
		return false
	} else if !g.shared.Load() || g.grants.Load() > 0 {
		return true
	} else if g.asked.CompareAndSwap(false, true) {
		g.tell(msgWant)
	}
	return false
}

func (g *guest) Take() bool {
	for g.shared.Load() {
		if grants := g.grants.Load(); grants == 0 {
			return false
		} else if g.grants.CompareAndSwap(grants, grants-1) {
			break
		}
	}
	return true
}

func (g *guest) Deliver(deliveries []queue.Delivery) {
	h := g.host
	h.mu.Lock()
	defer h.mu.Unlock()
	h.out.Send(func(dst []byte) []byte {
		dst = field.AppendNumbers(dst, msgDeliver, g.id)
		var cost int64
		for i := range deliveries {
			d := &deliveries[i]
			dst, cost = appendDelivery(dst, h.lend(g, d), d), cost+deliveryCost(d)
		}
		g.window.Add(-cost)
		return dst
	})
}

func (g *guest) Cancelled() {
	g.cancelled.Store(true)
	g.tell(msgCancelled)
}

// lend gives a delivery its ticket. The caller holds the lock.
func (h *host) lend(g *guest, d *queue.Delivery) uint64 {
	if h.nextTicket++; !g.noAck {
		h.lent[h.nextTicket] = loan{g, d.Held()}
	}
	return h.nextTicket
}

func (h *host) guest(id uint64) *guest {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.consumers[id]
}

func (h *host) consume(id uint64, home broker.Home, options queue.ConsumerOptions) (err error) {
	if h.guest(id) != nil {
		return fmt.Errorf("consumer %d exists already", id)
	}
	g := &guest{host: h, id: id, home: home, noAck: options.NoAck}
	g.window.Store(consumerWindowBytes)
	if g.consumer, err = home.Consume(options, g); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.consumers[id] = g
	return nil
}

// steer takes a consumer's prefetch or its room.
func (h *host) steer(kind, id uint64, m *field.Reader) {
	g, amount := h.guest(id), int64(m.Number()&(1<<40-1))
	switch {
	case g == nil:
	case kind == msgStart && g.cancelled.Load():
		g.tell(msgCancelled) // The first notice may have come before the peer knew the consumer.
	case kind == msgStart:
		g.shared.Store(m.Flag())
		g.home.Start(g.consumer, int(amount))
	case kind == msgCredit:
		g.window.Add(amount)
		g.home.Wake()
	default:
		// What the queue does not use at once goes back, for the channel's other consumers.
		g.grants.Add(amount)
		g.asked.Store(false)
		g.home.Wake()
		if unused := g.grants.Swap(0); unused > 0 {
			g.tell(msgUnused, uint64(unused))
			g.home.Wake() // It asks again if it was only waiting for a page.
		}
	}
}

func (h *host) unsubscribe(g *guest) {
	if g != nil {
		g.home.Unsubscribe(g.consumer)
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(h.consumers, g.id); g.cancelled.Load() {
			maps.DeleteFunc(h.lent, func(_ uint64, l loan) bool { return l.guest == g }) // Its queue has ended here.
		}
	}
}

// settle passes verdicts on. It ignores a ticket that this link did not issue.
func (h *host) settle(m *field.Reader) {
	outcome := queue.Outcome(min(m.Number(), uint64(queue.Release)))
	var loans []loan
	h.mu.Lock()
	for m.More() {
		first, count := m.Number(), m.Number()
		for ticket := first; ticket-first < count && ticket <= h.nextTicket && len(h.lent) > 0; ticket++ {
			l, known := h.lent[ticket]
			if !known {
				break
			}
			loans = append(loans, l)
			delete(h.lent, ticket)
		}
	}
	h.mu.Unlock()
	repay(loans, outcome)
}

// repay settles each stretch of one consumer's loans with one call.
func repay(loans []loan, outcome queue.Outcome) {
	held := make([]queue.Held, 0, len(loans))
	for i, l := range loans {
		if held = append(held, l.held); i == len(loans)-1 || loans[i+1].guest != l.guest {
			l.guest.home.Settle(l.guest.consumer, held, outcome)
			held = held[:0]
		}
	}
}

// dismiss cancels the consumers of a peer that has gone, and requeues what they held.
func (h *host) dismiss() {
	h.mu.Lock()
	guests := slices.Collect(maps.Values(h.consumers))
	h.mu.Unlock()
	// Cancelling an auto-delete queue's consumer may wait for the cluster, and the requeue should not.
	for _, g := range guests {
		g.window.Store(-1 << 62)
	}
	h.requeueLent()
	for _, g := range guests {
		h.unsubscribe(g)
	}
	h.requeueLent()
}

func (h *host) requeueLent() {
	h.mu.Lock()
	loans := make([]loan, 0, len(h.lent))
	for _, ticket := range slices.Sorted(maps.Keys(h.lent)) {
		loans = append(loans, h.lent[ticket])
	}
	clear(h.lent)
	h.mu.Unlock()
	repay(loans, queue.Release)
}
