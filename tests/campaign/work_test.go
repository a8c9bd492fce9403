package campaign

import (
	"cmp"
	"slices"
	"time"
)

const (
	// orderedQueue delivers the messages of each key one at a time, and backs off from those that are returned.
	orderedQueue = "ordered"
	keyHeader    = "key"
	// uniqueQueue deduplicates by message ID. Its publishers say in attemptHeader how often they have sent a message.
	uniqueQueue   = "unique"
	attemptHeader = "attempt"
)

var (
	workQueues   = []string{orderedQueue, uniqueQueue}
	orderedRoute = straightTo(orderedQueue)
	uniqueRoute  = straightTo(uniqueQueue)
)

// key is shared among publishers.
func (id messageID) key() int {
	const keys = 7
	return id.number % keys
}

// turn is a delivery from orderedQueue, from its arrival until just before its consumer answered.
type turn struct {
	id          messageID
	to          *consumer
	from, until time.Time
	word        verdict
}

func (t turn) String() string {
	return t.id.String() + " on " + t.to.node + " from " + stamp(t.from) + " to " + stamp(t.until)
}

func (h *history) took(t turn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turns = append(h.turns, t)
}

// sawAttempt returns the attempt that a message was first delivered as.
func (h *history) sawAttempt(id messageID, attempt int64) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attempts[id] = cmp.Or(h.attempts[id], attempt)
	return h.attempts[id]
}

// checkTurns holds the deliveries from orderedQueue to their guarantees.
func (h *history) checkTurns(found findings) {
	slices.SortFunc(h.turns, func(a, b turn) int { return a.from.Compare(b.from) })
	h.checkOneAtATime(found)
	h.checkNoneComesEarly(found)
	h.checkNoneComesBack(found)
}

// checkOneAtATime excuses faults, as a new leader knows nothing of the old one's consumers.
func (h *history) checkOneAtATime(found findings) {
	latest := map[int]turn{}
	for _, t := range h.turns {
		before, known := latest[t.id.key()]
		if known && before.until.After(t.from) && h.faultsBetween(before.from.Add(-syncLag), t.from) == 0 {
			found.add(overlapping, "%v, and %v", before, t)
		}
		latest[t.id.key()] = t
	}
}

// checkNoneComesEarly holds whatever the faults: no message comes before its publisher's earlier ones of that key are acked.
func (h *history) checkNoneComesEarly(found findings) {
	ackedAt := map[messageID]time.Time{}
	for _, t := range h.turns {
		if at, known := ackedAt[t.id]; t.word == ack && (!known || t.until.Before(at)) {
			ackedAt[t.id] = t.until
		}
	}
	for _, t := range h.turns {
		earlier, exists := h.confirmedBefore(t.id)
		if at, known := ackedAt[earlier]; exists && (!known || at.After(t.from)) {
			found.add(outOfTurn, "%v came before %v was acked", t, earlier)
		}
	}
}

// confirmedBefore returns the last confirmed message that a publisher sent ahead of one, with the same key.
func (h *history) confirmedBefore(id messageID) (earlier messageID, exists bool) {
	for earlier = (messageID{id.publisher, id.number - 1}); earlier.number > 0; earlier.number-- {
		if p := h.publishes[earlier]; earlier.key() == id.key() && p != nil && !p.confirmedAt.IsZero() {
			return earlier, true
		}
	}
	return earlier, false
}

// checkNoneComesBack looks at each consumer alone, as a paused node may be late with what it sent another.
func (h *history) checkNoneComesBack(found findings) {
	type line struct {
		to             *consumer
		publisher, key int
	}
	latest := map[line]turn{}
	for _, t := range h.turns {
		l := line{t.to, t.id.publisher, t.id.key()}
		if before, known := latest[l]; known && before.id.number > t.id.number {
			found.add(outOfTurn, "%v came after %v", t, before)
		}
		latest[l] = t
	}
}
