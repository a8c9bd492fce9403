//go:build external && linux

package differential

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

// difference is a name from the table of differences in docs/compatibility.md.
// This file has every rule by which the brokers may differ. A check marks a
// step that would show a difference, which is then skipped. The other rules
// rewrite the one field that differs.
type difference string

const (
	everyFeature        difference = "every-feature"
	requeueInPlace      difference = "requeue-in-place"
	exactLengthLimits   difference = "exact-length-limits"
	freshDeadLetters    difference = "fresh-dead-letters"
	xDeathKeepsCounting difference = "x-death-keeps-counting"
	defaultLimitKeeps   difference = "default-delivery-limit"
	deadLetterOrder     difference = "dead-letter-order"
	consumerCount       difference = "consumer-count"
	policyAtOnce        difference = "policy-at-once"
	heldDeadLetters     difference = "held-dead-letters"
	expiryByPriority    difference = "expiry-by-priority"
	strictPriorities    difference = "strict-priorities"
	requeueBeforeLimit  difference = "requeue-before-limit"
	zeroTTLInLine       difference = "zero-ttl-in-line"
	atLeastOnceAlone    difference = "at-least-once-alone"
	refusedCommit       difference = "refused-commit"
	commitAfterDelete   difference = "commit-after-delete"
	getCount            difference = "get-count"
)

func (m *model) allows(d difference) bool { return d != m.shown }

func (f *forecast) mark(d difference) {
	if f.allows(d) {
		f.difference = d
	}
}

func TestAllowedDifferencesAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range examples {
		if !strings.Contains(string(page), "\n| `"+string(name)+"` |") {
			t.Errorf("%s is not in the table of differences in docs/compatibility.md", name)
		}
	}
}

// checkPolicy marks a policy that names a type of queue, and has a key that only the other type knows.
func (f *forecast) checkPolicy(p policy) {
	if p.hasForeignKey(p.applyTo) {
		f.mark(everyFeature)
	}
}

// checkOverflowModes marks a quorum queue with reject-publish-dlx, which RabbitMQ takes for drop-head.
func (f *forecast) checkOverflowModes() {
	for _, q := range f.after.queues {
		if q.quorum && f.after.settings(q).overflow == "reject-publish-dlx" {
			f.mark(everyFeature)
		}
	}
}

// checkLengthLimit marks messages that may be the first not to fit in a quorum queue that refuses them,
// and a commit that it refuses.
func (f *forecast) checkLengthLimit(q *queue, fl flow, count int) {
	s := f.after.settings(q)
	if !q.quorum {
		return
	}
	if s.atLeastOnce && slices.Contains(fl.path, q) {
		count *= 2 // They count as its dead letters until they have arrived.
	}
	crowded := !s.dropsHead() && s.mayExceed(q.ready+q.held+count)
	source := fl.source()
	switch {
	case fl.requeued, source != nil && !f.after.settings(source).atLeastOnce:
		q.overfilled = q.overfilled || crowded // Both brokers take these.
	case fl.committed && crowded && s.mustExceed(q.ready+q.held):
		f.mark(refusedCommit)
	case source != nil || fl.committed:
		// A channel or a queue that RabbitMQ has once refused must wait until a fifth of the room is free.
		if crowded || q.overfilled {
			f.mark(exactLengthLimits)
		}
	case crowded && !s.mustExceed(q.ready+q.held):
		f.mark(exactLengthLimits)
	}
}

// isExactlyFull reports whether Warren must refuse a message that RabbitMQ would take as its one more.
func (m *model) isExactlyFull(q *queue) bool {
	s := m.settings(q)
	return m.allows(exactLengthLimits) && q.quorum && !s.dropsHead() && q.ready+q.held == s.maxLength && !m.hasConsumer(q)
}

// checkRequeueOrder marks returns to a quorum queue that RabbitMQ may not put in their old places.
// It puts them after earlier returns and before all else, or last if there is no delivery limit.
func (f *forecast) checkRequeueOrder(q *queue, returned []*delivery) {
	if !q.quorum || len(returned) == 0 {
		return
	}
	goesLast := f.after.settings(q).deliveryLimit == unlimited
	takesATurn := goesLast && f.prioritised(q)
	if q.ready+len(returned) == 1 && !takesATurn {
		return
	}
	if goesLast || f.prioritised(q) || !inPlaceOrder(slices.Concat(q.requeued, returned)) || !oneConsumer(returned) {
		f.mark(requeueInPlace)
	}
}

