//go:build external && linux

package differential

import (
	"slices"
)

// race names a situation that has no one right outcome, as it depends on timing in RabbitMQ as in Warren.
type race string

const (
	twoPaths       race = "messages reach one queue by two paths"
	burstAndExpiry race = "several messages enter a queue that may both expire and overflow"
	burstAndOrder  race = "several messages enter a queue with priorities while others leave"
	burstAndCycle  race = "several messages go round a cycle of length limits"
	burstAndRoom   race = "messages enter a queue while a consumer makes room in it"
	returnsInParts race = "a consumer takes returned messages while others are being returned"
	commitAndClose race = "a refused commit returns messages while its publishes arrive"
	// RabbitMQ closes the connection with 541 if the channel still has its state for the queue that was deleted.
	retypedQueue race = "a channel gets from a classic queue whose name it has used for a quorum queue"
)

// flow is some messages on their way to the same queues.
type flow struct {
	// count is an upper bound.
	count    int
	exchange string
	keys     []string
	// perishable says that they may have a short expiration of their own.
	perishable bool
	// These say how they come from a client, if not by a confirmed publish.
	committed, requeued bool
	// path has the queues that they died in, or that pushed them out, during this step.
	path []*queue
	// entered has those of the path that messages entered. The first may just have lost some.
	entered []*queue
}

// source returns the queue that they come from, or nil for a client.
func (fl flow) source() *queue {
	if len(fl.path) == 0 {
		return nil
	}
	return fl.path[len(fl.path)-1]
}

// forecast is the most that a step may set off.
type forecast struct {
	*model
	// after is the topology as the step leaves it.
	after topology

	// A step that may show a difference or a race is skipped.
	difference difference
	race       race

	// touched has the queues that may have work to do.
	touched []*queue
	// hops bounds how many queues a chain of effects passes through.
	hops int
	// expires and deadLetters say that messages may do so.
	expires, deadLetters bool
	// retries says that a held dead letter may now be taken, when its queue next tries it.
	retries bool

	// sources has where each queue gets messages from, and backSources where it gets them back from in a cycle.
	sources, backSources map[*queue]*queue
	incoming             map[*queue]int
}

func (m *model) forecast() *forecast { return m.forecastUnder(m.topology) }

func (m *model) forecastUnder(t topology) *forecast {
	return &forecast{model: m, after: t, sources: map[*queue]*queue{}, backSources: map[*queue]*queue{}, incoming: map[*queue]int{}}
}

func (f *forecast) touch(q *queue, hops int) {
	if !slices.Contains(f.touched, q) {
		f.touched = append(f.touched, q)
	}
	f.hops = max(f.hops, hops)
}

// send follows messages through their exchange.
func (f *forecast) send(fl flow) {
	for _, q := range f.after.route(fl.exchange, fl.keys) {
		f.arrive(q, fl)
	}
}

// arrive follows messages into a queue.
func (f *forecast) arrive(q *queue, fl flow) {
	s := f.after.settings(q)
	f.touch(q, len(fl.path)+1)
	for _, key := range fl.keys {
		if !slices.Contains(q.keys, key) {
			q.keys = append(q.keys, key)
		}
	}
	if slices.Contains(fl.entered, q) {
		f.goRound(q, fl)
		return
	}
	if source, reached := f.sources[q]; reached && source != fl.source() {
		f.race = twoPaths
	}
	f.sources[q] = fl.source()
	f.incoming[q] += fl.count

	count := f.incoming[q]
	perishes := fl.perishable || s.ttl <= shortTTL
	crowded := s.mayExceed(q.ready + q.held + count)
	f.checkLengthLimit(q, fl, count)
	if count > 1 && crowded && (perishes || q.buried) {
		f.race = burstAndExpiry
	}
	if count > 1 && f.prioritised(q) && (crowded || f.hasConsumer(q)) {
		f.race = burstAndOrder
	}

	leaving := 0
	if perishes {
		f.expires, q.perishable = true, true
		q.buried = q.buried || q.ready > 0 || count > 1
		leaving = fl.count
	}
	f.checkPriorities(q, count)
	f.checkZeroTTL(q, fl)
	if crowded && s.overflow != "reject-publish" {
		leaving = fl.count
		if s.maxBytes != unlimited {
			leaving *= largeBody / smallBody
		}
		if q.buried {
			f.expires = true
			leaving += q.ready
		}
	}
	fl.entered = append(slices.Clone(fl.entered), q)
	f.pushOut(q, min(leaving, q.ready+count), fl)
}

