package remote

import (
	"math"
	"math/rand/v2"
	"sync"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/unacked"
)

// holder is who a queue has delivered to: a consumer or, with none, one basic.get.
type holder struct {
	local    broker.QueueHandle
	consumer *queue.Consumer
	noAck    bool
}

// heldMessage is a delivery that another node's client has yet to settle.
type heldMessage = unacked.Delivery[*holder]

// unsettled has what one link's clients hold, by delivery tag. Each link's tags start at
// random, so one from a link that has failed, whose message was requeued then, settles nothing.
type unsettled struct {
	// mu is taken under a queue's lock.
	mu      sync.Mutex
	list    unacked.List[*holder]
	nextTag uint64
}

func newUnsettled() *unsettled {
	return &unsettled{nextTag: 1 + rand.Uint64N(1<<62)}
}

// add gives deliveries consecutive tags, and returns the first.
func (u *unsettled) add(h *holder, deliveries []queue.Delivery) (firstTag uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	firstTag = u.nextTag
	u.nextTag += uint64(len(deliveries))
	if h.noAck {
		return firstTag
	}
	for i := range deliveries {
		u.list.Add(&heldMessage{Tag: firstTag + uint64(i), Held: deliveries[i].Held(), Holder: h})
	}
	return firstTag
}

func (u *unsettled) get(tag uint64) (heldMessage, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.list.Get(tag)
}

// takeRuns reads runs of tags, and takes out their messages. A run ends at a tag that is not held.
func (u *unsettled) takeRuns(r *field.Reader) (taken []heldMessage) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for r.More() {
		first, count := r.Number(), r.Number()
		for tag := first; tag-first < count; tag++ {
			message, held := u.list.Take(tag)
			if !held {
				break
			}
			taken = append(taken, message)
		}
	}
	return taken
}

// forget drops a holder's messages with no word to their queue.
func (u *unsettled) forget(h *holder) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.list.Forget(h)
}

// releaseAll gives every message back to its queue, in the order delivered.
func (u *unsettled) releaseAll() {
	u.mu.Lock()
	all := u.list
	u.list = unacked.List[*holder]{}
	u.mu.Unlock()
	for batch := []heldMessage(nil); all.Len() > 0; batch = batch[:0] {
		all.TakeOldest(math.MaxUint64, unacked.Batch, func(message *heldMessage) { batch = append(batch, *message) })
		settle(batch, queue.Release)
	}
}

// settle makes one call for each stretch of one holder's messages.
func settle(messages []heldMessage, outcome queue.Outcome) {
	held := make([]queue.Held, 0, len(messages))
	for i, message := range messages {
		held = append(held, message.Held)
		if i == len(messages)-1 || messages[i+1].Holder != message.Holder {
			message.Holder.local.Settle(message.Holder.consumer, held, outcome)
			held = held[:0]
		}
	}
}
