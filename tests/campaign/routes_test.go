package campaign

import (
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The queues and exchanges through which the broker passes messages on.
const (
	// waitQueue expires each message into workQueue, whose consumer rejects it into deadExchange.
	waitQueue = "wait"
	workQueue = "work"
	// laterExchange delays each message, and then gives it to deadExchange.
	laterExchange = "later"
	// deadExchange routes everyKey to three targets, and has no binding for strayKey until the run ends.
	deadExchange = "dead"
	everyKey     = "every"
	strayKey     = "stray"
	// Of those targets, roomyQueue takes all, fullQueue has little room, and farQueue has one copy, on the first node.
	roomyQueue = "roomy"
	fullQueue  = "full"
	farQueue   = "far"

	// A shovel moves outboundQueue's messages to inboundQueue, which has little room.
	outboundQueue = "outbound"
	inboundQueue  = "inbound"
	// governedQueue's limits and dead-letter route come from a policy that keeps changing.
	governedQueue = "governed"
	// poisonedQueue has the default delivery limit, and nowhere to dead-letter.
	poisonedQueue = "poisoned"
	// lossyQueue is the only one that is asked to drop messages.
	lossyQueue = "lossy"
	// lossyLimit is its delivery limit.
	lossyLimit = 5
	// streamQueue is a stream. It comes with the forwarding routes, as do workQueues and quorumQueue's history.
	streamQueue = "stream"
)

// route is one way for a message to enter the broker, and all that must come of it.
type route struct {
	name          string
	exchange, key string
	mandatory     bool
	// via has the queues that deliver it without being its end.
	via []string
	// ends must each have it acked.
	ends []end
	// hops is how often the broker passes it from one log to another.
	hops int
}

// end is a set of queues, of which one is to deliver a message.
type end []string

func straightTo(queue string) *route {
	return &route{name: queue, key: queue, ends: []end{{queue}}}
}

var (
	everyTarget = []end{{roomyQueue}, {fullQueue}, {farQueue}}
	lossyRoute  = straightTo(lossyQueue)
	// delayedRoute has a hop, as a message that is due is copied within its queue.
	delayedRoute = &route{name: "a queue's own delay", key: roomyQueue, ends: []end{{roomyQueue}}, hops: 1}

	forwardingRoutes = []*route{
		{name: "a chain of dead letters", exchange: waitQueue, key: everyKey, via: []string{workQueue}, ends: everyTarget, hops: 2},
		{name: "a chain with no route yet", exchange: waitQueue, key: strayKey, via: []string{workQueue}, ends: []end{{roomyQueue}}, hops: 2},
		{name: "a delay", exchange: laterExchange, key: everyKey, ends: everyTarget, hops: 1},
		{name: "a delay with no route yet", exchange: laterExchange, key: strayKey, mandatory: true, ends: []end{{roomyQueue}}, hops: 1},
		{name: "a shovel", key: outboundQueue, ends: []end{{inboundQueue}}, hops: 1},
		{name: governedQueue, key: governedQueue, ends: []end{{governedQueue, roomyQueue, farQueue}}, hops: 1},
		straightTo(poisonedQueue),
		lossyRoute,
		delayedRoute,
	}
)

func (r *route) reaches(queue string) bool {
	return slices.Contains(r.via, queue) || slices.ContainsFunc(r.ends, func(e end) bool { return slices.Contains(e, queue) })
}

// message adds to a message's content what the route needs.
func (r *route) message(id messageID) amqp.Publishing {
	const delayStepMillis, delaySteps = 70, 13
	message := id.content()
	delay := 1 + id.number%delaySteps*delayStepMillis
	if r.exchange == laterExchange {
		message.Headers["x-delay"] = delay
	}
	if r == delayedRoute {
		message.Headers["x-opt-delivery-delay"] = delay
	}
	if r == lossyRoute && id.isShortLived() {
		message.Expiration = "0"
	}
	if r == orderedRoute {
		message.Headers[keyHeader] = id.key()
	}
	return message
}

// A message's number decides how clients treat it, so that the ledger knows what they asked for.
const traits = 12

// isPoison says that workers requeue it every time.
func (id messageID) isPoison() bool { return id.number%traits == 1 }

// isUnwanted says that a worker which can ack rejects it.
func (id messageID) isUnwanted() bool { return id.number%traits == 2 }

// isShortLived says that in lossyQueue it expires unless a consumer has room for it at once.
func (id messageID) isShortLived() bool { return id.number%traits == 3 }

// isHeldBack reports whether the workload keeps a message from one of its ends until the run is over.
func (r *route) isHeldBack(id messageID, e end) bool {
	return r.key == strayKey || e[0] == fullQueue || e[0] == poisonedQueue && id.isPoison()
}
