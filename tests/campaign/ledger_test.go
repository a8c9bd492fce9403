package campaign

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// syncLag is how long after an ack a fault may still undo it, or undo a source's note that a target has
// the message. Queues sync those within about a second, and the rest allows for a busy machine.
const syncLag = 3 * time.Second

// repeatsPerFault is how often one fault may have one log repeat a message. A partition that
// leaves some links up can break a route twice before it settles.
const repeatsPerFault = 2

// The reasons for a drop that the workload asks for, as the API names them.
const (
	droppedRejected  = "rejected"
	droppedExpired   = "expired"
	droppedAtLimit   = "delivery_limit"
	droppedDuplicate = "duplicate"
)

// disturbance is a stretch of time in which a fault may repeat messages.
type disturbance struct {
	// until is zero while it lasts.
	from, until time.Time
}

// disturb notes that a fault begins.
func (h *history) disturb() *disturbance {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := &disturbance{from: time.Now()}
	h.disturbances = append(h.disturbances, d)
	return d
}

// calm ends one disturbance.
func (h *history) calm(d *disturbance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if d.until.IsZero() {
		d.until = time.Now()
	}
}

func (h *history) calmAll() {
	for _, d := range h.disturbances {
		h.calm(d)
	}
}

// mayFork notes that a majority may forget what has happened since a time, until the next calm.
func (h *history) mayFork(since time.Time) {
	d := h.disturb()
	h.mu.Lock()
	defer h.mu.Unlock()
	d.from = since.Add(-syncLag)
	h.forks = append(h.forks, d)
}

func (h *history) mayHaveForked(from, until time.Time) bool {
	return slices.ContainsFunc(h.forks, func(d *disturbance) bool { return d.overlaps(from, until) })
}

func (d *disturbance) overlaps(from, until time.Time) bool {
	return !d.from.After(until) && (d.until.IsZero() || !d.until.Before(from))
}

// faultsBetween counts the disturbances that overlap a stretch of time.
func (h *history) faultsBetween(from, until time.Time) (count int) {
	for _, d := range h.disturbances {
		if d.overlaps(from, until) {
			count++
		}
	}
	return count
}

// acksAt returns when a message was acked in any of an end's queues, earliest first.
func (p *publish) acksAt(e end) (times []time.Time) {
	for _, a := range p.acks {
		if slices.Contains(e, a.queue) {
			times = append(times, a.at)
		}
	}
	return times
}

// askedDrop returns the reason for which the workload asked that a message be dropped, if it did.
func (h *history) askedDrop(id messageID, p *publish) string {
	switch {
	case p.route != lossyRoute:
		return ""
	case p.rejected:
		return droppedRejected
	case id.isShortLived():
		return droppedExpired
	case p.returns > 0 && p.returns+h.faultsBetween(p.sentAt, p.returnedAt.Add(syncLag)) > lossyLimit:
		return droppedAtLimit // A fault may cost a worker its connection, which counts as a return.
	}
	return ""
}

// isOwed reports whether the broker has yet to bring a message to one of its ends.
// A delivery that was not acked does not count.
func (h *history) isOwed(id messageID, p *publish, e end) bool {
	return !p.confirmedAt.IsZero() && len(p.acksAt(e)) == 0 && h.askedDrop(id, p) == ""
}

// owed counts, by the names of their routes, the messages that are owed to the ends that include picks.
func (h *history) owed(include func(*route, messageID, end) bool) map[string]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[string]int{}
	for id, p := range h.publishes {
		for _, e := range p.route.ends {
			if include(p.route, id, e) && h.isOwed(id, p, e) {
				counts[p.route.name]++
			}
		}
	}
	return counts
}

func everywhere(*route, messageID, end) bool { return true }

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// balance adds up the fates of confirmed messages, each of which counts once for each of its ends.
type balance struct {
	acked int
	// forwarded counts those of the acked ones that the broker had passed on.
	forwarded int
	dropped   map[string]int
	// duplicates counts acks after the first, and mostDuplicates is the most of them for one message and end.
	duplicates, mostDuplicates int
}

func (b balance) String() string {
	return fmt.Sprintf("ledger: %d acked, %d of them forwarded; dropped as asked: %v; %d duplicates, at most %d of one message",
		b.acked, b.forwarded, b.dropped, b.duplicates, b.mostDuplicates)
}

func (b *balance) add(other balance) {
	b.acked += other.acked
	b.forwarded += other.forwarded
	b.duplicates += other.duplicates
	b.mostDuplicates = max(b.mostDuplicates, other.mostDuplicates)
	for reason, count := range other.dropped {
		b.dropped[reason] += count
	}
}

// checkLedger finds the fate of each message, in a history in which every queue has been drained.
func (h *history) checkLedger(found findings) balance {
	b := balance{dropped: map[string]int{}}
	for id, p := range h.publishes {
		for _, e := range p.route.ends {
			acks := p.acksAt(e)
			if len(acks) > 1 {
				h.checkDuplicates(found, id, e, acks)
				b.duplicates += len(acks) - 1
				b.mostDuplicates = max(b.mostDuplicates, len(acks)-1)
			}
			switch {
			case p.confirmedAt.IsZero():
			case h.isOwed(id, p, e):
				found.add(lost, "confirmed at %s: %v by %s to %v through %s", stamp(p.confirmedAt), id, p.route.name, e, p.node)
			case len(acks) == 0:
				b.dropped[h.askedDrop(id, p)]++
			default:
				b.acked++
				b.forwarded += min(p.route.hops, 1)
			}
		}
	}
	// The earliest say most.
	slices.Sort(found[lost])
	slices.Sort(found[duplicated])
	return b
}

// checkDuplicates lets each fault that met a message on its way to this end repeat it from each log on that way.
// Once its ack there has been synced it is out of their reach, however long it waits for its other ends.
func (h *history) checkDuplicates(found findings, id messageID, e end, acks []time.Time) {
	p := h.publishes[id]
	for duplicates := 1; duplicates < len(acks); duplicates++ {
		faults := h.faultsBetween(p.sentAt, acks[duplicates-1].Add(syncLag))
		if duplicates > faults*repeatsPerFault*(1+p.route.hops) {
			found.add(duplicated, "sent at %s: %v by %s to %v met %d faults, and was acked %d times from %s to %s",
				stamp(p.sentAt), id, p.route.name, e, faults, duplicates+1, stamp(acks[0]), stamp(acks[duplicates]))
			return
		}
	}
}

// checkDropCounters compares what the broker says that a queue has dropped with what was asked of it.
func checkDropCounters(found findings, queue string, counted map[string]int) {
	for _, reason := range slices.Sorted(maps.Keys(counted)) {
		if (queue == uniqueQueue || queue == streamQueue) && reason == droppedDuplicate {
			continue
		}
		if queue != lossyQueue || !slices.Contains([]string{droppedRejected, droppedExpired, droppedAtLimit}, reason) {
			found.add(unasked, "%d from %s as %s", counted[reason], queue, reason)
		}
	}
}

// checkCountersAreExact applies to a run with no faults, as a node that is killed forgets its counts.
func (h *history) checkCountersAreExact(found findings, b balance, counted map[string]int) {
	if len(h.disturbances) == 0 && !maps.Equal(counted, b.dropped) {
		found.add(miscounted, "it counted %v, and the ledger has %v", counted, b.dropped)
	}
}
