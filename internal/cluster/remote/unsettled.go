package remote

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/queue"
)

// holder is who a queue has delivered to: a consumer or, with none, one basic.get.
type holder struct {
	local    broker.QueueHandle
	consumer *queue.Consumer
	noAck    bool
}

// heldMessage is a delivery that another node's client has yet to settle.
type heldMessage struct {
	holder *holder
	held   queue.Held
}

// unsettled has what one link's clients hold, by delivery tag. Each link's tags start at
// random, so one from a link that has failed, whose message was requeued then, settles nothing.
type unsettled struct {
	// mu is taken under a queue's lock.
	mu      sync.Mutex
	byTag   map[uint64]heldMessage
	nextTag uint64
}

func newUnsettled() *unsettled {
	return &unsettled{byTag: map[uint64]heldMessage{}, nextTag: 1 + rand.Uint64N(1<<62)}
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
		u.byTag[firstTag+uint64(i)] = heldMessage{h, deliveries[i].Held()}
	}
	return firstTag
}

// takeRuns reads runs of tags, and takes out their messages. A run ends at a tag that is not held.
func (u *unsettled) takeRuns(r *field.Reader) (taken []heldMessage) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for r.More() {
		first, count := r.Number(), r.Number()
		for tag := first; tag-first < count; tag++ {
			message, held := u.byTag[tag]
			if !held {
				break
			}
			taken = append(taken, message)
			delete(u.byTag, tag)
		}
	}
	return taken
}

// forget drops a holder's messages with no word to their queue.
func (u *unsettled) forget(h *holder) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.byTag, func(_ uint64, message heldMessage) bool { return message.holder == h })
}

// releaseAll gives every message back to its queue, in the order delivered.
func (u *unsettled) releaseAll() {
	u.mu.Lock()
	all := make([]heldMessage, 0, len(u.byTag))
	for _, tag := range slices.Sorted(maps.Keys(u.byTag)) {
		all = append(all, u.byTag[tag])
	}
	clear(u.byTag)
	u.mu.Unlock()
	settle(all, queue.Release)
}

// settle makes one call for each stretch of one holder's messages.
func settle(messages []heldMessage, outcome queue.Outcome) {
	held := make([]queue.Held, 0, len(messages))
	for i, message := range messages {
		held = append(held, message.held)
		if i == len(messages)-1 || messages[i+1].holder != message.holder {
			message.holder.local.Settle(message.holder.consumer, held, outcome)
			held = held[:0]
		}
	}
}
