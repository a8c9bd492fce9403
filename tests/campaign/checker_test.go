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
	invented       breach = "a message was invented"
	altered        breach = "a message was altered"
	reordered      breach = "a publisher's order was broken"
	unflagged      breach = "a repeat was not flagged"
	unanswered     breach = "a publish got no ack and no nack"
	stranded       breach = "deliveries were stranded"
	diverged       breach = "replicas differ"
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
func (h *history) checkMessages(found findings, forgetful ...string) {
	h.checkContents(found)
	h.checkOrder(found)
	h.checkFlags(found, forgetful)
	for id, p := range h.publishes {
		// A delivery that was not acked does not count: the broker still owes the message.
		if p.isOwed() {
			found.add(lost, "confirmed at %s: %v to %s through %s", stamp(p.confirmedAt), id, p.queue, p.node)
		}
	}
	slices.Sort(found[lost]) // The earliest says most.
}

func (h *history) checkContents(found findings) {
	for _, d := range h.deliveries {
		if p := h.publishes[d.id]; p == nil || p.queue != d.to.queue {
			found.add(invented, "%v", d)
		} else if !d.intact {
			found.add(altered, "%v", d)
		}
	}
}

// checkOrder looks at each consumer's deliveries that are sure to be first ones, or at all if it is alone.
// A nacked message has no place in the order.
func (h *history) checkOrder(found findings) {
	type stream struct {
		to        *consumer
		publisher int
	}
	latest, seen := map[stream]delivery{}, map[delivery]bool{}
	for _, d := range h.deliveries {
		p, once := h.publishes[d.id], delivery{id: d.id, to: d.to}
		if p == nil || p.confirmedAt.IsZero() || d.redelivered && !d.to.alone || seen[once] {
			continue
		}
		s := stream{d.to, d.id.publisher}
		if before, known := latest[s]; known && before.id.number > d.id.number {
			found.add(reordered, "%v came after %v", d, before)
		}
		latest[s], seen[once] = d, true
	}
}

// checkFlags allows for a first delivery that is late in reaching its client, as from a paused node.
func (h *history) checkFlags(found findings, forgetful []string) {
	earlier := map[messageID][]delivery{}
	for _, d := range h.deliveries {
		at := slices.IndexFunc(earlier[d.id], func(e delivery) bool { return !e.redelivered || e.to == d.to || e.at.Before(d.to.since) })
		if at >= 0 && !d.redelivered && !slices.Contains(forgetful, d.to.queue) {
			found.add(unflagged, "%v repeats %v", d, earlier[d.id][at])
		}
		earlier[d.id] = append(earlier[d.id], d)
	}
}
