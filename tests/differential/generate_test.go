//go:build external && linux

package differential

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/message"
)

// blindKey is the only key in BCC headers. RabbitMQ leaves it out of x-death even where it was the dead-letter key too.
const blindKey = "blind"

// features are what a sequence may use. With all of them in every sequence,
// few would go deep into any one, and many steps would be skipped.
type features struct {
	queues int
	// quorumPercent is the chance that a queue is a quorum queue.
	quorumPercent int

	// ring has each queue dead-letter into the next, and the last into the first.
	ring bool
	// holdUp has the first queue dead-letter at least once, into targets that are full or missing.
	holdUp                                  bool
	expiry, limits, priorities, atLeastOnce bool
	policies, transactions, permissions     bool
}

// generator draws the parts of a sequence. Each draw shrinks towards the first choice, or towards leaving a thing out.
type generator struct {
	*rapid.T
	features
}

type sequence struct{ steps []step }

// GoString keeps rapid from logging the steps, which a run's transcript shows better.
func (s sequence) GoString() string { return fmt.Sprint(len(s.steps), " steps") }

var sequences = rapid.Custom(func(t *rapid.T) sequence {
	g := generator{T: t}
	g.features = features{
		queues: pick(g, 2, 3, 3, 4), quorumPercent: pick(g, 0, 50, 50, 100),
		ring: g.chance(35), expiry: g.chance(50), limits: g.chance(55), priorities: g.chance(25), atLeastOnce: g.chance(20),
		policies: g.chance(55), transactions: g.chance(30), permissions: g.chance(25),
	}
	if g.chance(6) {
		g.holdUp, g.queues = true, 3
	}
	var steps []step
	if g.priorities {
		steps = append(steps, usePriorities{})
	}
	if g.holdUp {
		steps = append(steps, g.holdUpTopology()...)
	} else {
		for _, name := range queueNames[:g.queues] {
			steps = append(steps, g.declare(admin, name))
		}
		steps = append(steps, g.some(10, func(g generator) step { return bind{admin, g.binding()} })...)
	}
	if g.policies {
		steps = append(steps, g.some(3, generator.policy)...)
	}
	if g.permissions {
		steps = append(steps, g.permit())
	}
	for range 8 {
		steps = append(steps, g.some(20, generator.step)...)
	}
	return sequence{steps}
})

// holdUpTopology has q0 take all from the topic exchange. Of its dead letters,
// those with the key q0 have no route, and those with q1 may find that queue full.
func (g generator) holdUpTopology() []step {
	return []step{
		quorumQueue("q0", atLeastOnce+" dead-letter-exchange=direct"),
		classicQueue("q1", "max-length=1 overflow=reject-publish"),
		declare{queue: "q2", quorum: g.chance(50)},
		bind{admin, binding{"q0", "topic", "#"}},
		bind{admin, binding{"q1", "direct", "q1"}},
		bind{admin, binding{"q2", "direct", "q2"}},
		bind{admin, binding{"q2", "direct", pick(g, "q2", "q1")}},
	}
}

// some draws up to so many steps, and about half as many or five on average.
// The shrinker can take out any of them, and keep the rest.
func (g generator) some(most int, draw func(generator) step) []step {
	one := rapid.Custom(func(t *rapid.T) step { return draw(generator{t, g.features}) })
	return rapid.SliceOfN(one, 0, most).Draw(g.T, "steps")
}

// below draws a number under a small bound, evenly. Rapid's integers favour small values.
func (g generator) below(bound int) int {
	const bits = 7
	value := 0
	for range bits {
		value *= 2
		if rapid.Bool().Draw(g.T, "bit") {
			value++
		}
	}
	return value * bound >> bits
}

func (g generator) chance(percent int) bool { return g.below(100) >= 100-percent }

func pick[T any](g generator, choices ...T) T { return choices[g.below(len(choices))] }