// goRound handles messages that come back to a queue whose arrivals have been followed.
func (f *forecast) goRound(q *queue, fl flow) {
	// A message that comes back is dropped, unless another has taken its place on the way.
	replaces := func(other *queue) bool { return other.buried || f.after.settings(other).limited() }
	if fl.source() == q || !slices.ContainsFunc(fl.entered, replaces) {
		return
	}
	if source, reached := f.backSources[q]; reached && source != fl.source() {
		f.race = twoPaths
	}
	f.backSources[q] = fl.source()
	// Each lap may push out another message, until the queues have only those that have been round.
	laps := 1
	for _, other := range filter(fl.entered, replaces) {
		laps += other.ready
	}
	f.hops = max(f.hops, len(fl.path)*(laps+1))
	f.checkLengthLimit(q, fl, fl.count)
	f.checkPriorities(q, laps)
	if fl.count > 1 {
		f.race = burstAndCycle
	}
}

// depart follows messages that die in a queue, though none has entered it.
func (f *forecast) depart(q *queue, count int) { f.pushOut(q, count, flow{}) }

// pushOut follows messages that die in a queue because of a flow into it.
func (f *forecast) pushOut(q *queue, count int, cause flow) {
	s := f.after.settings(q)
	f.touch(q, len(cause.path)+1)
	if count <= 0 || !s.deadLetters {
		return
	}
	f.deadLetters = true
	fl := flow{count: count, exchange: s.deadLetterExchange, keys: slices.Clone(q.keys), path: append(slices.Clone(cause.path), q), entered: cause.entered}
	if s.deadLetterKey != "" {
		fl.keys = []string{s.deadLetterKey}
	}
	f.checkDeathsByPriority(q, count)
	f.checkAtLeastOnce(q, fl)
	f.send(fl)
}

// advance follows a queue whose head may be taken, which uncovers the messages behind it.
func (f *forecast) advance(q *queue) {
	f.touch(q, 1)
	if q.buried {
		f.expires = true
		f.depart(q, q.ready-1)
	}
	if s := f.after.settings(q); s.limited() && !s.dropsHead() {
		f.retryHeld()
	}
}

// retryHeld follows the dead letters that wait for a target.
func (f *forecast) retryHeld() {
	for _, q := range f.after.queues {
		if q.held > 0 && !f.retries {
			f.checkHeldOrder(q)
			f.depart(q, q.held)
		}
	}
	f.retries = slices.ContainsFunc(f.after.queues, func(q *queue) bool { return q.held > 0 })
}

// settle follows deliveries that are acked, requeued or rejected at once.
func (f *forecast) settle(deliveries []*delivery, v verdict) {
	for _, q := range f.after.queues {
		from := filter(deliveries, func(d *delivery) bool { return d.queue == q })
		if len(from) == 0 {
			continue
		}
		f.touch(q, 1)
		if f.hasConsumer(q) {
			if f.incoming[q] > 0 {
				f.race = burstAndRoom
			}
			f.advance(q)
		}
		switch v {
		case reject:
			f.checkDeadLetterOrder(q, from)
			f.depart(q, len(from))
		case requeue:
			f.requeue(q, from)
		}
	}
}

func (f *forecast) requeue(q *queue, deliveries []*delivery) {
	s := f.after.settings(q)
	if f.incoming[q] > 0 {
		f.race = twoPaths
	}
	if !oneConsumer(deliveries) && f.hasConsumer(q) {
		f.race = returnsInParts
	}
	spent := filter(deliveries, func(d *delivery) bool { return d.returns >= s.deliveryLimit })
	kept := filter(deliveries, func(d *delivery) bool { return d.returns < s.deliveryLimit })
	f.checkDefaultDeliveryLimit(q, spent)
	f.checkRequeueOrder(q, kept)
	f.checkRequeueOverLimit(q, kept)
	if q.perishable || s.mayExceed(q.ready+len(kept)) {
		f.checkDeadLetterOrder(q, deliveries)
	} else {
		f.checkDeadLetterOrder(q, spent)
	}
	f.depart(q, len(spent))
	if len(kept) > 0 {
		f.arrive(q, flow{count: len(kept), perishable: q.perishable, requeued: true})
	}
}

// reconfigure follows a change of policies.
func (f *forecast) reconfigure() {
	f.checkOverflowModes()
	for _, q := range f.after.queues {
		before, after := f.settings(q), f.after.settings(q)
		if before == after {
			continue
		}
		f.touch(q, 1)
		f.checkPolicyChange(q, before, after)
		if after.dropsHead() && after.mayExceed(q.ready) {
			f.expires = f.expires || q.buried
			f.depart(q, q.ready)
		}
	}
	for q := range f.incoming {
		// Each queue learns of the change in its own time.
		if f.settings(q) != f.after.settings(q) {
			f.race = twoPaths
		}
	}
	f.retryHeld()
}
