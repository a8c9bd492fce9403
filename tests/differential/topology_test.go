//go:build external && linux

package differential

import (
	"math"
	"regexp"
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
)

var (
	queueNames = []string{"q0", "q1", "q2", "q3"}
	// exchanges always exist, and are named after their types.
	exchanges = []string{"direct", "fanout", "topic"}
)

const (
	// A message's time to live, in milliseconds, either ends within the step that brings it or outlasts the sequence.
	shortTTL = 2
	longTTL  = 3_600_000

	// The sizes of bodies, in bytes.
	smallBody = 10
	largeBody = 20

	unlimited            = math.MaxInt
	defaultDeliveryLimit = 20
)

// topology is the declarations. Its slices are replaced and never changed, so a copy can try out a change.
type topology struct {
	queues   []*queue
	bindings []binding
	policies []policy
}

type binding struct{ queue, exchange, key string }

type policy struct {
	name       string
	operator   bool
	pattern    string
	applyTo    string
	priority   int
	definition message.Table
}

func (p policy) path(vhost string) string {
	if p.operator {
		return client.Path("operator-policies", vhost, p.name)
	}
	return client.Path("policies", vhost, p.name)
}

func (t topology) queue(name string) *queue {
	for _, q := range t.queues {
		if q.name == name {
			return q
		}
	}
	return nil
}

// route returns the queues that a message with any of the keys may reach. Keys are of one word.
func (t topology) route(exchange string, keys []string) []*queue {
	return filter(t.queues, func(q *queue) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return t.reaches(exchange, key, q) })
	})
}

func (t topology) reaches(exchange, key string, q *queue) bool {
	if exchange == "" {
		return key == q.name
	}
	matching := filter(t.bindings, func(b binding) bool {
		wildcard := exchange == "topic" && (b.key == "*" || b.key == "#")
		return b.exchange == exchange && (exchange == "fanout" || wildcard || b.key == key)
	})
	if len(matching) == 0 && exchange != "fanout" && slices.Contains(exchanges, exchange) {
		// The only alternate exchange that a policy names is the fanout.
		_, hasAlternate := t.choose(false, "exchanges", exchange).Get("alternate-exchange")
		return hasAlternate && t.reaches("fanout", key, q)
	}
	return slices.ContainsFunc(matching, func(b binding) bool { return b.queue == q.name })
}

// foreignKeys are the policy keys that make RabbitMQ pass over a policy, for each type of queue.
var foreignKeys = map[string][]string{
	"classic_queues": {"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-age"},
	"quorum_queues":  {"queue-mode", "max-age"},
}

func (p policy) hasForeignKey(kind string) bool {
	return slices.ContainsFunc(p.definition, func(f message.Field) bool { return slices.Contains(foreignKeys[kind], f.Name) })
}

// choose returns the definition of the policy that applies. Kind is as in apply-to.
func (t topology) choose(operator bool, kind, name string) message.Table {
	chosen := policy{priority: -1}
	for _, p := range t.policies {
		applies := p.applyTo == kind || p.applyTo == "all" || p.applyTo == "queues" && kind != "exchanges"
		if !applies || p.operator != operator || p.priority < chosen.priority || p.hasForeignKey(kind) {
			continue
		}
		if regexp.MustCompile(p.pattern).MatchString(name) {
			chosen = p
		}
	}
	return chosen.definition
}

// settings is what a queue's arguments and policies ask of RabbitMQ.
type settings struct {
	ttl, maxLength, maxBytes int
	// deliveryLimit is unlimited if it is lifted, and limitIsDefault if nobody set it.
	deliveryLimit  int
	limitIsDefault bool
	overflow       string

	deadLetters        bool
	deadLetterExchange string
	deadLetterKey      string // Empty if messages keep their keys.
	// atLeastOnce needs more than the strategy, which asksAtLeastOnce is.
	atLeastOnce, asksAtLeastOnce bool
}

func (t topology) settings(q *queue) settings {
	kind := "classic_queues"
	if q.quorum {
		kind = "quorum_queues"
	}
	own, operator := t.choose(false, kind, q.name), t.choose(true, kind, q.name)
	// A table's first field of a name is the one that counts.
	argumentsFirst := slices.Concat(q.arguments, operator, own)
	policiesFirst := slices.Concat(operator, own, q.arguments)

	s := settings{
		ttl:           lowest(argumentsFirst, "message-ttl"),
		maxLength:     lowest(argumentsFirst, "max-length"),
		maxBytes:      lowest(argumentsFirst, "max-length-bytes"),
		deliveryLimit: lowest(argumentsFirst, "delivery-limit"),
		overflow:      text(argumentsFirst, "overflow"),

		deadLetterExchange: text(argumentsFirst, "dead-letter-exchange"),
		deadLetterKey:      text(argumentsFirst, "dead-letter-routing-key"),
	}
	_, s.deadLetters = argumentsFirst.Get("dead-letter-exchange")
	if q.quorum {
		s.overflow = text(policiesFirst, "overflow")
		if _, set := argumentsFirst.Get("delivery-limit"); !set {
			s.deliveryLimit, s.limitIsDefault = defaultDeliveryLimit, true
		}
		s.asksAtLeastOnce = text(argumentsFirst, "dead-letter-strategy") == "at-least-once"
		s.atLeastOnce = s.asksAtLeastOnce && s.deadLetters && s.overflow == "reject-publish"
	}
	if s.overflow == "" {
		s.overflow = "drop-head"
	}
	return s
}

// lowest returns the least value of that name that is not negative.
func lowest(fields message.Table, name string) int {
	limit := unlimited
	for _, field := range fields {
		if value, _ := field.Value.AsInt(); field.Name == name && value >= 0 {
			limit = min(limit, int(value))
		}
	}
	return limit
}

func text(fields message.Table, name string) string {
	value, _ := fields.Get(name)
	contents, _ := value.AsString()
	return contents
}

func (s settings) dropsHead() bool { return s.overflow == "drop-head" }

func (s settings) limited() bool { return s.maxLength != unlimited || s.maxBytes != unlimited }

// mayExceed reports whether so many messages can be over a length limit.
func (s settings) mayExceed(count int) bool {
	return count > s.maxLength || count*largeBody > s.maxBytes
}

// mustExceed reports whether so many messages are over a length limit, whatever their sizes.
func (s settings) mustExceed(count int) bool {
	return count > s.maxLength || count*smallBody > s.maxBytes
}
