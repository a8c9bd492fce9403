package campaign

import (
	"fmt"
	"slices"
	"time"
)

// breach is a kind of broken guarantee.
type breach string

const (
	lost           breach = "a confirmed message was lost"
	duplicated     breach = "a message came more often than the faults explain"
	unasked        breach = "messages were dropped for a reason that nobody asked for"
	miscounted     breach = "the broker's count of drops is wrong"
	heldUp         breach = "messages that had a way to go did not arrive"
	invented       breach = "a message was invented"
	altered        breach = "a message was altered"
	reordered      breach = "a publisher's order was broken"
	unflagged      breach = "a repeat was not flagged"
	unanswered     breach = "a publish got no ack and no nack"
	stranded       breach = "deliveries were stranded"
	misplaced      breach = "a stream's readers disagree, or met a gap"
	forgotten      breach = "an acked message is not in its queue's history"
	overlapping    breach = "a key had two messages in flight"
	outOfTurn      breach = "a key's order was broken"
	storedTwice    breach = "a deduplicating queue stored a message twice"
	diverged       breach = "replicas differ"
	split          breach = "the nodes' metadata differs"
	unlinearizable breach = "metadata was not linearizable"
	unavailable    breach = "the cluster did not serve again"
)

// findings has the instances of each breach.
type findings map[breach][]string

func (f findings) add(kind breach, format string, arguments ...any) {
	f[kind] = append(f[kind], fmt.Sprintf(format, arguments...))
}

func stamp(t time.Time) string { return t.Format("15:04:05.000") }

func (d delivery) String() string {
	return fmt.Sprintf("%v from %s on %s at %s", d.id, d.to.queue, d.to.node, stamp(d.at))
}

// checkMessages holds a history in which every queue has been drained to the guarantees.
// The forgetful queues may have failed to store that a message was delivered.
func (h *history) checkMessages(found findings, forgetful ...string) balance {
	h.checkContents(found)
	h.checkOrder(found)
	h.checkFlags(found, forgetful)
	return h.checkLedger(found)
}

func (h *history) checkContents(found findings) {
	for _, d := range h.deliveries {
		if p := h.publishes[d.id]; p == nil || !p.route.reaches(d.to.queue) {
			found.add(invented, "%v", d)
		} else if !d.intact {
			found.add(altered, "%v", d)
		}
	}
}

// checkOrder looks at each consumer's deliveries that are sure to be first ones, or at all if it is alone.
// A nacked message has no place in the order, nor has one that the broker passed on.
// In workQueues the keys take turns, or the publishers resend.
func (h *history) checkOrder(found findings) {
	type stream struct {
		to        *consumer
		publisher int
	}
	latest, seen := map[stream]delivery{}, map[delivery]bool{}
	for _, d := range h.deliveries {
		p, once := h.publishes[d.id], delivery{id: d.id, to: d.to}
		if p == nil || p.route.hops > 0 || p.confirmedAt.IsZero() || d.redelivered && !d.to.alone || seen[once] {
			continue
		}
		if slices.Contains(workQueues, d.to.queue) {
			continue
		}
		if d.redelivered && h.mayHaveForked(p.sentAt, d.at) {
			continue // It may have rejoined the queue at its end.
		}
		s := stream{d.to, d.id.publisher}
		if before, known := latest[s]; known && before.id.number > d.id.number {
			found.add(reordered, "%v came after %v", d, before)
		}
		latest[s], seen[once] = d, true
	}
}

// checkFlags allows for a first delivery that is late in reaching its client, as from a paused node.
// A message that the broker passed on twice is two messages, and the ledger's to judge.
func (h *history) checkFlags(found findings, forgetful []string) {
	earlier := map[messageID][]delivery{}
	for _, d := range h.deliveries {
		if p := h.publishes[d.id]; p != nil && p.route.hops > 0 {
			continue
		}
		at := slices.IndexFunc(earlier[d.id], func(e delivery) bool { return !e.redelivered || e.to == d.to || e.at.Before(d.to.since) })
		if at >= 0 && !d.redelivered && !slices.Contains(forgetful, d.to.queue) && !h.mayHaveForked(earlier[d.id][at].at, earlier[d.id][at].at) {
			found.add(unflagged, "%v repeats %v", d, earlier[d.id][at])
		}
		earlier[d.id] = append(earlier[d.id], d)
	}
}