func (g generator) step() step {
	choices := []struct {
		weight  int
		enabled bool
		draw    func() step
	}{
		{28, true, g.publish},
		{8, true, func() step { return get{g.below(4), g.channel()} }},
		{12, true, func() step { return settle{g.below(4), pick(g, ack, requeue, requeue, reject, reject), g.chance(25)} }},
		{8, true, func() step { return fail{g.below(4), reject, pick(g, 1, 1, 2)} }},
		{4, true, func() step {
			return fail{g.below(4), requeue, pick(g, 1, 1, 2, 2, 3, 3, 4, 4, 4, defaultDeliveryLimit+1)}
		}},
		{4, true, func() step { return take{g.user(), g.queueName()} }},
		{3, true, func() step { return republish{g.address(), g.below(3), false} }},
		{8, true, func() step { return republish{g.address(), g.below(3), true} }},
		{4, true, g.consume},
		{2, true, func() step { return cancel{g.channel()} }},
		{3, true, func() step { return giveBack{g.channel(), g.chance(60)} }},
		{2, true, func() step { return bind{g.user(), g.binding()} }},
		{1, true, func() step { return unbind{g.user(), g.below(4)} }},
		{2, true, func() step { return g.declare(g.user(), pick(g, queueNames...)) }},
		{1, true, func() step { return purge{g.user(), g.queueName()} }},
		{1, true, func() step { return deleteQueue{g.user(), g.queueName()} }},
		{9, g.policies, g.policy},
		{3, g.policies, func() step { return clearPolicy{g.below(4)} }},
		{10, g.transactions, func() step { return commit{} }},
		{3, g.transactions, func() step { return rollback{} }},
		{4, g.permissions, g.permit},
	}
	var weighted []func() step
	for _, choice := range choices {
		if choice.enabled {
			weighted = append(weighted, slices.Repeat([]func() step{choice.draw}, choice.weight)...)
		}
	}
	return pick(g, weighted...)()
}

func (g generator) queueName() string { return pick(g, queueNames[:g.queues]...) }

func (g generator) user() user { return user(g.permissions && g.chance(50)) }

func (g generator) channel() uint16 {
	if g.transactions && g.chance(50) {
		return txChannel
	}
	return pick(g, firstChannel, secondChannel)
}

func (g generator) binding() binding {
	b := binding{queue: g.queueName(), exchange: pick(g, "direct", "direct", "fanout", "topic"), key: g.queueName()}
	if g.chance(20) {
		b.key = blindKey
	}
	if b.exchange == "topic" {
		b.key = pick(g, b.key, "*", "#")
	}
	return b
}

func (g generator) address() address {
	a := address{key: g.queueName(), exchange: pick(g, "", "", "", "", "", "direct", "fanout", "topic"), mandatory: g.chance(25)}
	if g.holdUp && g.chance(70) {
		a.exchange = "topic"
	}
	a.inTransaction = g.transactions && g.chance(35)
	if !a.inTransaction {
		a.by = g.user()
	}
	return a
}

func (g generator) publish() step {
	s := publish{address: g.address(), count: pick(g, 1, 1, 1, 2, 3), large: g.chance(15), transient: g.chance(15)}
	if g.priorities {
		s.priority = pick[uint8](g, 0, 1, 2, 4, 5, 9)
	}
	if g.expiry && g.chance(25) {
		s.expiration = fmt.Sprint(g.ttl())
	}
	if g.chance(7) {
		s.headers = s.headers.With("CC", message.Array(message.String(g.queueName())))
	}
	if g.chance(10) {
		s.headers = s.headers.With("BCC", message.Array(message.String(blindKey)))
	}
	return s
}

func (g generator) ttl() int { return pick(g, longTTL, shortTTL, shortTTL, 0) }

func (g generator) consume() step {
	if g.chance(15) {
		return consume{index: g.below(4), channel: g.channel(), noAck: true}
	}
	return consume{index: g.below(4), channel: g.channel(), prefetch: pick[uint16](g, 1, 1, 2, 3, 0)}
}

