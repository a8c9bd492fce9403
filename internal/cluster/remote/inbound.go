package remote

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/queue"
)

// inbound has the deliveries that wait for a large body to be pulled, their own or an earlier one's.
// The consumer's window bounds them. The zero value is empty.
type inbound struct {
	// busy says that a goroutine is passing them on, so a later delivery must not overtake.
	busy atomic.Bool

	mu      sync.Mutex
	waiting []inboundDelivery
	// idle closes when the last such goroutine has ended.
	idle chan struct{}
}

type inboundDelivery struct {
	queue.Delivery
	// large is nil if the delivery is whole.
	large *bodytransfer.Address
}

func (in *inbound) isBusy() bool { return in.busy.Load() }

// add takes a copy of a delivery. Only the stream's reader calls it.
func (in *inbound) add(to *consumer, d *queue.Delivery, large *bodytransfer.Address) {
	kept := inboundDelivery{*d, large}
	kept.Message = d.Clone()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiting = append(in.waiting, kept)
	if !in.busy.Swap(true) {
		in.idle = make(chan struct{})
		go in.drain(to)
	}
}

func (in *inbound) drain(to *consumer) {
	for next, found := in.take(); found; next, found = in.take() {
		if next.large != nil && to.client.receive(&next.Delivery, next.large) != nil {
			to.skip(&next.Delivery, deliveryCost(&next.Delivery)+next.large.Size)
			continue
		}
		to.deliver([]queue.Delivery{next.Delivery})
		next.Large.Release()
	}
}

func (in *inbound) take() (next inboundDelivery, found bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.waiting) == 0 {
		in.waiting = nil
		in.busy.Store(false)
		close(in.idle)
		return next, false
	}
	next, in.waiting = in.waiting[0], in.waiting[1:]
	return next, true
}

// await returns once all that has been added has been passed on.
func (in *inbound) await() {
	in.mu.Lock()
	idle := in.idle
	in.mu.Unlock()
	if idle != nil {
		<-idle
	}
}
