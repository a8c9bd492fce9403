//go:build external && linux

package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// address is where and how a message is published.
type address struct {
	by            user
	exchange, key string
	mandatory     bool
	// inTransaction leaves it for a later commit, by the administrator. Otherwise it is confirmed.
	inTransaction bool
}

// usePriorities begins a sequence whose messages have priorities.
type usePriorities struct{}

func (usePriorities) run(r *run) { r.usesPriorities = true }

// publish sends some new messages, one at a time.
type publish struct {
	address
	count      int
	large      bool
	transient  bool
	priority   uint8
	expiration string
	headers    message.Table
}

func (s publish) run(r *run) {
	msg := content{headers: s.headers}
	msg.properties = message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: message.Persistent}
	if s.transient {
		msg.properties.DeliveryMode = 1
	}
	if s.priority > 0 {
		msg.properties.Flags |= message.FlagPriority
		msg.properties.Priority = s.priority
	}
	if s.expiration != "" {
		msg.properties.Flags |= message.FlagExpiration
		msg.properties.Expiration = []byte(s.expiration)
	}
	for range s.count {
		r.publish(s.address, msg, s.large)
	}
}

// republish sends a new message with the properties and headers of a delivery, as a client that retries does.
type republish struct {
	address
	// index counts back from the latest delivery.
	index int
	// onlyDead passes over the deliveries that have no x-death.
	onlyDead bool
}

func (s republish) run(r *run) {
	latestFirst := filter(r.received, func(d *delivery) bool { return !s.onlyDead || len(deathsIn(d.content.headers)) > 0 })
	slices.Reverse(latestFirst)
	if d, found := nth(latestFirst, s.index); found {
		r.publish(s.address, d.content, false)
	}
}

func (r *run) publish(to address, msg content, large bool) {
	size := smallBody
	if large {
		size = largeBody
	}
	msg.body = fmt.Sprintf("m%d", len(r.published))
	msg.body += strings.Repeat(".", size-len(msg.body))
	r.published[msg.body] = msg.headers

	ttl, err := strconv.Atoi(string(msg.properties.Expiration))
	fl := flow{count: 1, exchange: to.exchange, keys: routingKeys(to.key, msg.headers), perishable: err == nil && ttl <= shortTTL}
	method := &wire.BasicPublish{Exchange: to.exchange, RoutingKey: to.key, Mandatory: to.mandatory}
	action := fmt.Sprintf("publish to exchange %q, key %q, mandatory %t: %v", to.exchange, to.key, to.mandatory, msg)
	if to.inTransaction {
		r.publishInTransaction(action, fl, method, msg)
		return
	}
	f := r.forecast()
	if targets := r.route(fl.exchange, fl.keys); len(targets) == 1 && to.by == admin && r.isExactlyFull(targets[0]) && !r.skips(f) {
		r.coverage.allow(exactLengthLimits)
		r.ask(action+" (not sent to RabbitMQ, which takes one more)", func(b *broker) reply {
			if b == r.rabbit {
				return describeReply(&wire.BasicNack{})
			}
			return b.publishAndConfirm(to.by, method, msg)
		})
		r.finish(f)
		return
	}
	f.send(fl)
	if r.skips(f) {
		return
	}
	r.ask(to.by.String()+action, func(b *broker) reply { return b.publishAndConfirm(to.by, method, msg) })
	r.coverage.notePublish(msg)
	r.finish(f)
}

func (r *run) publishInTransaction(action string, fl flow, method *wire.BasicPublish, msg content) {
	if r.failed() {
		return
	}
	fl.committed = true
	r.uncommitted = append(r.uncommitted, routedFlow{fl, r.route(fl.exchange, fl.keys)})
	r.askOn(txChannel, "in the transaction, "+action, func(c *connection) reply {
		c.publish(txChannel, method, msg)
		return c.flush(txChannel)
	})
	r.finish(r.forecast())
}

// commit ends the transaction.
type commit struct{}

func (commit) run(r *run) {
	f := r.forecast()
	for _, routed := range r.uncommitted {
		for _, q := range routed.targets {
			f.arrive(q, routed.flow)
		}
	}
	f.checkCommit()
	decided := filter(r.unacked, func(d *delivery) bool { return d.verdict != undecided })
	for _, v := range verdicts {
		f.settle(withVerdict(decided, v), v)
	}
	if r.skips(f) {
		rollback{}.run(r)
		return
	}
	if len(r.uncommitted) > 0 {
		r.coverage.add("transaction: publishes committed")
	}
	if len(decided) > 0 {
		r.coverage.add("transaction: acks or nacks committed")
	}
	r.uncommitted = nil
	for _, v := range verdicts {
		r.noteSettled(withVerdict(decided, v), v)
	}
	r.askOn(txChannel, "commit", func(c *connection) reply { return c.call(txChannel, &wire.TxCommit{}) })
	r.finish(f)
}

func withVerdict(deliveries []*delivery, v verdict) []*delivery {
	return filter(deliveries, func(d *delivery) bool { return d.verdict == v })
}

type rollback struct{}

func (rollback) run(r *run) {
	if r.failed() {
		return
	}
	if len(r.uncommitted) > 0 || len(withVerdict(r.unacked, undecided)) < len(r.unacked) {
		r.coverage.add("transaction: work rolled back")
	}
	r.uncommitted = nil
	for _, d := range r.unacked {
		d.verdict = undecided
	}
	r.askOn(txChannel, "roll back", func(c *connection) reply { return c.call(txChannel, &wire.TxRollback{}) })
	r.finish(r.forecast())
}
