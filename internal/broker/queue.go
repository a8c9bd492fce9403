package broker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// The queue types.
const (
	classic = "classic"
	quorum  = "quorum"
)

const quorumDeliveryLimit = 20

// Queue is a declared queue, or the pending messages of an exchange that delays.
type Queue struct {
	Home
	// local is this node's copy of the messages, if it has one.
	local atomic.Pointer[queue.Slot]
	// roamer is Home again, for a durable queue in a cluster.
	roamer Roamer
	resource
	broker *Broker
	host   *vhost
	// One of definition and delayer is set.
	definition *meta.Queue
	delayer    *exchange
	class      segment.Class
	log        segment.LogID
	stored     bool
	// serial orders queues, so that a route can drop its repeats.
	serial uint64
	// declared says that its declaration is durable. Nothing is confirmed into it before.
	declared atomic.Bool
	// undeclared closes once the metadata no longer has it.
	undeclared chan struct{}
	settings   atomic.Pointer[settings]
	// tally counts what this node's clients did with it.
	tally stats.Tally
	exits stats.ExitTally
	// expired says that it is being deleted for want of use.
	expired atomic.Bool
	// owner is set before the queue is in the view, and stays.
	owner *Session

	expiring sync.Mutex
	expiry   *time.Timer
	lastUsed time.Time
	// ended keeps a late renewal from setting a timer that would hold on to a deleted queue.
	ended bool
}

// settings is what the arguments and policies ask of the queue and the broker.
type settings struct {
	config                            fsm.Config
	replication                       Replication
	policies                          queuePolicies
	deadLetterExchange, deadLetterKey string
	deadLetters, replacesKey          bool
	// messageTTL goes into each message as it enters.
	messageTTL               fsm.Limit
	expires, consumerTimeout time.Duration
}

func (b *Broker) newQueue(definition *meta.Queue) *Queue {
	v := b.vhosts[definition.VHost]
	q := &Queue{resource: queueNamed(v.name, definition.Name), broker: b, host: v, definition: definition, log: definition.Log}
	q.adopt(b.policiesOf(v, definition))
	if b.startQueue(q, definition.Survives()); q.local.Load() == nil {
		return q
	}
	q.renew()
	if q.owner = b.sessions[definition.Owner]; q.owner != nil {
		q.owner.exclusive[q] = struct{}{}
	} else if definition.Owner != "" || !definition.Survives() && definition.Boot != b.self.Boot {
		b.retire(q) // Its connection has gone, or the run of this node that had it.
		b.requestChores()
	}
	return q
}

func (q *Queue) entity() meta.Entity {
	if q.delayer != nil {
		return q.delayer.Exchange
	}
	return q.definition
}

// Label implements queue.Owner.
func (q *Queue) Label() string { return q.String() }

// Descriptor implements queue.Owner.
func (q *Queue) Descriptor() []byte { return meta.Encode(q.entity()) }

// ConsumerTimeout is how long a delivery from the queue may stay unacked, or zero.
func (q *Queue) ConsumerTimeout() time.Duration { return q.settings.Load().consumerTimeout }

func (q *Queue) locked() error {
	return wire.Errorf(wire.ResourceLocked, "cannot obtain exclusive access to locked %s. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", q.resource)
}

// terms are a queue's arguments and its policy. The lower of two limits wins, and otherwise the argument.
type terms struct{ arguments, policy message.Table }

func (t terms) limit(key string) fsm.Limit {
	own, imposed := integer(t.arguments, "x-"+key), integer(t.policy, key)
	// A negative delivery limit means none, so any other is lower.
	if own.Value < 0 && imposed.Set {
		return imposed
	} else if imposed.Value < 0 && own.Set {
		return own
	}
	return own.Lower(imposed)
}

func (t terms) text(key string) (string, bool) {
	if own, set := text(t.arguments, "x-"+key); set {
		return own, true
	}
	return text(t.policy, key)
}

// adopt takes the queue's settings from a policy.
func (q *Queue) adopt(policies queuePolicies) {
	t := terms{q.definition.Arguments, policies.merged}
	s := &settings{policies: policies, expires: milliseconds(t.limit("expires").Value), consumerTimeout: q.broker.options.ConsumerTimeout}
	s.deadLetterExchange, s.deadLetters = t.text("dead-letter-exchange")
	s.deadLetterKey, s.replacesKey = t.text("dead-letter-routing-key")
	s.messageTTL = t.limit("message-ttl")
	if timeout := t.limit("consumer-timeout"); timeout.Set {
		s.consumerTimeout = milliseconds(timeout.Value)
	}
	s.config, s.replication = q.configUnder(t, s.deadLetters), replicationOf(q.definition, policies.merged)
	if before := q.settings.Swap(s); before != nil && before.expires != s.expires {
		q.renew()
	}
}