func (g generator) declare(by user, name string) step {
	s := declare{by: by, queue: name, quorum: g.chance(g.quorumPercent)}
	d := definition{generator: g}
	if g.ring {
		d.text(true, 100, "dead-letter-exchange", "")
		d.text(true, 100, "dead-letter-routing-key", queueNames[(slices.Index(queueNames, name)+1)%g.queues])
	} else if g.chance(70) {
		d.deadLetterTarget()
	}
	d.number(g.expiry, 35, "message-ttl", g.ttl())
	d.lengthLimits(50)
	if s.quorum {
		d.text(g.limits, 40, "overflow", "reject-publish", "drop-head")
		d.number(true, 50, "delivery-limit", pick(g, 1, 0, 2, 3, -1))
		d.atLeastOnceStrategy(70)
	} else {
		d.text(g.limits, 50, "overflow", "reject-publish", "reject-publish-dlx", "drop-head")
		d.number(g.priorities, 75, "max-priority", pick(g, 5, 1, 2, 10))
	}
	s.arguments = d.fields
	return s
}

func (g generator) policy() step {
	const names = 3
	index := g.below(names)
	p := policy{
		name:    fmt.Sprint("p", index),
		pattern: pick(g, ".*", ".*", "^q0$", "^q[01]$", "^q[12]$", "^(?:q[^0]|direct)$"),
		applyTo: pick(g, "queues", "queues", "queues", "all", "all", "classic_queues", "quorum_queues", "exchanges", "streams"),
		// RabbitMQ does not define which of two policies of one priority wins.
		priority: g.below(2)*names + index,
		operator: g.chance(30),
	}
	d := definition{generator: g}
	d.number(g.expiry, 45, "message-ttl", g.ttl())
	d.lengthLimits(50)
	d.text(g.limits, 35, "overflow", "reject-publish", "drop-head", "reject-publish", "reject-publish-dlx")
	d.number(true, 25, "delivery-limit", pick(g, 1, 0, 2, 3, -1))
	d.number(true, 4, "max-in-memory-length", 1)
	if p.operator {
		p.name = "operator-" + p.name
	} else {
		if g.chance(40) {
			d.deadLetterTarget()
		}
		d.atLeastOnceStrategy(40)
		d.text(true, 8, "queue-mode", "lazy")
		d.text(true, 4, "max-age", "1D")
		d.text(true, 25, "alternate-exchange", "fanout")
	}
	d.number(len(d.fields) == 0, 100, "expires", longTTL)
	p.definition = d.fields
	return p
}

func (g generator) permit() step {
	pattern := func() string {
		return pick(g, ".*", ".*", "^$", "", "^q[01]$", `^(q0|amq\.default)$`, "^(?!q1$)", "direct|topic|q", "^[^f]")
	}
	if g.chance(30) {
		return permitTopics{Exchange: "topic", Write: pattern(), Read: pattern()}
	}
	return permit{Configure: pattern(), Write: pattern(), Read: pattern()}
}

// definition builds a queue's arguments or a policy's definition.
type definition struct {
	generator
	fields message.Table
}

func (d *definition) number(enabled bool, percent int, name string, value int) {
	if enabled && d.chance(percent) {
		d.fields = d.fields.With(name, message.Int32(int32(value)))
	}
}

func (d *definition) text(enabled bool, percent int, name string, values ...string) {
	if enabled && d.chance(percent) {
		d.fields = d.fields.With(name, message.String(pick(d.generator, values...)))
	}
}

func (d *definition) deadLetterTarget() {
	d.text(true, 100, "dead-letter-exchange", "", "", "", "", "", "direct", "direct", "fanout", "topic", "missing")
	d.text(true, 75, "dead-letter-routing-key", queueNames[:d.queues]...)
}

func (d *definition) lengthLimits(percent int) {
	d.number(d.limits, percent, "max-length", pick(d.generator, 2, 1, 3, 2, 1, 3, 5, 0))
	d.number(d.limits, percent/4, "max-length-bytes", pick(d.generator, 30, 45, 60, 15))
}

// atLeastOnceStrategy mostly adds the overflow without which RabbitMQ ignores it.
func (d *definition) atLeastOnceStrategy(percent int) {
	if d.atLeastOnce && d.chance(percent) {
		d.text(true, 100, "dead-letter-strategy", "at-least-once")
		d.text(true, 85, "overflow", "reject-publish")
	}
}