// checkDeadLetterOrder marks deliveries that may die together in another order than that of their queue.
func (f *forecast) checkDeadLetterOrder(q *queue, dying []*delivery) {
	if len(dying) > 1 && f.after.settings(q).deadLetters && (!inPlaceOrder(dying) || !oneConsumer(dying)) {
		f.mark(deadLetterOrder)
	}
}

// checkDeathsByPriority marks messages of several priorities that may die together.
func (f *forecast) checkDeathsByPriority(q *queue, count int) {
	if count > 1 && f.prioritised(q) {
		f.mark(deadLetterOrder)
	}
}

// checkHeldOrder marks a chance for several held dead letters to leave.
func (f *forecast) checkHeldOrder(q *queue) {
	if q.held > 1 {
		f.mark(deadLetterOrder)
	}
}

func inPlaceOrder(deliveries []*delivery) bool {
	return slices.IsSortedFunc(deliveries, func(a, b *delivery) int { return a.place - b.place })
}

// oneConsumer reports whether RabbitMQ hands the deliveries to their queue together.
// It counts each get as a consumer, and takes consumers in an order of its own.
func oneConsumer(deliveries []*delivery) bool {
	first := deliveries[0].consumer
	return len(deliveries) == 1 || first != nil && !slices.ContainsFunc(deliveries, func(d *delivery) bool { return d.consumer != first })
}

// checkDefaultDeliveryLimit marks a message that reaches the default limit, if RabbitMQ
// may then drop it: for want of a route, at a full queue, or in a cycle now or later.
func (f *forecast) checkDefaultDeliveryLimit(q *queue, spent []*delivery) {
	s := f.after.settings(q)
	if !s.limitIsDefault {
		return
	}
	for _, d := range spent {
		keys := d.keys[:1]
		if s.deadLetterKey != "" {
			keys = []string{s.deadLetterKey}
		}
		targets := f.after.route(s.deadLetterExchange, keys)
		mayDrop := slices.ContainsFunc(targets, func(target *queue) bool {
			t := f.after.settings(target)
			return t.deadLetters || t.limited() && !t.dropsHead()
		})
		if !s.deadLetters || len(targets) == 0 || mayDrop || len(deathsIn(d.content.headers)) > 0 {
			f.mark(defaultLimitKeeps)
		} else {
			f.passedDefaultLimit = true
		}
	}
}

// checkRequeueOverLimit marks returns that overfill a classic queue, if they could go to a consumer or expire instead.
func (f *forecast) checkRequeueOverLimit(q *queue, returned []*delivery) {
	s := f.after.settings(q)
	if !q.quorum && s.dropsHead() && s.mayExceed(q.ready+len(returned)) && (q.perishable || f.hasConsumer(q)) {
		f.mark(requeueBeforeLimit)
	}
}

// checkPriorities marks messages whose arrival in a queue with priorities may leave it in another order.
func (f *forecast) checkPriorities(q *queue, count int) {
	switch {
	case !f.prioritised(q):
	case q.buried:
		f.mark(expiryByPriority)
	case q.quorum && len(q.requeued) > 0:
		f.mark(requeueInPlace)
	case q.quorum && q.ready+count > 1:
		f.mark(strictPriorities)
	}
}

// checkZeroTTL marks a message that RabbitMQ discards at once, where it would otherwise wait behind older ones.
func (f *forecast) checkZeroTTL(q *queue, fl flow) {
	s := f.after.settings(q)
	if !q.quorum && s.ttl == 0 && !s.deadLetters && q.ready > 0 && !fl.requeued {
		f.mark(zeroTTLInLine)
	}
}

// checkAtLeastOnce marks at-least-once dead letters that may not be taken at their first try, if the brokers then differ.
func (f *forecast) checkAtLeastOnce(q *queue, fl flow) {
	s := f.after.settings(q)
	if !s.asksAtLeastOnce {
		return
	}
	mayWait := slices.ContainsFunc(fl.keys, func(key string) bool { return len(f.after.route(fl.exchange, []string{key})) == 0 })
	for _, target := range f.after.route(fl.exchange, fl.keys) {
		t := f.after.settings(target)
		mayRefuse := !t.dropsHead() && t.mayExceed(target.ready+target.held+fl.count)
		mayWait = mayWait || mayRefuse || t.deadLetters
		if mayRefuse && t.overflow == "reject-publish-dlx" {
			f.mark(heldDeadLetters)
		}
	}
	if mayWait && !s.atLeastOnce {
		f.mark(atLeastOnceAlone)
	}
}