func (q *Queue) configUnder(t terms, deadLetters bool) fsm.Config {
	isQuorum := q.definition.Type == quorum
	overflow, _ := t.text("overflow")
	if imposed, set := text(t.policy, "overflow"); set && isQuorum {
		overflow = imposed // Here alone RabbitMQ lets the policy win.
	}
	strategy, _ := t.text("dead-letter-strategy")
	single, _ := t.arguments.Get("x-single-active-consumer")
	config := fsm.Config{
		InheritedTTL: inheritedTTL(&q.broker.meta.State, q.definition, t.limit("message-ttl")),
		MaxLength:    t.limit("max-length"), MaxBytes: t.limit("max-length-bytes"),
		DeliveryLimit: t.limit("delivery-limit"), Overflow: fsm.Overflow(max(0, slices.Index(overflowModes, overflow))),
		MaxPriority: maxPriority(q.definition), FavoursUrgent: favoursUrgent(q.definition),
		DeadLetters: deadLetters, AtLeastOnce: strategy == "at-least-once", CountsDeliveries: isQuorum, LooseLimit: isQuorum,
	}
	config.SingleActiveConsumer, _ = single.AsBool()
	mode, _ := t.text("queue-mode")
	config.Lazy, config.Transient = mode == "lazy", !q.definition.Survives()
	if config.DeliveryLimit.Value < 0 {
		config.DeliveryLimit = fsm.Limit{}
	} else if isQuorum && !config.DeliveryLimit.Set {
		config.DeliveryLimit = fsm.Limit{Value: quorumDeliveryLimit, Set: true}
		config.DefaultLimit = true
	}
	return config
}

func maxPriority(q *meta.Queue) uint8 { return uint8(integer(q.Arguments, "x-max-priority").Value) }

func favoursUrgent(q *meta.Queue) bool { return q.Type == quorum && maxPriority(q) == 0 }

// renew restarts the time after which an unused queue is deleted.
func (q *Queue) renew() {
	expires := q.settings.Load().expires
	if expires == 0 || q.local.Load() == nil {
		return
	}
	q.expiring.Lock()
	defer q.expiring.Unlock()
	if q.ended {
		return
	}
	if q.lastUsed = time.Now(); q.expiry == nil {
		q.expiry = time.AfterFunc(expires, q.expire)
	} else {
		q.expiry.Reset(expires)
	}
}

func (q *Queue) stopExpiry() {
	q.expiring.Lock()
	defer q.expiring.Unlock()
	if q.ended = true; q.expiry != nil {
		q.expiry.Stop()
	}
}

// expire deletes the queue unless it has consumers, the last of which will renew it, or dead letters to pass on.
func (q *Queue) expire() {
	b := q.broker
	b.meta.Lock()
	defer b.meta.Unlock()
	q.expiring.Lock()
	unused := time.Since(q.lastUsed)
	q.expiring.Unlock()
	slot := q.local.Load()
	if expires := q.settings.Load().expires; expires == 0 || unused < expires || b.stopping.Load() || slot == nil || slot.LeaderEpoch() == 0 {
		return
	}
	q.expired.Store(true)
	defer q.expired.Store(false)
	if _, err := b.deleteQueue(localHome{slot.Current(), q}, queue.Conditions{Unused: true, NoDeadLetters: true}); isUnexpected(err) {
		q.expireAgain() // It still has dead letters, or the cluster cannot delete it now.
	}
}

func (q *Queue) expireAgain() {
	q.expiring.Lock()
	defer q.expiring.Unlock()
	if !q.ended {
		q.expiry.Reset(time.Second)
	}
}

// withdraw stops a consumer at once, if that takes no other node. Unsubscribe still follows.
func (q *Queue) withdraw(c *queue.Consumer) {
	if q.roamer != nil {
		q.roamer.Withdraw(c)
	} else if slot := q.local.Load(); slot != nil {
		slot.Current().Cancel(c)
	}
}

// explain turns an error from the queue into a reply.
func (q *Queue) explain(err error) error {
	if !errors.Is(err, ErrNodeDown) {
		return q.resource.explain(err)
	}
	q.broker.meta.Lock()
	holders, durable := q.broker.meta.PlacementOf(q.definition).Holders, ""
	if q.broker.meta.Unlock(); len(holders) != 1 {
		return wire.Errorf(wire.NotFound, "durable %s has no leader: most of its replicas, or all that are synchronised, are down or inaccessible", q.resource)
	}
	name := holders[0]
	if node, known := q.broker.Lookup(meta.NodeKey(name)).(*meta.Node); known {
		name = node.Name
	}
	if q.definition.Durable {
		durable = "durable "
	}
	return wire.Errorf(wire.NotFound, "home node '%s' of %s%s is down or inaccessible", name, durable, q.resource)
}

// awaitDeclared returns once the queue is certain to be there after a crash.
func (q *Queue) awaitDeclared() error {
	if q.declared.Load() {
		return nil
	}
	q.broker.meta.Lock()
	defer q.broker.meta.Unlock()
	err := q.broker.meta.Sync()
	q.declared.Store(err == nil)
	return err
}
