package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/routing"
)

// quorumDeliveryLimit is RabbitMQ's for a quorum queue that sets none.
const quorumDeliveryLimit = 20

// Settings are what a queue's arguments and policies ask for. They do not change once they are made.
type Settings struct {
	// Queue is the part that the queue's own machine acts on.
	Queue       fsm.Config
	Replication Replication
	Policies    Applied
	// DeadLetter says where dead letters go, if Queue.DeadLetters is set.
	DeadLetter DeadLetter
	// MessageTTL is in milliseconds, and goes into each message as it enters.
	MessageTTL fsm.Limit
	// Expires is how long the queue may be unused before it is deleted, or zero.
	Expires time.Duration
	// ConsumerTimeout is how long a delivery may stay unacked, or zero.
	ConsumerTimeout time.Duration
}

// DeadLetter is a queue's dead-letter exchange. A letter keeps its own routing key unless ReplacesKey is set.
type DeadLetter struct {
	Exchange, RoutingKey string
	ReplacesKey          bool
}

// ForQueue returns a queue's settings. It has the node's consumer timeout unless it sets its own.
func (s *Set) ForQueue(state *meta.State, q *meta.Queue, consumerTimeout time.Duration) *Settings {
	applied := s.appliedTo(q, state.FeatureLevel())
	from := sources{arguments: q.Arguments, policy: applied.Definition}
	settings := &Settings{
		Queue: configOf(q, from), Replication: replicationOf(q, applied.Definition), Policies: applied, ConsumerTimeout: consumerTimeout,
	}
	if timeout := from.limit("consumer-timeout"); timeout.Set {
		settings.ConsumerTimeout = milliseconds(timeout.Value)
	}
	if q.Type == Stream {
		return settings // A policy that names streams may have a queue's keys, which mean nothing here.
	}
	settings.MessageTTL, settings.Expires = from.limit("message-ttl"), milliseconds(from.limit("expires").Value)
	settings.Queue.InheritedTTL = inheritedTTL(state, q, settings.MessageTTL)
	settings.DeadLetter.Exchange, settings.Queue.DeadLetters = from.text("dead-letter-exchange")
	settings.DeadLetter.RoutingKey, settings.DeadLetter.ReplacesKey = from.text("dead-letter-routing-key")
	return settings
}

// ForStoredQueue is Set.ForQueue for a tool that has only a stopped node's metadata.
func ForStoredQueue(state *meta.State, q *meta.Queue) *Settings {
	return cmp.Or(setsOf(state)[q.VHost], new(Set)).ForQueue(state, q, 0)
}

// ForDelayed returns the settings of the queue that holds an exchange's delayed messages, or those that it checks for duplicates.
func ForDelayed(x *meta.Exchange) *Settings {
	config := fsm.Config{Scheduled: true, Transient: !x.Durable}
	if x.Type == routing.Deduplicating {
		config.Keys = exchangeKeys(x)
	}
	return &Settings{Queue: config, Replication: Replication{Count: defaultGroupSize}}
}

func configOf(q *meta.Queue, from sources) fsm.Config {
	if q.Type == Stream {
		return streamConfigOf(from)
	}
	isQuorum := q.Type == Quorum
	strategy, _ := from.text("dead-letter-strategy")
	mode, _ := from.text("queue-mode")
	maxPriority, _ := q.Arguments.Int("x-max-priority")
	singleActive, _ := q.Arguments.Bool("x-single-active-consumer")
	config := fsm.Config{
		MaxLength:            from.limit("max-length"),
		MaxBytes:             from.limit("max-length-bytes"),
		Overflow:             overflowOf(from, isQuorum),
		LooseLimit:           isQuorum,
		CountsDeliveries:     isQuorum,
		AtLeastOnce:          strategy == "at-least-once",
		MaxPriority:          uint8(maxPriority),
		FixedPriorities:      isQuorum && maxPriority == 0,
		SingleActiveConsumer: singleActive,
		Transient:            !q.Survives(),
		Lazy:                 mode == "lazy",
		Keep:                 historyOf(from),
		Backoff:              backoffOf(from),
		Keys:                 keysOf(from),
	}
	switch limit := from.limit("delivery-limit"); {
	case limit.Set && limit.Value >= 0:
		config.DeliveryLimit = limit
	case !limit.Set && isQuorum:
		config.DeliveryLimit = fsm.Limit{Value: quorumDeliveryLimit, Set: true}
		config.DefaultLimit = true
	}
	return config
}

func overflowOf(from sources, isQuorum bool) fsm.Overflow {
	mode, _ := from.text("overflow")
	if imposed, set := from.policy.Text("overflow"); set && isQuorum {
		mode = imposed // Here alone RabbitMQ lets the policy win.
	}
	if known := slices.Index(overflowModes, mode); known >= 0 {
		return fsm.Overflow(known)
	}
	return fsm.DropHead
}

// Locators are the ways to choose a new queue's node. The last three all choose the one with the fewest queues.
var Locators = []string{ClientLocal, Random, "balanced", "min-masters", "least-leaders"}

// The locators that do not go by the number of queues.
const (
	ClientLocal = "client-local"
	Random      = "random"
)

// Locator returns the one that a new queue's arguments or policies name, if they do.
func (s *Set) Locator(state *meta.State, q *meta.Queue) (string, bool) {
	from := sources{arguments: q.Arguments, policy: s.appliedTo(q, state.FeatureLevel()).Definition}
	if locator, set := from.text("queue-leader-locator"); set {
		return locator, true
	}
	return from.text("queue-master-locator")
}

// sources are where a queue's setting may come from. Its argument is named "x-" and the policy's key.
type sources struct{ arguments, policy message.Table }

// limit returns the lower of the two.
func (s sources) limit(key string) fsm.Limit {
	own, imposed := limitIn(s.arguments, "x-"+key), limitIn(s.policy, key)
	// A negative delivery limit means none, so any other is lower.
	switch {
	case own.Value < 0 && imposed.Set:
		return imposed
	case imposed.Value < 0 && own.Set:
		return own
	}
	return own.Lower(imposed)
}

// text returns the argument if there is one, and otherwise the policy's.
func (s sources) text(key string) (string, bool) {
	if own, set := s.arguments.Text("x-" + key); set {
		return own, true
	}
	return s.policy.Text(key)
}

func limitIn(t message.Table, name string) fsm.Limit {
	n, set := t.Int(name)
	return fsm.Limit{Value: n, Set: set}
}

func milliseconds(count int64) time.Duration {
	return time.Duration(min(count, message.MaxMilliseconds)) * time.Millisecond
}