// checkPurge marks a purge of a queue that holds dead letters.
func (f *forecast) checkPurge(q *queue) {
	if q != nil && q.held > 0 {
		f.mark(heldDeadLetters)
	}
}

// checkPolicyChange marks the changes on which RabbitMQ destroys messages that nobody asked it to.
func (f *forecast) checkPolicyChange(q *queue, before, after settings) {
	if !q.quorum && before.dropsHead() && !after.dropsHead() && after.mayExceed(q.ready) {
		f.mark(policyAtOnce)
	}
	if f.passedDefaultLimit && after.deadLetters && !before.deadLetters {
		f.mark(defaultLimitKeeps)
	}
	if q.held > 0 && !after.atLeastOnce {
		f.mark(heldDeadLetters)
	}
}

// inflatesConsumerCount reports whether RabbitMQ counts a get or a cancelled consumer among a queue's consumers.
func (r *run) inflatesConsumerCount(q *queue) bool {
	beingGot := q == r.asked && !r.askedNoAck
	return r.allows(consumerCount) && q.quorum && (beingGot || slices.ContainsFunc(r.unackedFrom(q), func(d *delivery) bool {
		return d.consumer == nil || r.consumers[d.channel] != d.consumer
	}))
}

// hideExpiredCount takes from a quorum queue's answer to a get the messages that expire as they reach the head.
func hideExpiredCount(warren, rabbit *arrival) bool {
	if !warren.fromGet || !warren.queue.quorum || !warren.queue.buried || rabbit.left <= warren.left {
		return false
	}
	rabbit.left = warren.left
	return true
}

// hideEarlierDeliveries takes from RabbitMQ's first delivery of a dead letter
// the marks that it brought from another quorum queue. Sent has the headers that were published.
func hideEarlierDeliveries(rabbit *arrival, sent message.Table) bool {
	if _, died := rabbit.headers.Get("x-death"); !died || !rabbit.redelivered {
		return false
	}
	rabbit.redelivered = false
	rabbit.headers = rabbit.headers.Without("x-delivery-count")
	if count, present := sent.Get("x-delivery-count"); present {
		rabbit.headers = rabbit.headers.With("x-delivery-count", count)
	}
	return true
}

// hideEarlierDeaths takes from Warren's delivery the deaths that were in the
// headers when a client published it, if RabbitMQ has replaced them.
func hideEarlierDeaths(warren, rabbit *arrival, sent message.Table) bool {
	earlier := deathsIn(sent)
	if len(earlier) == 0 || describeDeaths(warren.headers) == describeDeaths(rabbit.headers) {
		return false
	}
	var since []message.Value
	for _, death := range deathsIn(warren.headers) {
		if old := findDeath(earlier, death); old != nil {
			count := deathCount(death) - deathCount(old)
			if count == 0 {
				continue
			}
			// The rest of Warren's entry describes the first such death, which RabbitMQ has forgotten.
			if fresh := findDeath(deathsIn(rabbit.headers), death); fresh != nil {
				death = fresh
			}
			death = death.With("count", message.Int64(count))
		}
		since = append(since, message.Nested(death))
	}
	warren.headers = warren.headers.With("x-death", message.Array(since...))
	for _, name := range []string{"x-first-death-queue", "x-first-death-reason", "x-first-death-exchange"} {
		if text(warren.headers, name) == text(sent, name) {
			warren.headers = warren.headers.With(name, message.String(text(rabbit.headers, name)))
		}
	}
	return true
}

// checkCommit marks a commit to a deleted queue, and one that may be refused while its channel holds messages.
func (f *forecast) checkCommit() {
	for q, count := range f.incoming {
		if !slices.Contains(f.queues, q) {
			f.mark(commitAfterDelete)
		}
		s := f.after.settings(q)
		if s.dropsHead() || !s.mayExceed(q.ready+q.held+count) {
			continue
		}
		held := f.unackedOn(txChannel)
		if len(withVerdict(held, undecided)) < len(held) {
			f.mark(refusedCommit)
		} else if len(held) > 0 || f.consumers[txChannel] != nil {
			f.race = commitAndClose
		}
	}
}
